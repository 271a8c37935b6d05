"""The parameters of an integer LSTM."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator
from toco_py.ops.lstm import GATES
from toco_py.quantize import scales


def lstm_parameters(lstm: Operator, xs: Array) -> list[Array]:
    """For the quantised input `xs`. Each matrix has one scale, and a bias is in the units of the input's product."""
    assert xs.quantization is not None
    weights, recurrent, biases = (lstm.inputs[at : at + GATES] for at in range(1, 3 * GATES, GATES))
    input_scale, bias_type = xs.quantization.scale.item(), dtypes.int64 if xs.dtype == dtypes.int16 else dtypes.int32
    pairs = [
        scales.layer_parameters(matrix, bias.value, input_scale, xs.dtype, False, False, None)
        for matrix, bias in zip(weights, biases)
    ]
    matrix_scales = [*(own for own, _ in pairs), *(scales.symmetric(matrix.value, None) for matrix in recurrent)]
    for own in matrix_scales:
        scales.check_finite(own, lstm)
    return [
        *(scales.stored(matrix, dtypes.int8, own) for matrix, own in zip([*weights, *recurrent], matrix_scales)),
        *(scales.stored(bias, bias_type, own) for bias, (_, own) in zip(biases, pairs)),
    ]
