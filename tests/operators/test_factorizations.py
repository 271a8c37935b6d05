"""QR, LU, singular values, eigenvalues and square roots. Vectors have arbitrary signs, so products are compared."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from operators.rows import Row, f32, table
from oracle import EVERYWHERE, Case, assert_close, floats, run


def gram(x):
    return tf.matmul(x, x, transpose_a=True)


def rebuilt(u, values, v):
    count = tf.shape(values)[-1]
    return tf.matmul(u[..., :count] * values[..., None, :], v[..., :count], transpose_b=True)


def svd(x):
    thin, full = tf.linalg.svd(x), tf.linalg.svd(x, full_matrices=True)
    return [tf.linalg.svd(x, compute_uv=False), *([rebuilt(u, s, v), gram(u), gram(v)] for s, u, v in (thin, full))]


def eigh(x):
    values, vectors = tf.linalg.eigh(x)
    return tf.linalg.eigvalsh(x), rebuilt(vectors, values, vectors), gram(vectors)


def covariance(*shape):
    return floats(*shape) @ floats(*shape).swapaxes(-1, -2)


AWKWARD = [np.zeros((3, 2), np.float32), np.ones((4, 4), np.float32), np.eye(5, dtype=np.float32), f32([[-3]])]
AWKWARD += [floats(6, 2) @ floats(2, 5), floats(3, 4) * 1e-20, floats(4, 3) * 1e20, floats(1, 4), floats(40, 31)]
SQUARE = [x for x in AWKWARD if x.shape[0] == x.shape[1]]
SQUARE += [f32([[0, 1], [1, 0]]), np.zeros((3, 3), np.float32), covariance(9, 2), floats(33, 33) * 1e20]

test_factorization = table(
    {
        "qr": Row(
            lambda x: [tuple(tf.linalg.qr(x, full)) for full in (False, True)],
            floats(2, 6, 5),
            also=[[floats(1, 2, 4)], [np.triu(floats(1, 3, 3))]],
        ),
        "lu": Row(lambda x: tuple(tf.linalg.lu(x)), floats(2, 5, 5), also=[[floats(1, 2, 2)]]),
        "tall": Row(svd, floats(2, 5, 3), also=[[x[None]] for x in AWKWARD]),
        "wide": Row(svd, floats(2, 6), shapes=[[2, None]], also=[[floats(2, 1)]]),
        "eigenvalues": Row(eigh, floats(2, 5, 5), also=[[x[None]] for x in SQUARE]),
        "inverses": Row(
            lambda x, y: [tf.linalg.pinv(x), tf.linalg.lstsq(x, y, fast=False), tf.linalg.matrix_rank(x)],
            floats(5, 3),
            floats(5, 2),
            shapes=[[None, 3], [None, 2]],
            also=[[floats(2, 3), floats(2, 2)], [np.ones((4, 3), np.float32), floats(4, 2)]],
        ),
        "spectral norm": Row(lambda x: tf.norm(x, 2, [0, 2]), floats(3, 2, 4)),
        "square root": Row(
            tf.linalg.sqrtm,
            covariance(2, 3, 6),
            also=[[(floats(1, 6, 6) + 4 * np.eye(6, dtype=np.float32)) * 1e8], [f32([[[-1, -2], [2, -1]]])]],
        ),
    }
)


@pytest.mark.parametrize("runtime", EVERYWHERE[1:])
def test_runtimes_give_vectors_the_signs_that_folding_does(runtime):
    x = floats(4, 4)
    case = Case(lambda x: [tuple(f) for f in (tf.linalg.eigh(x), tf.linalg.svd(x), tf.linalg.svd(x[:3]))], x)
    result = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
    for got, want in zip(run(result, runtime, [[x]])[0], run(result, "interpreter", [[x]])[0], strict=True):
        assert_close(got, want)


def test_a_singular_covariance_has_a_root():
    x = covariance(20, 5, 2)
    (root,) = run(Case(tf.linalg.sqrtm, x).convert(), "xnnpack", [[x]])[0]
    assert_close(root @ root, x)


def test_what_has_no_answer_gives_nan():
    x = f32([[-1, 0, 0], [np.nan, 2, 0], [0, 0, 1]])
    case = Case(
        lambda x: [tf.linalg.svd(x)[0], tf.linalg.eigvalsh(x), tf.linalg.sqrtm(tf.linalg.band_part(x, 0, 0))], x
    )
    for runtime in ("interpreter", "xnnpack", "plain"):
        assert all(np.isnan(y).all() for y in run(case.convert(), runtime, [[x]])[0]), runtime


def test_complex_matrices_are_refused():
    with pytest.raises(toco_py.ConversionError, match=r"Svd.*complex matrices"):
        Case(lambda x: tf.linalg.svd(tf.complex(x, x))[0], floats(2, 2)).convert()
