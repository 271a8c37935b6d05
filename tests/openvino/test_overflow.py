"""OpenVINO computes wide integers as int32: a value that does not fit gives an error, never another number."""

import numpy as np
import pytest
import tensorflow as tf

import openvino
from oracle import Case, check, run

ON = ["openvino"]
EDGES = np.int64([2**31 - 1, -(2**31), 0])
HALF = np.int64([2**30, 2**30 - 1])

# A function, an input that fits, and one that does not.
CASES = {
    "an input": (lambda x: x % 1000, EDGES, np.int64([1, 1_700_000_000_000, 2])),
    "an input just past the end": (lambda x: x > 5, EDGES, np.int64([2**31])),
    "an input that is an output": (lambda x: x, EDGES, np.int64([-(2**31) - 1])),
    "a uint64 input": (lambda x: x[::-1], np.uint64([1, 2**31 - 1]), np.uint64([2**40, 1])),
    "a product": (lambda x: (y := tf.cast(x, tf.int64)) * y % 1000003, np.int32([46340, -5]), np.int32([46341])),
    "a sum": (tf.reduce_sum, HALF, HALF + 1),
    "an addition": (lambda x: x + x[::-1], HALF, HALF + 1),
    "a counter": (lambda x: x + 1, EDGES - [1, 0, 0], EDGES),
    "a matrix product": (lambda x: x[None] @ x[:, None], np.int64([3, 40000]), np.int64([40000, 40000])),
    "a sum by segment": (lambda x: tf.math.unsorted_segment_sum(x, [0, 0], 1), HALF, HALF + 1),
    "a mean": (tf.reduce_mean, HALF, HALF + 1),
    "the maximum of nothing": (lambda x: tf.reduce_max(x[x > 0]) + 1, HALF, -HALF),
    "the minimum of nothing, cast": (lambda x: tf.cast(tf.reduce_min(x[x > 0]), tf.float32), HALF, -HALF),
    "a shift": (lambda x: tf.bitwise.left_shift(x, 20), np.int64([2047, -9]), np.int64([4096])),
    "a cast": (lambda x: tf.cast(x, tf.int64), np.float32([2e9, -1.5]), np.float32([3e9])),
    "a uint32 quotient": (lambda x: x // 3, np.uint32([2**31 - 1, 7]), np.uint32([2**31])),
    "a widened uint32": (lambda x: tf.cast(x, tf.int64), np.uint32([2**31 - 1]), np.uint32([2**32 - 1])),
    "a loop": (
        lambda x: tf.while_loop(lambda i, y: i < x[0], lambda i, y: [i + 1, y * 10], [np.int64(0), np.int64(1)])[1],
        np.int64([9]),
        np.int64([10]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_value_beyond_int32_fails_the_run(name):
    function, fitting, beyond = CASES[name]
    conversion = Case(function, fitting, shapes=[[None]]).check(on=ON)
    with pytest.raises(RuntimeError, match="does not fit in int32"):
        run(conversion, "openvino", [[beyond]])
    with pytest.raises(RuntimeError, match="does not fit in int32"):
        Case(function, beyond).check(on=ON)


def test_the_check_fires_on_one_thread_with_the_documented_settings(tmp_path):
    Case(lambda x: x * x, np.int64([2, 3, 4])).convert(output_format="OPENVINO").save(tmp_path / "model.xml")
    model = openvino.Core().compile_model(tmp_path / "model.xml", "CPU", {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 0})
    assert model([np.int64([2, 3, 4])])[0].tolist() == [4, 9, 16]
    with pytest.raises(RuntimeError, match="does not fit in int32"):
        model([np.int64([2, 3, 70000])])


def test_what_needs_no_check_keeps_all_its_bits():
    def function(time, word):
        return tf.cast(time, tf.float32), word + 7, tf.cast(word * 3, tf.float32), tf.cast(word, tf.float32)

    check(function, np.int64([1_700_000_000_000]), np.uint32([2**32 - 1, 2**31, 5]), on=ON)


def test_the_maximum_of_nothing_may_be_bounded():
    check(lambda x: tf.maximum(tf.reduce_max(x[x > 0]) + 1, 0), HALF, also=[[-HALF]], on=ON)


def test_an_empty_segment_has_no_int64_extreme():
    check(lambda x: tf.math.segment_max(x, [0, 2]), HALF, on=ON)
    with pytest.raises(RuntimeError, match="does not fit in int32"):
        check(lambda x: tf.math.unsorted_segment_max(x, [0, 2], 3), HALF, on=ON)


def test_scalars_and_empty_arrays_pass():
    check(lambda x, y: x * y, np.int64(3), np.int64([4]), shapes=[[], [None]], also=[[np.int64(3), EDGES[:0]]], on=ON)
