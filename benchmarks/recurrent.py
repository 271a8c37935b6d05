"""CPU time of one LSTM step in LiteRT against the length of the sequence, with and without writing in blocks."""

import time
from unittest import mock

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import toco_py
from toco_py.targets.tflite.tuning import loop_blocking

UNITS = 128
LENGTHS = (10, 100, 1_000, 10_000)


def lstm_graph() -> bytes:
    weights = np.random.default_rng(0).normal(0, 0.05, (2 * UNITS, 4 * UNITS)).astype(np.float32)

    def step(time, output, cell, outputs):
        enter, new, forget, leave = tf.split(tf.concat([inputs.read(time), output], 1) @ weights, 4, 1)
        cell = cell * tf.sigmoid(forget) + tf.sigmoid(enter) * tf.tanh(new)
        output = tf.tanh(cell) * tf.sigmoid(leave)
        return time + 1, output, cell, outputs.write(time, output)

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 1, UNITS], "x")
        length, zeros = tf.shape(x)[0], tf.zeros([1, UNITS])
        inputs = tf.TensorArray(tf.float32, length).unstack(x)
        start = [0, zeros, zeros, tf.TensorArray(tf.float32, length)]
        tf.identity(tf.while_loop(lambda time, *_: time < length, step, start)[3].stack(), "y")
    return graph.as_graph_def().SerializeToString()


def microseconds_a_step(model: bytes, length: int) -> float:
    runner = Interpreter(model_content=model).get_signature_runner()
    x, seconds = np.ones((length, 1, UNITS), np.float32), []
    for _ in range(3):
        started = time.thread_time()
        runner(x=x)
        seconds.append(time.thread_time() - started)
    return min(seconds) / length * 1e6


def main() -> None:
    graph = lstm_graph()
    in_blocks = toco_py.convert(graph, output_arrays=["y"]).to_bytes()
    with mock.patch.object(loop_blocking, "_row_writes", return_value=None):
        whole = toco_py.convert(graph, output_arrays=["y"]).to_bytes()
    print("| Steps | In blocks | One loop |\n| --- | --- | --- |")
    for length in LENGTHS:
        print(
            f"| {length:,} | {microseconds_a_step(in_blocks, length):.0f} | {microseconds_a_step(whole, length):.0f} |"
        )


if __name__ == "__main__":
    main()
