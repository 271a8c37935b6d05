"""Compiles the written source. No package has TensorFlow Lite Micro's headers, so the resolver is a stand-in."""

import re
import subprocess

import pytest
import tensorflow as tf

import toco_py
from oracle import Case, floats
from small_networks import dense, for_micro, unet
from toco_py.cli import main
from toco_py.targets.c_array import resolver_method
from toco_py.targets.tflite.profiles import micro_kernels

# MicroMutableOpResolver's methods for builtin operators, without "Add".
METHODS = """Abs Add AddN ArgMax ArgMin AssignVariable AveragePool2D BatchMatMul BatchToSpaceNd BroadcastArgs
    BroadcastTo CallOnce Cast Ceil Concatenation Conv2D Cos CumSum DepthToSpace DepthwiseConv2D Dequantize Div
    DynamicUpdateSlice Elu EmbeddingLookup Equal Exp ExpandDims Fill Floor FloorDiv FloorMod FullyConnected Gather
    GatherNd Greater GreaterEqual HardSwish If L2Normalization L2Pool2D LeakyRelu Less LessEqual Log LogSoftmax
    LogicalAnd LogicalNot LogicalOr Logistic MaxPool2D Maximum Mean Minimum MirrorPad Mul Neg NotEqual Pack Pad PadV2
    Prelu Quantize ReadVariable ReduceAll ReduceMax ReduceMin Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor
    ReverseV2 Round Rsqrt SelectV2 Shape Sin Slice Softmax SpaceToBatchNd SpaceToDepth Split SplitV Sqrt Square
    SquaredDifference Squeeze StridedSlice Sub Sum Svdf Tanh Transpose TransposeConv UnidirectionalSequenceLSTM Unpack
    VarHandle While ZerosLike""".split()  # noqa: SIM905
RESOLVER = f"""#pragma once
enum TfLiteStatus {{ kTfLiteOk, kTfLiteError }};
namespace tflite {{
template <unsigned int capacity> struct MicroMutableOpResolver {{
  unsigned int added = 0;
  TfLiteStatus Register() {{ return ++added > capacity ? kTfLiteError : kTfLiteOk; }}
  {" ".join(f"TfLiteStatus Add{name}() {{ return Register(); }}" for name in METHODS)}
}};
}}
"""
APPLICATION = """#include <stdint.h>
#include <stdio.h>
#include "{header}"
int main(void) {{
  {check}
  fwrite({name}_data, 1, sizeof {name}_data, stdout);
  return (uintptr_t){name}_data % 16 != 0;
}}
"""


def compiled_bytes(source, name, check="", is_c=False):
    folder = source.parent
    resolver = folder / "tensorflow/lite/micro/micro_mutable_op_resolver.h"
    resolver.parent.mkdir(parents=True)
    resolver.write_text(RESOLVER)
    application = folder / ("main.c" if is_c else "main.cc")
    application.write_text(APPLICATION.format(header=source.with_suffix(".h").name, name=name, check=check))
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{folder}"]
    compiler = ["cc", "-std=c11"] if source.suffix == ".c" else ["c++", "-std=c++11"]
    subprocess.run([*compiler, *strict, "-c", source, "-o", folder / "model.o"], check=True)
    subprocess.run(
        ["cc" if is_c else "c++", *strict, application, folder / "model.o", "-o", folder / "app"], check=True
    )
    return subprocess.run([folder / "app"], check=True, capture_output=True).stdout


@pytest.mark.parametrize(
    ("file_name", "name"),
    [("unet.cc", "unet"), ("3 wake-words.v2.cpp", "model_3_wake_words_v2"), ("int.c", "int"), ("模型.cc", "model")],
)
def test_the_array_is_the_file_and_the_resolver_has_its_operators(tmp_path, file_name, name):
    conversion = for_micro(Case(unet, floats(1, 8, 8, 3)), "FLOAT")
    conversion.save(tmp_path / file_name)
    check = f"""{name}_resolver resolver;
      static_assert({name.upper()}_ARENA_SIZE == {conversion.file.arena.bytes}, "");
      if ({name}_add_operators(resolver) != kTfLiteOk) return 2;
      if (resolver.added != {len(conversion.file.operator_counts())}) return 3;"""
    assert compiled_bytes(tmp_path / file_name, name, check) == conversion.to_bytes()


def test_a_c_program_reads_weights_that_were_streamed(tmp_path):
    conversion = for_micro(Case(lambda x: dense(dense(x, 301), 251), floats(1, 33)), "FLOAT")
    conversion.save(tmp_path / "model.c")
    assert compiled_bytes(tmp_path / "model.c", "model", is_c=True) == conversion.to_bytes()


def test_every_kernel_has_its_method():
    codes = {*micro_kernels.KERNELS, *micro_kernels.OTHER_CODES} - {"CUSTOM"}
    assert {resolver_method(code).removeprefix("Add") for code in codes} <= set(METHODS)


def test_a_file_for_litert_has_no_resolver(tmp_path):
    conversion = Case(tf.nn.gelu, floats(2)).convert()
    conversion.save(tmp_path / "model.cc")
    header = (tmp_path / "model.h").read_text()
    assert "--device MICRO" in header and not re.search("resolver|ARENA", header)
    assert compiled_bytes(tmp_path / "model.cc", "model") == conversion.to_bytes()


def test_the_command_line_takes_a_c_array_to_be_for_a_microcontroller(tmp_path, capsys):
    (tmp_path / "graph.pb").write_bytes(Case(tf.tanh, floats(2)).data)
    assert main(["--input_file", str(tmp_path / "graph.pb"), "--output_file", str(tmp_path / "model.cc")]) == 0
    assert "--device MICRO" in capsys.readouterr().err
    assert "resolver.AddTanh()" in (tmp_path / "model.h").read_text()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("model.h", {}, "its header is written beside it"),
        ('a"b.cc', {}, "cannot include"),
        ("model.cc", {"output_format": "OPENVINO"}, "means TFLITE"),
        ("folder.cc", {}, "folder.h: it is a folder"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, name, options, message):
    (tmp_path / name).write_text("earlier")
    (tmp_path / "folder.h").mkdir()
    with pytest.raises(toco_py.ConversionError, match=message):
        Case(tf.tanh, floats(2)).convert(**options).save(tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2
