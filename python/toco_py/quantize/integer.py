"""Builds the integer model from the float one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Graph, Operator, Quantization
from toco_py.ops.activations import core_op
from toco_py.ops.elementwise import Maximum, Minimum
from toco_py.ops.linear import ConvTranspose, Layer
from toco_py.ops.quantization import FakeQuant, Requantize
from toco_py.quantize import scales
from toco_py.quantize.calibration import Statistics
from toco_py.quantize.equalization import per_input_channel
from toco_py.quantize.kernels import SAME
from toco_py.quantize.regions import is_real
from toco_py.quantize.scales import QuantParams
from toco_py.quantize.tensor_params import TensorParams

Form = tuple[DType, "QuantParams | None"]  # how a real tensor is stored
REAL: Form = (dtypes.float32, None)


class IntegerGraph:
    """Each tensor is made in one form, and is requantised once for each other form that a reader needs.

    `presets` holds the scales of weights that a lookup shares. `float_io` stay float whatever type is asked for.
    """

    def __init__(
        self,
        tensors: TensorParams,
        dtype: DType,
        statistics: Mapping[Array, Statistics],
        presets: Mapping[Array, Quantization],
        float_io: Collection[Array],
    ) -> None:
        self.tensors, self.dtype, self.statistics = tensors, dtype, statistics
        self.presets, self.float_io = presets, float_io
        self.operators: list[Operator] = []
        self.forms: dict[Array, dict[Form, Array]] = {}
        self.source = ""

    def build(self, graph: Graph, input_type: DType, output_type: DType) -> Graph:
        inputs = [self._new(x, self._io_form(x, input_type)) for x in graph.inputs]
        integer = set(self.tensors.operators)
        for operator in graph.operators:
            self.source = operator.source
            if operator not in integer:
                operands = [self._in_form(x, REAL) for x in operator.inputs]
                self._add(operator, operands, [self._new(y, REAL) for y in operator.outputs])
            elif fake_quant := operator.of(FakeQuant):
                self._round(fake_quant)
            else:
                outputs = [self._new(y, self._form(y)) for y in operator.outputs]
                self._add(operator, self._operands(operator), outputs)
        outputs = [self._in_form(y, self._io_form(y, output_type)) for y in graph.outputs]
        return Graph(inputs, outputs, self.operators)

    def _add(self, operator: Operator, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.operators.append(Operator(operator.op, inputs, outputs, operator.source))

    def _form(self, x: Array) -> Form:
        return (self.dtype, self.tensors[x]) if is_real(x) else REAL

    def _io_form(self, x: Array, dtype: DType) -> Form:
        return (dtype, self.tensors[x]) if is_real(x) and dtype != dtypes.float32 and x not in self.float_io else REAL

    def _new(self, x: Array, form: Form) -> Array:
        dtype, params = form
        result = Array(dtype if params else x.dtype, x.shape, name=x.name)
        result.quantization, result.known = params.quantization(dtype) if params else None, x.known
        self.forms.setdefault(x, {})[form] = result
        return result

    def _in_form(self, x: Array, form: Form) -> Array:
        dtype, params = form = form if is_real(x) else REAL
        forms = self.forms.setdefault(x, {})
        if form not in forms:
            if x.constant:
                forms[form] = scales.stored(x, dtype, params.quantization(dtype)) if params else x
            else:
                original = next(iter(forms.values()))
                self.operators.append(Operator(Requantize(), [original], [self._new(x, form)], self.source))
        return forms[form]

    def _round(self, operator: Operator[FakeQuant]) -> None:
        """Quantising the tensor is the rounding. With fewer than 8 bits, it must be clamped too."""
        op, (x,), (y,) = operator.op, operator.inputs, operator.outputs
        form = self._form(y)
        result = self._in_form(x, form)
        if op.highest - op.lowest < 254:
            for bound, level in ((Minimum(), op.highest), (Maximum(), op.lowest)):
                limit = Array(x.dtype, (), Constant(np.array(level * op.scale, np.float32)))
                operands, result = [result, self._in_form(limit, form)], self._new(y, form)
                self.operators.append(Operator(bound, operands, [result], operator.source))
        self.forms[y] = {form: result}

    def _operands(self, operator: Operator) -> list[Array]:
        if isinstance(core_op(operator), Layer):
            x, _, _, *others = operator.inputs
            return [
                self._in_form(x, self._form(x)),
                *self._weights(operator),
                *(self._in_form(o, REAL) for o in others),
            ]
        shared = self.tensors.kernels.rule(operator) == SAME and is_real(operator.outputs[0])
        return [self._in_form(x, self._form(operator.outputs[0] if shared else x)) for x in operator.inputs]

    def _weights(self, layer: Operator) -> tuple[Array, Array]:
        x, weights, bias = layer.inputs[:3]
        per_channel, shift = self.tensors.kernels.per_channel(layer, False), bias.value
        preset = self.presets.get(weights)
        own, of_bias = scales.layer_parameters(
            weights, shift, self.tensors[x].scale, self.dtype, per_channel, self.tensors.trained, preset
        )
        if not np.isfinite(of_bias.scale).all():
            raise ConversionError(f"node {layer.source!r} has weights that are NaN or infinite.", [layer.source])
        result = scales.stored(weights, self.dtype, own)
        means = self.statistics[x].channel_means() if x in self.statistics else None
        if means is not None and not isinstance(core_op(layer), ConvTranspose):
            # Rounding the weights shifts each channel's mean; the bias takes that back.
            error = (own.real(result.value) - weights.value) * per_input_channel(layer, means)
            shift = shift - error.reshape(-1, len(shift)).sum(0)
        return result, scales.stored(Array(bias.dtype, bias.shape, Constant(shift)), dtypes.int32, of_bias)
