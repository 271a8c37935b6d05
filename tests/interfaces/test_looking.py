"""--inspect, --report and the drawings."""

import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import tensorflow as tf
from google.protobuf import text_format

import sample_models
import toco_py
from oracle import Case, floats

HOSTILE = '<script>"x"\\N&amp;</script>'


def inspected(toco, path):
    """What --inspect prints, and the run of the command that it ends with."""
    status, out, _ = toco(files=f"--input_file {path} --inspect")
    assert status == 0
    return out, toco(files=out.splitlines()[-1].strip().removeprefix("toco-py"))


def test_inspect_a_saved_model(toco, folder, no_tensorflow):
    sample_models.save(folder / "export")
    out, run = inspected(toco, "export")
    for part in (
        "SavedModel",
        "Signature serving_default",
        "image  float32[?, 32, 32, 3]",
        "Conv2D 2",
        "kB of weights",
    ):
        assert part in out
    assert run.status == 0


def test_inspect_suggests_a_cut_and_what_to_freeze(toco, folder, no_tensorflow):
    with tf.Graph().as_default() as graph:
        jpeg = tf.compat.v1.placeholder(tf.string, [], "jpeg")
        image = tf.reshape(tf.cast(tf.io.decode_jpeg(jpeg, 3, name="decode"), tf.float32), [1, -1, 3])
        logits = tf.multiply(image @ floats(3, 2), tf.compat.v1.placeholder(tf.float32, [], "keep_prob"), "logits")
        tf.raw_ops.EncodePng(image=tf.cast(logits, tf.uint8, "bytes"), name="encode")
    (folder / "graph.pb").write_bytes(graph.as_graph_def(add_shapes=True).SerializeToString())
    out, run = inspected(toco, "graph.pb")
    for part in ("DecodeJpeg: 'decode'", "EncodePng: 'encode'", "Stop at 'bytes'", "keep_prob=1.0"):
        assert part in out
    assert run.status == 0


def test_inspect_corrects_a_misspelt_name(toco):
    assert "Did you mean 'image'" in toco(files="--input_file graph.pb --inspect --input_arrays imgae").err


def test_inspect_asks_for_an_unknown_rank(toco, folder):
    (folder / "graph.pb").write_bytes(Case(tf.nn.relu, floats(2), shapes=[None]).data)
    assert "--input_shapes SHAPE" in toco(files="--input_file graph.pb --inspect").out


@pytest.mark.parametrize(("output", "convolution"), [("model.tflite", "CONV_2D"), ("model.xml", "Convolution")])
def test_json_report(toco, folder, output, convolution):
    assert toco("--report report.json", f"--input_file graph.pb --output_file {output}").status == 0
    report = json.loads((folder / "report.json").read_text())
    assert report["bytes"] == sum(path.stat().st_size for path in folder.glob("model.*"))
    assert report["operators"]["before"]["Conv2D"] == report["operators"]["after"][convolution] == 2
    assert report["layer_sizes"][0]["bytes"] >= sample_models.WEIGHTS[1].nbytes
    assert report["signatures"][0]["inputs"] == [{"name": "image", "type": "float32", "shape": [None, 32, 32, 3]}]
    assert re.search(r"\d", report["oldest_runtime"])
    assert (report["dynamic_tensors"], report["validation"]) == ([], None)


def test_the_report_names_what_blocks_delegates():
    def model(x, image):
        pooled = tf.nn.max_pool2d(image, 3, 2, "SAME")
        return tf.gather_nd(x, tf.where(x > 0, name="positive")) * 2, tf.reshape(pooled, [tf.shape(image)[0], -1])

    report = Case(model, floats(5), floats(1, 8, 8, 1), shapes=[[None], [None, None, None, 1]]).convert().report
    assert [tensor["node"] for tensor in report["dynamic_tensors"]] == ["positive"]
    refused = {entry["operator"] for entry in report["not_in_xnnpack"]}
    assert {"WHERE", "GATHER_ND"} <= refused
    assert "MAX_POOL_2D" not in refused


def hostile_graph():
    text = text_format.MessageToString(tf.compat.v1.GraphDef.FromString(sample_models.frozen()))
    return re.sub('"(image|tanh2|logits|scores)"', lambda name: json.dumps(name[1] + HOSTILE), text).encode()


def test_the_page_stands_alone_and_names_stay_text():
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            names.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data)

    names, texts = set(), []
    report = toco_py.convert(hostile_graph(), inference_type="INT8", calibration_data=sample_models.images()).report
    Page().feed(report.to_html())
    assert "polyline" in names
    assert names.isdisjoint(["script", "link", "src", "href"])
    assert f"tanh2{HOSTILE}" in texts


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_every_stage(toco, folder):
    def texts(path):
        svg = subprocess.run(["dot", "-Tsvg", path], capture_output=True, check=True)
        assert not svg.stderr
        return [element.text for element in ElementTree.fromstring(svg.stdout).iterfind(".//{*}text")]

    (folder / "graph.pb").write_bytes(hostile_graph())
    assert toco("--dump_graphviz stages", "--input_file graph.pb --output_file model.dot").status == 0
    assert sorted(os.listdir("stages")) == ["1_imported.dot", "2_simplified.dot", "3_final.dot"]
    for path in ("model.dot", "stages/1_imported.dot"):
        assert f"scores{HOSTILE}" in texts(path)
    loop = Case(lambda x: tf.while_loop(lambda x: x[0] < 9, lambda x: [x * 2], [x]), floats(2))
    loop.convert(output_format="GRAPHVIZ_DOT").save("loop.dot")
    assert any(text.startswith("body of") for text in texts("loop.dot"))


@pytest.mark.parametrize("output_format", ["TFLITE", "OPENVINO"])
def test_layer_sizes_count_constants_as_they_are_stored(output_format):
    weights = floats(64, 64)
    case = Case(lambda x: tf.tanh(x @ weights) @ (weights * 1e6), floats(1, 64))  # the second overflows float16
    sizes = [
        x["bytes"] for x in case.convert(output_format=output_format, quantize_to_float16=True).report["layer_sizes"]
    ]
    assert [round(size / weights.size) for size in sizes[:2]] == [4, 2]
