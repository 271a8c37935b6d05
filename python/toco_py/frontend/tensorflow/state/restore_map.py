"""Which tensors of the checkpoint belong to which variable. Names cannot be trusted for that."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from google.protobuf.message import DecodeError

from toco_py.frontend.tensorflow.files import protos
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.ordering import ancestors

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.graph.source import Source

RESTORES = ("RestoreV2", "Restore", "RestoreSlice")
WRITES = ("Assign", "AssignVariableOp", "LookupTableImport", "LookupTableImportV2")
CALLS = ("StatefulPartitionedCall", "PartitionedCall")
PASS_THROUGH = ("Identity", "Cast", "Reshape")
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
MAX_SEARCH_DEPTH = 8  # of nested calls, and of nodes between a restored tensor and its variable


class SavedTensor(NamedTuple):
    key: str
    slice_spec: str = ""


def restore_map(source: Source) -> dict[str, list[list[SavedTensor]]]:
    """For each variable's node, what each saver puts in it: one tensor, or a table's keys and values."""
    root = source.meta_graph.saver_def.restore_op_name.partition(":")[0]
    nodes = ancestors(source.nodes, [root], (), True) if root in source.nodes else source.nodes.values()
    tracer = _Tracer(source)
    tracer.scan([node.proto for node in nodes], None, ())
    return tracer.found


def saved_variables(source: Source) -> dict[int, Proto]:
    """Each variable's name and key by its number, from TensorFlow 2's record of its objects."""
    checkpoint = source.checkpoint
    if checkpoint is None or OBJECT_GRAPH not in checkpoint.index:
        return {}
    try:
        objects = (
            protos.message_type("TrackableObjectGraph").FromString(checkpoint.read(OBJECT_GRAPH).value.item()).nodes
        )
    except (DecodeError, TypeError, ValueError):
        raise checkpoint.damaged("its list of objects cannot be read") from None
    return {at: a for at, item in enumerate(objects) for a in item.attributes if a.name == "VARIABLE_VALUE"}


def object_keys(source: Source) -> dict[str, str]:
    """Where there is no saver: the key of each variable by its name."""
    values, functions = saved_variables(source), source.meta_graph.object_graph_def.concrete_functions
    if not functions:
        counts = collections.Counter(value.full_name for value in values.values())
        return {value.full_name: value.checkpoint_key for value in values.values() if counts[value.full_name] == 1}
    keys: dict[str, str] = {}
    for node in source.nodes.values() if source.has_own_checkpoint else ():  # another numbers its objects differently
        if node.op in CALLS and (name := node.attr("f").name) in functions:
            captures = zip(reversed(node.inputs), reversed(functions[name].bound_inputs))
            keys |= {tensor[0]: values[at].checkpoint_key for tensor, at in captures if at in values}
    return keys


class _Tracer:
    """Works on NodeDefs: a restore function is as long as the model, and most of it need not be understood."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.found: dict[str, list[list[SavedTensor]]] = {}
        self.strings: dict[tuple[tuple[str, ...], str], list[bytes]] = {}
        self.scanned: set[tuple[object, ...]] = set()

    def scan(self, node_defs: Iterable[Proto], arguments: Mapping[str, str] | None, calls: tuple[str, ...]) -> None:
        """`arguments` maps a function's parameters to nodes of the main graph."""
        nodes = {proto.name: proto for proto in node_defs}

        def origin(text: str) -> str:
            name = _follow(nodes, text)[0]
            return name if arguments is None else arguments.get(name, "")

        for proto in nodes.values():
            if proto.op in WRITES:
                inputs = [text for text in proto.input if text[:1] != "^"]
                saved = [entry for text in inputs[1:] if (entry := self.saved(nodes, text, calls))]
                if saved and len(saved) == len(inputs) - 1:
                    self.found.setdefault(origin(inputs[0]), []).append(saved)
            elif proto.op in CALLS and "f" in proto.attr and len(calls) < MAX_SEARCH_DEPTH:
                function = self.source.functions.get(name := proto.attr["f"].func.name)
                call = (name, *map(origin, proto.input))
                if function is not None and call not in self.scanned:
                    self.scanned.add(call)
                    bound = dict(zip((parameter.name for parameter in function.signature.input_arg), call[1:]))
                    self.scan(function.node_def, bound, (*calls, name))

    def saved(self, nodes: Mapping[str, Proto], text: str, calls: tuple[str, ...]) -> SavedTensor | None:
        name, index = _follow(nodes, text)
        restore = nodes.get(name)
        if restore is None or restore.op not in RESTORES:
            return None
        fields = []
        for operand in restore.input[1 : 2 if restore.op == "Restore" else 3]:
            if (calls, operand) not in self.strings:
                constant = nodes.get(_follow(nodes, operand)[0])
                if constant is None or "value" not in constant.attr:
                    return None
                self.strings[calls, operand] = self.source.tensors.value(constant.attr["value"].tensor).ravel().tolist()
            fields += self.strings[calls, operand][index : index + 1]
        if not fields or any(type(field) is not bytes for field in fields):
            return None
        return SavedTensor(*(field.decode(errors="replace") for field in fields))


def _follow(nodes: Mapping[str, Proto], text: str) -> tuple[str, int]:
    for _ in range(MAX_SEARCH_DEPTH):
        proto = nodes.get(text.partition(":")[0])
        if proto is None or proto.op not in PASS_THROUGH or not proto.input:
            break
        text = proto.input[0]
    name, *rest = text.split(":")
    return name, int(rest[-1]) if rest and rest[-1].isdecimal() else 0
