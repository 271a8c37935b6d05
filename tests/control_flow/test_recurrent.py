import importlib.util

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import toco_py
from oracle import EVERYWHERE, Case, assert_close, check, floats, op_names, run

raw = tf.raw_ops


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "SimpleRNN"])
def test_keras_layers_bidirectional_and_masked_with_open_batch_and_time(kind):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential(
        [
            layers.Input([None, 3]),
            layers.Masking(),
            layers.Bidirectional(getattr(layers, kind)(4, return_sequences=True)),
            getattr(layers, kind)(2),
        ]
    )
    function = tf.function(model).get_concrete_function(tf.TensorSpec([None, None, 3]))
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=kind == "GRU")
    names = {"input_arrays": [frozen.inputs[0].name], "output_arrays": [frozen.outputs[0].name]}
    result = toco_py.convert(frozen.graph.as_graph_def().SerializeToString(), **names)
    feeds = [[floats(batch, steps, 3)] for batch, steps in [(2, 5), (1, 1), (3, 70)]]
    feeds[0][0][1, 3:] = 0
    for runtime in ("interpreter", "xnnpack", "plain"):
        for got, (x,) in zip(run(result, runtime, feeds), feeds):
            assert_close(got[0], function(tf.constant(x)).numpy())
    assert "Pad" not in op_names(result)


@pytest.mark.parametrize(("batch", "time"), [(0, 1), (1, 0), (2, 1)])
def test_reverse_sequence(batch, time):
    def function(x, lengths):
        return tf.reverse_sequence(x, lengths, time, batch)

    check(function, floats(3, 3, 3), np.array([3, 0, 2]), shapes=[[None] * 3, [None]])


def block_weights():
    peepholes = {name: floats(3, seed=seed) for seed, name in enumerate(["wci", "wcf", "wco"])}
    return {"w": floats(7, 12), "b": floats(12), "cs_prev": floats(2, 3), "h_prev": floats(2, 3, seed=1), **peepholes}


@pytest.mark.parametrize("options", [{}, {"use_peephole": True, "cell_clip": 0.5}])
def test_block_lstm(options):
    def function(xs, length):
        cell = raw.LSTMBlockCell(x=xs[0], forget_bias=0.3, **block_weights(), **options)
        blocks = [op(seq_len_max=length, x=xs, **block_weights(), **options) for op in (raw.BlockLSTM, raw.BlockLSTMV2)]
        # TensorFlow clears only these two past the length.
        return list(cell), [y if index in (1, 6) else y[:length] for ys in blocks for index, y in enumerate(ys)]

    check(function, floats(5, 2, 4), np.int64(5), also=[[floats(40, 2, 4), np.int64(35)]], shapes=[[None, 2, 4], []])


def test_gru_block_cell():
    weights = {"w_ru": floats(7, 6), "w_c": floats(7, 3), "b_ru": floats(6), "b_c": floats(3)}
    check(lambda x, h: list(raw.GRUBlockCell(x=x, h_prev=h, **weights)), floats(2, 4), floats(2, 3))


def stub(op, output, inputs, shapes=None, **attributes):
    """A graph of one operator that TensorFlow lacks. The first input is fed, and the others are constants."""
    case = Case(lambda x: tf.identity_n([x, *inputs[1:]])[output], inputs[0], shapes=shapes)
    graph = tf.compat.v1.GraphDef.FromString(case.data)
    (node,) = [node for node in graph.node if node.op == "IdentityN"]
    node.CopyFrom(tf.compat.v1.NodeDef(name=node.name, op=op, input=node.input, attr=attributes))
    case.data = graph.SerializeToString()
    return case


def check_stub(case, feeds, expected, own_operator):
    for runtime in EVERYWHERE:
        result = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        assert runtime == "openvino" or own_operator in op_names(result)
        for got, want in zip(run(result, runtime, [[x] for x in feeds]), expected, strict=True):
            assert_close(got[0], np.float32(want))


@pytest.mark.parametrize("absent", [(), (9, 10, 11, 16, 17), (1, 5, 9, 12, 17)], ids=["all", "plain", "coupled"])
def test_sequence_lstm_starts_from_its_given_state_on_every_call(absent):
    size = 3 if 16 in absent else 2
    shapes = [(5, 2, 4), *[(3, 4)] * 4, *[(3, size)] * 4, *[(3,)] * 7, (2, 3), (2,), (2, size), (2, 3)]
    slot = {index: floats(*shape, seed=index) for index, shape in enumerate(shapes) if index not in absent}
    y, cell, ys = slot[18], slot[19], []
    for x in slot[0]:
        i, f, new, o = (x @ slot[1 + k].T + y @ slot[5 + k].T + slot[12 + k] if 1 + k in slot else 0 for k in range(4))
        f = 1 / (1 + np.exp(-f - cell * slot.get(10, 0)))
        i = 1 / (1 + np.exp(-i - cell * slot.get(9, 0))) if 1 in slot else 1 - f
        cell = f * cell + i * np.tanh(new)
        y = np.tanh(cell) / (1 + np.exp(-o - cell * slot.get(11, 0))) @ slot.get(16, np.eye(3)).T + slot.get(17, 0)
        ys.append(y)
    indices = {"list": {"i": list(slot)}}
    case = stub("UnidirectionalSequenceLstm", 2, list(slot.values()), [[None, 2, 4]], _tflite_input_indices=indices)
    check_stub(case, [slot[0], slot[0], slot[0][:2]], [ys, ys, ys[:2]], "SequenceLstm")


def test_sequence_rnn():
    xs, weights, recurrent, bias, state = inputs = [
        floats(*shape) for shape in [(5, 2, 4), (3, 4), (3, 3), (3,), (2, 3)]
    ]
    ys = [state := np.tanh(x @ weights.T + state @ recurrent.T + bias) for x in xs]
    check_stub(stub("UnidirectionalSequenceRnn", 1, inputs), [xs, xs], [ys, ys], "SequenceRnn")


def test_svdf_remembers_earlier_calls():
    xs, features, times, bias = floats(5, 2, 3), floats(8, 3), floats(8, 4), floats(4)
    history = np.concatenate([np.zeros((3, 2, 8)), xs @ features.T])
    sums = [np.einsum("tbf,ft->bf", history[step : step + 4], times).reshape(2, 4, 2).sum(2) for step in range(5)]
    case = stub("Svdf", 0, [xs[0], features, times, bias], Rank={"i": 2}, ActivationFunction={"s": b"Relu"})
    check_stub(case, xs, np.maximum(sums + bias, 0), "RememberingSvdf")
    if importlib.util.find_spec("tflite_micro"):
        got = run(case.convert(device="MICRO"), "micro", [[x] for x in xs])
        assert_close(np.array(got)[:, 0], np.float32(np.maximum(sums + bias, 0)))
