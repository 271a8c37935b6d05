"""Branches and loops, and the parts of JAX that are whole programs: transforms, solvers and random numbers."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax, nn, random

from jax_oracle import compared
from jax_samples import CUBE, ROWS, X, Y
from oracle import TFLITE, floats

SQUARES = floats(3, 6, 6)
DEFINITE = SQUARES @ SQUARES.swapaxes(1, 2) + 3 * np.eye(6, dtype=np.float32)
SEED = np.array([7, 9], np.int32)


def key(seed):
    return random.fold_in(random.key(seed[0]), seed[1])


@compared(X, ROWS)
def test_branches(x, i):
    return [
        lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
        *(lax.switch(at, [jnp.sin, jnp.abs, lambda x: x * 2, jnp.ones_like], x) for at in (i[0], i[1], i[2], i[4])),
        lax.select_n(i % 3, i, -i, i * 2),
        jax.vmap(lambda row: lax.cond(row[0] > 0, jnp.exp, jnp.abs, row))(x),
        jnp.piecewise(x, [x < 0], [0, jnp.exp]),
    ]


@compared(X)
def test_loops(x):
    return [
        lax.scan(lambda c, row: (jnp.tanh(c + row), c * row), x[0], x, reverse=True),
        lax.fori_loop(0, 4, lambda i, v: v.at[:, i].add(v[:, i - 1]), x),
        lax.while_loop(lambda v: jnp.abs(v).max() < 50, lambda v: v * 2, x),
        lax.map(lambda row: lax.scan(lambda c, v: (c + v, c), 0.0, row)[1], x),
        lax.fori_loop(-2, 9, lambda i, v: v + x[i], x[0]),
        jax.vmap(lambda v: lax.while_loop(lambda v: v < 5, lambda v: v + 1, v))(x[0]),
    ]


@compared(X, open=False)
def test_annotations(x):
    return [
        jax.checkpoint(jnp.sin)(x),
        lax.optimization_barrier(x),
        lax.stop_gradient(x),
        lax.composite(lambda x: x * 2, "my.double")(x),
        lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
        lax.with_sharding_constraint(x, jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "d"), jax.P())),
    ]


@compared(CUBE)
def test_spectra(x):
    return [
        part
        for z in (jnp.fft.fft(x), jnp.fft.rfft(x, 8), jnp.fft.ifft2(x * 1j), jnp.fft.rfft2(x))
        for part in (z.real, z.imag)
    ] + [jnp.fft.irfft(jnp.fft.rfft(x) * 2), jnp.fft.irfft2(jnp.fft.rfft2(x)), jsp.fft.dct(x)]


@compared(X, Y, open=False)
def test_complex(x, y):
    return [
        part
        for z in [lax.complex(x, y)]
        for part in (
            jnp.abs(z),
            jnp.angle(z),
            jnp.exp(z).real,
            (z * z.conj() / (z + 3)).imag,
            (z @ z.T).real,
            z.sum(0).imag,
            jnp.where(x > 0, z, 1).imag,
            jnp.sqrt(z).real,
            jnp.cumsum(z, 1).real,
        )
    ]


@compared(SQUARES, DEFINITE, tolerance=2e-4, open=False)
def test_factorizations(a, d):
    values, vectors = jnp.linalg.eigh(d + jnp.tril(a, -1), UPLO="U", symmetrize_input=False)
    u, singular, vt = jnp.linalg.svd(a[:, 1:])
    return [
        (values, jnp.abs(vectors)),
        (u * singular[:, None] @ vt[:, :-1], jnp.linalg.svd(a[..., 1:], compute_uv=False), jnp.linalg.pinv(d[..., 1:])),
        (jnp.linalg.qr(a[..., 1:], "complete"), jnp.linalg.qr(a[:, 1:])),
    ]


@compared(SQUARES, DEFINITE, tolerance=2e-4)
def test_linear_algebra(a, d):
    return [
        jnp.linalg.cholesky(d),
        jnp.linalg.inv(d),
        jnp.linalg.solve(a, d),
        jnp.linalg.det(a),
        *jnp.linalg.slogdet(a),
        jsp.linalg.solve_triangular(d, a, trans=1),
        lax.linalg.triangular_solve(d, a, lower=True),
        jnp.linalg.matrix_power(a, 3),
    ]


@compared(SEED, open=False, tolerance=1e-4)
def test_random(s):
    return [
        f(key(s), (4, 5))
        for f in (random.uniform, random.normal, random.gumbel, random.exponential, random.laplace, random.rademacher)
    ]


@compared(SEED, X, open=False, tolerance=1e-4)
def test_random_choices(s, x):
    return [
        random.randint(key(s), (9,), -3, 1000),
        random.bernoulli(key(s), 0.3, (9,)),
        random.categorical(key(s), x),
        random.permutation(key(s), 9),
        random.choice(key(s), 6, (3,), p=nn.softmax(x[0])),
        random.truncated_normal(random.split(key(s))[1], -1, 2, (4,)),
    ]


@compared(SEED, open=False, tolerance=1e-4)
def test_random_gamma(s):
    return random.gamma(key(s), 2.0, (3,))


@compared(X, tolerance=1e-4, on=TFLITE)
def test_noise(x):
    return x + random.normal(random.key(3), x.shape)
