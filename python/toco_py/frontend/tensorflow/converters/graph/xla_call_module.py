"""The node in which a SavedModel holds a program that JAX compiled."""

from __future__ import annotations

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.bytecode.operations import Module
from toco_py.frontend.stablehlo.bytecode.reader import read_module
from toco_py.frontend.stablehlo.module_call import call_module
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.files.tensors import TensorReader
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


def module_of(node: Node, tensors: TensorReader) -> Module:
    stored = node.attr_value("module")
    if stored is not None and stored.tensor.mapped_size:
        return read_module(memoryview(tensors.data)[stored.tensor.mapped_offset :][: stored.tensor.mapped_size])
    return read_module(memoryview(b"" if stored is None else stored.s))


@converts("XlaCallModule")
def ConvertXlaCallModuleOperator(b: Builder, node: Node, *arguments: Array) -> list[Array]:
    if node.attr("dim_args_spec"):
        raise Unsupported("its open sizes are in the form of early 2023; export the model again with a newer JAX")
    tensors = node.importer.source.tensors
    module = module_of(node, tensors)
    return call_module(b, module, arguments, node.attr("platforms"), lambda value: tensors.shared(value, tensors.file))
