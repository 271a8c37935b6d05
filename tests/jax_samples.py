"""Inputs for the tests of JAX's functions. Most have five rows, so that they share an open first axis."""

import numpy as np

from oracle import floats, ints

X, Y, CUBE, IMAGE = floats(5, 6), floats(5, 6, seed=1), floats(5, 4, 6), floats(3, 8, 7, 4)
I, J = ints(5, 6), ints(5, 6, seed=1)  # noqa: E741
INDICES = np.array([[0, 3], [-1, 7], [2, 2], [-9, 4], [1, 0]], np.int32)  # some are out of range
ROWS = INDICES[:, 1]
ODD = np.array([[0.0, -0.0, np.inf, -np.inf, np.nan, 1.5], [2.5, -2.5, 3e9, -3e9, 0.49999997, 300]] * 2, np.float32)
