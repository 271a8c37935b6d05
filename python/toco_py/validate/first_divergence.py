"""Finds the first node that diverges, by comparing each stage of the conversion with the one before it."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from toco_py.errors import ConversionError
from toco_py.frontend.tensorflow.graph.node import parse_tensor
from toco_py.interpreter import Interpreter
from toco_py.ir.model import Array, Graph
from toco_py.stages import Stages
from toco_py.targets import target_for
from toco_py.targets.target import Call
from toco_py.validate.metrics import by_peak, difference
from toco_py.validate.model_runner import ModelRunner, Trace
from toco_py.validate.nodes import operator_of
from toco_py.validate.reference import Reference
from toco_py.validate.results import Divergence
from toco_py.validate.rounding import Rounding
from toco_py.validate.single_nodes import run_alone


class Culprit(NamedTuple):
    divergence: Divergence
    array: Array


class Locator:
    """Looks at the last of `calls`."""

    def __init__(self, stages: Stages, calls: Sequence[Call], tolerance: float, inner_tolerance: float) -> None:
        self.stages, self.calls, self.tolerance = stages, calls, tolerance
        self.inner_tolerance = inner_tolerance
        self.rounding: Rounding[str] | None = None
        self.final = ModelRunner(stages.model, stages.target)

    def first(self, reference: Reference, file_ran: bool) -> Culprit | None:
        try:
            return next(self._culprits(reference, file_ran), None)
        except ConversionError:  # a stage that cannot run shows nothing
            return None

    def _culprits(self, reference: Reference, file_ran: bool) -> Iterator[Culprit]:
        original = reference.original
        imported = original.trace(self.calls)

        def named(interpreter: Interpreter) -> dict[str, np.ndarray]:
            return {x.name: value for x, value in reversed(original.trace(self.calls, interpreter).items()) if x.name}

        self.rounding = Rounding(original, named, reference.tolerance)
        for _ in self.rounding.refine():
            pass
        names = [x.name for x in self._outer_arrays(reference.original, imported) if x.name]
        known = reference.tensors(self.calls, names)
        for culprit in self._by_name(imported, known, "import"):
            yield from self._hidden_before(culprit.array, imported, known)
            yield culprit
        expected = {x.name: value for x, value in reversed(imported.items())}
        simplified = ModelRunner(self.stages.simplified)
        for subject in (simplified, self.final):
            yield from self._by_name(subject.trace(self.calls), expected, "rewrite")
        if file_ran:
            yield from self.in_file()

    def _hidden_before(self, wrong: Array, imported: Trace, known: Mapping[str, np.ndarray]) -> Iterator[Culprit]:
        """The cause may lie earlier, in a loop or a branch, whose tensors TensorFlow does not give out."""
        earlier = {x.name: x for x in itertools.takewhile(lambda x: x is not wrong, imported) if x.name not in known}
        with contextlib.suppress(ConversionError):
            for name, got, want in run_alone(self.stages, self.calls, earlier):
                yield from self._compared(earlier[name], name, got, want, "import")

    def in_file(self) -> Iterator[Culprit]:
        """Writes the final model again, with every array as an output."""
        expected, at = self.final.trace(self.calls), self.calls[-1].signature
        arrays = [x for x in self._outer_arrays(self.final, expected) if x.producer]
        signature, probe = self.final.model[at], copy.copy(self.final)
        probe.target = target_for(self.stages.options._replace(arena_limit=None))  # which so many outputs would pass
        probe.model = copy.copy(self.final.model)
        probe.model[at] = signature._replace(
            graph=Graph(signature.graph.inputs, arrays, signature.graph.operators),
            output_names=[f"toco-py/probe/{index}" for index in range(len(arrays))],
            padded_outputs=(),
        )
        for x, value in zip(arrays, probe.run_file(self.calls)[-1]):
            assert x.producer
            yield from self._compared(x, x.producer.source, value, expected[x], "write")

    def _outer_arrays(self, subject: ModelRunner, trace: Trace) -> list[Array]:
        graph = subject.model[self.calls[-1].signature].graph
        outer = {x for operator in graph.operators for x in (*operator.inputs, *operator.outputs)} - set(graph.inputs)
        return [x for x in trace if x in outer]

    def _by_name(self, trace: Trace, expected: Mapping[str, np.ndarray], stage: str) -> Iterator[Culprit]:
        seen = {""}
        for x, value in trace.items():
            if x.name not in seen and x.name in expected:
                seen.add(x.name)
                yield from self._compared(x, x.name, value, expected[x.name], stage)

    def _compared(self, x: Array, name: str, got: np.ndarray, want: np.ndarray, stage: str) -> Iterator[Culprit]:
        leeway = self.rounding.leeway(x.name, want) if self.rounding and x.name in self.rounding.values else None
        error, text = difference(got, want, leeway)
        # An error may grow on its way to the output, so a tensor as a whole is held to less than the tolerance.
        if (
            error > self.tolerance
            or difference(got, want, by_peak(want, leeway.flips if leeway else 0.0)).error > self.inner_tolerance
        ):
            node = parse_tensor(name)[0]
            yield Culprit(Divergence(node, operator_of(self.stages.source, node), list(want.shape), text, stage), x)
