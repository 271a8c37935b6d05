"""Diagonals, bands, linear algebra, and operators that compute positions."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from operators.rows import Row, f32, i32, i64, raw, table
from oracle import Case, floats, ints

ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


def band_round_trip(k, align):
    """TensorFlow's own shape inference fails when it sets several diagonals under an open size."""

    def function(x):
        packed = raw.MatrixDiagPartV3(input=x, k=k, padding_value=9.0, align=align)
        rows, columns = tf.shape(x)[-2], tf.shape(x)[-1]
        made = [
            raw.MatrixDiagV3(diagonal=packed, k=k, num_rows=r, num_cols=c, padding_value=7.0, align=align)
            for r, c in [(-1, -1), (rows, columns), (rows, -1)]
        ]
        return packed, made, raw.MatrixSetDiagV3(input=x, diagonal=-packed, k=k, align=align)

    return Row(function, floats(2, 4, 5), shapes=[[2, 4, 5]] if isinstance(k, list) else None)


def older_diagonals(x):
    main, band = raw.MatrixDiagPart(input=x), raw.MatrixDiagPartV2(input=x, k=[-1, 1], padding_value=5)
    made = raw.MatrixDiagV2(diagonal=band, k=[-1, 1], num_rows=-1, num_cols=-1, padding_value=1)
    written = raw.MatrixSetDiag(input=x, diagonal=-main), raw.MatrixSetDiagV2(input=x, diagonal=-band, k=[-1, 1])
    return main, band, made, written, raw.MatrixDiag(diagonal=main)


def systems(size):
    def function(a, right):
        return [
            tf.linalg.inv(a),
            tf.linalg.solve(a, right, adjoint=True),
            tf.linalg.det(a),
            raw.LogMatrixDeterminant(input=a),
            raw.Cholesky(input=tf.matmul(a, a, transpose_b=True) + tf.linalg.band_part(a, 0, -1)),
        ]

    return Row(function, (floats(2, size, size) + 5 * np.eye(size, dtype="f"))[:, ::-1], floats(2, size, 2))


test_rows = table(
    {
        **{f"band {align}": band_round_trip([-2, 1], align) for align in ALIGNMENTS},
        **{f"diagonals {k}": band_round_trip(k, "RIGHT_LEFT") for k in (0, 2, -1, [1, 3], [-3, -2])},
        "older diagonals": Row(older_diagonals, ints(2, 3, 4), shapes=[[2, 3, 4]]),
        "open band": Row(
            lambda x: tf.linalg.diag(tf.linalg.diag_part(x, k=(-1, 2)), k=(-1, 2)),
            floats(2, 4, 4),
            also=[[floats(1, 3, 5)]],
        ),
        "diag": Row(lambda x: [raw.Diag(diagonal=x), raw.DiagPart(input=raw.Diag(diagonal=x) + 1)], floats(2, 3)),
        "band part": Row(
            lambda x, n: [tf.linalg.band_part(x, *ends) for ends in [(-1, 0), (1, -1), (n, n), (-1, -1)]],
            np.where(floats(2, 4, 5) > 1, f32(np.inf), floats(2, 4, 5)),
            i32(1),
        ),
        "cross": Row(lambda x, y: tf.linalg.cross(x, y), floats(4, 3), floats(4, 3, seed=1)),
        **{f"systems of {size}": systems(size) for size in (1, 3, 7)},
        "singular determinant": Row(tf.linalg.det, f32([[[0, 1], [0, 2]], [[1, 2], [2, 4]], [[0, 1], [1, 0]]])),
        "not positive definite": Row(  # TensorFlow leaves the upper triangle of a failure uninitialised
            lambda x: tf.linalg.band_part(raw.Cholesky(input=x), -1, 0), f32([[[1, 2], [2, 1]], [[4, 2], [2, 5]]])
        ),
        "triangular solve": Row(
            lambda a, y: [
                tf.linalg.triangular_solve(a, y, lower, adjoint) for lower, adjoint in [(True, False), (False, True)]
            ],
            floats(5, 5) + 4 * np.eye(5, dtype="f"),
            floats(2, 5, 3),
        ),
        "least squares": Row(
            lambda a, y: [
                raw.MatrixSolveLs(matrix=m, rhs=y[:, : m.shape[1]], l2_regularizer=np.float64(0.5))
                for m in (a, a[:, :2])
            ],
            floats(2, 6, 3),
            floats(2, 6, 2),
            shapes=[[None, 6, 3], [None, 6, 2]],
        ),
        "sparse matmul": Row(
            lambda x, y: raw.SparseMatMul(a=x, b=y, transpose_b=True, a_is_sparse=True), floats(2, 3), floats(4, 3)
        ),
        "ensure shape": Row(lambda x: tf.ensure_shape(x, [None, 3]), floats(2, 3)),
        "broadcast arguments": Row(
            lambda x, y: raw.BroadcastArgs(s0=tf.shape(x), s1=tf.shape(y)),
            floats(2, 1, 3),
            floats(4, 1),
            also=[[floats(1, 1, 0), floats(0, 1)]],
        ),
        "concat offsets": Row(
            lambda x: raw.ConcatOffset(concat_dim=-1, shape=[tf.shape(x), [2, 7], [2, 1]]), floats(2, 3)
        ),
        "empty": Row(lambda x: raw.Empty(shape=tf.shape(x), dtype=tf.float32, init=True), floats(2, 3)),
        "linear space": Row(
            lambda a, n: raw.LinSpace(start=a, stop=3.3, num=n),
            f32(-1),
            i32(7),
            also=[[f32(5), i32(1)], [f32(5), i32(2)]],
        ),
        "unravel": Row(lambda at: [tf.unravel_index(at, [3, 4, 5]), tf.unravel_index(at[0], [7, 9])], i32([59, 0, 23])),
        "roll": Row(
            lambda x, n: [tf.roll(x, [1, -7, 2], [0, -1, 0]), tf.roll(x, n, 1)],
            floats(4, 5),
            i64(-12),
            also=[[floats(1, 3), i64(3)]],
        ),
        "reverse": Row(lambda x: raw.Reverse(tensor=x, dims=[True, False, True]), floats(2, 3, 4)),
        "data formats": Row(
            lambda x: [raw.DataFormatDimMap(x=x), raw.DataFormatVecPermute(x=x), raw.DataFormatVecPermute(x=x[:2])],
            i32([-4, 3, 1, -2]),
            shapes=[[4]],
        ),
    }
)


def test_a_shape_that_cannot_hold_is_refused():
    case = Case(lambda x: tf.ensure_shape(x, [None, 3]), floats(2, 3), shapes=[[None, None]])
    with pytest.raises(toco_py.ConversionError, match="does not have the shape"):
        case.convert(input_shapes=[[2, 4]])
