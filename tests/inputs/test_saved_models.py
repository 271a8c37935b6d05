"""SavedModels: variables, signatures and tags."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import toco_py
from inputs.exporting import check_saved, interpret, save_function, save_v1, v1
from oracle import floats, ints, op_names
from toco_py import ConversionError

X = tf.TensorSpec([None, 100], name="x")


@pytest.fixture(scope="module")
def two_signatures(tmp_path_factory):
    module, folder = tf.Module(), tmp_path_factory.mktemp("models") / "two"
    module.w, table = tf.Variable(floats(100, 100)), tf.constant(floats(100, 100, seed=1))

    def encode(x):
        return {"code": tf.tanh(x @ module.w) @ table}

    def score(x, gain):
        return {"score": tf.nn.relu(x @ module.w) @ table * gain, "gain": gain}

    signatures = {
        "encode": tf.function(encode).get_concrete_function(X),
        "score": tf.function(score).get_concrete_function(X, tf.TensorSpec([], name="gain")),
    }
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def test_signatures_share_their_weights(two_signatures):
    keys = {"saved_model_signature_key": ["score", "encode"]}
    check_saved(two_signatures, {"x": floats(2, 100)}, key="encode", **keys)
    result = check_saved(two_signatures, {"x": floats(3, 100), "gain": np.float32(2)}, key="score", **keys)
    assert [signature.key for signature in result.model] == ["score", "encode"]
    assert len(result.to_bytes()) < 2.2 * 40_000


def test_names_apply_to_the_signatures_that_have_them(two_signatures):
    options = {"input_arrays": "x", "input_shapes": "5,100", "freeze": "gain=3", "output_arrays": "score"}
    model = toco_py.convert(two_signatures, saved_model_signature_key="encode,score", **options).model
    assert [(s.input_names, s.output_names) for s in model] == [(["x"], ["code"]), (["x"], ["score"])]
    assert all(s.graph.inputs[0].shape == (5, 100) for s in model)


def test_the_users_order_and_names(two_signatures):
    options = {"input_arrays": ["x", "gain"], "input_shapes": {"score_x:0": [7, None]}, "output_arrays": ["score"]}
    (signature,) = toco_py.convert(two_signatures, saved_model_signature_key="score", **options).model
    assert (signature.input_names, signature.output_names) == (["x", "gain"], ["score"])
    assert signature.graph.inputs[0].shape == (7, 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "'encode', 'score'.*--saved_model_signature_key"),
        ({"saved_model_signature_key": "encoder"}, "Did you mean 'encode'"),
        ({"saved_model_signature_key": "score", "output_arrays": "scores"}, "Did you mean 'score'"),
        ({"saved_model_signature_key": "score,encode", "input_arrays": "gains"}, "Did you mean 'gain'"),
        ({"saved_model_tag_set": "train"}, "no graph tagged 'train'.*'serve'"),
    ],
)
def test_wrong_choices(two_signatures, options, message):
    with pytest.raises(ConversionError, match=message):
        toco_py.convert(two_signatures, **options)


def test_files_stay_inside_the_folder(two_signatures, tmp_path):
    folder = shutil.copytree(two_signatures, tmp_path / "model")
    shutil.rmtree(folder / "variables")
    with pytest.raises(ConversionError, match=r"variables\.index"):
        toco_py.convert(folder, saved_model_signature_key="encode")
    (folder / "variables").symlink_to(two_signatures / "variables")
    with pytest.raises(ConversionError, match="outside the model's folder"):
        toco_py.convert(folder, saved_model_signature_key="encode")


def test_a_download_cache_of_links(two_signatures, tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot" / "variables").mkdir(parents=True)
    for index, file in enumerate(file for file in two_signatures.rglob("*") if file.is_file()):
        blob = shutil.copy(file, tmp_path / "blobs" / str(index))
        (tmp_path / "snapshot" / file.relative_to(two_signatures)).symlink_to(blob)
    check_saved(tmp_path / "snapshot", {"x": floats(1, 100)}, key="encode", saved_model_signature_key="encode")


def test_variables_with_one_name_in_a_loop_and_in_shards(tmp_path):
    first, second = tf.Variable(floats(100, 100) / 10, name="w"), tf.Variable(floats(100, 100, seed=1) / 10, name="w")

    def model(x):
        return tf.while_loop(lambda i, y: i < tf.shape(x)[0], lambda i, y: (i + 1, y @ first), (0, x))[1] @ second

    sharding = tf.train.experimental.MaxShardSizePolicy(max_shard_size=15_000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=sharding)
    folder = save_function(tmp_path / "m", model, X, options=options, w=second, **{"a/b.c": first})
    assert len(list((folder / "variables").iterdir())) > 4
    assert "ReadVariable" not in op_names(check_saved(folder, {"x": floats(3, 100)}))


def test_a_model_saved_without_a_saver(tmp_path):
    first, second = tf.Variable(floats(100), name="w"), tf.Variable(floats(100, seed=1), name="w")
    options = tf.saved_model.SaveOptions(experimental_skip_saver=True)
    folder = save_function(tmp_path / "m", lambda x: x * second - first, X, options=options, a=first, b=second)
    x = floats(1, 100)
    np.testing.assert_allclose(interpret(toco_py.convert(folder), x)[0], x * second - first, 1e-6)


def test_a_function_that_the_server_batches(tmp_path):
    weights = tf.Variable(floats(100))
    batched = tf.nondifferentiable_batch_function(1, 8, 10)(lambda x: x * weights)
    check_saved(save_function(tmp_path / "m", lambda x: batched(x), X, weights=weights), {"x": floats(2, 100)})


def test_a_model_without_signatures(tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    with pytest.raises(ConversionError, match="no signature"):
        toco_py.convert(tmp_path)


def test_keras_export(tmp_path):
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input([5], dtype="int32", name="ids"), layers.Embedding(9, 4), layers.Dropout(0.5), layers.GRU(3)]
    )
    model.export(tmp_path / "m", verbose=False)
    result = check_saved(tmp_path / "m", {"ids": ints(2, 5, low=0, high=9)})
    assert "ReadVariable" not in op_names(result)


@pytest.mark.parametrize("use_resource", [False, True])
def test_partitioned_variables_in_text_form(tmp_path, use_resource):
    def build():
        ids = v1.placeholder(tf.int32, [None])
        with v1.variable_scope("net", use_resource=use_resource):
            table = v1.get_variable("table", [10, 4], partitioner=v1.fixed_size_partitioner(3))
            kernel = v1.get_variable("kernel", [4, 6], partitioner=v1.fixed_size_partitioner(2, axis=1))
        return {"ids": ids}, {"y": tf.matmul(v1.nn.embedding_lookup(table, ids), kernel)}

    check_saved(save_v1(tmp_path / "m", build, as_text=True), {"ids": ints(7, low=0, high=10)})


def test_tags_and_the_only_signature(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "m"))
    for tags, add in ((["serve", "gpu"], None), (["train"], builder.add_meta_graph)):
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [1])
            outputs = {f"{tags[0]}_{index}": x + index for index in (10, 2)}
            signatures = {"predict": v1.saved_model.predict_signature_def({"x": x}, outputs)}
            add(tags, signatures) if add else builder.add_meta_graph_and_variables(session, tags, signatures)
    builder.save()
    for tags, name in ((None, "serve"), ("gpu,serve", "serve"), ("train", "train")):
        (signature,) = toco_py.convert(tmp_path / "m" / "saved_model.pb", saved_model_tag_set=tags).model
        assert (signature.key, signature.output_names) == ("predict", [f"{name}_2", f"{name}_10"])
