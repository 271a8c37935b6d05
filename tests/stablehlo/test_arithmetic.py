"""Elementwise functions, types, reductions and products."""

import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax, nn

from jax_oracle import compared, each
from jax_samples import CUBE, IMAGE, ODD, I, J, X, Y
from oracle import floats, ints

POSITIVE, UNIT = np.abs(X) + 0.1, np.tanh(X) * 0.99
WIDE = ints(5, 6, low=-(2**31), high=2**31)


@compared(X, open=False)
def test_unary(x):
    return each(
        jnp,
        "sin cos tan sinh cosh tanh arctan arcsinh exp exp2"
        " expm1 cbrt square sign abs negative sinc i0 deg2rad reciprocal",
        x,
    )


@compared(POSITIVE, open=False)
def test_positive(x):
    return each(jnp, "log log2 log10 log1p sqrt", x)


@compared(UNIT, open=False)
def test_inverse(x):
    return [*each(jnp, "arcsin arccos arctanh", x), jnp.arccosh(x + 2), lax.erf_inv(x), lax.rsqrt(x + 1)]


@compared(X, Y, open=False)
def test_binary(x, y):
    return each(
        jnp, "arctan2 hypot logaddexp logaddexp2 fmod remainder floor_divide copysign heaviside fmax nextafter", x, y
    )


@compared(POSITIVE, Y, I, open=False)
def test_powers(x, y, i):
    return [x**y, y**3, y**-2, x**i, 2.0**y, jnp.ldexp(y, i), *jnp.frexp(y), i**2, i ** jnp.abs(i // 2)]


@compared(ODD)
def test_rounding(x):
    return [*each(jnp, "floor ceil rint trunc isnan isinf isfinite signbit nan_to_num", x), lax.round(x)]


@compared(ODD)
def test_casts(x):
    return [x.astype(t) for t in ("int32", "int16", "int8", "uint8", "bool")]


@compared(X, tolerance=1e-2, open=False)
def test_narrow_floats(x):
    return [jnp.tanh(x.astype(t) * 2).astype("float32") for t in ("float16", "bfloat16")]


@compared(X, tolerance=0, open=False)
def test_reduce_precision(x):
    return [lax.reduce_precision(x * s, e, m) for s, e, m in ((1, 8, 7), (1e5, 5, 10), (1e-2, 4, 3))]


@compared(POSITIVE, tolerance=1e-4, open=False)
def test_special(x):
    return each(jsp.special, "erf erfc gammaln digamma expit i0e i1e ndtr log_ndtr entr gamma", x)


@compared(POSITIVE, Y, tolerance=1e-4, open=False)
def test_special_loops(x, y):
    return [
        jsp.special.gammainc(x, y * y),
        jsp.special.xlogy(y, x),
        jsp.special.zeta(x + 1, x),
        jsp.special.betainc(x, x + 1, nn.sigmoid(y)),
    ]


@compared(X * 3)
def test_activations(x):
    return each(
        nn,
        "relu relu6 sigmoid softplus soft_sign silu log_sigmoid leaky_relu hard_sigmoid hard_swish hard_tanh"
        " elu celu selu gelu glu mish squareplus sparse_plus softmax log_softmax standardize",
        x,
    )


@compared(X * 3)
def test_exact_gelu(x):
    return nn.gelu(x, approximate=False)


@compared(X, Y)
def test_masked_softmax(x, y):
    return [
        nn.softmax(x, where=y > -1),
        nn.softmax(x, 0),
        nn.softmax(x, (0, 1)),
        nn.logsumexp(x, 1),
        nn.log_softmax(x, 0),
    ]


@compared(floats(3, 5, 4, 8))
def test_attention(x):
    return nn.dot_product_attention(x, x[:, :, :2], x[:, :, 2:4], is_causal=True)


@compared(I, J)
def test_integers(x, y):
    return each(
        jnp,
        "add subtract multiply floor_divide remainder fmod gcd"
        " maximum bitwise_and bitwise_or bitwise_xor left_shift right_shift less",
        x,
        y,
    )


@compared(np.array([-(2**31), 7, -7, 5], np.int32), np.array([-1, 0, 2, -3], np.int32))
def test_integer_edges(x, y):
    return [lax.div(x, y), lax.rem(x, y)]


@compared(WIDE, I, open=False)
def test_bits(x, n):
    return [
        lax.clz(x >> jnp.abs(n)),
        lax.population_count(x),
        ~x,
        lax.shift_right_logical(x, n * 4),
        lax.bitcast_convert_type(x & 0x3FFFFFFF, jnp.float32),
    ]


@compared(I.astype(np.uint8), J.astype(np.uint8), open=False)
def test_small_integers(x, y):
    return [x + y, x * y, x // y, x >> 1, x ^ y, x < y, x.sum(1), x.max(0), jnp.sort(x)]


@compared(WIDE, WIDE[::-1])
def test_unsigned(x, y):
    return [
        z.astype("int32")
        for x, y in [(x.astype("uint32"), y.astype("uint32"))]
        for z in (
            x + y,
            x * y,
            x >> 3,
            x < y,
            x % 7,
            x // (y | 1),
            jnp.maximum(x, y),
            x % (y | 1),
            x.astype("float32") / 4096,
        )
    ]


@compared(X > 0, Y > 0)
def test_booleans(x, y):
    return [x & y, x ^ y, ~x, x > y, x <= y, x + y, x.any(0), x.all(1), jnp.argmax(x, 1), x @ y.T, jnp.cumsum(x, 1)]


@compared(CUBE, tolerance=1e-4)
def test_reductions(x):
    return [
        f(x, axis)
        for f in (jnp.sum, jnp.prod, jnp.mean, jnp.var, jnp.min, jnp.ptp, jnp.count_nonzero)
        for axis in (None, 0, (0, 2))
    ]


@compared(X)
def test_initial_values(x):
    return [x.max(1, initial=0.5), x.sum(0, where=x > 0), lax.reduce(x, 2.0, lax.max, (0,))]


@compared(X, open=False)
def test_nan_reductions(x):
    return each(jnp, "nansum nanmean nanmax nanargmax nanmedian nancumsum", jnp.where(x > 1, jnp.nan, x), 1)


@compared(X, I)
def test_arg_reductions(x, i):
    return [x.argmax(), x.argmin(0), i.argmax(1), i.argmin(1, keepdims=True)]


@compared(X, I)
def test_any_reducer(x, i):
    return [
        lax.reduce(i, 0, lax.bitwise_xor, (0,)),
        lax.reduce(x, -np.inf, jnp.logaddexp, (0, 1)),
        lax.reduce((x, i), (np.float32(0), np.int32(1)), lambda p, q: (p[0] + q[0], lax.max(p[1], q[1])), (1,)),
    ]


@compared(X)
def test_running(x):
    return [
        f(x, axis, reverse)
        for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp)
        for axis, reverse in ((0, False), (0, True), (1, False))
    ]


@compared(X, Y)
def test_running_of_two_inputs(x, y):
    return [jnp.cumsum(x + y, 0), lax.cummax(y, 0)]


@compared(X)
def test_associative_scan(x):
    return lax.associative_scan(jnp.add, x, axis=1)


@compared(X, Y)
def test_products(x, y):
    return [
        x @ y.T,
        x.T @ y,
        lax.dot_general(x, y[0, 0], (((), ()), ((), ()))),
        x[0] @ y[1],
        x @ y[0],
        jnp.outer(x[0], y),
        Y[:4] @ x.T,
        jnp.einsum("bi,bj->bij", x, y),
        jnp.einsum("bi,bi->b", x, y),
        jnp.linalg.norm(x, axis=1),
    ]


@compared(IMAGE)
def test_einsums(x):
    return [jnp.einsum(e, x, x) for e in ("bqhd,bkhd->bhqk", "bqhd,bqhe->ebd", "abcd,ebcf->fdea", "abcd,abcd->ca")]


@compared((I * 13).astype(np.int8), (J * 13).astype(np.int8))
def test_integer_product(x, y):
    return lax.dot(x, y.T, preferred_element_type=jnp.int32)


@compared(X, np.array([2, 0, 3], np.int32), open=False)
def test_ragged_product(x, n):
    return lax.ragged_dot(x, floats(3, 6, 2), n)
