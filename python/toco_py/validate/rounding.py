"""How far rounding may move each element, measured by running the original again with noise in its arithmetic."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import numpy as np

from toco_py.errors import ConversionError
from toco_py.ir.model import Operator
from toco_py.ops import activations, elementwise, math_functions, reductions
from toco_py.ops.detection import DetectionPostProcess
from toco_py.ops.image import CropAndResize, MaxPool, ResizeBilinear, ResizeNearest
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.shapes import Bitcast, Range, Shape
from toco_py.ops.state import AssignVariable, Random
from toco_py.validate.dataflow import input_sources, is_discontinuous
from toco_py.validate.metrics import Leeway, by_peak, distance, is_real, peak
from toco_py.validate.model_runner import ModelRunner
from toco_py.validate.time_limit import TimedInterpreter

Key = TypeVar("Key")
Visit = tuple[Operator, int]  # an operator, and how often it has run before

FLOAT32_TOLERANCE = 1e-3
# Operands get this much relative noise. It is far above float32's rounding, since long sums round many times.
FLOAT32_NOISE = 6e-5
# Past the tolerance of an output's largest value, only this share of the noise's effect is allowed.
STRICT_SHARE = 1 / 16
NOISY_RUNS, RANDOM_TIE_BREAKS = 4, 8
TIE_MARGIN = 4  # real values add up many flipped ties, and other runtimes flip other ones
QUANTIZED_ZERO_SHARE = 1e-4  # a runtime may compute a quantised zero as a sum that cancels

EXACT = (
    *(Shape, Bitcast, Range, AssignVariable, MaxPool, ResizeNearest, reductions.Max, reductions.Min, activations.Clamp),
    *(elementwise.Maximum, elementwise.Minimum, elementwise.Neg, elementwise.Abs),
)
EXACT_ON_WHOLE_NUMBERS = (elementwise.Add, elementwise.Sub, elementwise.Mul, elementwise.Cast)
# Runtimes compute these from terms near 1, so that a small result has an absolute error.
ABSOLUTE_ERROR = (
    *(activations.Elu, activations.Gelu, activations.LogSoftmax, math_functions.Selu, math_functions.Softplus),
    *(math_functions.Erf, math_functions.Erfc, math_functions.Lgamma),
)
ABSOLUTE_SHARE = 1 / 32


class Noisy(TimedInterpreter):
    """Adds noise of the relative size `amount` to the operands of every operator that rounds."""

    def __init__(self, amount: float, seed: int) -> None:
        super().__init__()
        self.amount, self.random = amount, np.random.default_rng(seed)

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        op = operator.op
        if op.moves or op.subgraphs or isinstance(op, EXACT) or is_discontinuous(operator):
            return super().step(operator, operands)
        noisy = [
            value if x.constant or _is_exact(operator, value) else self.added(value, value)
            for x, value in zip(operator.inputs, operands)
        ]
        results = super().step(operator, noisy)
        if isinstance(op, Layer | MatMul) and is_real(results[0]):  # even equal sums may be added in different orders
            return [self.added(results[0], results[0])]
        if isinstance(op, ABSOLUTE_ERROR):
            return [self.added(results[0], ABSOLUTE_SHARE)]
        if isinstance(op, ResizeBilinear | CropAndResize) and results[0].size:  # their coordinates are rounded too
            brightest = np.abs(operands[0].astype(np.float32)).max((0, 1, 2), initial=0)
            return [self.added(results[0], brightest * max(1, max(operands[0].shape[1:3]) / 256))]
        return results

    def added(self, value: np.ndarray, size: np.ndarray | float) -> np.ndarray:
        noise = self.random.random(value.shape, np.float32) * np.float32(4 * self.amount) - np.float32(2 * self.amount)
        change = size * noise
        return np.asarray(value + (change * (1 + 1j) if value.dtype.kind == "c" else change), value.dtype)


def _is_exact(operator: Operator, operand: np.ndarray) -> bool:
    """Noise in `(1 - mask) * -1e4` would hide everything that the mask lets through."""
    if not is_real(operand):
        return True
    return isinstance(operator.op, EXACT_ON_WHOLE_NUMBERS) and bool((operand == np.rint(operand)).all())


class _Choices:
    """What the run without noise chose. Noisy runs choose the same, so that they show rounding alone."""

    def __init__(self) -> None:
        self.results: dict[Visit, list[np.ndarray]] = {}
        self.margins: dict[Visit, np.ndarray] = {}  # what an elementwise choice looked at
        self.spreads: dict[Visit, np.ndarray] = {}  # and how far noise moved that


class _Replaying(Noisy):
    def __init__(self, choices: _Choices, amount: float, seed: int) -> None:
        super().__init__(amount, seed)
        self.choices = choices
        self.visits: collections.Counter[Operator] = collections.Counter()

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        if operator.op.subgraphs or not (is_discontinuous(operator) or isinstance(operator.op, Random)):
            return super().step(operator, operands) if self.amount else self.plain(operator, operands)
        self.visits[operator] += 1
        return self.choose((operator, self.visits[operator]), operands)

    def plain(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        return TimedInterpreter.step(self, operator, operands)

    def choose(self, visit: Visit, operands: list[np.ndarray]) -> list[np.ndarray]:
        operator, choices = visit[0], self.choices
        is_elementwise = isinstance(operator.op, elementwise.Elementwise)
        if is_elementwise:
            margin = operands[0] - operands[1] if isinstance(operator.op, elementwise.Comparison) else operands[0]
            moved = distance(margin, choices.margins.setdefault(visit, margin))
            choices.spreads[visit] = np.maximum(moved, choices.spreads.get(visit, 0))
        results = self.plain(operator, operands)
        first = choices.results.setdefault(visit, results)
        if isinstance(operator.op, DetectionPostProcess):
            return [self.added(first[0], peak(first[0])), *first[1:]]
        if is_elementwise or isinstance(operator.op, Random):
            return first
        return [new if is_real(new) and new.shape == old.shape else old for new, old in zip(results, first)]


class _TieBreaking(_Replaying):
    """Decides the ties of elementwise choices upwards, downwards, or with a `direction` of 0, at random."""

    def __init__(self, choices: _Choices, tied: set[Operator], direction: int, seed: int) -> None:
        super().__init__(choices, 0, seed)
        self.tied, self.direction = tied, direction

    def choose(self, visit: Visit, operands: list[np.ndarray]) -> list[np.ndarray]:
        operator, first = visit[0], self.choices.results.get(visit)
        results = self.plain(operator, operands)
        if first is None or any(new.shape != old.shape for new, old in zip(results, first)):
            raise ConversionError("a tie changes a shape")
        spread = self.choices.spreads.get(visit)
        if isinstance(operator.op, reductions.ArgReduce):
            return results
        if spread is None or spread.size == 1:  # a ranking or a lone choice may steer everything after it
            return first
        if operator not in self.tied:
            return results
        signs = self.direction or self.random.choice([-1, 1], spread.shape)
        return self.plain(operator, [np.asarray(operands[0] + signs * spread, operands[0].dtype), *operands[1:]])


class Rounding(Generic[Key]):
    """The leeway of the tensors that `run` gives. `tolerance` is the default one, which says how the graph rounds."""

    def __init__(
        self, original: ModelRunner, run: Callable[[TimedInterpreter], dict[Key, np.ndarray]], tolerance: float
    ) -> None:
        self.original, self.run, self.tolerance = original, run, tolerance
        self.choices = _Choices()
        self.values = run(_Replaying(self.choices, 0, 0))
        self.spreads: dict[Key, np.ndarray] = {}
        self.flips: dict[Key, np.ndarray] = {}

    def refine(self) -> Iterator[None]:
        """Each step is one more run, which can only widen the leeway, so callers stop when they have enough."""
        amount = FLOAT32_NOISE if self.tolerance <= FLOAT32_TOLERANCE else self.tolerance
        for sign in (1, -1):  # noise of one sign may be lost in a Relu
            for seed in range(NOISY_RUNS):
                self._widen(self.spreads, _Replaying(self.choices, sign * amount, seed))
                yield
        sources = input_sources([signature.graph for signature in self.original.model])
        tied = {
            operator
            for (operator, _), spread in self.choices.spreads.items()
            if spread.any() and sources[operator.outputs[0]]  # sizes and coordinates must not be off by one
        }
        for seed, direction in enumerate((1, -1, *[0] * RANDOM_TIE_BREAKS) if tied else ()):
            self._widen(self.flips, _TieBreaking(self.choices, tied, direction, seed))
            yield

    def _widen(self, largest: dict[Key, np.ndarray], interpreter: TimedInterpreter) -> None:
        with contextlib.suppress(ConversionError):  # noise may take an operand out of its domain
            for key, value in self.run(interpreter).items():
                if key in self.values and value.shape == self.values[key].shape and value.dtype.kind not in "OS":
                    largest[key] = np.maximum(distance(value, self.values[key]), largest.get(key, 0))

    def leeway(self, key: Key, want: np.ndarray) -> Leeway:
        if key not in self.values or self.values[key].shape != want.shape:
            return Leeway()
        flips = self.flips.get(key, 0.0)
        if not is_real(want):
            return Leeway(flips=flips)
        scale = self.spreads.get(key, 0.0) / self.tolerance
        if self.tolerance > FLOAT32_TOLERANCE:  # the noise is coarse already
            if not peak(want):  # nothing but zeros gives no scale
                return by_peak(want)
            moved = TIE_MARGIN * np.maximum(scale, flips / self.tolerance)
            return Leeway(np.clip(moved, QUANTIZED_ZERO_SHARE * peak(want), peak(want)))
        return Leeway(np.maximum(np.minimum(scale, peak(want)), STRICT_SHARE * scale), TIE_MARGIN * flips)
