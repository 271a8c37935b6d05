"""The model's files after they are read, under a low limit of open files, and in several threads."""

import os
import shutil
import subprocess
import sys

import pytest
import tensorflow as tf

import toco_py
from inputs.exporting import graph_bytes, save_function, v1
from oracle import floats

SPEC = tf.TensorSpec([1, 64], name="x")


def graph(seed):
    """The reshaped constant is folded at once, into a view of the file."""
    return graph_bytes(lambda: v1.placeholder(tf.float32, [1, 64]) @ tf.reshape(floats(2048, seed=seed), [64, 32]))


def run_python(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def path(tmp_path):
    (tmp_path / "graph.pb").write_bytes(graph(0))
    os.utime(tmp_path / "graph.pb", (0, 0))
    return tmp_path / "graph.pb"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    weights = tf.Variable(floats(64, 32))
    return save_function(tmp_path_factory.mktemp("saved"), lambda x: x @ weights, SPEC, weights=weights)


@pytest.mark.parametrize("step", ["save(path + '.tflite')", "to_bytes()", "validate()", "report"])
@pytest.mark.parametrize("kind", ["graph", "checkpoint"])
def test_a_source_that_shrinks_is_an_error(path, saved, kind, step):
    model = path
    if kind == "checkpoint":
        model = shutil.copytree(saved, path.with_name("saved"))
        path = model / "variables" / "variables.data-00000-of-00001"
    program = f"""
import os, sys, toco_py
result, path = toco_py.convert(sys.argv[1]), sys.argv[2]
os.truncate(path, 0)
try:
    result.{step}
except toco_py.ConversionError as error:
    print(error)
"""
    assert run_python(program, model, path).startswith(f"{path} changed after it was read")


@pytest.mark.parametrize(
    "then", [os.remove, lambda path: os.rename(path, f"{path}.old"), lambda p: os.utime(p, (0, 0))]
)
def test_a_rewritten_source_is_an_error_whatever_follows(path, then):
    result = toco_py.convert(path)
    path.write_bytes(graph(1))
    then(path)
    with pytest.raises(toco_py.ConversionError, match="changed after it was read"):
        result.save(path.with_name("model.tflite"))
    assert not path.with_name("model.tflite").exists()


def test_a_source_that_is_only_removed_or_replaced_keeps_its_weights(path):
    result, expected = toco_py.convert(path), toco_py.convert(graph(0)).to_bytes()
    path.chmod(0o400)
    assert result.to_bytes() == expected
    path.unlink()
    assert result.to_bytes() == expected
    path.write_bytes(graph(1))
    assert result.to_bytes() == expected


def test_more_shards_than_open_files(tmp_path):
    weights = tf.Variable(floats(64, 1024))
    policy = tf.train.experimental.MaxShardSizePolicy(4096)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    model = save_function(tmp_path / "saved", lambda x: x @ weights, SPEC, options=options, weights=weights)
    assert len(os.listdir(model / "variables")) > 60
    expected = toco_py.convert(model).to_bytes()
    program = """
import resource, shutil, sys, toco_py
resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
result = toco_py.convert(sys.argv[1])
result.save(sys.argv[2])
shutil.rmtree(sys.argv[1])
try:
    result.to_bytes()
except toco_py.ConversionError as error:
    print(error)
"""
    assert "was removed or replaced" in run_python(program, model, tmp_path / "model.tflite")
    assert (tmp_path / "model.tflite").read_bytes() == expected


def test_message_classes_outlive_a_collection():
    """Else two threads may each make one, and the first to be collected breaks the other."""
    program = """
import gc, weakref
from toco_py.frontend.tensorflow.files import protos
entry = protos.message_type("BundleEntryProto")()
kinds = [weakref.ref(type(message)) for message in (entry, entry.shape, entry.shape.dim.add())]
del entry
gc.collect()
print(all(kind() for kind in kinds))
"""
    assert run_python(program) == "True\n"


def test_the_first_conversions_of_a_process_run_in_threads(saved):
    program = """
import sys, toco_py
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
with ThreadPoolExecutor(4) as pool:
    print(len(set(pool.map(lambda _: toco_py.convert(sys.argv[1]).to_bytes(), range(12)))))
"""
    assert run_python(program, saved) == "1\n"
