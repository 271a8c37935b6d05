"""Functions that name the operator which they stand for, in `_implements` or `api_implements`.

TensorFlow's converter throws their bodies away, so exporters often leave a stub that returns zeros.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.files import protos, tensors
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.node import Node, Tensor
from toco_py.frontend.tensorflow.graph.ordering import ancestors
from toco_py.frontend.tensorflow.graph.values import Value, as_sequence, known_sizes, required
from toco_py.frontend.tensorflow.importer.functions import Library
from toco_py.ir.model import Array
from toco_py.ops.operands import require

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.importer import Importer

POST_PROCESS, EMBEDDING, IMAGE_WARP = "TFLite_Detection_PostProcess", "embedding_matmul", "addons:DenseImageWarp"
_KNOWN_NAMES = {
    POST_PROCESS, EMBEDDING, IMAGE_WARP, "addons:MaxUnpooling2D", "LSTMCellSimple", "LayerNormalizedLstmCellSimple",
    "non_max_suppression_padded_v2",
}  # fmt: skip
_IGNORES_VALUES = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
_COPIES = {"Identity", "IdentityN", "StopGradient", "Snapshot"}
UNRELATED, COPIED, COMPUTED = range(3)  # how a tensor follows from the values of a function's arguments


class ImplementedOp(NamedTuple):
    name: str
    attributes: Mapping[str, Proto]
    is_fusable: bool  # the user's own kernel, which `tfl_fusable_op` marks
    is_stub: bool


def implemented(library: Library, name: str) -> ImplementedOp | None:
    """The operator that TensorFlow's converter would put in the function's place."""
    declared = library.definitions[name].attr
    if "_implements" in declared:
        interface = _interface(declared["_implements"])
        operator, attributes = interface.name, dict(interface.attr)
        is_fusable = "tfl_fusable_op" in attributes and attributes.pop("tfl_fusable_op").b
        if not (is_fusable or operator in _KNOWN_NAMES or operator.startswith("tftext:")):
            return None
    elif "api_implements" in declared and declared["api_implements"].s.startswith((b"lstm_", b"indy_lstm_")):
        operator, attributes, is_fusable = "UnidirectionalSequenceLSTM", {}, False
    else:
        return None
    if operator == POST_PROCESS:  # some stubs read their arguments, to keep them in the graph
        return ImplementedOp(operator, attributes, False, not _can_suppress(library, name))
    is_stub = not library.summary(name).has_effects and _dependence(library, name) != COMPUTED
    return ImplementedOp(operator, attributes, is_fusable, is_stub)


def _interface(value: Proto) -> Proto:
    """A NameAttrList: the attribute holds one, its text form, or a bare name."""
    if value.HasField("func"):
        return value.func
    kind, text = protos.message_type("NameAttrList"), value.s.decode(errors="replace")
    if '"' not in text and "'" not in text:
        return kind(name=text)
    from google.protobuf import text_format

    try:
        return text_format.Merge(text, kind())
    except text_format.ParseError:
        return kind(name=text)


def _can_suppress(library: Library, name: str) -> bool:
    library.summary(name)  # refuses recursion
    return any(
        "NonMaxSuppression" in node.op
        or "While" in node.op
        or any(_can_suppress(library, callee) for callee in library.callees(node))
        for node in library.definitions[name].node_def
    )


def _dependence(library: Library, name: str) -> int:
    """The strongest dependence of any result on the arguments."""
    function = library.function(name)
    parameters = set(function.parameters)
    levels = {parameter: COPIED for parameter, _ in parameters}

    def highest(operands: Sequence[Tensor]) -> int:
        return max((levels.get(node, UNRELATED) for node, _ in operands), default=UNRELATED)

    for node in ancestors(function.nodes, [y[0] for y in function.results if y not in parameters], parameters):
        own = UNRELATED if node.op in _IGNORES_VALUES else COPIED if node.op in _COPIES else COMPUTED
        if node.op.endswith("PartitionedCall"):
            own = max((_dependence(library, callee) for callee in library.callees(node)), default=own)
        inherited = highest(node.inputs)
        levels[node.name] = UNRELATED if UNRELATED in (own, inherited) else max(own, inherited)
    return highest(function.results)


def replacement(importer: Importer, name: str, arguments: Sequence[Value]) -> Sequence[Value] | None:
    """The results of a call, or None if the function's body is to be inlined."""
    operator, b = implemented(importer.library, name), importer.b
    if operator is None:
        return None
    has_kernel = operator.is_fusable or (operator.name == IMAGE_WARP and operator.is_stub)
    may_be_custom = has_kernel and importer.options.output_format != "OPENVINO"
    is_custom = may_be_custom and importer.options.allow_custom_ops
    if not (operator.is_stub or is_custom):
        return None
    from toco_py.frontend.tensorflow.state.resources import VariableHandle

    operands = [x.read(b) if isinstance(x, VariableHandle) else required(x) for x in arguments]
    inputs = [x for x in operands if type(x) is Array]
    require(len(inputs) == len(operands), f"the operands of {operator.name} must be tensors")
    op = operator.name.removeprefix("addons:")
    node = Node(protos.message_type("NodeDef")(name=b.source, op=op, attr=operator.attributes))
    node.importer = importer
    results = importer.library.definitions[name].signature.output_arg
    if convert := converter_map().get(op) if op not in protos.op_defs() else None:  # ours, or a registered one
        outputs = as_sequence(convert(b, node, *inputs))
    elif is_custom:
        from toco_py.frontend.tensorflow.importer import custom_ops

        shapes = _result_shapes(importer, name, arguments, operator.is_stub)
        outputs = custom_ops.custom(b, node, inputs, [(tensors.dtype_of(y.type), n) for y, n in zip(results, shapes)])
    elif op == EMBEDDING and len(inputs) == 2:
        outputs = [b.gather(inputs[0], inputs[1])]
    else:
        advice = "pass --allow_custom_ops" if may_be_custom else "export it with a body that computes it"
        problem = f"its function is only a stub for {operator.name}, which toco-py does not have"
        raise Unsupported(f"{problem}; {advice}, or register a converter for {op!r}")
    require(len(outputs) == len(results), f"{op} has {len(outputs)} results, but its function has {len(results)}")
    return outputs


def _result_shapes(
    importer: Importer, name: str, arguments: Sequence[Value], is_stub: bool
) -> list[tuple[int | None, ...] | None]:
    """As the body gives them. A stub's scalar says nothing of the real shape."""
    shapes: list[tuple[int | None, ...] | None] = []

    def trace() -> list[Array]:
        for y in importer.inline(name, arguments):
            shapes.append(known_sizes(y) if type(y) is Array and (y.rank or not is_stub) else None)
        return []

    importer.b.trace([], trace)
    return shapes
