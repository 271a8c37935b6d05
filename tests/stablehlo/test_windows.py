"""Convolutions, pools and resizing."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax

from jax_oracle import compared
from jax_samples import CUBE, IMAGE, X, Y
from oracle import floats


def window(x, kind, size, strides=None, padding="VALID", **dilations):
    start = {lax.add: 0, lax.mul: 1, lax.max: -np.inf, lax.min: np.inf}[kind]
    return lax.reduce_window(
        x, np.float32(start).astype(x.dtype), kind, size, strides or (1,) * x.ndim, padding, **dilations
    )


def conv(x, shape, strides=(1, 1), padding="SAME", numbers=("NHWC", "HWIO", "NHWC"), **others):
    return lax.conv_general_dilated(x, floats(*shape), strides, padding, dimension_numbers=numbers, **others)


@compared(IMAGE)
def test_convolutions(x):
    return [
        conv(x, (3, 3, 4, 5)),
        conv(x, (3, 2, 4, 5), (2, 3)),
        conv(x, (3, 3, 2, 6), feature_group_count=2),
        conv(x, (3, 3, 1, 8), rhs_dilation=(2, 1), feature_group_count=4),
        conv(x, (2, 2, 4, 3), padding=((2, 0), (-1, 1))),
        conv(x, (5, 8, 2, 2), numbers=("NCHW", "OIHW", "HNWC")),
        conv(x, (3, 3, 4, 2), (2, 1), ((1, 2), (3, 3)), lhs_dilation=(2, 3)),
        conv(x, (2, 2, 1, 4), padding=((1, 1), (1, 1)), lhs_dilation=(2, 2), feature_group_count=4),
    ]


@compared(IMAGE)
def test_transposed_convolutions(x):
    return [
        lax.conv_transpose(x, floats(k, k, 4, 3), (s, s), p, rhs_dilation=(d, d))
        for k, s, d in ((3, 2, 1), (4, 2, 1), (2, 2, 1), (2, 3, 1), (1, 2, 1), (3, 2, 2))
        for p in ("SAME", "VALID", ((2, 0), (1, 3)))
    ]


@compared(IMAGE)
def test_convolutions_1d_3d(x):
    return [
        jnp.convolve(x[0, 0, :, 0], X[0, :3]),
        lax.conv_transpose(x[:, 0], floats(3, 4, 2), (2,), "SAME"),
        lax.conv_transpose(x[..., None], floats(2, 2, 2, 1, 2), (2, 1, 2), "SAME"),
        conv(x[..., None], (3, 3, 3, 1, 2), (1, 2, 1), numbers=("NDHWC", "DHWIO", "NDHWC")),
        lax.conv_general_dilated_patches(x, (2, 2), (1, 1), "SAME"),
        jsp.signal.convolve2d(x[0, 0], x[1, 0, :2, :2]),
    ]


@compared(CUBE)
def test_open_image_size(x):
    return [
        f(x[None])
        for f in (
            lambda x: conv(x, (3, 3, 6, 2), (2, 2)),
            lambda x: window(x, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            lambda x: window(x, lax.add, (1, 2, 2, 1), (1, 2, 2, 1)),
            lambda x: lax.conv_transpose(x, floats(3, 3, 6, 2), (2, 2), "SAME"),
        )
    ]


@compared(IMAGE)
def test_pools(x):
    return [
        window(x, kind, size, strides, padding)
        for kind in (lax.max, lax.min, lax.add)
        for size, strides, padding in (
            ((1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            ((1, 1, 2, 2), None, "VALID"),
            ((1, 2, 3, 2), (1, 2, 1, 1), ((0, 0), (1, 1), (2, 0), (0, 1))),
            ((2, 1, 1, 3), None, "SAME"),
        )
    ]


@compared(CUBE)
def test_odd_windows(x):
    return [
        window(x, lax.max, (1, 2, 2), window_dilation=(1, 2, 3)),
        window(x, lax.add, (1, 2, 2), base_dilation=(1, 2, 1), window_dilation=(1, 1, 2)),
        window(x, lax.mul, (1, 2, 2), padding="SAME"),
        window((x * 9).astype("int32"), lax.add, (1, 3, 1), padding="SAME"),
        lax.reduce_window(x, -np.inf, jnp.logaddexp, (1, 2, 2), (1, 2, 1), "SAME"),
    ]


@compared(IMAGE, tolerance=1e-4)
def test_gradients(x):
    return [
        jax.grad(
            lambda x: (window(conv(x, (3, 3, 4, 2), (2, 2)), lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") ** 2).sum()
        )(x),
        jax.grad(
            lambda w: lax.conv_general_dilated(
                x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=4
            ).var()
        )(floats(2, 2, 1, 4)),
    ]


@compared(IMAGE, open=False)
def test_resizing(x):
    return [
        jax.image.resize(x, (x.shape[0], *size, 4), method)
        for method in ("nearest", "linear", "cubic", "lanczos3")
        for size in ((16, 14), (5, 9))
    ]


@compared(X, Y, open=False)
def test_warping(x, y):
    return [
        jsp.ndimage.map_coordinates(x, [y * 3, x + 2], order, mode)
        for order in (0, 1)
        for mode in ("constant", "nearest")
    ]


@compared(IMAGE[..., :1])
def test_one_channel(x):
    volumes = ("NDHWC", "DHWIO", "NDHWC")
    return [
        conv(x, (2, 2, 1, 1), padding=((3, 3), (3, 1))),
        conv(x.reshape(-1, 4, 2, 7, 1), (2, 2, 1, 1, 1), (1, 1, 1), numbers=volumes, rhs_dilation=(2, 1, 1)),
    ]


@compared(IMAGE, open=False)
def test_windows_larger_than_the_data(x):
    return [conv(x, (3, 9, 4, 2), padding="VALID"), window(x, lax.max, (1, 1, 9, 1))]
