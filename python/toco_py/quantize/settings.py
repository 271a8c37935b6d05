"""What every step of the quantiser goes by."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Operator, Quantization, RoundedWeights, Signature
from toco_py.options import Options
from toco_py.quantize import scales
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.weights import Weights

if TYPE_CHECKING:
    from toco_py.ops.state import Variable
    from toco_py.quantize.state import StoredVariable

TYPES = {"FLOAT": dtypes.float32, "INT8": dtypes.int8, "UINT8": dtypes.uint8, "INT16": dtypes.int16}
DEFAULT_BLOCK_SIZE = 32


class Settings(NamedTuple):
    options: Options
    kernels: IntegerKernels
    weights: Weights
    kept: frozenset[str]  # the nodes of --keep_float
    variables: Mapping[Variable, StoredVariable] = {}  # those that are stored as integers

    @property
    def dtype(self) -> DType:
        return TYPES[self.options.inference_type]

    @property
    def input_type(self) -> DType:
        return TYPES[self.options.inference_input_type or self.options.inference_type]

    @property
    def output_type(self) -> DType:
        return TYPES[self.options.inference_output_type or self.options.inference_type]

    def follows_training(self, signature: Signature) -> bool:
        """Whether FakeQuant nodes alone say what is quantised."""
        options = self.options
        has_ranges = options.calibration_data is not None or options.default_ranges_max is not None
        return signature.rounded_weights is RoundedWeights.TRAINED and not (has_ranges or options.integer_only)

    def weight_bits(self, operator: Operator, has_float_data: bool) -> int:
        """Of a layer or a lookup."""
        return 4 if self.options.weight_bits == 4 and self.kernels.takes_int4(operator, has_float_data) else 8

    def int4_scales(self, matrix: np.ndarray, axis: int | None, is_measured: bool = False) -> Quantization:
        """Only kernels with float data take blocks. They are slow, so measured layers spend those bytes otherwise."""
        size = self.options.weight_block_size
        if size is None:
            size = 0 if is_measured else DEFAULT_BLOCK_SIZE
        return scales.int4_scales(matrix, axis, size if self.dtype == dtypes.float32 else 0)

    def layer_scales(self, layer: Operator, bits: int, has_float_data: bool) -> Quantization:
        weights = layer.inputs[1].value
        axis = weights.ndim - 1 if self.kernels.per_channel(layer, has_float_data) else None
        return self.int4_scales(weights, axis, is_measured=True) if bits == 4 else scales.symmetric(weights, axis)
