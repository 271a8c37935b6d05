"""Seeded programs of nested conditionals, loops and lists, in each form, against TensorFlow."""

import os
import random

import numpy as np
import pytest
import tensorflow as tf

from control_flow_forms import FORMS, case_in
from oracle import floats

SEEDS = range(*map(int, os.environ.get("PROGRAM_SEEDS", "0:9").split(":")))
MATRIX = tf.TensorShape([None, 3])


def matrix(seed, depth, matrices, counts):
    """A float32 [?, 3] tensor made of earlier ones and of small int32 scalars."""
    rng = random.Random(seed)
    x, y, n, m = rng.choice(matrices), rng.choice(matrices), rng.choice(counts), rng.choice(counts)
    seeds = [rng.random() for _ in range(4)]

    def inner(index, more=(), numbers=()):
        return matrix(seeds[index], depth - 1, [*matrices[-2:], *more, *more], [*counts, *numbers])

    def conditional():
        predicate = rng.choice([lambda: n > 1, lambda: tf.reduce_sum(x) > 0, lambda: tf.constant(seeds[3] > 0.5)])()
        first, second = tf.cond(predicate, lambda: (inner(0), x), lambda: (y, inner(1)))
        return inner(2, [tf.concat([first[:2], second], 0)])

    def chosen():
        count = tf.cond(tf.reduce_sum(x) > 0, lambda: tf.constant(2), lambda: tf.constant(int(seeds[3] * 2)))
        return inner(0, [], [count] * 4)

    def guarded():
        z = tf.compat.v1.placeholder_with_default(x, MATRIX)  # hides a static size from TensorFlow
        return tf.cond(tf.shape(z)[0] > 1, lambda: tf.reshape(z[:2], [2, 3]) * tf.gather(z, 1), lambda: inner(0))

    def loop():
        trips = rng.choice([n, n, 1, 2, 0])
        results = tf.while_loop(
            lambda i, *_: i < trips,
            lambda i, a, b, c: (i + 1, b, inner(0, [a, c], [i])[:5], c if seeds[3] > 0.5 else a),
            [0, x, y, x],
            shape_invariants=[tf.TensorShape([]), MATRIX, MATRIX, MATRIX],
        )
        return tf.concat(results[1 : rng.randint(2, 4)], 0)

    def mapped():
        signature = tf.TensorSpec([3])
        return tf.map_fn(
            lambda row: row + tf.reduce_sum(inner(0, [row[None]]), 0), x[:3], fn_output_signature=signature
        )

    def collected():
        grows = rng.random() > 0.5
        items = tf.TensorArray(tf.float32, 1 if grows else m + 1, grows, infer_shape=False, element_shape=MATRIX)
        _, items = tf.while_loop(
            lambda i, _: i <= m,
            lambda i, items: (
                i + 1,
                tf.cond(i > n, lambda: items.write(i, y), lambda: items.write(i, inner(0, [], [i]))),
            ),
            [0, items],
        )
        return items.concat()[:6] if seeds[3] > 0.3 else items.read(m)

    def switched():
        return tf.switch_case(n - 1, [lambda: inner(0), lambda: x, lambda: inner(1)])

    plain = [
        lambda: tf.tanh(x + 0.3),
        lambda: x[1:],
        lambda: x[:n],
        lambda: tf.concat([x, y], 0),
        lambda: x * tf.cast(n, tf.float32) - tf.reduce_sum(y, 0) / 8,
        lambda: tf.constant(floats(2, 3)),
        lambda: tf.boolean_mask(x, x[:, 0] > 0.01),
        lambda: x,
    ]
    result = rng.choice([conditional, chosen, guarded, loop, loop, mapped, collected, switched] if depth else plain)()
    result.set_shape(MATRIX)
    return result


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    def program(x, y, n):
        return matrix(seed, 1 + seed // 3 % 3, [x, y], [n, tf.shape(x)[0] % 3])

    feeds = [
        (floats(rows, 3), floats(2, 3, seed=n), np.int32(n)) for rows, n in [(3, 2), (0, 0), (1, 1), (4, 3), (2, 0)]
    ]
    case = case_in(FORMS[seed % 3], program, *feeds[0], shapes=[[None, 3], [2, 3], []])
    case.check(*feeds[1:], tolerance=1e-4)
