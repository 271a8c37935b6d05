"""Choosing a model's inputs and outputs, and importing what lies between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from toco_py.errors import ConversionError, UsageError, did_you_mean, listed
from toco_py.frontend import tensors
from toco_py.frontend.importer import Importer
from toco_py.frontend.node import Node, Tensor, parse_tensor
from toco_py.frontend.ordering import ancestors
from toco_py.frontend.source import Source
from toco_py.ir import dims
from toco_py.ir.model import Array, Model, Signature
from toco_py.ops.builder import Builder
from toco_py.options import Options

PLACEHOLDERS = {"Placeholder", "PlaceholderV2", "LegacyFedInput"}
NEVER_OUTPUTS = PLACEHOLDERS | {"Const", "NoOp", "Assert", "PlaceholderWithDefault"}
LAST_PRODUCER_WITHOUT_SCALARS = 21  # up to this version, an empty shape also meant an unknown one


def import_model(source: Source, options: Options) -> Model:
    output_names = list(options.output_arrays or find_outputs(source))
    outputs = [_resolve(source, name) for name in output_names]
    input_names = list(options.input_arrays or find_inputs(source, outputs))
    given = _given_shapes(options, input_names)
    feeds = {}
    for name in input_names:
        tensor = _resolve(source, name)
        feeds[tensor] = _input_array(source, options, tensor, given.get(tensor))
        feeds[tensor].name = name
    with Builder() as b:
        graph = b.finish(list(feeds.values()), Importer(source, b, options).run(feeds, outputs))
    return [Signature("serving_default", graph, input_names, output_names)]


def find_outputs(source: Source) -> list[str]:
    read = {tensor[0] for node in source.nodes.values() for tensor in node.inputs}
    return [node.name for node in source.nodes.values() if node.name not in read and node.op not in NEVER_OUTPUTS]


def find_inputs(source: Source, outputs: Sequence[Tensor]) -> list[str]:
    needed = {node.name for node in ancestors(source.nodes, [name for name, _ in outputs], ())}
    return [node.name for node in source.nodes.values() if node.name in needed and node.op in PLACEHOLDERS]


def _resolve(source: Source, name: str) -> Tensor:
    tensor = parse_tensor(name)
    if tensor[0] not in source.nodes:
        raise ConversionError(f"{source.label} has no node {tensor[0]!r}.{did_you_mean(tensor[0], source.nodes)}")
    return tensor


def _given_shapes(options: Options, names: Sequence[str]) -> dict[Tensor, Any]:
    shapes = options.input_shapes or {}
    if not isinstance(shapes, Mapping):
        if len(shapes) != len(names):
            raise UsageError(f"--input_shapes has {len(shapes)} shapes for the inputs {listed(names)}.")
        shapes = dict(zip(names, shapes))
    return {parse_tensor(name): shape for name, shape in shapes.items()}


def _declared_shape(source: Source, node: Node, index: int) -> list[int | None] | None:
    shape = None
    if node.op in PLACEHOLDERS | {"PlaceholderWithDefault"} and "shape" in node.proto.attr:
        shape = tensors.shape_of(node.attr("shape"))
    if shape:
        return shape
    recorded = node.recorded_shape(index)
    if recorded is not None:
        return recorded
    return shape if source.graph.versions.producer > LAST_PRODUCER_WITHOUT_SCALARS else None


def _input_array(source: Source, options: Options, tensor: Tensor, given: Sequence[int | None] | None) -> Array:
    node = source.nodes[tensor[0]]
    declared = _declared_shape(source, node, tensor[1])
    if given is not None and declared and len(given) != len(declared):
        raise ConversionError(f"input {node} has rank {len(declared)}, but --input_shapes gives rank {len(given)}.")
    shape = declared if given is None else given
    if shape is None:
        raise ConversionError(f"the graph does not give the rank of input {node}. Pass --input_shapes.", [node.name])
    dtype = node.dtype("dtype") if node.op in PLACEHOLDERS else tensors.dtype_of(node.output_types()[tensor[1]])
    return Array(dtype, tuple(dims.fresh() if size is None or size < 0 else int(size) for size in shape))
