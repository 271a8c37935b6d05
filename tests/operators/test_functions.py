"""Elementary and special functions keep their relative accuracy, their infinities and their NaNs."""

import numpy as np
import pytest
import tensorflow as tf

from operators.rows import Row, f32, i32, i64, raw, table
from oracle import EVERYWHERE, TFLITE, Case, check, floats, ints, run

MAGNITUDES = np.concatenate([np.geomspace(1e-30, 1e30, 241), np.linspace(0, 12, 385), [20, 50, 80, 88, 89, 90, 5e37]])
NEAR_ONE = 1 + np.concatenate([np.geomspace(2e-7, 0.1, 20), -np.geomspace(2e-7, 0.1, 20)])
POINTS = f32(np.concatenate([MAGNITUDES, NEAR_ONE, -MAGNITUDES, -NEAR_ONE, [np.inf, -np.inf, np.nan]]))


def everywhere(x):
    return np.ones(x.shape, bool)


# The points that are compared, and the absolute error allowed where TensorFlow's own formula cancels.
FUNCTIONS = {
    **dict.fromkeys(["Log1p", "Expm1", "Softplus", "Asin", "Acos", "Atan"], (everywhere, 0)),
    **dict.fromkeys(["Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Ndtri"], (everywhere, 0)),
    **dict.fromkeys(["BesselI0e", "BesselI1e"], (everywhere, 0)),
    **dict.fromkeys(["BesselI0", "BesselI1"], (lambda x: ~np.isin(np.abs(x), [89, 90]), 0)),  # float32's exp overflows
    "Erfinv": (everywhere, 1e-15),
    "Selu": (everywhere, 3e-7),
    "Softsign": (np.isfinite, 0),
    "Tan": (lambda x: np.abs(x) < 1.5, 0),
    "Lgamma": (everywhere, 1e-6),
    "Digamma": (lambda x: ~(np.abs(x) < 1e-20) | (x == 0), 2e-6),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_relative_accuracy(name):
    domain, slack = FUNCTIONS[name]
    x = POINTS[domain(POINTS)]
    function = getattr(raw, name)
    argument = "features" if name in ("Softplus", "Selu", "Softsign") else "x"
    case = Case(lambda x: function(**{argument: x}), x)
    with np.errstate(over="ignore"):
        want = function(**{argument: x.astype(np.float64)}).numpy().astype(np.float32)
    for runtime in EVERYWHERE:
        conversion = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        ((got,),) = run(conversion, runtime, [[x]])
        wrong = ~np.isclose(got, want, rtol=5e-6, atol=slack or 1e-37, equal_nan=True)
        assert list(zip(x[wrong].tolist(), got[wrong].tolist(), want[wrong].tolist())) == [], runtime


SHAPES = [-1, 0, 0.01, 0.5, 1, 2.5, 9, 30]
SERIES = {
    "igamma": (SHAPES, [-1, 0, 1e-6, 0.3, 1, 1.5, 8, 31, 60, np.nan]),
    "igammac": (SHAPES, [-1, 0, 1e-6, 0.3, 1, 1.5, 8, 31, 60, np.inf, np.nan]),
    "betainc": (SHAPES, SHAPES, [-0.5, 0, 1e-4, 0.3, 0.5, 0.9, 1, 2]),
    "zeta": ([0.5, 1, 1.1, 2, 3, 7.5, 20], [-2, -1.25, 0, 0.1, 1, 11.5, 40, 1e6]),
    "polygamma": ([0, 1, 2, 5, 1.5], [-1.25, 0.1, 1, 7, 1000]),
}


@pytest.mark.parametrize("name", SERIES)
def test_series(name):
    """The prefactors are exponentials of sums near 100, whose float32 rounding is 1e-5."""
    function, feed = getattr(tf.math, name), [f32(axis) for axis in np.meshgrid(*SERIES[name], sparse=True)]
    want = function(*np.broadcast_arrays(*[x.astype(np.float64) for x in feed])).numpy()
    feed = np.broadcast_arrays(*feed) if name == "betainc" else feed
    case = Case(function, *feed, shapes=[[None] * x.ndim for x in feed])
    for runtime in EVERYWHERE:
        conversion = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        ((got,),) = run(conversion, runtime, [[np.ascontiguousarray(x) for x in feed]])
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-37, err_msg=runtime)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types(dtype):
    def functions(x):
        y = tf.cast(x, dtype)
        results = [f(y) for f in (tf.nn.softplus, tf.math.log1p, tf.math.expm1, tf.nn.selu, tf.math.lgamma)]
        return [tf.cast(result, tf.float32) for result in results]

    check(functions, f32([1e-3, 0.25, 3, 9]), on=EVERYWHERE, tolerance=2e-3 if dtype == np.float16 else 1e-5)


X, Y = f32([[0, 0, 1.5, -7.5, np.inf, np.nan]]), f32([[0, 2, 0, 2, 0, 0]])
SIGNED, DIVISORS = [7, -7, 7, -7, 6, 0, 2**31 - 1, -(2**31) + 1], [2, 2, -2, -2, -3, 5, 10, 10]

test_rows = table(
    {
        "no nan": Row(lambda x, y: [raw.DivNoNan(x=x, y=y), raw.MulNoNan(x=x, y=y)], X, Y),
        "zero times": Row(
            lambda x, y: [f(x=x, y=y) for f in (raw.Xdivy, raw.Xlogy, raw.Xlog1py)],
            f32([0, 0, 0, 2]),
            f32([0, -1, np.nan, 3]),
        ),
        "guarded infinities": Row(
            lambda x, y: [raw.Xlogy(x=x, y=y), raw.Xdivy(x=x, y=y), raw.MulNoNan(x=y, y=x)],
            f32([1, -2, 0]),
            f32([0, np.inf, np.inf]),
        ),
        "reciprocal": Row(lambda x: [raw.Reciprocal(x=x), raw.Inv(x=x)], floats(2, 3)),
        "truncate integers": Row(
            lambda x, y: [f(x=x, y=y) for f in (raw.TruncateDiv, raw.TruncateMod, raw.Mod)], i32(SIGNED), i32(DIVISORS)
        ),
        "truncate int64": Row(lambda x, y: raw.TruncateMod(x=x, y=y), i64(SIGNED), i64(DIVISORS)),
        "truncate floats": Row(
            lambda x, y: [f(x=x, y=y) for f in (raw.TruncateDiv, raw.TruncateMod, raw.Mod)],
            floats(9) * 9,
            floats(9, seed=1),
        ),
        "clip": Row(
            lambda x, low: [raw.ClipByValue(t=x, clip_value_min=at, clip_value_max=0.5) for at in (low, -0.25, 0.75)],
            floats(2, 5),
            f32(-1),
        ),
        "clip integers": Row(lambda x: raw.ClipByValue(t=x, clip_value_min=-2, clip_value_max=3), ints(9)),
        "classes": Row(
            lambda x: [raw.IsNan(x=x), raw.IsInf(x=x), raw.IsFinite(x=x)],
            f32([0, np.finfo("f").max, np.inf, -np.inf, np.nan]),
        ),
        "approximately equal": Row(
            lambda x, y: raw.ApproximateEqual(x=x, y=y, tolerance=0.5), f32([0, 0, 0, 1]), f32([0.25, 0.5, -1, 1])
        ),
        "norms": Row(lambda x: [raw.L2Loss(t=x), raw.EuclideanNorm(input=x, axis=[-1], keep_dims=True)], floats(3, 4)),
        "cross entropy": Row(
            lambda x, y: raw.SoftmaxCrossEntropyWithLogits(features=x, labels=y),
            floats(3, 5) * 40,
            np.abs(floats(1, 5)),
        ),
        "sparse cross entropy": Row(
            lambda x, y: raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=y),
            floats(3, 5) * 40,
            i64([4, 0, 2]),
        ),
    }
)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_bitwise(dtype):
    def operators(x, y, count):
        logic = [f(x=x, y=y) for f in (raw.BitwiseAnd, raw.BitwiseOr, raw.BitwiseXor)]
        return [
            *logic,
            raw.Invert(x=x),
            raw.PopulationCount(x=x),
            raw.LeftShift(x=x, y=count),
            raw.RightShift(x=x, y=count),
        ]

    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    x, y = (random.integers(limits.min, limits.max, shape, dtype, endpoint=True) for shape in [(3, 70), (70,)])
    x[0, :2] = limits.min, limits.max
    check(operators, x, y, np.arange(-2, 68).astype(dtype), on=EVERYWHERE if limits.max < 2**31 else TFLITE)
