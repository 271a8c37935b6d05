import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, Case, assert_close, check, floats, ints, run

ops = tf.raw_ops
paddings = pytest.mark.parametrize("padding", ["SAME", "VALID"])


def check_fixed_and_open(function, first, second, **keywords):
    check(function, first, on=EVERYWHERE, **keywords)
    shape = [None] * (first.ndim - 1) + [first.shape[-1]]
    check(function, first, also=[(second,)], shapes=[shape], on=EVERYWHERE, **keywords)


@paddings
def test_pools(padding):
    def pools(x):
        geometries = [(3, 2), ((2, 4), (3, 1)), (1, 2), (5, 5)]
        pooled = [
            pool(x, *geometry, padding) for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for geometry in geometries
        ]
        return pooled, ops.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding=padding)

    check_fixed_and_open(pools, floats(2, 7, 8, 3) - 2, floats(1, 6, 5, 3))


@paddings
def test_pools_in_three_dimensions(padding):
    def pools(x):
        geometries = [(3, 2), ((1, 2, 3), (2, 1, 1)), ((2, 1, 1), 1)]
        return [pool(x, *geometry, padding) for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d) for geometry in geometries]

    check_fixed_and_open(pools, floats(2, 5, 6, 7, 2) - 2, floats(1, 4, 3, 4, 2))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8, np.int8])
def test_max_pool_of_integers(dtype):
    def pools(x):
        return [tf.nn.max_pool2d(x, 3, 2, padding) for padding in ("SAME", "VALID", [[0, 0], [1, 2], [0, 1], [0, 0]])]

    check_fixed_and_open(pools, ints(2, 6, 7, 2, high=2, dtype=dtype), ints(1, 3, 4, 2, dtype=dtype))


def test_max_pool_over_channels():
    window = [1, 1, 1, 3]
    check_fixed_and_open(lambda x: tf.nn.max_pool2d(x, window, window, "VALID"), floats(2, 3, 4, 6), floats(1, 2, 2, 6))


@pytest.mark.parametrize("pool", [ops.MaxPool, ops.MaxPool3D, ops.AvgPool3D])
def test_channels_first(pool):
    """TensorFlow's CPU kernels take only channels last, so that form gives the expected result."""
    x = floats(2, 5, 6, 3) if pool is ops.MaxPool else floats(2, 4, 5, 6, 3)
    window = [2, 3, 2][: x.ndim - 2]
    last = Case(lambda x: pool(input=x, ksize=[1, *window, 1], strides=[1, *window, 1], padding="SAME"), x)
    attributes = {"ksize": [1, 1, *window], "strides": [1, 1, *window], "data_format": "NC" + "DHW"[-len(window) :]}
    first = Case(lambda x: pool(input=x, padding="SAME", **attributes), np.moveaxis(x, -1, 1))
    for runtime in ("interpreter", "xnnpack"):
        ((got,),) = run(first.convert(), runtime, [first.inputs])
        assert_close(np.moveaxis(got, 1, -1), last.expected([x])[0])


@paddings
def test_max_pool_with_argmax(padding):
    def pools(x):
        return [
            tf.nn.max_pool_with_argmax(x, 2, 2, padding),
            tf.nn.max_pool_with_argmax(x, [3, 4], [2, 1], padding, include_batch_in_index=True),
        ]

    check_fixed_and_open(pools, ints(2, 5, 7, 3, high=-6).astype(np.float32), floats(1, 4, 4, 3))


@paddings
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_morphology(padding, dtype):
    def morphology(x):
        filters = ints(3, 2, 2, dtype=dtype)
        return [
            tf.nn.dilation2d(x, filters, [1, 2, 1, 1], padding, "NHWC", [1, 1, 1, 1]),
            tf.nn.erosion2d(x, filters, [1, 1, 1, 1], padding, "NHWC", [1, 2, 2, 1]),
            tf.nn.dilation2d(x, filters * 0, [1, 1, 2, 1], padding, "NHWC", [1, 1, 1, 1]),
        ]

    check_fixed_and_open(morphology, ints(2, 7, 6, 2, dtype=dtype), ints(1, 6, 5, 2, dtype=dtype))


@paddings
def test_patches(padding):
    def patches(x):
        geometries = [((2, 2), (2, 2), (1, 1)), ((3, 2), (1, 2), (2, 3)), ((1, 1), (3, 3), (1, 1))]
        return [tf.image.extract_patches(x, *([1, *pair, 1] for pair in pairs), padding) for pairs in geometries]

    check_fixed_and_open(patches, floats(2, 8, 7, 3), floats(1, 5, 6, 3))
    check(patches, ints(1, 6, 6, 2, low=0, dtype=np.uint8), on=EVERYWHERE)
    check_fixed_and_open(
        lambda x: tf.extract_volume_patches(x, [1, 2, 3, 2, 1], [1, 1, 2, 3, 1], padding),
        floats(2, 4, 5, 6, 2),
        floats(1, 3, 4, 2, 2),
    )
