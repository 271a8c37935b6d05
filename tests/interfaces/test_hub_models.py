"""Models as hubs serve them: in archives, without signatures, and behind pre-processing that no runtime has."""

import gc
import gzip
import io
import os
import shutil
import tarfile
import tempfile
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import runtimes
import sample_models
import toco_py
from oracle import assert_close, floats, run
from toco_py.frontend.tensorflow.files import archives


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(path := tmp_path_factory.mktemp("scratch")))
    return path


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives(folder, scratch, kind):
    sample_models.save(folder / "hub" / "v1" / "saved_model")
    shutil.copy("graph.pb", "hub/v1/frozen_inference_graph.pb")
    conversion = toco_py.convert(path := shutil.make_archive("model", kind, "hub"))
    assert conversion.to_bytes() == toco_py.convert("hub/v1/saved_model").to_bytes()
    assert conversion.source.label == path
    del conversion
    gc.collect()
    assert not list(scratch.glob("toco-py-*"))


def tarred(*entries):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, fields in entries:
            info = tarfile.TarInfo(name)
            for key, value in fields.items():
                setattr(info, key, value)
            archive.addfile(info)
    return content.getvalue()


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return content.getvalue()


def declaring(size):
    info = tarfile.TarInfo("graph.pb")
    info.size = size
    return gzip.compress(info.tobuf())


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (zipped("../graph.pb"), "leads outside"),
        (zipped("a\\..\\..\\graph.pb"), "leads outside"),
        (tarred(("/graph.pb", {})), "leads outside"),
        (tarred(("variables", {"type": tarfile.SYMTYPE, "linkname": ".."})), "is a link"),
        (declaring(5 * 10**9), "more than 1"),
        (declaring(5000), "cannot be unpacked"),
        (tarred(("a" * 3_000_000, {})), "header is too long"),
        (zipped(*"abcdefghijkl"), "more than 10 files"),
        (zipped("graph.pb")[:-9], "cannot be unpacked"),
        (zipped("a/saved_model.pb", "b/saved_model.pb"), "several models: 'a/saved_model.pb', 'b/"),
        (zipped("model.tflite"), "no SavedModel or .pb graph, only 'model.tflite'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_archives_that_are_refused(folder, scratch, monkeypatch, content, says):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 10)
    (folder / "model").write_bytes(content)
    with pytest.raises(toco_py.ConversionError, match=says):
        toco_py.convert("model")
    assert not os.listdir(scratch)


class Reusable(tf.Module):
    def __init__(self):
        self.unused, self.weights, self.shift = tf.Variable(floats(3)), tf.Variable(floats(3, 2)), tf.constant([1.0, 2])
        initializer = tf.lookup.KeyValueTensorInitializer(np.int64([4, 9]), np.float32([10, 20]))
        self.table = tf.lookup.StaticHashTable(initializer, -1.0)

    @tf.function(autograph=False)
    def __call__(self, x, ids, training=False):
        y = x @ self.weights + self.shift
        return {"scores": tf.nn.dropout(y, 0.5) if training else y, "found": self.table.lookup(ids)}


def test_a_traced_call_stands_in_for_a_signature(toco, folder):
    module, feed = Reusable(), [floats(2, 3), np.int64([9, 5])]
    for training in (False, True):
        module.__call__.get_concrete_function(tf.TensorSpec([None, 3]), tf.TensorSpec([2], tf.int64), training)
    tf.saved_model.save(module, "export")
    conversion = toco_py.convert("export")
    assert (conversion.model[0].input_names, conversion.model[0].output_names) == (["x", "ids"], ["found", "scores"])
    for got, name in zip(run(conversion, "xnnpack", [feed])[0], ["found", "scores"]):
        assert_close(got, module(*feed)[name].numpy())
    assert "against TensorFlow" in str(conversion.validate())
    assert "Signature serving_default" in toco(files="--input_file export --inspect").out
    module.__call__.get_concrete_function(tf.TensorSpec([1, 3]), tf.TensorSpec([7], tf.int64))
    tf.saved_model.save(module, "export")
    assert "'call_0', 'call_1'" in toco(files="--input_file export --output_file model.tflite").err


def test_inspect_says_that_nothing_can_be_called(toco):
    tf.saved_model.save(tf.train.Checkpoint(v=tf.Variable(1.0)), "export")
    assert "has no signature" in toco(files="--input_file export --inspect").err


def follow_inspect(toco, *feed):
    """What --inspect prints, and the results of the file that its command writes."""
    out = toco(files="--input_file export --inspect").out
    assert "This command converts it" in out
    status, _, err = toco(files=out.splitlines()[-1].strip().removeprefix("toco-py"))
    assert status == 0, err
    return out + err, runtimes.run("xnnpack", os.path.abspath("export.tflite"), [list(feed)])[0]


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_the_cut_behind_text_vectorization(toco, no_tensorflow, package):
    layers, text = package.layers, tf.constant([["The cat, sat"]])
    words = layers.TextVectorization(vocabulary=["the", "cat", "sat"], output_sequence_length=4)
    stack = [words, layers.Embedding(5, 3), layers.GlobalAveragePooling1D(), layers.Dense(2)]
    model = package.Sequential([package.Input([1], dtype="string"), *stack])
    model.export("export")
    out, (got,) = follow_inspect(toco, words(text).numpy())
    assert "(int64[?, 4]). Compute it in your application, as the graph does with StringLower" in out
    assert_close(got, model(text).numpy())


def save_function(function, spec):
    root = tf.Module()
    root.weights = tf.Variable(floats(3, 2))
    inner = tf.function(lambda x: tf.tanh(tf.matmul(function(x), root.weights, name="logits")), autograph=False)
    tf.saved_model.save(root, "export", tf.function(lambda x: {"y": inner(x)}, [spec], autograph=False))


def parsed(records):
    return tf.io.parse_example(records, {"a": tf.io.FixedLenFeature([3], tf.float32)})["a"]


def decoded(files):
    def pixel(file):
        return tf.reshape(tf.cast(tf.io.decode_png(file, 3)[0, 0], tf.float32), [3])

    return tf.map_fn(pixel, files, fn_output_signature=tf.TensorSpec([3]))


def hashed(words):
    return tf.one_hot(tf.strings.to_hash_bucket_fast(words, 3), 3)


@pytest.mark.parametrize(
    ("function", "operator"), [(parsed, "ParseExampleV2"), (decoded, "DecodePng"), (hashed, "StringToHashBucketFast")]
)
def test_the_cut_behind_an_operator_in_a_function(toco, no_tensorflow, function, operator):
    save_function(function, tf.TensorSpec([None], tf.string))
    feed, x = (np.int64([2, 0]), np.eye(3)[[2, 0]]) if function is hashed else (floats(2, 3), floats(2, 3))
    out, (got,) = follow_inspect(toco, feed)
    assert operator in out.partition("in your application")[2]
    assert_close(got, np.tanh(x @ floats(3, 2)).astype(np.float32))


def test_any_tensor_of_a_function_is_an_input_or_an_output(folder):
    save_function(parsed, tf.TensorSpec([None], tf.string))
    with pytest.raises(toco_py.ConversionError) as error:
        toco_py.convert("export")
    (parser,) = error.value.nodes
    logits = parser.partition("ParseExample")[0] + "logits"
    with pytest.raises(toco_py.ConversionError, match=f"Did you mean '{logits}'"):
        toco_py.convert("export", output_arrays=["logits"])
    conversion = toco_py.convert("export", input_arrays=[parser], output_arrays=[logits, "y"])
    assert_close(run(conversion, "xnnpack", [[floats(2, 3)]])[0][0], floats(2, 3) @ floats(3, 2))
    assert "against TensorFlow" in str(conversion.validate())


def test_inspect_proposes_nothing_that_cannot_run(toco, folder):
    function = tf.function(lambda x: tf.strings.lower(x), [tf.TensorSpec([2], tf.string)], autograph=False)
    tf.saved_model.save(tf.Module(), "export", function)
    out = toco(files="--input_file export --inspect").out
    assert "No cut removes them" in out
    assert "--output_file" not in out
