"""TensorFlow no longer runs these, so their successors give the expected results."""

import numpy as np
import tensorflow as tf

from oracle import EVERYWHERE, Case, floats


def check_as(case, op, inputs):
    """Check the case with the old operator in the place of its result."""
    graph = case.graph.as_graph_def()
    result, new = graph.node[-1], next(node for node in graph.node if node.op.startswith(op))
    old = graph.node.add(name="old", op=op, input=inputs)
    for name in {"T", "dtype", "interpolation"} & set(new.attr):
        old.attr[name].CopyFrom(new.attr[name])
    result.input[0] = "old"
    case.data = graph.SerializeToString()
    case.check(on=EVERYWHERE)


def test_adjust_contrast_with_limits():
    def adjust(x, factor, low, high):
        return tf.clip_by_value(tf.raw_ops.AdjustContrastv2(images=x, contrast_factor=factor), low, high)

    case = Case(adjust, floats(2, 4, 5, 3), *np.float32([1.5, -1, 0.5]))
    check_as(case, "AdjustContrast", case.input_names)


def test_projective_transform_without_an_output_size():
    def warp(x, t):
        return tf.raw_ops.ImageProjectiveTransformV2(
            images=x, transforms=t, output_shape=[4, 5], interpolation="BILINEAR"
        )

    case = Case(warp, floats(2, 4, 5, 3), np.float32([[0.9, 0.2, -0.5, 0.1, 1.1, 0.3, 0.01, 0]]))
    check_as(case, "ImageProjectiveTransform", case.input_names)
