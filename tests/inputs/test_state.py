"""Variables that the model assigns."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import runtimes
import toco_py
from inputs.exporting import check_saved, graph_bytes, save_function, save_v1, v1
from oracle import assert_close, floats, op_names, run
from toco_py import ConversionError

X = tf.TensorSpec([3], name="x")
CALLS = [{"x": floats(3, seed=seed)} for seed in range(4)]


def test_reads_and_writes_keep_their_order(tmp_path):
    state, count, weights = tf.Variable(floats(3)), tf.Variable(5, dtype=tf.int64), tf.Variable(floats(3, seed=9))

    def step(x):
        before = state * weights
        state.assign_add(x)
        between = state + 0
        state.assign(tf.tanh(between))
        return before, between, state - x, count.assign_sub(1)

    result = check_saved(save_function(tmp_path / "m", step, X, all=[state, count, weights]), *CALLS)
    read = {op.op.variable for op in result.model[0].graph.walk() if hasattr(op.op, "variable")}
    assert len(read) == 2


def test_only_state_that_reaches_an_output_is_kept(tmp_path):
    calls, newer, older = tf.Variable(0), tf.Variable(floats(3)), tf.Variable(floats(3, seed=7))

    def step(x):
        y = older * 2
        calls.assign_add(1), older.assign(newer), newer.assign(x)
        return y

    result = check_saved(save_function(tmp_path / "m", step, X, all=[calls, newer, older]), *CALLS)
    assert op_names(result).count("AssignVariable") == 2


def test_writes_in_branches_and_loops(tmp_path):
    total, trips = tf.Variable(floats(3)), tf.Variable(0)

    def step(x):
        tf.cond(x[0] > 0, lambda: total.assign_add(x)[0], lambda: 0.0)
        tf.while_loop(lambda i: trips % 4 < 3, lambda i: [i + trips.assign_add(1)], [0])
        return total * 1, trips.assign_add(2)

    check_saved(save_function(tmp_path / "m", step, X, all=[total, trips]), *CALLS)


def test_a_write_in_a_dead_branch_leaves_a_constant(tmp_path):
    mean = tf.Variable(floats(3))

    def step(x, training):
        return x - tf.cond(training, lambda: mean.assign(x) * 1, lambda: mean * 1)

    folder = save_function(tmp_path / "m", step, X, tf.TensorSpec([], tf.bool, "training"), mean=mean)
    assert "ReadVariable" not in op_names(toco_py.convert(folder, freeze={"training": False}))
    check_saved(folder, *(call | {"training": index == 1} for index, call in enumerate(CALLS)))


@pytest.mark.parametrize(("rows", "shape"), [(1, [None, 3]), (0, tf.TensorShape(None))])
def test_a_variable_that_grows(tmp_path, rows, shape):
    history = tf.Variable(floats(rows, 3), shape=shape)

    def step(x):
        history.assign(tf.concat([history, x[None]], 0))
        return history * 2, tf.shape(history)

    check_saved(save_function(tmp_path / "m", step, X, history=history), *CALLS)


def test_writes_to_parts(tmp_path):
    cache = tf.Variable(floats(5, 3))

    def step(x):
        at = tf.cast(tf.argmax(x), tf.int32)
        cache[at].assign(x)
        for kind in ("add", "sub", "mul", "div", "min", "max"):
            getattr(cache, f"scatter_{kind}")(tf.IndexedSlices(tf.stack([x + 3, x * x + 1]), tf.stack([at, 2])))
        cache.scatter_update(tf.IndexedSlices(0.5, [at + 2]))
        for row, kind in enumerate(("add", "sub", "min", "max")):
            getattr(cache, f"scatter_nd_{kind}")([[row, at], [4, 1]], x[:2])
        cache.scatter_nd_update([[1, at]], x[:1])
        return cache * 1, cache.sparse_read([at]), cache.gather_nd([[at, 1]])

    check_saved(save_function(tmp_path / "m", step, X, cache=cache), *CALLS)


def test_writes_to_parts_of_a_reference(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [3])
        cache = v1.get_variable("cache", initializer=floats(13, 3), use_resource=False)
        cache = cache[12].assign(x)
        for row, kind in enumerate(("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")):
            cache = getattr(tf.raw_ops, f"Scatter{kind}")(ref=cache, indices=[row], updates=x[None] + 0.5)
        for row, kind in enumerate(("Update", "Add", "Sub", "Min", "Max"), 7):
            cache = getattr(tf.raw_ops, f"ScatterNd{kind}")(ref=cache, indices=[[row, 2], [row, 0]], updates=x[:2])
        return {"x": x}, {"y": cache * 2}

    check_saved(save_v1(tmp_path / "m", build), *CALLS)


def test_questions_about_variables(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [3])
        reference = v1.get_variable("reference", [3], use_resource=False)
        handle = v1.get_variable("resource", [2, 3], use_resource=True).handle
        with tf.control_dependencies([tf.raw_ops.DisableCopyOnRead(resource=handle)]):
            shape = tf.raw_ops.VariableShape(input=handle)
        ready = tf.raw_ops.VarIsInitializedOp(resource=handle) & v1.is_variable_initialized(reference)
        return {"x": x}, {
            "shape": shape,
            "ready": ready,
            "y": x * reference + tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32),
        }

    folder = save_v1(tmp_path / "m", build)
    model = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    for node in model.meta_graphs[0].graph_def.node:
        if node.op == "VariableV2":  # as before TensorFlow 1.0
            node.op = "Variable"
        elif node.name == "ReadVariableOp":  # as Grappler writes it
            node.op, node.attr["N"].i = "_ReadVariablesOp", 1
            node.attr["dtypes"].list.type.append(node.attr["dtype"].type)
            del node.attr["dtype"]
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    check_saved(folder, CALLS[0])


def test_signatures_share_state(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(floats(3))
    functions = {"read": lambda x: {"y": module.total * x}, "add": lambda x: {"y": module.total.assign_add(x)}}
    signatures = {key: tf.function(function).get_concrete_function(X) for key, function in functions.items()}
    tf.saved_model.save(module, str(tmp_path / "m"), signatures)
    toco_py.convert(tmp_path / "m", saved_model_signature_key="read,add").save(path := tmp_path / "m.tflite")
    from ai_edge_litert.interpreter import Interpreter

    interpreter, x = Interpreter(str(path)), floats(3, seed=1)
    for key in ("read", "add", "read", "add", "read"):
        assert_close(interpreter.get_signature_runner(key)(x=x)["y"], signatures[key](x)["y"].numpy())


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("collection", ["variables", "local_variables"])
def test_version_1_state(tmp_path, use_resource, collection):
    def build():
        x = v1.placeholder(tf.float32, [3])
        state = v1.get_variable("state", initializer=floats(3), use_resource=use_resource, collections=[collection])
        new = tf.tanh(state * x + 1)
        with tf.control_dependencies([v1.assign(state, new)]):
            after = state * 2
        with tf.control_dependencies([after]):
            last = v1.assign_add(state, x) + 1
        return {"x": x}, {"new": new, "after": after, "last": last}

    check_saved(save_v1(tmp_path / "m", build), *CALLS)


def test_a_local_variable_that_only_the_main_op_sets(tmp_path):
    def build():
        x, saved = v1.placeholder(tf.float32, [3]), v1.get_variable("saved", [3], use_resource=False)
        local = v1.get_variable("local", initializer=floats(3), use_resource=False, collections=["local_variables"])
        return {"x": x}, {"y": x * local + saved}

    assert "ReadVariable" not in op_names(check_saved(save_v1(tmp_path / "m", build), *CALLS))


def test_references_written_in_version_1_control_flow(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [3])
        state = v1.get_variable("state", initializer=floats(3), use_resource=False)

        def body(i):
            with tf.control_dependencies([v1.assign_add(state, x)]):
                return i + 1

        with tf.control_dependencies([v1.while_loop(lambda i: i < 3, body, [0], parallel_iterations=1)]):
            y = v1.cond(x[0] > 0, lambda: v1.assign_sub(state, x * 5) + 0, lambda: x)
        return {"x": x}, {"y": y}

    v1.disable_control_flow_v2()
    try:
        folder = save_v1(tmp_path / "m", build)
    finally:
        v1.enable_control_flow_v2()
    check_saved(folder, *CALLS)


def test_state_left_in_a_frozen_graph_starts_from_its_initialiser():
    def build():
        state = v1.get_variable("state", initializer=tf.ones([3]), use_resource=False)
        tf.multiply(v1.assign_add(state, v1.placeholder(tf.float32, [3], "x")), 2, "y")

    feeds = [[call["x"]] for call in CALLS]
    got = run(toco_py.convert(graph_bytes(build)), "xnnpack", feeds)
    assert_close(np.array(got), 2 * (1 + np.cumsum(feeds, 0)))


def test_rnn_states(tmp_path):
    def build():
        new = tf.add(v1.placeholder(tf.float32, [2, 3], "x"), v1.placeholder(tf.float32, [None, 3], "old"), "new")
        tf.negative(new, "y")

    feeds = [[floats(2, 3, seed=seed)] for seed in range(3)]
    toco_py.convert(graph_bytes(build), rnn_states=[("old", "new", 3)]).save(path := tmp_path / "m.tflite")
    assert_close(np.array(runtimes.run("xnnpack", path, feeds)), -np.cumsum(feeds, 0))
    with pytest.raises(ConversionError, match="size 4"):
        toco_py.convert(graph_bytes(build), rnn_states=[("old", "new", 4)])
