"""Tensors whose channels can be scaled together, by changing only the constants around them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import Clamp, HardSwish, LeakyRelu, PRelu, Sigmoid, core_op
from toco_py.ops.elementwise import Add, Mul, Sub
from toco_py.ops.image import Pool, Resize
from toco_py.ops.reductions import Mean
from toco_py.ops.shapes import Reshaping
from toco_py.ops.slicing import Pad
from toco_py.quantize.kernels import clamp_of
from toco_py.quantize.regions import is_real

Group = dict[Array, float]  # each tensor with a further factor for all its channels
HARD_SWISH_GAIN = 6.0  # its gate is left at 0 to 6, which a convolution clamps to by itself


def gates_of(graph: Graph) -> list[Operator]:
    """Each HardSwish of an image, and the Sigmoid of each SiLU. Scales pass through x * f(x) if f sees x unscaled."""
    gates = []
    for operator in graph.operators:
        if isinstance(operator.op, HardSwish):
            gates.append(operator)
        elif isinstance(operator.op, Mul):
            sigmoids = (x.made_by(Sigmoid) for x in operator.inputs)
            gates += [o for o in sigmoids if o and o.inputs[0] in operator.inputs]
    return [gate for gate in gates if gate.inputs[0].rank == 4 and gate.inputs[0].shape[-1] != 1]


def channel_constant(operator: Operator) -> int | None:
    """The position of an operand that is constant, with one value for each channel."""
    channels = operator.outputs[0].shape[-1:]
    found = (at for at, x in enumerate(operator.inputs) if x.constant and x.shape[-1:] == channels == (x.size,))
    return next(found, None) if isinstance(core_op(operator), Add | Sub | Mul) else None


def _scaled_operands(operator: Operator) -> Sequence[Array]:
    """The operands whose channels, scaled by positive factors, scale the output's alike."""
    op, x, y = core_op(operator), operator.inputs[0], operator.outputs[0]
    data = [each for each in operator.inputs if not each.constant]
    if isinstance(op, Add | Sub):
        is_complete = len(data) == 2 or channel_constant(operator) is not None
        return data if is_complete and all(each.shape[-1:] == y.shape[-1:] for each in data) else []
    if isinstance(op, Mul):  # of an image and its gate, the image
        whole = [each for each in data if each.shape == y.shape and not each.made_by(Sigmoid)]
        return [] if x is operator.inputs[1] else whole[:1]
    if x.shape[-1:] != y.shape[-1:]:
        return []
    if isinstance(op, Pad):
        return [x] if operator.inputs[2].splat == 0 else []
    if isinstance(op, Mean):
        return [] if x.rank - 1 in op.axes else [x]
    return [x] if isinstance(op, Pool | Resize | Clamp | LeakyRelu | PRelu | Reshaping) else []


def find_groups(graph: Graph, layers: Collection[Operator], gates: Collection[Operator]) -> list[Group]:
    """One of `layers` or a product with a constant writes them first, and only `layers` read them in the end."""
    group_of: dict[Array, Group] = {}
    fixed = set(graph.outputs)
    for operator in graph.operators:
        op = core_op(operator)
        if not operator.inputs or len(operator.outputs) != 1 or not is_real(y := operator.outputs[0]) or not y.rank:
            fixed.update(operator.inputs)
            continue
        if operator in gates and isinstance(op, Sigmoid):
            continue
        starts = operator in layers or (isinstance(op, Mul) and channel_constant(operator) is not None)
        scaled = [] if starts else operator.inputs if operator in gates else _scaled_operands(operator)
        fixed.update(x for x in operator.inputs[operator in layers :] if x not in scaled)
        gains, clamp = {group_of[x][x] if x in group_of else None for x in scaled} or {1.0}, clamp_of(operator)
        gain = gains.pop()
        clamps_wrongly = clamp and (clamp.low != 0 or (gain != 1 and clamp.high != math.inf))
        if gains or gain is None or clamps_wrongly or not (starts or scaled) or not isinstance(y.shape[-1], int):
            fixed.update(scaled)
            continue
        own = {y: gain * (HARD_SWISH_GAIN if operator in gates else 1)}
        *parts, group = sorted([own, *{id(group_of[x]): group_of[x] for x in scaled}.values()], key=len)
        for part in parts:
            group |= part
            group_of.update(dict.fromkeys(part, group))
        group_of[y] = group
    return [group for group in {id(g): g for g in group_of.values()}.values() if fixed.isdisjoint(group)]
