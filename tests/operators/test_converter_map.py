"""The converter map as a whole."""

import ast
import collections
import runpy
import subprocess
import sys
from pathlib import Path

from toco_py.frontend.tensorflow.converter_index import MODULES
from toco_py.frontend.tensorflow.converter_map import PACKAGE, converter_map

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


def test_the_index_and_the_operator_page_are_current():
    for path, text in runpy.run_path(str(ROOT / "tools" / "list_operators.py"))["generated_files"]().items():
        assert path.read_text() == text, "run tools/list_operators.py"


def imported_families(code):
    """The converter modules that `code` imports, in a fresh process."""
    code += f"\nimport sys; print(*(name for name in sys.modules if name.startswith('{PACKAGE}.')))"
    last_line = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]
    return {name.removeprefix(f"{PACKAGE}.") for name in last_line.split()} & set(MODULES.values())


def test_listing_and_registering_import_no_converter():
    code = "import toco_py.cli; toco_py.register_converter('Tanh')(print); toco_py.cli.main(['--list_ops'])"
    assert imported_families(code) == set()


def test_a_conversion_imports_only_its_families_and_keeps_a_registered_converter():
    code = """
import toco_py
calls = []
toco_py.register_converter("Tanh")(lambda b, node, x: calls.append(node.name) or x)
graph = b'''
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "relu" op: "Relu" input: "x" }
node { name: "tanh" op: "Tanh" input: "relu" }
'''
toco_py.convert(graph, input_shapes={"x": [2]})
assert calls == ["tanh"]
"""
    assert imported_families(code) - {MODULES["Placeholder"]} == {MODULES["Relu"]}


def test_no_operator_has_two_converters():
    """Which of two won would depend on the order in which their files are imported."""
    names = collections.Counter(
        argument.value
        for path in (ROOT / "python" / "toco_py" / "frontend" / "tensorflow" / "converters").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "converts"
        for argument in call.args
        if isinstance(argument, ast.Constant)
    )
    assert len(names) > 300
    assert [name for name, count in names.items() if count > 1] == []
