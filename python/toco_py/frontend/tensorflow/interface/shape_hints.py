"""What the nodes that read a tensor tell of its shape, for inputs whose graph does not."""

from __future__ import annotations

from typing import NamedTuple

from toco_py.errors import Invalid
from toco_py.frontend.tensorflow.files import tensors
from toco_py.frontend.tensorflow.graph.node import Node, Tensor
from toco_py.frontend.tensorflow.graph.source import Source

KEEPS_SHAPE = frozenset(
    [
        "Identity", "StopGradient", "Snapshot", "CheckNumerics", "PlaceholderWithDefault", "Cast", "Enter", "Switch",
        "Neg", "Abs", "Sign", "Square", "Sqrt", "Rsqrt", "Exp", "Log", "Log1p", "Floor", "Ceil", "Round",
        "Reciprocal", "Sin", "Cos", "Tanh", "Sigmoid", "Relu", "Relu6", "Elu", "Selu", "LeakyRelu", "Softplus",
        "LogicalNot", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "QuantizeV2", "Dequantize", "ClipByValue",
    ]
)  # fmt: skip
BROADCASTS = frozenset(
    [
        "Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "FloorDiv", "FloorMod", "Pow", "Maximum", "Minimum",
        "SquaredDifference", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual", "LogicalAnd",
        "LogicalOr", "QuantizedAdd", "QuantizedMul",
    ]
)  # fmt: skip
TAKES_SCALARS = frozenset(["Pack", "Merge", "Select", "SelectV2", "AddN", "Assert", "ReadFile", "Print"])
# The positions at which an operand must be a scalar.
SCALAR_OPERANDS = {
    "Switch": (1,), "RefSwitch": (1,), "If": (0,), "StatelessIf": (0,), "Range": (0, 1, 2), "Fill": (1,),
    "Multinomial": (1,), "OneHot": (1, 2, 3), "Split": (0,), "SplitV": (2,), "GatherV2": (2,), "ExpandDims": (1,),
    "ArgMax": (1,), "ArgMin": (1,), "Cumsum": (1,), "Cumprod": (1,), "MatrixBandPart": (1, 2),
    "TopKV2": (1,), "LinSpace": (0, 1, 2), "Mfcc": (1,), "DecodeWav": (0,), "DecodeJpeg": (0,), "DecodePng": (0,),
    **{f"NonMaxSuppression{version}": (2, 3, 4, 5) for version in ("", "V2", "V3", "V4", "V5")},
}  # fmt: skip
VECTOR_OPERANDS = {
    "BroadcastArgs": (0, 1), "BroadcastGradientArgs": (0, 1), "BroadcastTo": (1,), "Transpose": (1,), "Tile": (1,),
    "ReverseSequence": (1,), "ReverseV2": (1,), "Slice": (1, 2), "ListDiff": (0, 1), "Unique": (0,),
}  # fmt: skip
# The rank of the first operand, and the axis of the weights that gives its channels.
LAYERS = {
    "Conv2D": (4, 2), "_FusedConv2D": (4, 2), "QuantizedConv2D": (4, 2), "DepthwiseConv2dNative": (4, 2),
    "Conv3D": (5, 3), "MatMul": (2, 0), "_FusedMatMul": (2, 0), "QuantizedMatMul": (2, 0),
}  # fmt: skip
RANKS = {
    **dict.fromkeys(["MaxPool", "AvgPool", "LRN", "DepthToSpace", "SpaceToDepth", "CropAndResize"], 4),
    **dict.fromkeys(["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"], 4),
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2"], 4),
    **{"AudioSpectrogram": 2, "Mfcc": 3, "MaxPool3D": 5, "AvgPool3D": 5},
}
PADS = ("Pad", "PadV2", "MirrorPad")
MAX_SEARCHED_TENSORS = 256


class ShapeHint(NamedTuple):
    shape: list[int | None] | None  # what some reader requires
    may_be_scalar: bool  # every use makes sense for a scalar


def from_uses(source: Source, tensor: Tensor) -> ShapeHint:
    """Follows the tensor through the operators that keep its rank."""
    best: list[int | None] | None = None
    may_be_scalar, pending, seen = True, [(tensor, 0, True)], {tensor}
    for current, added, same_sizes in pending:
        for node, position in source.readers.get(current, ()):
            required = _required_shape(source, node, position)
            if required is not None and len(required) >= added:
                required = required[added:] if same_sizes else [None] * (len(required) - added)
                if best is None or (len(best) == len(required) and any(required) and not any(best)):
                    best = required
            step = _step(source, node, position, same_sizes)
            if step is not None and (node.name, 0) not in seen and len(seen) < MAX_SEARCHED_TENSORS:
                seen.add((node.name, 0))
                outputs = range(2 if node.op == "Switch" else 1)
                pending += [((node.name, index), added + step[0], step[1]) for index in outputs]
            elif step is None and not added and not _takes_scalar(source, node, position):
                may_be_scalar = False
    return ShapeHint(best, may_be_scalar and not best)


def _required_shape(source: Source, node: Node, position: int) -> list[int | None] | None:
    if position in SCALAR_OPERANDS.get(node.op, ()) or _is_dropout_rate(source, node, position):
        return []
    if position in VECTOR_OPERANDS.get(node.op, ()):
        return [None]
    if position or len(node.inputs) < (1 if node.op in RANKS else 2):
        return None
    if node.op in RANKS:
        return [None] * RANKS[node.op]
    other = _weights_shape(source, node.inputs[1])
    if node.op in LAYERS:
        rank, axis = LAYERS[node.op]
        shape: list[int | None] = [None] * rank
        if other and len(other) == rank:
            is_first = node.attr("transpose_a", False) or node.attr("data_format", "").startswith("NC")
            shape[rank // 4 if is_first else -1] = other[axis + bool(node.attr("transpose_b", False))]
        return shape
    if node.op in (*PADS, "Transpose", "Tile", "Slice") and other and other[0] is not None and other[0] <= 8:
        return [None] * other[0]
    return None


def _step(source: Source, node: Node, position: int, same_sizes: bool) -> tuple[int, bool] | None:
    """If the node's result has the operand's axes: how many it adds in front, and whether the channels stay."""
    if node.op in KEEPS_SHAPE and position == 0:
        return 0, same_sizes
    if node.op in BROADCASTS and len(node.inputs) >= 2 and position < 2:
        other = _weights_shape(source, node.inputs[1 - position])
        return (0, same_sizes) if other is not None and len(other) <= 1 else None
    if position == 0 and node.op in ("ExpandDims", *PADS) and len(node.inputs) > 1:
        value = _constant(source, node.inputs[1])
        if node.op == "ExpandDims":
            return 1, same_sizes and value == [0]
        return 0, same_sizes and value is not None and value[-2:] == [0, 0] and value[:2] == [0, 0]
    return None


def _takes_scalar(source: Source, node: Node, position: int) -> bool:
    if node.op == "Reshape" and position == 0 and len(node.inputs) > 1:
        shape = _constant(source, node.inputs[1])
        return shape is not None and all(abs(size) == 1 for size in shape)
    if node.op in BROADCASTS or node.op in TAKES_SCALARS or position in SCALAR_OPERANDS.get(node.op, ()):
        return True
    return position > 0 and not node.op.startswith(("Gather", "ResourceGather", "Concat", "MatMul", "BatchMatMul"))


def _is_dropout_rate(source: Source, node: Node, position: int) -> bool:
    """tf.nn.dropout takes only a scalar, which it adds to, or compares with, uniform noise."""
    if node.op not in BROADCASTS or len(node.inputs) < 2 or position > 1:
        return False
    tensor = node.inputs[1 - position]
    for _ in range(3):  # noise = RandomUniform * (max - min) + min
        other = source.nodes.get(tensor[0])
        if other is None or not other.inputs or other.op not in ("Add", "AddV2", "Mul", "RandomUniform"):
            break
        if other.op == "RandomUniform":
            return True
        tensor = other.inputs[0]
    return False


def _origin(source: Source, tensor: Tensor) -> Node | None:
    node = source.nodes.get(tensor[0])
    for _ in range(8):
        if node is None or not node.inputs or not (node.op in KEEPS_SHAPE or node.op == "ReadVariableOp"):
            break
        node = source.nodes.get(node.inputs[0][0])
    return node


def _weights_shape(source: Source, tensor: Tensor) -> list[int | None] | None:
    node = _origin(source, tensor)
    if node is not None and node.op == "Const" and "value" in node.proto.attr:
        return tensors.shape_of(node.proto.attr["value"].tensor.tensor_shape)
    if node is not None and node.op in ("VariableV2", "Variable", "VarHandleOp") and "shape" in node.proto.attr:
        return tensors.shape_of(node.proto.attr["shape"].shape)
    return None


def _constant(source: Source, tensor: Tensor) -> list[int] | None:
    node = _origin(source, tensor)
    if node is None or node.op != "Const":
        return None
    try:
        value = source.tensors.value(node.proto.attr["value"].tensor)
    except Invalid:
        return None
    return value.ravel().tolist() if value.size <= 16 and value.dtype.kind == "i" else None
