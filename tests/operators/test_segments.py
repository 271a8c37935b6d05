"""Segments, scatters, partitions, searches and scans."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from operators.rows import Row, f32, i32, i64, raw, table
from oracle import EVERYWHERE, TFLITE, Case, floats, ints, run

REDUCTIONS = ("Sum", "Prod", "Max", "Min")


def unsorted(x, ids, count=6):
    return [getattr(raw, f"UnsortedSegment{r}")(data=x, segment_ids=ids, num_segments=count) for r in REDUCTIONS]


def by_sorted_ids(x, ids):
    return [getattr(raw, f"Segment{r}")(data=x, segment_ids=ids) for r in (*REDUCTIONS, "Mean")]


def sparse_segments(x, indices, ids):
    operands = {"data": x, "indices": indices, "segment_ids": ids}
    names = [f"SparseSegment{r}" for r in ("Sum", "Mean", "SqrtN")]
    return [
        (getattr(raw, n)(**operands), getattr(raw, n + "WithNumSegments")(**operands, num_segments=7)) for n in names
    ]


def scatters(x, indices, updates):
    names = ("Update", "Add", "Sub", "Max", "Min")
    return [getattr(raw, f"TensorScatter{name}")(tensor=x, indices=indices, updates=updates) for name in names]


def bounds(ordered, values):
    return [f(sorted_inputs=ordered, values=values, out_type=tf.int64) for f in (raw.LowerBound, raw.UpperBound)]


def scans(function):
    return lambda x: [
        function(x=x, axis=a, exclusive=e, reverse=r)
        for a, e, r in [(1, False, False), (-1, True, True), (0, True, False)]
    ]


def bincounts(values, weights):
    return [
        raw.DenseBincount(input=values, size=5, weights=w, binary_output=binary)
        for w, binary in [(weights, False), (f32([]), False), (f32([]), True)]
    ]


IDS, PAIRS = i32([4, 0, -1, 4, 1]), i32([[1, 2], [0, 0], [1, 2], [2, 3]])
NO_ROWS = [floats(0, 3), i32([])]

test_rows = table(
    {
        "unsorted": Row(unsorted, floats(5, 3), IDS, also=[NO_ROWS]),
        "unsorted matrix of ids": Row(unsorted, ints(2, 3, 2), ints(2, 3, low=-1, high=4, dtype=np.int64), i32(5)),
        "unsorted int64": Row(unsorted, ints(5, 2, dtype=np.int64) << 20, IDS, on=TFLITE),
        "unsorted uint8": Row(unsorted, ints(5, low=0, high=250, dtype=np.uint8), IDS),
        "sorted": Row(by_sorted_ids, floats(5, 3), i32([1, 1, 3, 3, 4]), also=[NO_ROWS]),
        "sorted integers": Row(by_sorted_ids, ints(5), i64([0, 0, 0, 2, 2])),
        "sorted infinities": Row(
            lambda x, ids: by_sorted_ids(x, ids)[2:4], f32([-np.inf, np.inf, -np.inf, 1]), i32([0, 1, 3, 3])
        ),
        "sparse segments": Row(sparse_segments, floats(6, 2), i32([5, 0, 5, 2]), i32([0, 0, 0, 3])),
        "bincount": Row(lambda v, w: raw.Bincount(arr=v, size=5, weights=w), ints(2, 6, low=0, high=7), floats(2, 6)),
        "dense bincount": Row(bincounts, ints(9, low=0, high=7), floats(9)),
        "bincount by row": Row(bincounts, ints(3, 6, low=0, high=7, dtype=np.int64), floats(3, 6)),
        "histogram": Row(lambda x: tf.histogram_fixed_width(x, [-1.0, 1.5], 5), floats(4, 30)),
        "scatter": Row(
            scatters,
            floats(3, 4, 2),
            PAIRS,
            floats(4, 2),
            shapes=[[None] * 3, [None, 2], [None] * 2],
            also=[[floats(2, 2, 3), PAIRS[:0], floats(0, 3)]],
        ),
        "scatter elements": Row(
            scatters,
            ints(3, 4, dtype=np.int64),
            i64(PAIRS).reshape(2, 2, 2),
            i64([[1, -2], [3, 4]]),
            shapes=[[None] * 2, [None, None, 2], [None] * 2],
            on=TFLITE,
        ),
        "scatter bool": Row(
            lambda x, at, new: tf.tensor_scatter_nd_update(x, at, new),
            floats(5) > 0,
            i32([[3], [1]]),
            [True, False],
            shapes=[[None], [None, 1], [None]],
        ),
        "scatter into infinities": Row(
            lambda x, new: tf.tensor_scatter_nd_max(x, [[0], [1]], new), f32([-np.inf] * 3), f32([-np.inf, 2])
        ),
        "non-aliasing add": Row(
            lambda x, u: raw.ScatterNdNonAliasingAdd(input=x, indices=PAIRS, updates=u), floats(3, 4), floats(4)
        ),
        "in place": Row(
            lambda x, v: [
                f(x=x + at, i=[2, 0], v=v)
                for at, f in enumerate([raw.InplaceUpdate, raw.InplaceAdd, raw.InplaceSub], 1)
            ],
            floats(3, 2),
            floats(2, 2),
        ),
        "slice update": Row(
            lambda x, v: raw.TensorStridedSliceUpdate(
                input=x, begin=[1, 4, 0], end=[2, 0, 0], strides=[1, -2, 1], value=v, shrink_axis_mask=1, end_mask=4
            ),
            floats(2, 5, 3),
            floats(2, 3),
        ),
        "partition": Row(lambda x, p: tf.dynamic_partition(x, p, 4), floats(2, 3, 2), i32([[0, 3, 0], [1, 1, 0]])),
        "partition whole": Row(lambda x, p: tf.dynamic_partition(x, p, 2), ints(3), i32(1), also=[[ints(0), i32(0)]]),
        "stitch": Row(
            lambda i, j, x, y: tf.dynamic_stitch([i, j], [x, y]),
            i32([[3, 0], [1, 3]]),
            i32(2),
            floats(2, 2, 3),
            floats(3),
        ),
        "parallel stitch": Row(
            lambda x, y: raw.ParallelDynamicStitch(indices=[[2, 0], [1]], data=[x, y]), ints(2), ints(1)
        ),
        "parallel concat": Row(lambda x: tf.parallel_stack([x, -x]), floats(3), shapes=[[3]]),
        "invert permutation": Row(tf.math.invert_permutation, i64([3, 0, 4, 1, 2])),
        "short search": Row(bounds, np.sort(ints(2, 7)), ints(2, 20), also=[[ints(2, 0), ints(2, 3)]]),
        "long search": Row(bounds, f32(np.sort(ints(2, 64, low=-30, high=30))), f32(ints(2, 90, low=-35, high=35))),
        "bucketize": Row(
            lambda x: [raw.Bucketize(input=x, boundaries=list(np.linspace(-2, 2, n))) for n in (0, 5, 41)],
            f32([[-9, -2, 0, 0.55, 2, np.inf, np.nan]]),
        ),
        "in top k": Row(
            lambda x, t: [raw.InTopK(predictions=x, targets=t, k=2), raw.InTopKV2(predictions=x, targets=t, k=1)],
            f32([[1, 1, 1], [3, 2, 1], [3, 2, 1], [np.inf, 0, 1], [0, 1, 2]]),
            i32([2, 1, 2, 0, 7]),
        ),
        "nth element": Row(
            lambda x, n: [raw.NthElement(input=x, n=n, reverse=r) for r in (False, True)], floats(2, 7), i32(2)
        ),
        "list difference": Row(
            lambda x, y: raw.ListDiff(x=x, y=y, out_idx=tf.int64),
            ints(20),
            ints(8),
            also=[[ints(3), ints(0)], [ints(3), ints(3)]],
        ),
        "unique with counts": Row(lambda x: raw.UniqueWithCounts(x=x), ints(30), also=[[ints(0)]]),
        "unique slices": Row(
            lambda x: [raw.UniqueV2(x=x, axis=[0]), raw.UniqueWithCountsV2(x=x, axis=[-1], out_idx=tf.int64)],
            ints(9, 1, 3, low=0, high=2),
            also=[[ints(0, 1, 3)]],
        ),
        "cumulative product": Row(scans(raw.Cumprod), floats(3, 9), also=[[floats(1, 1)], [f32([[2, 0, -3]])]]),
        "cumulative product of extremes": Row(
            lambda x: tf.math.log(tf.math.cumprod(x, 1) + 1e-35),
            f32([[1e-30, 1e30, 1e30, 1e-30], [0, 1e30, 1e30, 1e30]]),
        ),
        "long cumulative product": Row(tf.math.cumprod, 1 + floats(1000) / 10),
        "block update": Row(
            lambda x, v: raw.TensorStridedSliceUpdate(
                input=x, begin=[1, 2], end=[2, 4], strides=[1, 1], value=v, shrink_axis_mask=1
            ),
            floats(2, 5, 3),
            floats(2, 3),
            shapes=[[2, 5, None], [2, None]],
        ),
        "few updates": Row(scatters, floats(3, 4, 2), PAIRS[::2], floats(2, 2), shapes=[[None] * 3, [2, 2], [2, None]]),
        "cumulative product of integers": Row(scans(raw.Cumprod), ints(2, 5)),
        "cumulative log-sum-exp": Row(scans(raw.CumulativeLogsumexp), floats(3, 6) * 60),
    }
)


@pytest.mark.parametrize(
    "function",
    [lambda x: tf.tensor_scatter_nd_add(x, [[0, 4]], [1.0]), lambda x: tf.math.unsorted_segment_sum(x, [0, 3], 2)],
)
def test_constant_index_out_of_range_is_refused(function):
    with pytest.raises(toco_py.ConversionError, match="index"):
        Case(function, floats(2, 3)).convert()


@pytest.mark.parametrize("kind", ["Update", "Add", "Sub", "Max", "Min"])
@pytest.mark.parametrize("indices", [[[0, 4], [0, 0]], [[0, 4], [0, 0], [-1, 1], [1, 1], [2, 0]]])
def test_a_scatter_may_ignore_indices_outside(kind, indices):
    def scatter(x, indices, updates):
        op = getattr(raw, f"TensorScatter{kind}")
        return op(tensor=x, indices=indices, updates=updates, bad_indices_policy="IGNORE")

    Case(scatter, floats(2, 3), i32(indices), floats(len(indices))).check(on=EVERYWHERE)


def test_a_scatter_into_a_variable_may_ignore_indices_outside():
    def scatter(x, indices):
        state = tf.compat.v1.Variable(np.zeros((2, 3), np.float32), use_resource=True)
        with tf.control_dependencies([state.assign(x)]):
            update = raw.ResourceScatterNdAdd(
                ref=state.handle, indices=indices, updates=[1.0, 2.0], bad_indices_policy="IGNORE"
            )
        with tf.control_dependencies([update]):
            return state.read_value()

    Case(scatter, floats(2, 3), i32([[0, 4], [0, 1]])).check(on=["plain"])


@pytest.mark.parametrize(
    ("dtype", "low", "high", "count"),
    [(np.float32, 0, 1, 10), (np.float32, -0.7, 2.1, 28), (np.int32, -3, 2**30, 4), (np.int64, 0, 255, 51)],
)
def test_histogram_of_values_on_the_edges(dtype, low, high, count):
    edges = np.linspace(low, high, count + 1).astype(dtype)
    before = np.nextafter(edges, -9) if dtype == np.float32 else edges - 1
    values = np.concatenate([edges, edges, before, [low - 9, high + 9]]).astype(dtype)
    Case(lambda x: tf.histogram_fixed_width(x, np.array([low, high], dtype), count), values).check(on=EVERYWHERE)


@pytest.mark.parametrize("reduce", [tf.math.unsorted_segment_max, tf.math.unsorted_segment_min])
def test_an_empty_float64_segment_holds_the_limit_of_float64(reduce):
    case = Case(lambda x: reduce(x, [0, 2], 3), np.array([1.0, 2.0]))
    conversion = case.convert(float64_as_float32=True)
    for runtime in TFLITE:
        np.testing.assert_array_equal(run(conversion, runtime, [case.inputs])[0], case.expected(case.inputs))
