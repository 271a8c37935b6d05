"""The converter map as a whole."""

import ast
import collections
import runpy
from pathlib import Path

from toco_py.frontend.tensorflow.converter_map import converter_map

ROOT = Path(__file__).parents[2]
# The converter map of TensorFlow 2.0's import_tensorflow.cc.
TOCO = """
Abs Add AddN AddV2 All Any ArgMax ArgMin Assert AvgPool BatchMatMul BatchMatMulV2 BatchNormWithGlobalNormalization
BatchToSpaceND BiasAdd CTCBeamSearchDecoder Cast Ceil CheckNumerics Concat ConcatV2 Const Conv2D Conv2DBackpropInput
Cos DepthToSpace DepthwiseConv2dNative Div DynamicPartition DynamicStitch Elu Equal Exp ExpandDims
FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod FusedBatchNorm FusedBatchNormV3 Gather
GatherNd GatherV2 Greater GreaterEqual Identity IdentityN LRN LeakyRelu LegacyFedInput Less LessEqual Log LogSoftmax
LogicalAnd LogicalNot LogicalOr MatMul MatrixDiag MatrixDiagV2 MatrixSetDiag MatrixSetDiagV2 Max MaxPool Maximum Mean
Merge Min Minimum MirrorPad Mul Neg NextIteration NoOp NotEqual OneHot Pack Pad PadV2 ParallelDynamicStitch
Placeholder PlaceholderWithDefault Pow Prod RandomUniform Range Rank RealDiv Relu Relu6 Reshape ResizeBilinear
ResizeNearestNeighbor ReverseSequence ReverseV2 Round Rsqrt Select SelectV2 Shape Sigmoid Sin Slice Snapshot Softmax
SpaceToBatchND SpaceToDepth SparseToDense Split SplitV Sqrt Square SquaredDifference Squeeze StopGradient
StridedSlice Sub Sum Svdf Switch Tanh Tile TopK TopKV2 Transpose UnidirectionalSequenceLstm UnidirectionalSequenceRnn
Unique Unpack Where ZerosLike
"""


def test_every_operator_of_toco_is_registered():
    names = set(TOCO.split())
    assert len(names) == 133
    assert names - set(converter_map()) == set()


def test_the_operator_page_is_current():
    page = runpy.run_path(str(ROOT / "tools" / "list_operators.py"))["page"]()
    assert (ROOT / "docs" / "operators.md").read_text() == page, "run tools/list_operators.py"


def test_no_operator_has_two_converters():
    """Which of two won would depend on the order in which their files are imported."""
    names = collections.Counter(
        argument.value
        for path in (ROOT / "python" / "toco_py" / "frontend" / "tensorflow" / "converters").glob("*.py")
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "converts"
        for argument in call.args
        if isinstance(argument, ast.Constant)
    )
    assert len(names) > 300
    assert [name for name, count in names.items() if count > 1] == []
