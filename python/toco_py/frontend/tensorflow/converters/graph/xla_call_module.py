"""The node in which a SavedModel holds a program that JAX compiled."""

from __future__ import annotations

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.importer import call_module
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


@converts("XlaCallModule")
def ConvertXlaCallModuleOperator(b: Builder, node: Node, *arguments: Array) -> list[Array]:
    if node.attr("dim_args_spec"):
        raise Unsupported("its open sizes are in the form of early 2023; export the model again with a newer JAX")
    return call_module(b, node.attr_value("module").s, arguments, node.attr("platforms"))
