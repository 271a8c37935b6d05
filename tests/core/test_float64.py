"""float64 gives TensorFlow's result, or is refused."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import EVERYWHERE, TFLITE, Case, floats, ints, op_names, run
from toco_py.api.inspection import Inspection
from toco_py.options import Options

RUNTIMES = ("xnnpack", "plain", "openvino")
EDGES = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, 1 + 2**-52, 1 - 2**-53, 2**-53, 3 * 2**-54, 2**52 + 1, 2**53, 2**63, 0.1]
EDGES += [1e300, -1e300, 1e-300, 1.7976931348623157e308, 1.7e9 + 0.25, -86400, np.inf, -np.inf, np.nan]


def wide(x):
    return tf.cast(x, tf.float64)


def narrow(*arrays):
    return [tf.cast(x, tf.float32) for x in arrays]


def whole(*arrays):
    return [tf.cast(x, tf.int32) for x in arrays]


def check_each_element(function, *inputs, on=RUNTIMES, rtol=0, shapes=None):
    case = Case(function, *inputs, shapes=shapes)
    expected = case.expected(case.inputs)
    for runtime in on:
        conversion = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        (results,) = run(conversion, runtime, [case.inputs])
        for index, (got, want) in enumerate(zip(results, expected, strict=True)):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if rtol and want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=rtol, err_msg=f"output {index} in {runtime}")
            else:
                np.testing.assert_array_equal(got, want, f"output {index} in {runtime}")
    return conversion


def operand_pairs():
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2, 20_000)) * 2.0 ** random.integers(-40, 40, (2, 20_000))
    near = x * (1 + random.integers(-9, 9, x.size) * 2.0**-50)
    short = random.integers(-(2**27), 2**27, (2, 20_000)) * 2.0 ** random.integers(-30, 30, (2, 20_000))  # gives ties
    return np.concatenate([[x, y], [x, near], short, np.reshape(np.meshgrid(EDGES, EDGES), (2, -1))], 1)


def test_arithmetic_in_tflite_has_every_bit():
    def function(x, y):
        rounded = [
            tf.floor(x),
            tf.math.ceil(x),
            tf.round(x),
            tf.abs(x),
            -x,
            tf.sqrt(x),
            tf.sqrt(x * x),
            x % 86400,
            x % 1,
        ]
        tests = [x < y, x <= y, tf.equal(x, y), tf.not_equal(x, y), tf.math.is_nan(x), tf.math.is_finite(x)]
        return [x + y, x - y, x * y, x / y, tf.square(x), tf.maximum(x, y), tf.minimum(x, y), *rounded, *tests]

    check_each_element(function, *operand_pairs(), on=("xnnpack", "plain"), shapes=[[None], [None]])


def test_unix_times_in_tflite():
    def function(now, then):
        ranked = [tf.reduce_max(now), tf.reduce_min(now), tf.argmax(now), *tf.math.top_k(now, 2)]
        return [*narrow(now - then), *whole(now // 60, now % 86400 / 3600), now > then + 30, *ranked]

    check_each_element(function, 1.7e9 + np.array([1, 30, 59, 100.5]), np.full(4, 1.7e9), on=TFLITE)


def test_variance_as_a_difference_of_large_sums_in_tflite():
    def function(x):
        return narrow(tf.reduce_mean(wide(x) ** 2, 1) - tf.reduce_mean(wide(x), 1) ** 2, tf.reduce_sum(wide(x) - 1e4))

    check_each_element(function, floats(3, 500) + 1e4, on=TFLITE, rtol=1e-6, shapes=[[3, None]])


def test_sums_of_what_is_not_finite_in_tflite():
    rows = np.array([[1, np.inf], [-np.inf, 1e300], [np.inf, -np.inf], [np.nan, 0], [0, 0], [1e308, 1e308]])
    check_each_element(lambda x: tf.reduce_sum(x, 1), rows, on=TFLITE)


def newton(x):
    return tf.while_loop(lambda r: tf.abs(r * r - wide(x)) > 1e-12, lambda r: [(r + wide(x) / r) / 2], [wide(x)])


def test_newton_loop_ends_in_tflite():
    check_each_element(newton, np.float32(2), on=TFLITE)


def test_true_division_of_int64_in_tflite():
    times = np.array([1_700_000_000_999, 1_700_000_000_999_999_999, -1999, 2**63 - 1])
    check_each_element(lambda x: [tf.cast(x / 1000, tf.int64), x / 1000], times, on=TFLITE)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_true_division_of_integers(dtype):
    def function(x, y):
        rounded = [f(q) for q in (x / y, x / 1000, x / -2) for f in (tf.identity, tf.floor, tf.math.ceil, tf.round)]
        return [*whole(*rounded), *narrow(x / y), x / 7, x / y > 2, tf.equal(x / 2, 3.5)]

    x = np.array([2**31 - 1, 1 - 2**31, 2**30 + 2, -7, 7, 5, 0, 1_700_000_999, 1500, 2500], dtype)
    check_each_element(function, x, np.array([3, 7, -(2**20), 2, -2, 2, 5, 1000, 750, 1], dtype), rtol=1e-6)


def test_true_division_by_zero():
    def function(x, y):
        return [*whole(x / y, tf.floor(x / y)), x / y > 1, x / y <= 1, tf.math.is_nan(x / y)]

    check_each_element(function, np.int32([3, -3, 0, 4]), np.int32([0, 0, 0, 2]))


def test_arithmetic_on_sizes():
    def function(x):
        size = tf.shape(x)
        height, width = size[0], size[1]
        scaled = whole(size / 2, wide(size) * 0.875, wide(height) * 0.8, tf.round((height - 3) / 2), size / 3 + 0.5)
        scaled += narrow(wide(height) ** -0.5, tf.math.log(wide(width)))
        shorter = whole(tf.minimum(height / width, width / height), height * 256 / width, tf.math.ceil(size / 32) * 32)
        return [*scaled, *shorter, height / width > 1.2, x[: whole((size / 4)[0])[0]] * narrow(height / width)[0]]

    case = Case(function, floats(30, 25), shapes=[[None, None]])
    case.check([floats(35, 49)], [floats(5, 90)], on=EVERYWHERE)


def test_resized_sizes_that_float64_puts_beside_a_whole_number():
    def function(side, target):
        scaled = [wide(side) * (target / side), wide(side * -3) * (target / (side * 2)), wide(side) * 0.7]
        return whole(*(f(x) for x in scaled for f in (tf.identity, tf.math.ceil, tf.round)))

    check_each_element(function, np.arange(4100, dtype=np.int32), np.int32([[1], [224], [256], [299], [513], [1333]]))


def test_resize_that_keeps_the_aspect_ratio():
    def function(image):
        size = tf.shape(image)[:2]
        return tf.image.resize(image, whole(wide(size) * (32 / tf.reduce_min(size)))[0])

    Case(function, floats(49, 60, 1), shapes=[[None, None, 1]]).check([floats(50, 20, 1)], on=RUNTIMES, tolerance=1e-4)


def test_float32_values_stay_float32():
    def function(x, y):
        x, y = wide(x), wide(y)
        moved = tf.concat([tf.maximum(x, y), tf.floor(-x), tf.nn.relu(y)], 0)
        tests = [x > 0.1, x >= 0.1, x < 0.1, x <= 0.1, tf.equal(x, 0.1), x < y, tf.argmax(moved), *whole(moved)]
        return [*narrow(x + y, x - y, x * y, x / y, x * np.pi, tf.exp(x), tf.sqrt(tf.abs(x)) / 3), moved, *tests]

    x = np.append(floats(20), np.nextafter(np.float32(0.1), np.float32([0, 0.1, 1])))
    check_each_element(function, x, floats(23), rtol=2e-6)
    assert "Bitcast" not in op_names(Case(function, x, x).convert())


def test_scaling_by_numpy_constants_does_not_cancel():
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    pixels = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, 1)

    def function(pixels, x):
        return narrow((wide(pixels) / 255 - mean) / deviation, 1000.1 - wide(x), wide(x) * [[0.3], [0]] - 300.03001)

    check_each_element(function, pixels, 1000.1 + floats(50) * 1e-4, rtol=1e-6)


def test_means_of_casts():
    def function(x):
        return [tf.reduce_mean(wide(x > 0)), tf.reduce_mean(wide(x), 0), *whole(tf.reduce_sum(wide(x)))]

    check_each_element(function, ints(40, 3, low=-(10**7), high=10**7), rtol=1e-6)
    check_each_element(lambda x: tf.reduce_mean(wide(x > 0)), floats(40), rtol=1e-6, shapes=[[None]])


def test_float64_input_that_is_scaled_and_narrowed():
    def function(x):
        return [*narrow(x, x / 255, tf.where(tf.math.is_nan(x), tf.zeros_like(x), x)), x > 0, tf.where(x)]

    check_each_element(function, np.append(floats(9), [0, np.nan]) * np.pi, rtol=1e-6)


def test_moves_and_casts_keep_every_bit_in_tflite():
    def function(image, counts):
        return [tf.raw_ops.ResizeNearestNeighbor(images=image, size=[3, 4]), wide(counts)]

    counts = np.uint64([2**64 - 1, 2**63 + 1025, 2**53 + 1, 2**24 + 1])
    check_each_element(function, floats(1, 2, 2, 1).astype(np.float64) * np.pi, counts, on=TFLITE)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_norm_of_integers(dtype):
    rows = np.array([[0, 0], [3, 4], [1, 1], [46340, 0], [46339, 304], [4097, 90]], dtype)
    check_each_element(lambda x: tf.math.reduce_euclidean_norm(x, 1), rows)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_histogram_with_a_computed_range_in_tflite(dtype):
    def function(x):
        return [tf.histogram_fixed_width(x, [tf.reduce_min(x), tf.reduce_max(x)], count) for count in (10, 49, 100)]

    values = np.arange(-30, 71) / 10 if dtype == np.float32 else 1_700_000_000 + np.arange(211)
    check_each_element(function, values.astype(dtype), on=TFLITE)


REFUSED = {
    "a matrix product": ("TFLITE", lambda x: narrow(tf.matmul(wide(x), wide(x), name="culprit"))),
    "a product that would vanish": ("TFLITE", lambda x: tf.math.log(tf.reduce_prod(wide(x), name="culprit"))),
    "complex128": ("TFLITE", lambda x: tf.abs(tf.signal.rfft(tf.tile(wide(x), [1, 128]), name="culprit"))),
    "a difference of products": ("OPENVINO", lambda x: narrow(tf.subtract(wide(x) ** 2, wide(x), "culprit"))),
    "a cast of a product": ("OPENVINO", lambda x: tf.cast(wide(x) * 1e9, tf.int32, "culprit")),
    "a loop": (
        "OPENVINO",
        lambda x: tf.while_loop(lambda r: r < 9, lambda r: [r * 2], [wide(x[0, 0])], name="culprit"),
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_without_the_flag(name):
    form, function = REFUSED[name]
    case = Case(function, np.float32([[0.5, 1.5], [0.25, 2]]))
    with pytest.raises(toco_py.ConversionError, match=r"in float64.*--float64_as_float32") as refusal:
        case.convert(output_format=form)
    assert any("culprit" in node for node in refusal.value.nodes)
    case.check(on=["xnnpack" if form == "TFLITE" else "openvino"], float64_as_float32=True)


def test_the_flag_in_the_converter_class_and_in_inspect(tmp_path):
    path = tmp_path / "graph.pb"
    path.write_bytes(Case(REFUSED["a matrix product"][1], floats(2, 2)).data)
    *_, verdict, command = Inspection(str(path), Options()).lines()
    assert "'culprit'" in verdict and "converts it" in verdict
    assert command.endswith("--float64_as_float32 --validate")
    converter = toco_py.TFLiteConverter.from_frozen_graph(path)
    converter.float64_as_float32 = True
    assert converter.convert()[4:8] == b"TFL3"


def test_validation_shows_what_the_flag_loses():
    case = Case(lambda now, then: narrow(now - then), 1.7e9 + np.array([1.0, 30]), np.full(2, 1.7e9))
    assert case.convert().validate([case.inputs]).passed
    with pytest.raises(toco_py.ValidationError, match="--float64_as_float32"):
        case.convert(float64_as_float32=True).validate([case.inputs])


def test_the_padding_of_space_to_batch_is_zero_among_quotients():
    def function(x, y):
        padded = tf.space_to_batch(wide(x) / wide(y), [2], [[1, 1]])
        return [*whole(padded), padded < 0.5]

    check_each_element(function, ints(1, 4, 3), ints(1, 4, 3, low=1, seed=1))
