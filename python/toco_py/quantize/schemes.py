"""The ways in which an operator of a quantised model may compute."""

from __future__ import annotations

import enum
from collections.abc import Collection

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Model, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Layer
from toco_py.ops.quantization import Requantize
from toco_py.ops.shapes import Shape


class Scheme(enum.Enum):
    INT8 = "8-bit activations"
    INT16 = "16-bit activations"
    DYNAMIC = "integer weights and dynamic activations"  # the kernel quantises its float data on each call
    WEIGHTS = "integer weights and float activations"
    FLOAT16 = "float16 weights"
    FLOAT = "float"


ACTIVATION_BITS = {Scheme.INT8: 8, Scheme.INT16: 16}


def _scheme_of(operator: Operator, widened: Collection[Array]) -> Scheme | None:
    """None if it computes nothing with real numbers. `widened` are the tensors that are converted to float."""
    if isinstance(operator.op, Requantize | Shape):
        return None
    if isinstance(operator.op, Gather) and operator.inputs[0].constant and operator.outputs[0] in widened:
        return Scheme.WEIGHTS if operator.inputs[0].quantization else Scheme.FLOAT16
    arrays = [*operator.inputs, *operator.outputs]
    if not any(dtypes.is_float(x.dtype) for x in arrays):
        data = [x for x in arrays if x.quantization and not x.constant]
        return None if not data else Scheme.INT16 if data[0].dtype == dtypes.int16 else Scheme.INT8
    for x in operator.inputs:
        if x.constant and x.quantization:
            return Scheme.DYNAMIC if isinstance(core_op(operator), Layer) else Scheme.WEIGHTS
        if (widening := x.made_by(Requantize)) and widening.inputs[0].constant:
            return Scheme.WEIGHTS if widening.inputs[0].quantization else Scheme.FLOAT16
    return Scheme.FLOAT


def operators_by_scheme(model: Model) -> dict[str, list[Operator]]:
    """Under the names that reports give the schemes, from the narrowest."""
    found: dict[Scheme, dict[str, list[Operator]]] = {scheme: {} for scheme in Scheme}
    operators = [operator for signature in model for operator in signature.graph.walk()]
    widened = {o.inputs[0] for o in operators if isinstance(o.op, Requantize) and not o.outputs[0].quantization}
    for operator in operators:
        if scheme := _scheme_of(operator, widened):
            label = scheme.value.replace("integer", "int8")
            if any(x.is_int4 for x in operator.inputs):
                label = f"int4 weights and {label.removeprefix('int8 weights and ')}"
            found[scheme].setdefault(label, []).append(operator)
    return {label: operators for groups in found.values() for label, operators in groups.items()}
