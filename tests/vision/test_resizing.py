import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, check, floats, ints

ops = tf.raw_ops
SIZES = [[11, 17], [3, 4], [1, 5], [7, 20]]
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


def check_sizes(resize, images):
    """To fixed sizes; then from open sizes to computed ones."""
    check(lambda x: [resize(x, size) for size in SIZES], images, on=EVERYWHERE)
    also = [(images[:1, :height, :5], np.int32(size)) for height, size in zip((4, 6, 2, 2), SIZES)]
    check(resize, images, np.int32([9, 4]), also=also, shapes=[[None, None, None, 3], [2]], on=EVERYWHERE)


@pytest.mark.parametrize("op", [ops.ResizeBilinear, ops.ResizeNearestNeighbor, ops.ResizeBicubic])
def test_interpolation(op):
    check_sizes(lambda x, size: [op(images=x, size=size, **mode) for mode in MODES], floats(2, 7, 10, 3))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_integer_images(dtype):
    def resize(x, size):
        nearest = [ops.ResizeNearestNeighbor(images=x, size=size, **mode) for mode in MODES]
        return nearest, ops.ResizeBilinear(images=x, size=size), ops.ResizeBicubic(images=x, size=size)

    check_sizes(resize, ints(2, 7, 10, 3, low=0, high=256, dtype=dtype))


def test_area():
    check_sizes(
        lambda x, size: [ops.ResizeArea(images=x, size=size, **mode) for mode in MODES[:2]], floats(2, 7, 10, 3)
    )


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"])
def test_antialiased_methods(method):
    check_sizes(lambda x, size: tf.image.resize(x, size, method, antialias=True), floats(2, 7, 10, 3))


@pytest.mark.parametrize("kernel", ["box", "lanczos1", "keyscubic"])
def test_scale_and_translate(kernel):
    def move(x, scale, shift):
        common = {"images": x, "size": [9, 8], "scale": scale, "translation": shift, "kernel_type": kernel}
        return [ops.ScaleAndTranslate(**common, antialias=antialias) for antialias in (False, True)]

    check(move, floats(1, 7, 10, 2), np.float32([1.7, 0.45]), np.float32([-1.3, 2.2]), on=EVERYWHERE)


def test_nearest_pixels_where_rounding_decides():
    sizes = np.random.default_rng(0).integers(1, 300, (30, 2, 2), np.int32)
    feeds = [(np.arange(old.prod(), dtype=np.float32).reshape(1, *old, 1), new) for old, new in sizes]

    def resize(x, size):
        return [ops.ResizeNearestNeighbor(images=x, size=size, **mode) for mode in MODES]

    check(resize, *feeds[0], also=feeds[1:], shapes=[[1, None, None, 1], [2]], on=EVERYWHERE, tolerance=0)
