"""The calls that a model is tried on."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from toco_py.ir.model import Model
from toco_py.ops.state import Impure, Random
from toco_py.samples import Samples
from toco_py.validate.generated import generate
from toco_py.validate.runtimes import Call

if TYPE_CHECKING:
    from toco_py.api import Conversion

MOST_GIVEN, MOST_FROM_CALIBRATION = 100, 8  # samples for each signature


def choose_calls(conversion: Conversion, data: Any) -> tuple[list[Call], str]:
    """The calls, and words for where they come from."""
    model, most, flag = conversion.imported, MOST_GIVEN, "--validation_data"
    if data is None and conversion.options.calibration_data is not None:  # the ranges suit no other inputs
        data, most, flag = conversion.options.calibration_data, MOST_FROM_CALIBRATION, "--calibration_data"
    if data is None:
        generated = [generate(signature, final.graph) for signature, final in zip(model, conversion.model)]
        return _in_turn(generated), "generated"
    samples = Samples(data, model, flag, finite=False)
    given = [list(itertools.islice(samples.of(signature), most + 1)) for signature in model]
    origin = f"the first of {flag}" if max(map(len, given)) > most else f"from {flag}"
    return _in_turn([some[:most] for some in given]), origin


def _in_turn(samples: Sequence[Sequence[Any]]) -> list[Call]:
    """Signatures take turns, so that each sees the state that the others leave."""
    rounds = itertools.zip_longest(*samples)
    return [Call(at, inputs) for each in rounds for at, inputs in enumerate(each) if inputs is not None]


def leading_to(model: Model, calls: Sequence[Call], index: int) -> Sequence[Call]:
    """One call, after those that set its state."""
    ops = (operator.op for signature in model for operator in signature.graph.walk())
    has_state = any(isinstance(op, Impure) and not isinstance(op, Random) for op in ops)
    return calls[0 if has_state else index : index + 1]
