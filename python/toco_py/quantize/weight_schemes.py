"""How a layer with float data reads its weights, so that it is no slower than with float ones."""

from __future__ import annotations

import math

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.linear import Conv, Dense, Layer
from toco_py.quantize.kernels import IntegerKernels, Sizes
from toco_py.quantize.schemes import Scheme

OPEN_SIZE = 32  # stands for an open size other than the batch, where no samples tell
MAX_SLOWDOWN, NEGLIGIBLE_TIME = 1.1, 2000  # against float; the second is in nanoseconds
MIN_DYNAMIC_SPEEDUP = 1.5  # without samples, a convolution rounds its data only where that is this much faster
MAX_SEARCHED = 32


def weight_schemes(layer: Operator, weights: Array, kernels: IntegerKernels, sizes: Sizes) -> list[Scheme]:
    """For these integer weights. A dense layer takes them even if its data is too narrow to gain from that."""
    own = weights.quantization
    assert own is not None
    is_int8, has_one_scale = weights.dtype == dtypes.int8, own.axis is None
    is_hybrid = is_int8 and kernels.is_hybrid(layer) and (own.bits == 8 or kernels.takes_int4(layer, True))
    possible = {
        Scheme.DYNAMIC: is_hybrid and (has_one_scale or kernels.per_channel(layer, True)),
        Scheme.WEIGHTS: own.bits == 8 and (has_one_scale or kernels.widens_per_channel),
    }
    schemes = [each for each in possible if possible[each] and each in kernels.fallbacks]
    limit = kernels.time(layer, Scheme.FLOAT, sizes) * MAX_SLOWDOWN + NEGLIGIBLE_TIME
    fast = [each for each in schemes if kernels.time(layer, each, sizes) <= limit]
    return fast or [each for each in schemes if each is Scheme.DYNAMIC and isinstance(core_op(layer), Dense)]


def scheme_without_samples(layer: Operator, weights: Array, kernels: IntegerKernels) -> Scheme:
    """Around depthwise convolutions, channels differ too much in size to share one scale."""
    schemes = weight_schemes(layer, weights, kernels, _typical_size)
    if not schemes:
        return Scheme.FLOAT16 if Scheme.FLOAT16 in kernels.fallbacks else Scheme.FLOAT
    if len(schemes) == 1 or isinstance(core_op(layer), Dense):
        return schemes[0]
    dynamic, widened = (kernels.time(layer, each, _typical_size) for each in schemes)
    is_dynamic = dynamic * MIN_DYNAMIC_SPEEDUP < widened and not _follows_depthwise(layer.inputs[0])
    return Scheme.DYNAMIC if is_dynamic else Scheme.WEIGHTS


def _typical_size(x: Array) -> float:
    return math.prod(size if isinstance(size, int) else OPEN_SIZE if axis else 1 for axis, size in enumerate(x.shape))


def _follows_depthwise(x: Array) -> bool:
    """Whether a depthwise convolution is among the nearest layers before x."""
    pending, seen = [x], {x}
    while pending and len(seen) < MAX_SEARCHED:
        if (producer := pending.pop().producer) is None:
            continue
        op = core_op(producer)
        if isinstance(op, Conv) and op.groups > 1 and producer.inputs[1].shape[-2] == 1:
            return True
        if not isinstance(op, Layer):
            pending += [operand for operand in producer.inputs if operand not in seen]
            seen.update(producer.inputs)
    return False
