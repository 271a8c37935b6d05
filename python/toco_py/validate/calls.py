"""The calls that a model is tried on."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from toco_py.ir import dtypes
from toco_py.ir.model import Model
from toco_py.ops.state import Impure, Random
from toco_py.options.values import SampleData
from toco_py.samples import Samples
from toco_py.stages import Stages
from toco_py.targets.target import Call
from toco_py.validate.generated_inputs import InputGenerator
from toco_py.validate.tensorflow_child import Values

MAX_GIVEN, MAX_FROM_CALIBRATION = 100, 8  # samples for each signature
GENERATED, GENERATED_FOR_LABELS = 2, 8  # it takes several labels to tell noise from a fault


class ChosenCalls(NamedTuple):
    calls: list[Call]
    origin: str  # words for where they come from
    required: int  # the calls after these were made up to take branches, and the original may refuse them


def choose_calls(stages: Stages, data: SampleData | None) -> ChosenCalls:
    model, limit, flag = stages.imported, MAX_GIVEN, "--validation_data"
    if data is None and stages.options.calibration_data is not None:  # the ranges suit no other inputs
        data, limit, flag = stages.options.calibration_data, MAX_FROM_CALIBRATION, "--calibration_data"
    if data is None:
        generators = [InputGenerator(own.graph, final.graph, stages.source) for own, final in zip(model, stages.model)]
        has_labels = any(not dtypes.is_float(y.dtype) for signature in model for y in signature.graph.outputs)
        count = GENERATED_FOR_LABELS if stages.options.quantizes and has_labels else GENERATED
        plain = [generator.samples(count) for generator in generators]
        branching = [generator.for_other_branches(samples) for generator, samples in zip(generators, plain)]
        return ChosenCalls(_interleaved(plain) + _interleaved(branching), "generated", sum(map(len, plain)))
    samples = Samples(data, model, flag, finite=False)
    given = [list(itertools.islice(samples.of(signature), limit + 1)) for signature in model]
    origin = f"the first of {flag}" if max(map(len, given)) > limit else f"from {flag}"
    calls = _interleaved([some[:limit] for some in given])
    return ChosenCalls(calls, origin, len(calls))


def _interleaved(samples: Sequence[Sequence[Values]]) -> list[Call]:
    """Signatures take turns, so that each sees the state that the others leave."""
    rounds = itertools.zip_longest(*samples)
    return [Call(at, inputs) for each in rounds for at, inputs in enumerate(each) if inputs is not None]


def has_state(model: Model) -> bool:
    ops = (operator.op for signature in model for operator in signature.graph.walk())
    return any(isinstance(op, Impure) and not isinstance(op, Random) for op in ops)


def call_with_history(model: Model, calls: Sequence[Call], index: int) -> Sequence[Call]:
    """One call, after those that set its state."""
    return calls[0 if has_state(model) else index : index + 1]
