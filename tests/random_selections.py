"""Steps of random graphs that make sizes depend on the data. They draw as those of random_steps.py do."""

import numpy as np
import tensorflow as tf

from random_steps import NUMBERS, step

SELECTIONS = []
SORTABLE = ("float32", "int32", "int64")


def selection(weight=1, exact=True):
    return step(weight, exact, SELECTIONS)


def chosen(g, x, axis):
    """A function that gives a mask along an axis. At times it selects nothing, or everything."""
    threshold, others = g.choice([-100, -1, 0, 0, 0, 1, 100]), [at for at in range(x.rank) if at != axis]
    return lambda x: tf.reduce_sum(tf.cast(x > threshold, tf.int32) * 2 - 1, others) >= 0


def amount(g):
    """A function that gives a small number that depends on the data."""
    way, most = g.integer(0, 2), g.integer(1, 4)
    count = [lambda x: tf.reduce_sum(tf.cast(x > 0, tf.int32)), lambda x: tf.shape(tf.where(x > 1))[0]][way % 2]
    return lambda x: tf.minimum(count(x), most) if way else count(x) % (most + 1)


@selection(5)
def mask_along_axis(g):
    x = g.operand(NUMBERS)
    axis = g.integer(0, x.rank - 1)
    mask = chosen(g, x, axis)
    return lambda x: tf.boolean_mask(x, mask(x), axis=axis), [x]


@selection()
def coordinates(g):
    return tf.where, [g.operand(["bool", "float32", "int32"], ranks=range(1, 6))]


@selection(2)
def partition(g):
    x, parts = g.operand(SORTABLE), g.integer(2, 3)
    kept, is_stitched = g.shuffled(range(parts))[: g.integer(1, parts)], g.chance(0.3)

    def partitioned(x):
        labels = tf.reduce_sum(tf.cast(x > 0, tf.int32), range(1, len(x.shape))) % parts
        pieces = tf.dynamic_partition(x, labels, parts)
        if is_stitched:
            return tf.dynamic_stitch(tf.dynamic_partition(tf.range(tf.shape(x)[0]), labels, parts), pieces)
        return tf.concat([pieces[at] for at in kept], 0)

    return partitioned, [x]


@selection(3)
def computed_size(g):
    x, y, number = g.operand(SORTABLE), g.operand(NUMBERS), amount(g)
    axis, stride = g.integer(0, x.rank - 1), g.choice([1, 1, 2, -1, -2])
    before, on_axis = (slice(None),) * axis, np.int32(np.arange(x.rank) == axis)
    functions = [
        lambda x, n: x[(*before, slice(None, n, stride))],
        lambda x, n: x[(*before, slice(n - 2, None, stride))],
        lambda x, n: tf.slice(x, on_axis * tf.minimum(n, tf.shape(x)[axis]), [-1] * len(on_axis)),
        lambda x, n: tf.math.top_k(x, tf.minimum(n, tf.shape(x)[-1]))[stride > 0],
        lambda x, n: tf.tile(x, on_axis * (n - 1) + 1),
        lambda x, n: tf.pad(x, on_axis[:, None] * tf.stack([n, 4 - n] if stride > 0 else [1, n])),
        lambda x, n: tf.range(n) if stride == 1 else tf.range(-stride, n * stride, stride),
        lambda x, n: tf.fill([n, 2], 1.5),
        lambda x, n: tf.sequence_mask(tf.stack([n, 1])),
        lambda x, n: tf.repeat(x, n, axis),
    ]
    function = g.choice(functions)
    return lambda x, y: function(x, number(y)), [x, y]


@selection(2)
def ragged_join(g):
    x = g.operand(NUMBERS)
    axis = g.integer(0, x.rank - 1)
    masks = [chosen(g, x, axis) for _ in range(g.integer(2, 3))]
    return lambda x: tf.concat([tf.boolean_mask(x, mask(x), axis=axis) for mask in masks], axis), [x]


@selection()
def sets(g):
    function = g.choice([tf.sets.intersection, tf.sets.union, tf.sets.difference])
    operands = [g.operand(["int32"]), g.operand(["int32"])]
    return lambda *pair: tf.sparse.to_dense(function(*(tf.reshape(x, [1, -1]) for x in pair))), operands


@selection()
def distinct(g):
    which = g.integer(0, 2)
    return lambda x: tf.unique_with_counts(tf.reshape(x, [-1]))[which], [g.operand(SORTABLE)]


@selection(exact=False)
def segments(g):
    reduce = g.choice([tf.math.unsorted_segment_sum, tf.math.unsorted_segment_max])

    def reduced(x):
        values, ids = tf.unique(tf.reduce_sum(tf.cast(x > 0, tf.int32), range(1, len(x.shape))))
        return reduce(x, ids, tf.size(values))

    return reduced, [g.operand(["float32", "int32"])]


@selection()
def suppression(g):
    number, overlap = amount(g), g.choice([0.1, 0.4])

    def suppressed(x):
        scores = tf.reshape(x, [-1])
        corners = tf.stack([scores, tf.reverse(scores, [0])], 1)
        return tf.image.non_max_suppression(tf.concat([corners, corners + 2], 1), scores, number(x) + 1, overlap, -1.0)

    return suppressed, [g.operand(["float32"])]


@selection(2)
def branch(g):
    x, number = g.operand(NUMBERS), amount(g)
    axis = g.integer(0, x.rank - 1)
    mask = chosen(g, x, axis)
    other = g.choice([lambda x: x, lambda x: tf.concat([x, x], axis), lambda x: x[:1]])
    return lambda x: tf.cond(number(x) > 1, lambda: tf.boolean_mask(x, mask(x), axis=axis), lambda: other(x)), [x]


@selection(2)
def loop(g):
    x, number = g.operand(SORTABLE, ranks=range(1, 8)), amount(g)
    mask = chosen(g, x, 0)
    bodies = [
        lambda i, y, x: tf.concat([y, tf.boolean_mask(x, mask(x))], 0),
        lambda i, y, x: tf.concat([x[:i], y], 0),
        lambda i, y, x: tf.boolean_mask(y, mask(y))[1:],
        lambda i, y, x: tf.concat([y, x], 0)[:5],
    ]
    body = g.choice(bodies)

    def looped(x):
        trips, shapes = number(x), [tf.TensorShape([]), tf.TensorShape([None, *x.shape[1:]])]
        return tf.while_loop(lambda i, y: i < trips, lambda i, y: [i + 1, body(i, y, x)], [0, x], shapes)[1]

    return looped, [x]


@selection()
def each_row(g):
    x = g.operand(SORTABLE)
    if 0 in (shape[0] for shape in x.shapes):
        raise ValueError("TensorFlow cannot always stack an empty list")
    return lambda x: tf.map_fn(lambda row: row + row, x), [x]
