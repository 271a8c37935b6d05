"""Turns one graph into the tensors and operators of a TFLite subgraph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.builder_core import deferred
from toco_py.ops.quantization import Requantize
from toco_py.ops.shapes import Range, Transpose
from toco_py.targets.tflite.fusion import FUSED_ACTIVATIONS
from toco_py.targets.tflite.small_images import check_image_sizes, least_image_sizes
from toco_py.targets.tflite.table import Builtin, emits
from toco_py.third_party.tflite_schema import TensorType

if TYPE_CHECKING:
    from toco_py.targets.tflite.writer import ModelWriter


class Subgraph:
    """The `w` that `emits` functions are given. One that returns no Builtin has called `add` itself."""

    def __init__(self, model: ModelWriter, graph: Graph, name: str) -> None:
        self.model, self.graph, self.name = model, graph, name
        self.inputs, self.outputs = list(graph.inputs), list(graph.outputs)
        self.steps: list[tuple[Builtin, Sequence[Array]]] = []
        self.names: dict[Array, str] = {}  # the user's, where they differ from the array's own
        self.variables: set[Array] = set()  # zeroed tensors in which an operator keeps its state
        self.operator: Operator  # the one being written
        self._widened_unordered: set[Array] = set()  # weights that were widened again, in a kernel's order

    def add_operators(self, operators: Sequence[Operator]) -> None:
        unchecked = least_image_sizes(operators)
        check_image_sizes(self, self.inputs, unchecked)
        for operator in operators:
            self.operator, op = operator, core_op(operator)
            builtin = emits.functions[type(op)](self, op, *operator.inputs)
            if builtin is not None:
                if op is not operator.op:
                    builtin.options["fused_activation_function"] = FUSED_ACTIVATIONS[operator.op.clamp]
                self.steps.append((builtin, operator.outputs))
            if unchecked:
                check_image_sizes(self, operator.outputs, unchecked)
        if self._widened_unordered:
            unread = self._widened_unordered.difference(self.outputs, *(builtin.inputs for builtin, _ in self.steps))
            self.steps = [step for step in self.steps if unread.isdisjoint(step[1])]

    def add(self, builtin: Builtin, *outputs: Array) -> Any:
        """Append an operator; returns its first output."""
        self.steps.append((builtin, outputs))
        return outputs[0] if outputs else None

    def ints(self, values: Any) -> Array:
        data = np.asarray(values, np.int32)
        return Array(dtypes.int32, data.shape, Constant(data))

    def transposed(self, x: Array, perm: tuple[int, ...]) -> Array:
        """Weights in a kernel's order. A constant is reordered once, when it is written."""
        op = Transpose(perm)
        if (widening := x.made_by(Requantize)) and widening.inputs[0].constant:
            self._widened_unordered.add(x)
            return self.add(Builtin("DEQUANTIZE", [self.transposed(widening.inputs[0], perm)]), Array(*op.infer(x)))
        if x.constant is None:
            result = self.add(Builtin("TRANSPOSE", [x, self.ints(perm)]), Array(*op.infer(x)))
        elif (result := self.model.reordered.get((x, perm))) is None:
            result = self.model.reordered[x, perm] = deferred(op, [x])
            result.name = x.name
        scales = x.quantization
        result.quantization = (
            scales if scales is None or scales.axis is None else scales._replace(axis=perm.index(scales.axis))
        )
        return result

    def shape(self, x: Array, rank: int) -> Array:
        builtin = Builtin("SHAPE", [x], "ShapeOptions", out_type=TensorType["INT32"])
        return self.add(builtin, Array(dtypes.int32, (rank,)))

    def copy(self, x: Array) -> Array:
        """The same value in a tensor of its own."""
        shape = self.ints(x.shape) if x.is_static and x.static_size() <= dtypes.INT32_MAX else self.shape(x, x.rank)
        result = Array(x.dtype, x.shape, name=x.name)
        result.quantization = x.quantization
        return self.add(Builtin("RESHAPE", [x, shape]), result)

    def name_ends(self, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        self.names.update(zip(self.inputs, input_names))
        given = {size for x in self.inputs for size in x.shape}
        for index, (x, name) in enumerate(zip(self.outputs, output_names)):
            # The Python API cannot read an empty output that comes straight from a data-dependent operator.
            may_be_empty = any(isinstance(size, dims.Symbol) and size not in given for size in x.shape)
            is_prepared = (x.constant and 0 in x.shape) or (x.made_by(Range) and not x.is_static)
            if is_prepared and x.dtype != dtypes.string:  # nor an empty one that is computed before the run
                x = self.outputs[index] = self.add(Builtin("CAST", [x]), Array(*x.type))
            elif may_be_empty or self.names.get(x, name) != name or x in self.inputs:  # the GPU skips such an output
                x = self.outputs[index] = self.copy(x)
            self.names[x] = name
