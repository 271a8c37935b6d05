"""Finds a graph's inputs and outputs among what is left of training, saving, logging and reading data."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence

from toco_py.errors import ConversionError
from toco_py.frontend import protos
from toco_py.frontend.effects import EFFECTS, OPTIMIZERS
from toco_py.frontend.node import Node, Tensor, tensor_name
from toco_py.frontend.ordering import ancestors
from toco_py.frontend.source import Source

PLACEHOLDERS = frozenset(["Placeholder", "PlaceholderV2", "LegacyFedInput", "_Arg"])
PIPELINE_ENDS = frozenset(
    ["IteratorGetNext", "IteratorGetNextSync", "Unstage"]
    + [f"QueueDequeue{kind}{version}" for kind in ("", "Many", "UpTo") for version in ("", "V2")]
)
DECODERS = frozenset(
    ["DecodeWav", "DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeImage", "DecodeAndCropJpeg"]
    + ["DecodeRaw", "DecodeCSV", "ParseExample", "ParseExampleV2", "ParseSingleExample"]
)
_LOSSES = frozenset(["SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", "CTCLoss", "L2Loss"])
_BOOKKEEPING = (
    r"Assert|NoOp|PrintV2|ControlTrigger|Save|Restore|MergeV2Checkpoints|Sharded|.*Summary|Queue(Enq|Cl|Si)|Stage$"
    r"|MakeIterator|.*Dataset|IteratorToStringHandle|(Var)?Is(Variable)?Initialized|TensorArrayClose|StackPush"
)
_SCAFFOLDING = frozenset(["Switch", "RefSwitch", "Enter", "LoopCond", "TensorArraySizeV3", "TensorArrayV3"])
_MEASURES = frozenset(["Shape", "ShapeN", "Size", "Rank"])
_LEFT_OVERS = _MEASURES | {"QuantizeV2", "RequantizationRange", "Requantize", "Exit"}
_LAYER = r"(Conv[23]D|DepthwiseConv2dNative|MatMul|BatchMatMul(V\d)?|Einsum)$"
_GRADIENT_SCOPE = r"(^|/)gradient(s(_\d+)?|_tape)/"
_SINGLE_RESULT = r"FusedBatchNorm|_FusedBatchNorm|Merge|Quantize|Requantize"  # the rest are by-products
MOST_OUTPUTS = 32


def likely_inputs(source: Source, outputs: Sequence[Tensor], known: Iterable[Tensor] = ()) -> list[Tensor]:
    """The placeholders that the outputs need besides `known`, and what they take from an input pipeline."""
    ends = {tensor for node in source.nodes.values() if node.op in PIPELINE_ENDS for tensor in outputs_of(source, node)}
    read = tensors_read(source, outputs, {*known, *ends})
    found = {tensor for tensor in read if tensor in ends or source.nodes[tensor[0]].op in PLACEHOLDERS}
    if not found and not known:
        found = {tensor for tensor in read if source.nodes[tensor[0]].op == "PlaceholderWithDefault"}
    position = {name: at for at, name in enumerate(source.nodes)}
    return sorted(found - set(known), key=lambda tensor: (position[tensor[0]], tensor[1]))


def tensors_read(source: Source, outputs: Sequence[Tensor], fed: Container[Tensor]) -> set[Tensor]:
    """The outputs, and all that they and the assignments that run with them read."""
    roots = [tensor[0] for tensor in outputs if tensor not in fed]
    if not EFFECTS.isdisjoint(source.operators):
        roots += [node.name for node in ancestors(source.nodes, roots, fed, True) if node.op in EFFECTS]
    return {*outputs, *(tensor for node in ancestors(source.nodes, roots, fed) for tensor in node.inputs)}


def likely_outputs(source: Source) -> list[Tensor]:
    try:
        return _candidates(source, ())[0]
    except ConversionError:
        return []


def find_outputs(source: Source, inputs: Sequence[Tensor]) -> list[Tensor]:
    candidates, is_certain = _candidates(source, inputs)
    if not is_certain:
        names = ",".join(map(tensor_name, candidates[:6]))
        advice = f"Candidates: {names}" if names else "--inspect lists its nodes"
        raise ConversionError(f"cannot tell which nodes of {source.label} are outputs. Pass --output_arrays. {advice}")
    return candidates


def outputs_of(source: Source, node: Node) -> list[Tensor]:
    return [(node.name, index) for index in range(output_count(source, node))]


def output_count(source: Source, node: Node) -> int:
    if node.op in protos.op_defs():
        return len(node.output_types())
    if node.op in source.functions:
        return len(source.functions[node.op].signature.output_arg)
    recorded = node.attr("_output_types", []) or node.attr("_output_shapes", [])
    return 4 if node.op == "TFLite_Detection_PostProcess" else len(recorded) or 1


def decoded(source: Source, names: Container[str]) -> list[Tensor]:
    """Where to cut off decoders among these nodes, which no runtime has."""
    return [tensor for tensor in source.readers if tensor[0] in names and source.nodes[tensor[0]].op in DECODERS]


def _candidates(source: Source, inputs: Sequence[Tensor]) -> tuple[list[Tensor], bool]:
    """The last nodes of the model proper, and whether they are surely what the user wants."""
    nodes = source.nodes
    kinds = source.operators
    if "_Retval" in kinds:  # a graph dumped while it ran
        results = sorted((node for node in nodes.values() if node.op == "_Retval"), key=lambda n: n.attr("index", 0))
        return [tensor for node in results for tensor in node.inputs], True
    ignored_kinds = {op for op in kinds if op in EFFECTS or re.match(_BOOKKEEPING, op)}
    has_gradients = not kinds.isdisjoint(OPTIMIZERS) or any(re.search(_GRADIENT_SCOPE, name) for name in nodes)
    ignored_kinds |= _LOSSES if has_gradients else set()
    ignored = {
        node.name
        for node in nodes.values()
        if node.op in ignored_kinds or (has_gradients and re.search(_GRADIENT_SCOPE, node.name))
    }
    checks = {node.name for node in nodes.values() if node.op == "Assert" or "/AssertGuard" in node.name}
    ignored = _descendants(source, ignored, () if has_gradients else EFFECTS) | checks
    starts = [name for name, _ in inputs] or [
        node.name for node in nodes.values() if node.op in PLACEHOLDERS or node.op in PIPELINE_ENDS
    ]
    starts = starts or [node.name for node in nodes.values() if node.op == "PlaceholderWithDefault"]
    live = (_descendants(source, starts) - set(starts) if starts else set(nodes)) - ignored
    read = {tensor[0] for tensor in source.readers} | {name for node in nodes.values() for name in node.controls}
    model = [node for node in nodes.values() if node.name in live and not _is_scaffolding(source, node)]
    ends = [node for node in model if node.name not in read]
    ends = [node for node in ends if node.op not in _LEFT_OVERS] or ends
    if has_gradients:
        ends = _predictions(source, model) or ends
    if not ends:  # the outputs feed a loss or a summary, or are the new state
        kept = {node.name for node in ancestors(nodes, sorted(ignored - checks), ())} & live
        ends = _last(node for node in model if node.name in kept)
    found = [
        tensor
        for node in ends
        for tensor in ([(node.name, 0)] if re.match(_SINGLE_RESULT, node.op) else outputs_of(source, node))
    ]
    return found, 0 < len(found) <= MOST_OUTPUTS and (len(found) == 1 or not has_gradients)


def _predictions(source: Source, model: Sequence[Node]) -> list[Node]:
    """In a training graph: where the last layers lead, short of the labels, which are inputs that meet no weight."""
    layers = {node.name for node in model if re.match(_LAYER, node.op)}
    behind = ancestors(source.nodes, [tensor[0] for name in layers for tensor in source.nodes[name].inputs], ())
    features = {node.name for node in behind}
    labels = [node.name for node in source.nodes.values() if node.op in PLACEHOLDERS and node.name not in features]
    free = _descendants(source, layers - features, _MEASURES) - _descendants(source, labels)
    last = _last(node for node in model if node.name in free and node.op not in _MEASURES)
    last = [node for node in last if not _only_read_by(source, node, EFFECTS)]
    return [node for node in last if (node.name, 0) not in source.readers] or last  # the rest are parts of the loss


def _last(nodes: Iterable[Node]) -> list[Node]:
    nodes = list(nodes)
    read = {tensor[0] for node in nodes for tensor in node.inputs}
    return [node for node in nodes if node.name not in read]


def _descendants(source: Source, roots: Iterable[str], dead_ends: Container[str] = ()) -> set[str]:
    following: dict[str, list[str]] = {}
    for (name, _), readers in source.readers.items():
        following.setdefault(name, []).extend(reader.name for reader, _ in readers)
    found = set(roots)
    pending = list(found)
    while pending:
        name = pending.pop()
        if source.nodes[name].op not in dead_ends:
            fresh = set(following.get(name, ())) - found
            found |= fresh
            pending += fresh
    return found


def _is_scaffolding(source: Source, node: Node) -> bool:
    """The pivots and counters of version 1 control flow."""
    if node.op == "Identity" and node.inputs and node.inputs[0][0] in source.nodes:
        return source.nodes[node.inputs[0][0]].op in ("Switch", "RefSwitch") or node.name.endswith("/pred_id")
    return node.op in _SCAFFOLDING or node.op in PLACEHOLDERS


def _only_read_by(source: Source, node: Node, ops: Container[str]) -> bool:
    readers = source.readers.get((node.name, 0), ())
    return bool(readers) and all(reader.op in ops for reader, _ in readers)
