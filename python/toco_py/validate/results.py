"""What validation found, and how it is told."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from toco_py.support.formatting import counted

MAX_LINES = 8


@dataclass
class OutputCheck:
    """One output over all samples. `error` is the largest difference as a share of its element's scale."""

    name: str
    error: float | None = None  # None if the values could not be compared
    snr_db: float | None = None  # of amounts in a quantised model
    equal_share: float | None = None  # of integers in a quantised model
    problem: str = ""

    @property
    def finding(self) -> str:
        if self.problem:
            return self.problem
        measures = [] if self.snr_db is None else [f"signal-to-noise ratio {self.snr_db:.1f} dB"]
        measures += [] if self.equal_share is None else [f"{self.equal_share:.1%} of the values are equal"]
        if measures:
            return ", ".join(measures)
        return "values not compared" if self.error is None else f"largest error {self.error:.2g}"


@dataclass
class Divergence:
    """The first TensorFlow node whose value is wrong."""

    node: str
    operator: str
    shape: list[int]
    problem: str
    stage: str  # import, rewrite, quantize or write

    def __str__(self) -> str:
        blamed = {
            "import": "It is already wrong as imported",
            "rewrite": "It is right as imported, and wrong after the rewrites",
            "quantize": "It is right in the float model",
            "write": "It is right in the final model, so the file or the runtime's kernel is wrong",
        }
        node = f"{self.node!r} ({self.operator}, shape {self.shape})"
        return f"The first node that differs is {node}: {self.problem}. {blamed[self.stage]}."


@dataclass
class LayerError:
    node: str
    operator: str
    shape: list[int]
    snr_db: float
    position: int  # in the order of execution


@dataclass
class Validation:
    reference: str
    subject: str
    samples: int
    origin: str  # of the samples
    tolerance: float
    outputs: list[OutputCheck] = field(default_factory=list)
    failure: str = ""  # of the subject to run at all
    divergence: Divergence | None = None
    layers: list[LayerError] = field(default_factory=list)  # of a quantised model, worst first
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failure and not any(output.problem for output in self.outputs)

    def __str__(self) -> str:
        verdict = "Validation passed" if self.passed else "validation failed"
        head = (
            f"{verdict}: {self.subject} against {self.reference}, on {counted(self.samples, 'sample')} ({self.origin})."
        )
        return "\n  ".join([head, *self._details()])

    def _details(self) -> Iterator[str]:
        outputs = [output for output in self.outputs if self.passed or output.problem]
        yield from (f"{output.name}: {output.finding}" for output in outputs[:MAX_LINES])
        if len(outputs) > MAX_LINES:
            yield f"and {counted(len(outputs) - MAX_LINES, 'more output')}"
        yield from filter(None, [self.failure, str(self.divergence or "")])
        if self.layers:
            yield f"The noisiest of {counted(len(self.layers), 'layer')} (--report has all):"
            yield from (f"  {layer.snr_db:5.1f} dB  {layer.node}" for layer in self.layers[:3])
        yield from self.notes
