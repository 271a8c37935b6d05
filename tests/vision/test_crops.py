import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, Case, check, floats, ints
from toco_py import ConversionError


def regions(count, images=2):
    return floats(count, 4) * 0.4 + np.float32([0.3, 0.3, 0.7, 0.7]), ints(count, low=0, high=images)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_crop_and_resize(method):
    def crops(*inputs):
        settings = [([3, 4], 0), ([1, 2], -2.5), ([2, 1], np.inf)]
        return [tf.image.crop_and_resize(*inputs, size, method, outside) for size, outside in settings]

    check(crops, floats(2, 7, 9, 3), *regions(11), on=EVERYWHERE)
    also = [(floats(1, 4, 5, 3), *regions(0)), (floats(3, 1, 6, 3), *regions(5, 3))]
    shapes = [[None, None, None, 3], [None, 4], [None]]
    check(crops, floats(2, 7, 9, 3), *regions(11), also=also, shapes=shapes, on=EVERYWHERE)


@pytest.mark.parametrize("size", [7, 14])
def test_boxes_that_end_on_the_edge_round_as_in_tensorflow(size):
    starts = np.random.default_rng(0).random((300, 2), np.float32)
    boxes, images = np.concatenate([starts, np.ones_like(starts)], 1), np.ones((1, 38, 50, 1), np.float32)
    case = Case(lambda x, y: tf.image.crop_and_resize(x, y, [0] * 300, [size, size]), images, boxes)
    assert (case.expected(case.inputs)[0] == 0).any()  # some last rows do fall outside
    case.check(on=EVERYWHERE)


def test_crops_of_bytes_to_a_computed_size():
    feeds = [(ints(2, 6, 5, 2, low=0, high=256, dtype=np.uint8), *regions(4), np.int32(s)) for s in ([3, 2], [1, 4])]
    check(tf.image.crop_and_resize, *feeds[0], also=feeds[1:], on=EVERYWHERE)


@pytest.mark.parametrize("mode", ["CONSTANT", "REFLECT", "WRAP", "NEAREST"])
def test_projective_transform(mode):
    def warp(images, transforms):
        common = {"images": images, "transforms": transforms, "output_shape": [8, 9], "fill_mode": mode}
        return [
            tf.raw_ops.ImageProjectiveTransformV2(**common, interpolation="NEAREST"),
            tf.raw_ops.ImageProjectiveTransformV3(**common, interpolation="BILINEAR", fill_value=0.5),
        ]

    transforms = floats(2, 8) * np.float32([1, 1, 4, 1, 1, 4, 0.03, 0.03])
    also = [(floats(2, 1, 4, 2), transforms[:1]), (floats(1, 5, 4, 2), np.float32([[1, 0, -0.5, 0, 1, 2.5, -0.5, 0]]))]
    check(warp, floats(2, 5, 6, 2), transforms, also=also, shapes=[[None, None, None, 2], [None, 8]], on=EVERYWHERE)


def test_glimpses():
    def glimpses(images, offsets):
        return [
            op(
                input=images,
                size=[3, 4],
                offsets=offsets * (1 if unit else 4),
                centered=centered,
                normalized=unit,
                **zero,
            )
            for op in (tf.raw_ops.ExtractGlimpse, tf.raw_ops.ExtractGlimpseV2)
            for centered in (False, True)
            for unit in (False, True)
        ]

    zero = {"noise": "zero", "uniform_noise": False}
    check(glimpses, floats(6, 7, 8, 2), floats(6, 2) * 0.5, on=EVERYWHERE)


def test_a_glimpse_with_noise_is_refused():
    with pytest.raises(ConversionError, match="noise='zero'"):
        Case(lambda x, y: tf.image.extract_glimpse(x, [2, 2], y), floats(1, 4, 4, 1), floats(1, 2)).convert()
