"""jax.numpy, lax, nn, image, random and scipy, with static sizes and with an open first axis."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax, nn, random

from jax_oracle import check, check_open
from oracle import TFLITE, floats, ints

X, Y, CUBE, IMAGE = floats(5, 6), floats(5, 6, seed=1), floats(5, 4, 6), floats(3, 8, 7, 4)
POSITIVE, UNIT = np.abs(X) + 0.1, np.tanh(X) * 0.99
I, J = ints(5, 6), ints(5, 6, seed=1)  # noqa: E741
WIDE = ints(5, 6, low=-(2**31), high=2**31)
INDICES = np.array([[0, 3], [-1, 7], [2, 2], [-9, 4], [1, 0]], np.int32)  # some are out of range
ROWS = INDICES[:, 1]
ODD = np.array([[0.0, -0.0, np.inf, -np.inf, np.nan, 1.5], [2.5, -2.5, 3e9, -3e9, 0.49999997, 300]] * 2, np.float32)
SQUARES = floats(3, 6, 6)
DEFINITE = SQUARES @ SQUARES.swapaxes(1, 2) + 3 * np.eye(6, dtype=np.float32)
SEED = np.array([7, 9], np.int32)

CASES = {}


def case(name, function, *inputs, open=True, **keywords):
    CASES[name] = (check, function, inputs, keywords)
    if open:
        CASES[f"{name}-open"] = (check_open, function, inputs, keywords)


def each(module, names):
    return lambda *inputs: [getattr(module, name)(*inputs) for name in names.split()]


def window(x, kind, size, strides=None, padding="VALID", **dilations):
    start = {lax.add: 0, lax.mul: 1, lax.max: -np.inf, lax.min: np.inf}[kind]
    return lax.reduce_window(
        x, np.float32(start).astype(x.dtype), kind, size, strides or (1,) * x.ndim, padding, **dilations
    )


def conv(x, shape, strides=(1, 1), padding="SAME", numbers=("NHWC", "HWIO", "NHWC"), **others):
    return lax.conv_general_dilated(x, floats(*shape), strides, padding, dimension_numbers=numbers, **others)


def key(seed):
    return random.fold_in(random.key(seed[0]), seed[1])


case(
    "unary",
    each(
        jnp,
        "sin cos tan sinh cosh tanh arctan arcsinh exp exp2 expm1 cbrt square sign abs negative"
        " sinc i0 deg2rad reciprocal",
    ),
    X,
)
case("positive", each(jnp, "log log2 log10 log1p sqrt"), POSITIVE)
case(
    "inverse",
    lambda x: [*each(jnp, "arcsin arccos arctanh")(x), jnp.arccosh(x + 2), lax.erf_inv(x), lax.rsqrt(x + 1)],
    UNIT,
)
case(
    "binary",
    each(jnp, "arctan2 hypot logaddexp logaddexp2 fmod remainder floor_divide copysign heaviside fmax nextafter"),
    X,
    Y,
)
case(
    "powers",
    lambda x, y, i: [x**y, y**3, y**-2, x**i, 2.0**y, jnp.ldexp(y, i), *jnp.frexp(y), i**2, i ** jnp.abs(i // 2)],
    POSITIVE,
    Y,
    I,
)
case(
    "rounding",
    lambda x: [*each(jnp, "floor ceil rint trunc isnan isinf isfinite signbit nan_to_num")(x), lax.round(x)],
    ODD,
)
case("casts", lambda x: [x.astype(t) for t in ("int32", "int16", "int8", "uint8", "bool")], ODD)
case(
    "narrow_floats",
    lambda x: [jnp.tanh(x.astype(t) * 2).astype("float32") for t in ("float16", "bfloat16")],
    X,
    tolerance=1e-2,
)
case(
    "reduce_precision",
    lambda x: [lax.reduce_precision(x * s, e, m) for s, e, m in ((1, 8, 7), (1e5, 5, 10), (1e-2, 4, 3))],
    X,
    tolerance=0,
)
case(
    "special",
    each(jsp.special, "erf erfc gammaln digamma expit i0e i1e ndtr log_ndtr entr gamma"),
    POSITIVE,
    tolerance=1e-4,
)
case(
    "special_loops",
    lambda x, y: [
        jsp.special.gammainc(x, y * y),
        jsp.special.xlogy(y, x),
        jsp.special.zeta(x + 1, x),
        jsp.special.betainc(x, x + 1, nn.sigmoid(y)),
    ],
    POSITIVE,
    Y,
    tolerance=1e-4,
)
case(
    "activations",
    each(
        nn,
        "relu relu6 sigmoid softplus soft_sign silu log_sigmoid leaky_relu hard_sigmoid hard_swish"
        " hard_tanh elu celu selu gelu glu mish squareplus sparse_plus softmax log_softmax standardize",
    ),
    X * 3,
)
case("exact_gelu", lambda x: nn.gelu(x, approximate=False), X * 3)
case(
    "masked_softmax",
    lambda x, y: [
        nn.softmax(x, where=y > -1),
        nn.softmax(x, 0),
        nn.softmax(x, (0, 1)),
        nn.logsumexp(x, 1),
        nn.log_softmax(x, 0),
    ],
    X,
    Y,
)
case("attention", lambda x: nn.dot_product_attention(x, x[:, :, :2], x[:, :, 2:4], is_causal=True), floats(3, 5, 4, 8))
case(
    "integers",
    each(
        jnp,
        "add subtract multiply floor_divide remainder fmod gcd maximum bitwise_and bitwise_or bitwise_xor"
        " left_shift right_shift less",
    ),
    I,
    J,
)
case(
    "integer_edges",
    lambda x, y: [lax.div(x, y), lax.rem(x, y)],
    np.array([-(2**31), 7, -7, 5], np.int32),
    np.array([-1, 0, 2, -3], np.int32),
)
case(
    "bits",
    lambda x, n: [
        lax.clz(x >> jnp.abs(n)),
        lax.population_count(x),
        ~x,
        lax.shift_right_logical(x, n * 4),
        lax.bitcast_convert_type(x & 0x3FFFFFFF, jnp.float32),
    ],
    WIDE,
    I,
)
case(
    "small_integers",
    lambda x, y: [x + y, x * y, x // y, x >> 1, x ^ y, x < y, x.sum(1), x.max(0), jnp.sort(x)],
    I.astype(np.uint8),
    J.astype(np.uint8),
)
case(
    "unsigned",
    lambda x, y: [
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
    ],
    WIDE,
    WIDE[::-1],
)
case(
    "booleans",
    lambda x, y: [
        x & y,
        x ^ y,
        ~x,
        x > y,
        x <= y,
        x + y,
        x.any(0),
        x.all(1),
        jnp.argmax(x, 1),
        x @ y.T,
        jnp.cumsum(x, 1),
    ],
    X > 0,
    Y > 0,
)
case(
    "reductions",
    lambda x: [
        f(x, axis)
        for f in (jnp.sum, jnp.prod, jnp.mean, jnp.var, jnp.min, jnp.ptp, jnp.count_nonzero)
        for axis in (None, 0, (0, 2))
    ],
    CUBE,
    tolerance=1e-4,
)
case("initial_values", lambda x: [x.max(1, initial=0.5), x.sum(0, where=x > 0), lax.reduce(x, 2.0, lax.max, (0,))], X)
case(
    "nan_reductions",
    lambda x: each(jnp, "nansum nanmean nanmax nanargmax nanmedian nancumsum")(jnp.where(x > 1, jnp.nan, x), 1),
    X,
)
case("arg_reductions", lambda x, i: [x.argmax(), x.argmin(0), i.argmax(1), i.argmin(1, keepdims=True)], X, I)
case(
    "any_reducer",
    lambda x, i: [
        lax.reduce(i, 0, lax.bitwise_xor, (0,)),
        lax.reduce(x, -np.inf, jnp.logaddexp, (0, 1)),
        lax.reduce((x, i), (np.float32(0), np.int32(1)), lambda p, q: (p[0] + q[0], lax.max(p[1], q[1])), (1,)),
    ],
    X,
    I,
)
case(
    "running",
    lambda x: [
        f(x, axis, reverse)
        for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp)
        for axis, reverse in ((0, False), (0, True), (1, False))
    ],
    X,
)
case("running_of_two_inputs", lambda x, y: [jnp.cumsum(x + y, 0), lax.cummax(y, 0)], X, Y)
case("associative_scan", lambda x: lax.associative_scan(jnp.add, x, axis=1), X)
case(
    "movement",
    lambda x: [
        x.T,
        x[::-1],
        x[1:, ::2],
        x[-1],
        x[:, None, 1:3],
        x.reshape(-1, 3),
        jnp.tile(x, (2, 2)),
        jnp.repeat(x, 2, 1),
        jnp.roll(x, 2, 0),
        jnp.stack([x, -x], 1),
        jnp.rot90(x),
        jnp.diff(x, axis=0),
        jnp.triu(x),
        jnp.kron(x, jnp.eye(2)),
        x[::2],
        x[:-1],
    ],
    X,
)
case(
    "diagonals",
    lambda x: [
        jnp.diag(x[0]),
        jnp.diagonal(x, 1),
        jnp.trace(x),
        jnp.vander(x[0], 3),
        jnp.cross(x[:, :3], x[:, 3:]),
        *jnp.meshgrid(x[0], x[1]),
        jnp.linspace(x[0], x[1], 4),
    ],
    X,
    open=False,
)
case(
    "padding",
    lambda x: [
        *(jnp.pad(x, ((0, 0), (2, 3)), mode) for mode in ("edge", "reflect", "symmetric", "wrap", "mean")),
        jnp.pad(x, 1, constant_values=2),
        lax.pad(x, x[0, 0], ((-1, 2, 1), (1, -3, 2))),
    ],
    X,
)
case(
    "high_rank",
    lambda x: (x.reshape(-1, 2, 2, 2, 3, 1, 1) * x.reshape(-1, 1, 2, 1, 3, 2, 2)).transpose(0, 6, 2, 4, 1, 5, 3).sum(2),
    CUBE,
)
case("empty", lambda x: [jnp.concatenate([x[:, :0], x], 1), x[:, :0].sum(1), x[:, :0] @ jnp.ones((0, 2))], X)
case(
    "dynamic_slices",
    lambda x, i: [
        lax.dynamic_slice(x, i[1], (2, 3)),
        lax.dynamic_update_slice(x, -x[:2, :2], i[3]),
        x[i[0, 1]],
        x[:, i[1, 1]],
        lax.dynamic_slice_in_dim(x, i[1, 1], 4, 1),
        lax.dynamic_slice_in_dim(x, i[1, 1], x.shape[0] - 1),
    ],
    X,
    INDICES,
)
case(
    "gathers",
    lambda x, i: [
        x[i],
        x[:, i],
        x[i, :, i],
        x[i[:, 0], i[:, 1]],
        x[1:, i, 2:4],
        jnp.take(x, i, 2),
        jnp.take(x, i, 1, mode="wrap"),
        x.at[i].get(mode="fill", fill_value=3),
        x[..., np.array([4, 0])],
    ],
    CUBE,
    INDICES,
)
case(
    "batched_gathers",
    lambda x, i: [
        jnp.take_along_axis(x, i[:, :, None], 1),
        jax.vmap(lambda row, at: row[at])(x, i),
        jax.vmap(lambda row, at: lax.dynamic_slice(row, at, (2, 3)))(x, i),
        jax.vmap(lambda at: lax.dynamic_slice(x[0], at, (2, 2)))(i),
        jax.vmap(jnp.roll, (0, 0, None))(x, i[:, 0], 1),
    ],
    CUBE,
    INDICES,
)
case(
    "scatters",
    lambda x, y, i: [
        *(getattr(x.at[i], name)(y) for name in ("add", "subtract", "multiply", "min", "max")),
        x.at[i].set(2),
        x.at[i, i].add(1),
        x.at[:, i].add(1),
        x.at[i].apply(jnp.sin),
        (x > 0).at[i].max(y > 0),
        (x > 0).at[i].min(y > 0),
    ],
    X,
    Y,
    ROWS,
)
case(
    "block_updates",
    lambda x, i: [
        x.at[1].set(0),
        x.at[:, 1:3].add(1),
        x.at[::2, ::3].multiply(2),
        x.at[i[1]].set(1),
        x.at[i[0], 2].add(5),
        x.at[:, np.array([5, 0])].set(x[:, :2]),
        x.at[jnp.argsort(i)].set(x, unique_indices=True),
    ],
    X,
    ROWS,
)
case(
    "batched_scatters",
    lambda x, i: [
        jax.vmap(lambda row, at: row.at[at].add(1.0))(x, i),
        jax.vmap(lambda row, at: lax.dynamic_update_slice(row, -row[:2, :3], at))(x, i),
    ],
    CUBE,
    INDICES,
)
case(
    "segments",
    lambda x, i: [
        *(f(x, i, 5) for f in (jax.ops.segment_sum, jax.ops.segment_max, jax.ops.segment_prod)),
        jnp.bincount(i, length=6),
        nn.one_hot(i, 5),
    ],
    X,
    ROWS,
)
case(
    "sorting",
    lambda x, i: [
        jnp.sort(x),
        jnp.argsort(x, 0),
        jnp.argsort(i, descending=True),
        *lax.sort((i, x), num_keys=2),
        *lax.top_k(x, 3),
        *lax.top_k(i, 2),
        jnp.lexsort((x[0], i[0])),
        jnp.median(x, 1),
        jnp.sort(x > 0),
    ],
    X,
    I,
)
case("sorting_odd_values", lambda x: [jnp.sort(x), jnp.argsort(x), jnp.argsort(-x, 0)], ODD)
case("open_k", lambda x: lax.top_k(x.T, x.shape[0] - 1), X)
case("approximate_top_k", lambda x: [*lax.approx_max_k(x, 2), *lax.approx_min_k(x, 2, 0)], X)
case(
    "searching",
    lambda x, i: [
        *(jnp.searchsorted(jnp.sort(x[0]), x, method=m) for m in ("scan", "sort", "compare_all")),
        jnp.interp(x, jnp.sort(x[0]), x[1]),
        jnp.isin(i, i[0]),
        jnp.histogram(x, 4)[0],
        jnp.percentile(x, 30),
        jnp.partition(x, 2),
    ],
    X,
    I,
    open=False,
)
case(
    "sets",
    lambda i: [
        *jnp.unique(i, size=8, return_counts=True),
        *jnp.nonzero(i > 3, size=7),
        jnp.repeat(i[0], jnp.abs(i[1]), total_repeat_length=9),
        jnp.packbits(i > 0),
        *jnp.unravel_index(i, (3, 4)),
    ],
    I,
    open=False,
)
case(
    "products",
    lambda x, y: [
        x @ y.T,
        x.T @ y,
        x[0] @ y[1],
        x @ y[0],
        jnp.outer(x[0], y),
        Y[:4] @ x.T,
        jnp.einsum("bi,bj->bij", x, y),
        jnp.einsum("bi,bi->b", x, y),
        jnp.linalg.norm(x, axis=1),
    ],
    X,
    Y,
)
case(
    "einsums",
    lambda x: [jnp.einsum(e, x, x) for e in ("bqhd,bkhd->bhqk", "bqhd,bqhe->ebd", "abcd,ebcf->fdea", "abcd,abcd->ca")],
    IMAGE,
)
case(
    "integer_product",
    lambda x, y: lax.dot(x, y.T, preferred_element_type=jnp.int32),
    (I * 13).astype(np.int8),
    (J * 13).astype(np.int8),
)
case("ragged_product", lambda x, n: lax.ragged_dot(x, floats(3, 6, 2), n), X, np.array([2, 0, 3], np.int32), open=False)
case(
    "convolutions",
    lambda x: [
        conv(x, (3, 3, 4, 5)),
        conv(x, (3, 2, 4, 5), (2, 3)),
        conv(x, (3, 3, 2, 6), feature_group_count=2),
        conv(x, (3, 3, 1, 8), rhs_dilation=(2, 1), feature_group_count=4),
        conv(x, (2, 2, 4, 3), padding=((2, 0), (-1, 1))),
        conv(x, (5, 8, 2, 2), numbers=("NCHW", "OIHW", "HNWC")),
        conv(x, (3, 3, 4, 2), (2, 1), ((1, 2), (3, 3)), lhs_dilation=(2, 3)),
        conv(x, (2, 2, 1, 4), padding=((1, 1), (1, 1)), lhs_dilation=(2, 2), feature_group_count=4),
    ],
    IMAGE,
)
case(
    "transposed_convolutions",
    lambda x: [
        lax.conv_transpose(x, floats(k, k, 4, 3), (s, s), p, rhs_dilation=(d, d))
        for k, s, d in ((3, 2, 1), (4, 2, 1), (2, 2, 1), (2, 3, 1), (1, 2, 1), (3, 2, 2))
        for p in ("SAME", "VALID", ((2, 0), (1, 3)))
    ],
    IMAGE,
)
case(
    "convolutions_1d_3d",
    lambda x: [
        jnp.convolve(x[0, 0, :, 0], X[0, :3]),
        lax.conv_transpose(x[:, 0], floats(3, 4, 2), (2,), "SAME"),
        lax.conv_transpose(x[..., None], floats(2, 2, 2, 1, 2), (2, 1, 2), "SAME"),
        conv(x[..., None], (3, 3, 3, 1, 2), (1, 2, 1), numbers=("NDHWC", "DHWIO", "NDHWC")),
        lax.conv_general_dilated_patches(x, (2, 2), (1, 1), "SAME"),
        jsp.signal.convolve2d(x[0, 0], x[1, 0, :2, :2]),
    ],
    IMAGE,
)
case(
    "open_image_size",
    lambda x: [
        f(x[None])
        for f in (
            lambda x: conv(x, (3, 3, 6, 2), (2, 2)),
            lambda x: window(x, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            lambda x: window(x, lax.add, (1, 2, 2, 1), (1, 2, 2, 1)),
            lambda x: lax.conv_transpose(x, floats(3, 3, 6, 2), (2, 2), "SAME"),
        )
    ],
    CUBE,
)
case(
    "pools",
    lambda x: [
        window(x, kind, size, strides, padding)
        for kind in (lax.max, lax.min, lax.add)
        for size, strides, padding in (
            ((1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            ((1, 1, 2, 2), None, "VALID"),
            ((1, 2, 3, 2), (1, 2, 1, 1), ((0, 0), (1, 1), (2, 0), (0, 1))),
            ((2, 1, 1, 3), None, "SAME"),
        )
    ],
    IMAGE,
)
case(
    "odd_windows",
    lambda x: [
        window(x, lax.max, (1, 2, 2), window_dilation=(1, 2, 3)),
        window(x, lax.add, (1, 2, 2), base_dilation=(1, 2, 1), window_dilation=(1, 1, 2)),
        window(x, lax.mul, (1, 2, 2), padding="SAME"),
        window((x * 9).astype("int32"), lax.add, (1, 3, 1), padding="SAME"),
        lax.reduce_window(x, -np.inf, jnp.logaddexp, (1, 2, 2), (1, 2, 1), "SAME"),
    ],
    CUBE,
)
case(
    "gradients",
    lambda x: [
        jax.grad(
            lambda x: (window(conv(x, (3, 3, 4, 2), (2, 2)), lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") ** 2).sum()
        )(x),
        jax.grad(
            lambda w: lax.conv_general_dilated(
                x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=4
            ).var()
        )(floats(2, 2, 1, 4)),
    ],
    IMAGE,
    tolerance=1e-4,
)
case(
    "resizing",
    lambda x: [
        jax.image.resize(x, (x.shape[0], *size, 4), method)
        for method in ("nearest", "linear", "cubic", "lanczos3")
        for size in ((16, 14), (5, 9))
    ],
    IMAGE,
)
case(
    "warping",
    lambda x, y: [
        jsp.ndimage.map_coordinates(x, [y * 3, x + 2], order, mode)
        for order in (0, 1)
        for mode in ("constant", "nearest")
    ],
    X,
    Y,
)
case(
    "branches",
    lambda x, i: [
        lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
        *(lax.switch(at, [jnp.sin, jnp.abs, lambda x: x * 2, jnp.ones_like], x) for at in (i[0], i[1], i[2], i[4])),
        lax.select_n(i % 3, i, -i, i * 2),
        jax.vmap(lambda row: lax.cond(row[0] > 0, jnp.exp, jnp.abs, row))(x),
        jnp.piecewise(x, [x < 0], [0, jnp.exp]),
    ],
    X,
    ROWS,
)
case(
    "loops",
    lambda x: [
        lax.scan(lambda c, row: (jnp.tanh(c + row), c * row), x[0], x, reverse=True),
        lax.fori_loop(0, 4, lambda i, v: v.at[:, i].add(v[:, i - 1]), x),
        lax.while_loop(lambda v: jnp.abs(v).max() < 50, lambda v: v * 2, x),
        lax.map(lambda row: lax.scan(lambda c, v: (c + v, c), 0.0, row)[1], x),
        lax.fori_loop(-2, 9, lambda i, v: v + x[i], x[0]),
        jax.vmap(lambda v: lax.while_loop(lambda v: v < 5, lambda v: v + 1, v))(x[0]),
    ],
    X,
)
case(
    "annotations",
    lambda x: [
        jax.checkpoint(jnp.sin)(x),
        lax.optimization_barrier(x),
        lax.stop_gradient(x),
        lax.composite(lambda x: x * 2, "my.double")(x),
        lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
        lax.with_sharding_constraint(x, jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "d"), jax.P())),
    ],
    X,
    open=False,
)
case(
    "spectra",
    lambda x: (
        [
            part
            for z in (jnp.fft.fft(x), jnp.fft.rfft(x, 8), jnp.fft.ifft2(x * 1j), jnp.fft.rfft2(x))
            for part in (z.real, z.imag)
        ]
        + [jnp.fft.irfft(jnp.fft.rfft(x) * 2), jnp.fft.irfft2(jnp.fft.rfft2(x)), jsp.fft.dct(x)]
    ),
    CUBE,
)
case(
    "complex",
    lambda x, y: [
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
    ],
    X,
    Y,
)
case(
    "linear_algebra",
    lambda a, d: [
        jnp.linalg.cholesky(d),
        jnp.linalg.inv(d),
        jnp.linalg.solve(a, d),
        jnp.linalg.det(a),
        *jnp.linalg.slogdet(a),
        jsp.linalg.solve_triangular(d, a, trans=1),
        lax.linalg.triangular_solve(d, a, lower=True),
        jnp.linalg.matrix_power(a, 3),
    ],
    SQUARES,
    DEFINITE,
    tolerance=2e-4,
)
case(
    "random",
    lambda s: [
        f(key(s), (4, 5))
        for f in (random.uniform, random.normal, random.gumbel, random.exponential, random.laplace, random.rademacher)
    ],
    SEED,
    open=False,
    tolerance=1e-4,
)
case(
    "random_choices",
    lambda s, x: [
        random.randint(key(s), (9,), -3, 1000),
        random.bernoulli(key(s), 0.3, (9,)),
        random.categorical(key(s), x),
        random.permutation(key(s), 9),
        random.choice(key(s), 6, (3,), p=nn.softmax(x[0])),
        random.truncated_normal(random.split(key(s))[1], -1, 2, (4,)),
    ],
    SEED,
    X,
    open=False,
    tolerance=1e-4,
)
case("random_gamma", lambda s: random.gamma(key(s), 2.0, (3,)), SEED, open=False, tolerance=1e-4)
case(
    "noise", lambda x: x + random.normal(random.key(3), x.shape), X, tolerance=1e-4, on=TFLITE
)  # an open count needs uint64
case(
    "sizes",
    lambda x: [
        x / x.shape[0],
        jnp.arange(x.shape[0] * 2),
        x[: x.shape[0] // 2],
        jnp.eye(x.shape[0]),
        jnp.pad(x, ((0, -x.shape[0] % 4), (0, 0))),
        x.mean(0),
    ],
    X,
)


@pytest.mark.parametrize("name", CASES)
def test_function(name):
    compare, function, inputs, keywords = CASES[name]
    compare(function, *inputs, **keywords)
