"""Movement, slices, gathers, scatters and sorting."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from jax_oracle import compared
from jax_samples import CUBE, INDICES, ODD, ROWS, I, X, Y


@compared(X)
def test_movement(x):
    return [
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
    ]


@compared(X, open=False)
def test_diagonals(x):
    return [
        jnp.diag(x[0]),
        jnp.diagonal(x, 1),
        jnp.trace(x),
        jnp.vander(x[0], 3),
        jnp.cross(x[:, :3], x[:, 3:]),
        *jnp.meshgrid(x[0], x[1]),
        jnp.linspace(x[0], x[1], 4),
    ]


@compared(X)
def test_padding(x):
    return [
        *(jnp.pad(x, ((0, 0), (2, 3)), mode) for mode in ("edge", "reflect", "symmetric", "wrap", "mean")),
        jnp.pad(x, 1, constant_values=2),
        lax.pad(x, x[0, 0], ((-1, 2, 1), (1, -3, 2))),
    ]


@compared(CUBE)
def test_high_rank(x):
    return (x.reshape(-1, 2, 2, 2, 3, 1, 1) * x.reshape(-1, 1, 2, 1, 3, 2, 2)).transpose(0, 6, 2, 4, 1, 5, 3).sum(2)


@compared(X)
def test_empty(x):
    return [jnp.concatenate([x[:, :0], x], 1), x[:, :0].sum(1), x[:, :0] @ jnp.ones((0, 2))]


@compared(X, INDICES)
def test_dynamic_slices(x, i):
    return [
        lax.dynamic_slice(x, i[1], (2, 3)),
        lax.dynamic_update_slice(x, -x[:2, :2], i[3]),
        x[i[0, 1]],
        x[:, i[1, 1]],
        lax.dynamic_slice_in_dim(x, i[1, 1], 4, 1),
        lax.dynamic_slice_in_dim(x, i[1, 1], x.shape[0] - 1),
    ]


@compared(CUBE, INDICES)
def test_gathers(x, i):
    return [
        x[i],
        x[:, i],
        x[i, :, i],
        x[i[:, 0], i[:, 1]],
        x[1:, i, 2:4],
        jnp.take(x, i, 2),
        jnp.take(x, i, 1, mode="wrap"),
        x.at[i].get(mode="fill", fill_value=3),
        x[..., np.array([4, 0])],
    ]


@compared(CUBE, INDICES)
def test_batched_gathers(x, i):
    return [
        jnp.take_along_axis(x, i[:, :, None], 1),
        jax.vmap(lambda row, at: row[at])(x, i),
        jax.vmap(lambda row, at: lax.dynamic_slice(row, at, (2, 3)))(x, i),
        jax.vmap(lambda at: lax.dynamic_slice(x[0], at, (2, 2)))(i),
        jax.vmap(jnp.roll, (0, 0, None))(x, i[:, 0], 1),
    ]


@compared(X, Y, ROWS)
def test_scatters(x, y, i):
    return [
        *(getattr(x.at[i], name)(y) for name in ("add", "subtract", "multiply", "min", "max")),
        x.at[i].set(2),
        x.at[i, i].add(1),
        x.at[:, i].add(1),
        x.at[i].apply(jnp.sin),
        (x > 0).at[i].max(y > 0),
        (x > 0).at[i].min(y > 0),
    ]


@compared(X, ROWS)
def test_block_updates(x, i):
    return [
        x.at[1].set(0),
        x.at[:, 1:3].add(1),
        x.at[::2, ::3].multiply(2),
        x.at[i[1]].set(1),
        x.at[i[0], 2].add(5),
        x.at[:, np.array([5, 0])].set(x[:, :2]),
        x.at[jnp.argsort(i)].set(x, unique_indices=True),
    ]


@compared(CUBE, INDICES)
def test_batched_scatters(x, i):
    return [
        jax.vmap(lambda row, at: row.at[at].add(1.0))(x, i),
        jax.vmap(lambda row, at: lax.dynamic_update_slice(row, -row[:2, :3], at))(x, i),
    ]


@compared(X, ROWS)
def test_segments(x, i):
    return [
        *(f(x, i, 5) for f in (jax.ops.segment_sum, jax.ops.segment_max, jax.ops.segment_prod)),
        jnp.bincount(i, length=6),
        nn.one_hot(i, 5),
    ]


@compared(X, I)
def test_sorting(x, i):
    return [
        jnp.sort(x),
        jnp.argsort(x, 0),
        jnp.argsort(i, descending=True),
        *lax.sort((i, x), num_keys=2),
        *lax.top_k(x, 3),
        *lax.top_k(i, 2),
        jnp.lexsort((x[0], i[0])),
        jnp.median(x, 1),
        jnp.sort(x > 0),
    ]


@compared(ODD)
def test_sorting_odd_values(x):
    return [jnp.sort(x), jnp.argsort(x), jnp.argsort(-x, 0)]


@compared(X)
def test_open_k(x):
    return lax.top_k(x.T, x.shape[0] - 1)


@compared(X)
def test_approximate_top_k(x):
    return [*lax.approx_max_k(x, 2), *lax.approx_min_k(x, 2, 0)]


@compared(X, I, open=False)
def test_searching(x, i):
    return [
        *(jnp.searchsorted(jnp.sort(x[0]), x, method=m) for m in ("scan", "sort", "compare_all")),
        jnp.interp(x, jnp.sort(x[0]), x[1]),
        jnp.isin(i, i[0]),
        jnp.histogram(x, 4)[0],
        jnp.percentile(x, 30),
        jnp.partition(x, 2),
    ]


@compared(I, open=False)
def test_sets(i):
    return [
        *jnp.unique(i, size=8, return_counts=True),
        *jnp.nonzero(i > 3, size=7),
        jnp.repeat(i[0], jnp.abs(i[1]), total_repeat_length=9),
        jnp.packbits(i > 0),
        *jnp.unravel_index(i, (3, 4)),
    ]


@compared(X)
def test_sizes(x):
    return [
        x / x.shape[0],
        jnp.arange(x.shape[0] * 2),
        x[: x.shape[0] // 2],
        jnp.eye(x.shape[0]),
        jnp.pad(x, ((0, -x.shape[0] % 4), (0, 0))),
        x.mean(0),
    ]


@compared(X, ROWS.astype(np.uint32))
def test_unsigned_indices(x, i):
    return [x.at[i].get(mode="clip"), x.at[i].add(x), lax.dynamic_slice_in_dim(x, i[1] - 9, 2)]
