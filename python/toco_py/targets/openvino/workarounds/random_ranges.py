"""Random numbers that are scaled or shifted by constants.

The runtime folds those constants into the bounds of RandomUniform, and then refuses bounds that are not ascending.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator
from toco_py.ops.elementwise import Add, Cast, Div, Mul, Neg, Sub
from toco_py.ops.shapes import Reshaping
from toco_py.ops.state import RandomUniform


def operands_to_copy(operators: Sequence[Operator]) -> dict[Operator, list[Array]]:
    """The random operand of each operator after which the bounds would be equal, reversed or not finite."""
    bounds = {each.outputs[0]: np.array([0, 1], np.float32) for each in operators if type(each.op) is RandomUniform}
    found: dict[Operator, list[Array]] = {}
    for operator in operators if bounds else ():
        op, inputs = operator.op, operator.inputs
        drawn = [x for x in inputs if x in bounds]
        if len(drawn) != 1:
            continue
        if isinstance(op, Reshaping) or (isinstance(op, Cast) and dtypes.is_float(op.dtype)):
            bounds[operator.outputs[0]] = bounds[drawn[0]]
        elif isinstance(op, Add | Sub | Mul | Div | Neg) and all(x in bounds or x.splat is not None for x in inputs):
            values = [bounds[x] if x in bounds else np.array(x.splat, np.float32) for x in inputs]
            with np.errstate(all="ignore"):
                ends = np.asarray(op.evaluate(*values))
            if np.isfinite(ends).all() and ends[0] < ends[1]:
                bounds[operator.outputs[0]] = ends
            else:
                found[operator] = drawn
    return found
