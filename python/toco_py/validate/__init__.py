"""Is the converted model right, and if not, where does it first go wrong?"""

from __future__ import annotations

from toco_py.frontend.tensorflow.graph.source import every_operator
from toco_py.ir import dtypes
from toco_py.ir.model import RoundedWeights
from toco_py.ops.elementwise import OptionalRounding
from toco_py.options.values import SampleData
from toco_py.stages import Stages
from toco_py.validate.calls import choose_calls
from toco_py.validate.checker import Checker
from toco_py.validate.float16 import float16_note
from toco_py.validate.quantized import QuantizedChecker
from toco_py.validate.reference import Reference
from toco_py.validate.results import Validation
from toco_py.validate.rounding import FLOAT32_TOLERANCE
from toco_py.validate.time_limit import time_limit

# A graph that itself rounds coarsely does so a little differently in every runtime.
COARSE_OPERATORS = {"Quantized": 0.1, "Requant": 0.1, "FakeQuant": 0.03, "Quantize": 0.03}
COARSE_TYPES = {"float16": 0.01, "bfloat16": 0.05}
QUANTIZED_WEIGHTS = 0.05  # where the graph came with them


def validate(
    stages: Stages, data: SampleData | None = None, tolerance: float | None = None, timeout: float | None = None
) -> Validation:
    with time_limit(timeout):
        return _validate(stages, data, tolerance)


def _validate(stages: Stages, data: SampleData | None, tolerance: float | None) -> Validation:
    """A quantised model is checked in two steps: converted in float, and then as it was asked for."""
    calls, origin, required = choose_calls(stages, data)
    options = stages.options
    exact = stages if options.exact() is options else stages.again(options.exact())
    reference = Reference(exact, calls, required, _tolerance(exact))
    validation = Validation(reference.name, "", len(reference.calls), origin, tolerance or reference.tolerance)
    checker = Checker(exact, reference, validation)
    if reference.why_not_tensorflow:
        checker.note(
            f"TensorFlow was not used ({reference.why_not_tensorflow}), so a fault in importing would not show."
        )
    checker.check()
    if options.float64_as_float32 and not validation.passed:
        checker.note("With --float64_as_float32, the cause may be digits that float32 lacks. Try without it.")
    if exact is not stages:
        if not validation.passed:
            checker.note("This is the model before it is quantised.")
        else:
            QuantizedChecker(stages, reference, validation).check()
    if validation.passed:
        if exact is stages and (note := float16_note(stages, reference)):
            checker.note(note)
        checker.note_weak_outputs()
        checker.note_missed_branches()
    return validation


def _tolerance(stages: Stages) -> float:
    ops = every_operator(stages.source)
    operators = [operator for signature in stages.imported for operator in signature.graph.walk()]
    rounded = {operator.op.dtype for operator in operators if isinstance(operator.op, OptionalRounding)}
    types = {dtypes.name(dtype) for dtype in rounded | {y.dtype for operator in operators for y in operator.outputs}}
    coarse = [share for start, share in COARSE_OPERATORS.items() if any(op.startswith(start) for op in ops)]
    operands = (x for each in stages.model if each.rounded_weights for o in each.graph.walk() for x in o.inputs)
    if any(x.quantization for x in operands) or RoundedWeights.WITH_DATA in {s.rounded_weights for s in stages.model}:
        coarse.append(QUANTIZED_WEIGHTS)
    return max([FLOAT32_TOLERANCE, *coarse, *(share for name, share in COARSE_TYPES.items() if name in types)])
