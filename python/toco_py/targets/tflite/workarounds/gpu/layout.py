"""How the accelerator sees tensors and operators."""

from __future__ import annotations

from toco_py.ir import dims
from toco_py.ir.model import Array
from toco_py.ops.quantization import Requantize

MAX_RANK = 4  # an operator on more axes is left to the CPU
VECTOR_CHANNELS = 4  # channels are stored in vectors of this many
LAYERS = frozenset(["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"])


def bhwc(shape: dims.Shape) -> dims.Shape:
    """The first axis is the batch, even in a vector; the others are aligned to the right."""
    return (*shape[:1], *[1] * (MAX_RANK - len(shape)), *shape[1:])


def has_padding_channels(x: Array) -> bool:
    """Whether the last vector of channels may be partly unused."""
    channels = bhwc(x.shape)[-1]
    return x.rank <= MAX_RANK and (type(channels) is not int or channels % VECTOR_CHANNELS != 0)


def is_constant(x: Array | None) -> bool:
    """Weights that a DEQUANTIZE widens count too."""
    if x is None:
        return False
    widening = x.made_by(Requantize)
    return (widening.inputs[0] if widening else x).is_constant
