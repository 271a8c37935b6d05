"""Small detectors with the dataflow of the Object Detection API's exported graphs. No node has a telling name."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from oracle import floats


class Settings(NamedTuple):
    classes: int = 3
    scales: tuple = (10, 10, 5, 5)
    score_function: object = tf.sigmoid
    min_score: float = 0.3
    max_overlap: float = 0.5
    per_class: int = 6
    total: int = 12
    clips_first: bool = False  # as exporters did until 2018
    sigma: float = 0.0
    gives_anchors: bool = False


def grid_anchors(cells):
    centres = (np.arange(cells) + 0.5) / cells
    boxes = [[y - h, x - w, y + h, x + w] for y in centres for x in centres for h, w in [(0.1, 0.2), (0.25, 0.15)]]
    return np.array(boxes, np.float32)


def decode(offsets, anchors, scales):
    y1, x1, y2, x2 = tf.unstack(tf.transpose(tf.reshape(anchors, [-1, 4])))
    dy, dx, dh, dw = (
        part / scale for part, scale in zip(tf.unstack(tf.transpose(tf.reshape(offsets, [-1, 4]))), scales)
    )
    y, x = dy * (y2 - y1) + (y1 + y2) / 2, dx * (x2 - x1) + (x1 + x2) / 2
    height, width = tf.exp(dh) * (y2 - y1), tf.exp(dw) * (x2 - x1)
    return tf.transpose(tf.stack([y - height / 2, x - width / 2, y + height / 2, x + width / 2]))


def clip_and_prune(window, boxes, *fields):
    """The boxes that have an area inside the window, in its units."""
    edges = [tf.maximum(tf.minimum(edge, window[at % 2]), 0.0) for at, edge in enumerate(tf.split(boxes, 4, 1))]
    inside = tf.reshape(tf.where(tf.squeeze((edges[2] - edges[0]) * (edges[3] - edges[1]), 1) > 0), [-1])
    boxes = tf.concat([edge / window[at % 2] for at, edge in enumerate(edges)], 1)
    return [tf.gather(field, inside) for field in (boxes, *fields)]


def suppress(boxes, scores, window, s):
    """From [rows, 1 or classes, 4] boxes and [rows, classes] scores: boxes, scores, classes, rows and a count."""
    found = []
    for label in range(s.classes):
        own, column, rows = boxes[:, label % boxes.shape[1]], scores[:, label], tf.range(tf.shape(scores)[0])
        if s.clips_first:
            passed = tf.reshape(tf.where(column > s.min_score), [-1])
            own, column, rows = clip_and_prune(window, *(tf.gather(x, passed) for x in (own, column, rows)))
        limit, min_score = tf.minimum(s.per_class, tf.shape(own)[0]), -np.inf if s.clips_first else s.min_score
        kept, column = tf.image.non_max_suppression_with_scores(own, column, limit, s.max_overlap, min_score, s.sigma)
        found.append([tf.gather(own, kept), column, tf.zeros_like(column) + label, tf.gather(rows, kept)])
    fields = [tf.concat(parts, 0) for parts in zip(*found)]
    fields = fields if s.clips_first else clip_and_prune(window, *fields)
    count = tf.minimum(s.total, tf.size(fields[1]))
    order = tf.math.top_k(fields[1], count).indices
    fields = [tf.pad(tf.gather(x, order), [[0, s.total - count], [0, 0]][: x.shape.rank]) for x in fields]
    return [*(tf.ensure_shape(x, [s.total, *x.shape[1:]]) for x in fields), count]


def suppress_batch(boxes, scores, counts, window, s):
    def one_image(row):
        return suppress(row[0][: row[2]], row[1][: row[2]], window, s)

    return tf.map_fn(one_image, (boxes, scores, counts), fn_output_signature=[tf.float32] * 3 + [tf.int32] * 2)


def head(features, rows, width, spread):
    outputs = rows * width // (features.shape[1] * features.shape[2])
    y = tf.nn.conv2d(features, floats(1, 1, features.shape[3], outputs, seed=width) * spread, 1, "SAME")
    return tf.reshape(y, [-1, rows, width])


def one_stage(features, window, s):
    anchors, batch = grid_anchors(5) * tf.stack(window * 2), tf.shape(features)[0]
    boxes = decode(head(features, 50, 4, 3), tf.tile(anchors[None], [batch, 1, 1]), s.scales)
    scores = s.score_function(head(features, 50, s.classes + 1, 0.5) - 2 * (s.score_function is tf.sigmoid))[:, :, 1:]
    return suppress_batch(tf.reshape(boxes, [-1, 50, 1, 4]), scores, tf.fill([batch], 50), window, s)


def backbone(images):
    """A black image gives features of zero."""
    return tf.nn.conv2d(tf.image.resize(images, [10, 10]), floats(2, 2, 3, 8) * 0.4, 2, "SAME")


def outputs(s, boxes, scores, labels, rows, count):
    return [boxes, scores, labels + 1, tf.cast(count, tf.float32)] + [rows] * s.gives_anchors


def ssd(images, s):
    return outputs(s, *one_stage(backbone(images), [1.0, 1.0], s))


def faster_rcnn(images, s):
    """Boxes are in pixels, and the first stage finds fewer than its 30 proposals."""
    features, window = backbone(images), tf.unstack(tf.cast(tf.shape(images)[1:3], tf.float32))
    first = Settings(classes=1, min_score=0.1, max_overlap=0.4, per_class=30, total=30)
    proposals, *_, counts = one_stage(features, window, first)
    owners = tf.range(tf.size(counts) * 30) // 30
    crops = tf.image.crop_and_resize(features, tf.reshape(proposals, [-1, 4]), owners, [2, 2])
    crops = tf.reshape(crops, [-1, 32])
    anchors = tf.tile(proposals[:, :, None] * tf.stack(window * 2), [1, 1, s.classes, 1])
    boxes = tf.reshape(decode(crops @ floats(32, s.classes * 4), anchors, s.scales), [-1, 30, s.classes, 4])
    scores = s.score_function(tf.reshape(crops @ floats(32, s.classes + 1) * 0.3, [-1, 30, s.classes + 1]))[:, :, 1:]
    return outputs(s, *suppress_batch(boxes, scores, counts, window, s))
