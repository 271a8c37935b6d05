"""Gives a SavedModel that has no signature one for each way in which its `__call__` was traced for inference."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toco_py.errors import ConversionError
from toco_py.frontend.tensorflow.files import tensors
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.signatures import DEFAULT_KEY, Port, Ports
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.frontend.tensorflow.state.restore_map import restore_map, saved_variables
from toco_py.frontend.tensorflow.tf_export.tracing import distinct_names

CALL = "__call__"
TRAINING_ARGUMENT = re.compile(r"(is_)?train(ing)?")
ADVICE = "Save it with tf.saved_model.save(model, folder, signatures=...)."


class Trace(NamedTuple):
    function: str
    specs: list[Proto]  # of the tensors among its arguments
    kind: str  # the same for traces that differ only in the names of those
    is_training: bool


def with_call_signatures(source: Source) -> Source:
    objects = source.meta_graph.object_graph_def
    call = _child(objects, 0, CALL) if objects.nodes else None
    names = [name for name in call.function.concrete_functions if name in source.functions] if call else []
    traces = [_trace(objects, call, name) for name in names]
    chosen = list({trace.kind: trace for trace in traces if not trace.is_training}.values())
    if not chosen:
        return source
    keys = [DEFAULT_KEY] if len(chosen) == 1 else [f"call_{at}" for at in range(len(chosen))]
    added = type(source.graph)()
    signatures = {key: _add_call(source, added, key, trace) for key, trace in zip(keys, chosen)}
    result = source.edited(lambda graph: graph.node.extend(added.node))
    result.signatures = signatures
    return result


def _child(objects: Proto, parent: int, name: str) -> Proto:
    found = (child.node_id for child in objects.nodes[parent].children if child.local_name == name)
    return next((objects.nodes[at] for at in found), None)


def _items(value: Proto) -> list[Proto] | None:
    """Of a container, in the order of tf.nest."""
    kind = value.WhichOneof("kind")
    if kind == "dict_value":
        return [value.dict_value.fields[key] for key in sorted(value.dict_value.fields)]
    if kind == "named_tuple_value":
        return [pair.value for pair in value.named_tuple_value.values]
    return list(getattr(value, kind).values) if kind in ("list_value", "tuple_value") else None


def _leaves(value: Proto) -> Iterator[Proto]:
    items = _items(value)
    yield from [value] if items is None else (leaf for item in items for leaf in _leaves(item))


def _trace(objects: Proto, call: Proto, name: str) -> Trace:
    arguments, spec = objects.concrete_functions[name].canonicalized_input_signature, call.function.function_spec
    positional, keywords = arguments.tuple_value.values
    declared = {pair.key: pair.value for pair in spec.fullargspec.named_tuple_value.values}
    parameters = [item.string_value for item in _items(declared["args"]) or ()] if "args" in declared else []
    given = dict(zip(parameters[spec.is_method :], _items(positional) or ())) | dict(keywords.dict_value.fields)
    is_training = any(TRAINING_ARGUMENT.fullmatch(key) and value.bool_value for key, value in given.items())
    leaves = list(_leaves(arguments))
    specs = [leaf.tensor_spec_value for leaf in leaves if leaf.HasField("tensor_spec_value")]
    return Trace(name, specs, re.sub(r'\s*name: ".*"', "", str(leaves)), is_training)


def _add_call(source: Source, graph: Proto, key: str, trace: Trace) -> Ports:
    """Adds the placeholders and the call that a signature would have."""
    saved = source.meta_graph.object_graph_def.concrete_functions[trace.function]
    signature = source.functions[trace.function].signature
    if len(trace.specs) + len(saved.bound_inputs) != len(signature.input_arg):
        raise ConversionError(f"{source.label} has no signature, and its {CALL} takes more than tensors. {ADVICE}")
    names = distinct_names([spec.name or x.name for spec, x in zip(trace.specs, signature.input_arg)], "input")
    inputs = {}
    for name, spec in zip(names, trace.specs):
        placeholder = graph.node.add(name=f"{key}_{name}", op="Placeholder")
        placeholder.attr["dtype"].type = spec.dtype
        placeholder.attr["shape"].shape.CopyFrom(spec.shape)
        inputs[name] = Port((placeholder.name, 0), spec.dtype, tensors.shape_of(spec.shape))
    operands = [*(port.tensor[0] for port in inputs.values()), *_captured_nodes(source, saved.bound_inputs)]
    call = graph.node.add(name=key, op="StatefulPartitionedCall", input=operands)
    call.attr["f"].func.name = trace.function
    call.attr["Tin"].list.type.extend(x.type for x in signature.input_arg)
    call.attr["Tout"].list.type.extend(y.type for y in signature.output_arg)
    results, labels = signature.output_arg, sorted(saved.output_signature.dict_value.fields)
    is_named = len(labels) == len(results) == len(list(_leaves(saved.output_signature)))
    labels = labels if is_named else [f"output_{at}" for at in range(len(results))]
    return Ports(inputs, {labels[at]: Port((call.name, at), y.type, None) for at, y in enumerate(results)})


def _captured_nodes(source: Source, captures: Sequence[int]) -> Iterator[str]:
    """The main graph's node for each object that a function captures."""
    meta = source.meta_graph
    values = saved_variables(source)
    restored = {parts[0].key: name for name, savers in restore_map(source).items() for parts in savers}
    for at in captures:
        item, name = meta.object_graph_def.nodes[at], None
        if item.HasField("variable"):
            if source.checkpoint is None:
                raise ConversionError(f"{source.label} has no variables/variables.index. Pass the whole SavedModel.")
            name = restored.get(values[at].checkpoint_key) if at in values else None
        elif item.HasField("constant"):
            name = item.constant.operation
        elif item.HasField("asset"):
            name = meta.asset_file_def[item.asset.asset_file_def_index].tensor_info.name
        elif creator := _child(meta.object_graph_def, at, "_create_resource"):
            name = _table_node(source, creator.function.concrete_functions)
        if not name:
            raise ConversionError(f"{source.label} has no signature, and its {CALL} uses an unknown object. {ADVICE}")
        yield name


def _table_node(source: Source, creators: Sequence[str]) -> str | None:
    nodes = (node for name in creators for node in source.functions[name].node_def if "shared_name" in node.attr)
    made = {(node.op, node.attr["shared_name"].s.decode(errors="replace")) for node in nodes}
    same = [node.name for node in source.nodes.values() if (node.op, node.attr("shared_name", "")) in made]
    return same[0] if len(same) == 1 else None
