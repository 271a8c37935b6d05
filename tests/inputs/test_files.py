"""Telling what a file is from its content."""

import bz2
import io
import os
import random
import threading
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

import toco_py
from inputs.exporting import graph_bytes, interpret, v1
from oracle import floats
from toco_py import ConversionError
from toco_py.frontend.tensorflow.graph import source
from toco_py.options import Options

WEIGHTS, X = floats(64, 32), floats(1, 64)
GRAPH = v1.GraphDef.FromString(
    graph_bytes(lambda: tf.matmul(v1.placeholder(tf.float32, [1, 64], "x"), WEIGHTS, name="y"))
)
META = meta_graph_pb2.MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"]})
MESSAGES = {
    "GraphDef": GRAPH,
    "MetaGraph": META,
    "SavedModel": saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[META]),
}
TEXT = text_format.MessageToString(GRAPH).encode()


def assert_converts(model, weights=WEIGHTS):
    np.testing.assert_allclose(interpret(toco_py.convert(model), X)[0], X @ weights, atol=1e-4)


@pytest.mark.parametrize("kind", MESSAGES)
@pytest.mark.parametrize("is_text", [False, True])
def test_the_kind_comes_from_the_content(tmp_path, kind, is_text):
    path, message = tmp_path / "model.onnx", MESSAGES[kind]
    path.write_bytes(text_format.MessageToString(message).encode() if is_text else message.SerializeToString())
    loaded = source.load(path, Options())
    assert (loaded.kind, loaded.is_text) == (kind, is_text)
    assert v1.GraphDef.FromString(loaded.graph_bytes()) == GRAPH
    assert_converts(path)


def test_messages_without_their_first_field():
    assert_converts(meta_graph_pb2.MetaGraphDef(graph_def=GRAPH).SerializeToString())
    assert_converts(saved_model_pb2.SavedModel(meta_graphs=[META]).SerializeToString())


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + TEXT,
        TEXT.replace(b"\n", b"\r\n"),
        "# modèle {\n".encode() + TEXT.replace(b"{\n", b'{ # a "node\n'),
        b"# " + b"-" * 9000 + b"\n\n" + TEXT,
        TEXT.replace(b"\n", b" "),
        TEXT.replace(b'"\n      }', b'" }'),
    ],
    ids=["bom", "crlf", "comments", "long comment", "one line", "brace after weights"],
)
def test_text_as_editors_save_it(text):
    assert_converts(text)


@pytest.mark.parametrize("count", [2048, 100])
def test_text_with_a_list_of_floats(count):
    graph = v1.GraphDef.FromString(GRAPH.SerializeToString())
    tensor = graph.node[1].attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.float_val.extend(WEIGHTS.ravel()[:count])
    assert_converts(text_format.MessageToString(graph).encode(), tf.make_ndarray(tensor))


def test_text_errors_keep_their_line():
    with pytest.raises(ConversionError, match=f"line {len(TEXT.splitlines()) + 1}: .*nodde"):
        toco_py.convert(TEXT + b"nodde {}\n")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[GRAPH.SerializeToString()], daemon=True).start()
    assert_converts(path)


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, TEXT)
    return content.getvalue()


FOREIGN = {
    "empty": b"",
    "truncated": GRAPH.SerializeToString()[:-40],
    "line": TEXT[:-60],
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 17\n",
    "web page": b"\n\n<!DOCTYPE html>\n<html>",
    "ONNX": b"\x08\x08\x12\x07pytorch:\x11\n\x0c\n\x01x\x12\x01y\x22\x04Relu\x12\x01gB\x02\x10\x11",
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(100),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "PyTorch": zipped("model/data.pkl"),
    "compressed": bz2.compress(TEXT),
    "UTF-16": TEXT.decode().encode("utf-16"),
    "UTF-8": "# modèle\n".encode("latin-1") + TEXT,
    "TensorFlow.js": b'{"modelTopology": {}}',
    "list of checkpoints": b'model_checkpoint_path: "model.ckpt"\n',
    "not a TensorFlow graph": b"item {\n  id: 1\n}\n",
    "corrupt": random.Random(0).randbytes(4096),
}


@pytest.mark.parametrize("word", FOREIGN)
def test_other_files_are_named(tmp_path, word):
    (path := tmp_path / "model.pb").write_bytes(FOREIGN[word])
    with pytest.raises(ConversionError) as error:
        toco_py.convert(path)
    assert word in str(error.value).partition(f"{path} is ")[2]


def test_a_folder_offers_the_models_in_it(tmp_path):
    (tmp_path / "00000123").mkdir()
    (tmp_path / "00000123" / "saved_model.pb").touch()
    (tmp_path / "frozen_inference_graph.pb").touch()
    with pytest.raises(ConversionError, match=r"00000123.*frozen_inference_graph\.pb"):
        toco_py.convert(tmp_path)
