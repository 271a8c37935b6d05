"""Tables of operator tests. A row runs with fixed shapes, with open ones, and on constants."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, Case

raw = tf.raw_ops


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def f32(values):
    return np.array(values, np.float32)


class Row:
    """`shapes` are the open ones, by default every size. `also` are further feeds that fit them."""

    def __init__(self, function, *inputs, shapes=None, also=(), on=EVERYWHERE, tolerance=1e-5):
        self.function, self.inputs, self.also = function, [np.asarray(x) for x in inputs], also
        self.shapes = shapes or [[None] * x.ndim for x in self.inputs]
        self.settings = {"on": on, "tolerance": tolerance}

    def check(self):
        Case(self.function, *self.inputs).check(**self.settings)
        Case(self.function, *self.inputs, shapes=self.shapes).check(*self.also, **self.settings)
        folded = Case(lambda unused: self.function(*map(tf.constant, self.inputs)), f32(0))
        folded.check(on=["plain"], tolerance=self.settings["tolerance"])


def table(rows):
    """The test of a dictionary of rows."""

    @pytest.mark.parametrize("name", rows)
    def test(name):
        rows[name].check()

    return test
