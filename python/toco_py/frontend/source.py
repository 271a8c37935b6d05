"""Reading a model file."""

from __future__ import annotations

import os
from typing import Any

from google.protobuf.message import DecodeError

from toco_py.errors import ConversionError
from toco_py.frontend import protos
from toco_py.frontend.node import index_nodes
from toco_py.frontend.scanner import parse_without_weights
from toco_py.frontend.tensors import TensorReader
from toco_py.ir.constants import MappedFile
from toco_py.options import Options


class Source:
    """A TensorFlow graph with its functions and weights."""

    def __init__(self, label: str, graph: Any, tensors: TensorReader) -> None:
        self.label = label  # for messages
        self.graph = graph
        self.tensors = tensors
        self.nodes = index_nodes(graph.node)
        self.functions = {function.signature.name: function for function in graph.library.function}


def load(model: str | os.PathLike[str] | bytes, options: Options) -> Source:
    """Read a path, or the content of a file."""
    label, file = "the model" if isinstance(model, bytes) else os.fspath(model), None
    try:
        if not isinstance(model, bytes):
            file = MappedFile(model)
    except (OSError, ValueError) as error:
        raise ConversionError(f"cannot read {label}: {error}") from error
    data: Any = file.data if file else model
    try:
        graph = parse_without_weights(protos.message_type("GraphDef"), data)
    except DecodeError:
        from google.protobuf import text_format

        try:
            graph = text_format.Parse(bytes(data).decode("utf-8-sig"), protos.message_type("GraphDef")())
        except (text_format.ParseError, UnicodeDecodeError) as error:
            raise ConversionError(f"{label} is not a TensorFlow graph, or is truncated.") from error
    if file:
        file.release()
    return Source(label, graph, TensorReader(data, file))
