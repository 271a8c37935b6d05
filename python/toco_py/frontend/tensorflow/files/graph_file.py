"""Works out from its content whether a file is a GraphDef, a MetaGraph or a SavedModel, and parses it."""

from __future__ import annotations

import os
import stat
from typing import NamedTuple

from google.protobuf.message import DecodeError

from toco_py.errors import ConversionError
from toco_py.frontend.tensorflow.files import protos
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.files.tensors import TensorReader
from toco_py.frontend.tensorflow.files.weight_scanner import parse_without_weights
from toco_py.frontend.tensorflow.files.wire_format import FileData
from toco_py.ir.mapped_file import MappedFile

KINDS = ("GraphDef", "MetaGraphDef", "SavedModel")
MAX_COPIED_BYTES = 1 << 23  # a SavedModel is mostly nodes, and searching them for weights is slower than a copy
_CONTROL_CHARACTERS = bytes([*range(9), *range(14, 32)])


class GraphFile(NamedTuple):
    message: Proto  # without the data of large tensors
    tensors: TensorReader
    data: FileData
    is_text: bool

    @property
    def kind(self) -> str:
        return str(self.message.DESCRIPTOR.name)

    def whole_message(self) -> Proto:
        """The message with its weights in place."""
        if not self.is_text:
            return type(self.message).FromString(self.data[:])
        from toco_py.frontend.tensorflow.files import text_graph

        return text_graph.parse_into(type(self.message)(), self.data[:])


def contents(path: str) -> tuple[FileData, MappedFile | None]:
    """A file's bytes: mapped, or in memory if it is a pipe or empty."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size:
            file = MappedFile(path)
            return file.data, file
        if stat.S_ISCHR(status.st_mode):  # a terminal, or a device that never ends
            return b"", None
        with open(path, "rb") as stream:
            return stream.read(), None
    except (OSError, ValueError) as error:
        raise ConversionError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def parse(data: FileData, file: MappedFile | None, label: str) -> GraphFile:
    if not len(data):
        raise ConversionError(f"{label} is empty. Export or download the model again.")
    head = data[:4096]
    looks_like_text = len(head.translate(None, _CONTROL_CHARACTERS)) == len(head)
    try:
        if looks_like_text:
            from toco_py.frontend.tensorflow.files import text_graph

            message, weights = text_graph.parse(data, file)
            parsed = GraphFile(message, TensorReader(weights), data, True)
        else:
            parsed = GraphFile(_parse_binary(data), TensorReader(data, file), data, False)
    except DecodeError as error:
        from toco_py.frontend.tensorflow.files.other_formats import identify

        raise ConversionError(f"{label} is {identify(data, label) or error}") from None
    if file:
        file.release()
    return parsed


def _parse_binary(data: FileData) -> Proto:
    """The wire format names no type, so take the first under which the content is a graph."""
    for kind in KINDS[::-1] if data[0] == 8 else KINDS:  # a SavedModel starts with its schema version
        message_type, is_small = protos.message_type(kind), kind != "GraphDef" and len(data) < MAX_COPIED_BYTES
        try:
            message = message_type.FromString(data[:]) if is_small else parse_without_weights(message_type, data)
        except DecodeError:
            continue
        if holds_graph(message):
            return message
    raise DecodeError("not a TensorFlow graph, or is truncated or corrupt. Export or download it again.")


def holds_graph(message: Proto) -> bool:
    kind = message.DESCRIPTOR.name
    if kind == "SavedModel":
        return any(map(holds_graph, message.meta_graphs))
    nodes = (message if kind == "GraphDef" else message.graph_def).node
    return bool(nodes) and bool(nodes[0].name) and nodes[0].op[:1].isprintable() and bool(nodes[0].op)
