import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, check, floats, ints

IMAGES = {
    "greys and equal channels": ints(2, 6, 7, 3, low=0, high=4).astype(np.float32) / 3,
    "outside the unit range": floats(2, 6, 7, 3),
}


@pytest.mark.parametrize("images", IMAGES.values(), ids=IMAGES)
def test_colour_operators(images):
    def colours(x, amount):
        return [
            tf.image.rgb_to_hsv(x),
            tf.image.rgb_to_hsv(x[0, 0, 0]),
            tf.image.hsv_to_rgb(x),
            tf.raw_ops.AdjustHue(images=x, delta=amount),
            tf.raw_ops.AdjustSaturation(images=x, scale=amount),
            tf.raw_ops.AdjustContrastv2(images=x, contrast_factor=amount),
            tf.raw_ops.AdjustContrastv2(images=x[0], contrast_factor=2.0),
        ]

    also = [(images[:1, :3], np.float32(amount)) for amount in (-0.4, 0, 1.7)]
    check(colours, images, np.float32(0.3), also=also, shapes=[[None, None, None, 3], []], on=EVERYWHERE)
