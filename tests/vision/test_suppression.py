import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, Case, check, floats
from toco_py import ConversionError

ops = tf.raw_ops


def boxes(*shape, seed=0):
    """Corners on a coarse grid, so that some boxes are equal, flat or flipped, and overlaps hit thresholds."""
    return (np.random.default_rng(seed).integers(0, 9, (*shape, 4)) / 8).astype(np.float32)


def tied(count, seed=0):
    return (np.random.default_rng(seed).integers(-2, 5, count) / 4).astype(np.float32)


OPEN = {"shapes": [[None, 4], [None]], "also": [(boxes(n), tied(n)) for n in (0, 1, 7)], "on": EVERYWHERE}


def test_ties_and_equal_overlaps_fall_as_in_tensorflow():
    def versions(boxes, scores):
        common = {"boxes": boxes, "scores": scores, "max_output_size": 40}
        return [
            ops.NonMaxSuppression(**common, iou_threshold=0.25),
            *(ops.NonMaxSuppressionV2(**common, iou_threshold=threshold) for threshold in (0.0, 0.5, 1.0)),
            ops.NonMaxSuppressionV3(**common, iou_threshold=0.5, score_threshold=0.25),
            ops.NonMaxSuppressionV3(**common, iou_threshold=0.5, score_threshold=9.0),
            ops.NonMaxSuppressionV4(**common, iou_threshold=0.5, score_threshold=0.5, pad_to_max_output_size=True),
            ops.NonMaxSuppressionV5(**common, iou_threshold=0.5, score_threshold=0.0, soft_nms_sigma=0.0),
        ]

    check(versions, boxes(90), tied(90), on=EVERYWHERE)
    check(versions, boxes(90), tied(90), **OPEN)


def test_limit_and_thresholds_given_at_run_time():
    feeds = [
        (boxes(60), tied(60), np.int32(limit), np.float32(overlap), np.float32(score))
        for limit, overlap, score in [(9, 0.5, 0), (0, 0.5, 0), (2**31 - 1, 0, -np.inf), (70, 1, 0.5), (30, 0.25, -1)]
    ]
    check(tf.image.non_max_suppression, *feeds[0], also=feeds[1:], on=EVERYWHERE)


def test_scores_that_are_not_finite():
    scores = np.array([np.nan, 1, np.inf, -np.inf, 2, np.nan] * 4, np.float32)
    check(lambda x, y: tf.image.non_max_suppression(x, y, 20), boxes(24), scores, on=EVERYWHERE)


def test_half_precision_boxes():
    def suppress(x, y):
        return tf.image.non_max_suppression(tf.cast(x, tf.float16), tf.cast(y, tf.float16), 20, 0.45)

    check(suppress, boxes(50), tied(50))


@pytest.mark.parametrize("min_score", [0.1, -np.inf])
def test_soft_suppression(min_score):
    def soft(x, y):
        return tf.image.non_max_suppression_with_scores(x, y, 30, 0.3, min_score, 0.4)

    check(soft, boxes(32), floats(32), **OPEN)


def test_sigma_given_at_run_time():
    def soft(x, y, sigma):
        thresholds = {"iou_threshold": 0.3, "score_threshold": 0.1, "soft_nms_sigma": sigma}
        return ops.NonMaxSuppressionV5(boxes=x, scores=y, max_output_size=20, **thresholds, pad_to_max_output_size=True)

    check(soft, boxes(30), floats(30), np.float32(0.5), also=[(boxes(30), tied(30), np.float32(0))], on=EVERYWHERE)


def test_given_overlaps():
    check(
        lambda x, y: tf.image.non_max_suppression_overlaps(x, y, 8, 0.9, 0.0), floats(20, 20), tied(20), on=EVERYWHERE
    )


def test_results_that_are_padded_again_keep_a_static_shape():
    def repadded(x, y):
        kept = tf.image.non_max_suppression(x, y, 12, 0.2, 0.5)
        return tf.gather(x, tf.concat([kept, tf.zeros(12 - tf.shape(kept)[0], tf.int32)], 0))

    result = check(repadded, boxes(30), tied(30), also=[(boxes(30), -np.abs(tied(30)))])
    assert all(y.is_static for operator in result.model[0].graph.walk() for y in operator.outputs)


@pytest.mark.parametrize(("variants", "pad", "clip", "min_score"), [(1, False, True, 0.3), (3, True, False, -np.inf)])
def test_combined(variants, pad, clip, min_score):
    def combined(x, y):
        return list(tf.image.combined_non_max_suppression(x, y, 4, 14, 0.25, min_score, pad, clip))

    feeds = [(boxes(n, count, variants) * 1.5 - 0.25, floats(n, count, 3)) for n, count in [(2, 20), (1, 3), (2, 0)]]
    check(combined, *feeds[0], on=EVERYWHERE)
    check(combined, *feeds[0], also=feeds[1:], shapes=[[None, None, variants, 4], [None, None, 3]], on=EVERYWHERE)


def test_a_threshold_out_of_range_is_refused():
    with pytest.raises(ConversionError, match="iou_threshold must be in"):
        Case(lambda x, y: tf.image.non_max_suppression(x, y, 3, 1.5), boxes(4), tied(4)).convert()
