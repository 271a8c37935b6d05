import math

import numpy as np
import pytest

from toco_py.analysis.bounds import GraphBounds, value_bounds
from toco_py.analysis.dataflow import downstream, upstream
from toco_py.analysis.dynamic_sizes import data_dependent_sizes
from toco_py.ir import dims
from toco_py.ir.dtypes import float32, int32, uint8
from toco_py.ir.model import Array, Signature
from toco_py.ops.blocks import SpaceToBatch
from toco_py.ops.builder import Builder
from toco_py.ops.control import while_loop

INF = math.inf


@pytest.mark.parametrize(
    "function, expected",
    [
        (lambda b, x, n: b.sigmoid(x) * -2 + 1, (-1, 1)),
        (lambda b, x, n: x * x + 1, (1, INF)),
        (lambda b, x, n: b.clamp(b.tanh(x), 0), (0, 1)),
        (lambda b, x, n: b.sigmoid(x) * 3e38 + b.sigmoid(-x) * 3e38, (0, INF)),  # float32 overflows
        (lambda b, x, n: b.sigmoid(x) + 1e-10 + 1 - 1, (0, 1)),  # and rounds
        (lambda b, x, n: b.sum(b.cast(n, int32)), (0, 4 * 255)),
        (lambda b, x, n: b.cast(n, int32) * 2**24, (-(2**31), 2**31 - 1)),  # int32 wraps
        (lambda b, x, n: b.concat([b.sigmoid(x), b.constant([5], float32)], 0), (0, 5)),
        (lambda b, x, n: b.emit(SpaceToBatch((2,)), b.with_rank(b.sigmoid(x), 2) + 1, b.vector([[1, 1]])), (0, 2)),
        (lambda b, x, n: b.top_k(x, 2)[1], (0, 3)),
        (lambda b, x, n: b.max(b.gather_nd(b.sigmoid(x), b.where(x > 0))), (-INF, 1)),  # perhaps of nothing
    ],
)
def test_bounds(function, expected):
    inputs = [Array(float32, (4,)), Array(uint8, (4,))]
    with Builder() as b:
        y = function(b, *inputs)
        graph = b.finish(inputs, [y])
    assert value_bounds(y) == GraphBounds(graph.operators).of(y) == expected


def test_bounds_of_a_long_chain_need_no_recursion():
    x = Array(float32, (4,))
    with Builder() as b:
        y = b.sigmoid(x)
        for _ in range(2000):
            y = b.maximum(y, -y)
        graph = b.finish([x], [y])
    assert value_bounds(y) == (-INF, INF)
    assert GraphBounds(graph.operators).of(y) == (0, 1)


def test_values_are_followed_round_a_loop():
    inputs = x, y, z = [Array(float32, ()) for _ in range(3)]
    with Builder() as b:
        first, _, third = while_loop(b, lambda p, q, r: r < 9, lambda p, q, r: [q + 1, p * 2, r + 1], inputs)
        operators = list(b.finish(inputs, [first, third]).walk())
    assert upstream([first], operators, lambda *_: True) & set(inputs) == {x, y}
    assert downstream([z], operators, lambda *_: True) & {first, third} == {third}


def test_only_the_first_maker_of_a_data_dependent_size_is_named():
    x = Array(float32, (dims.fresh(dims.FROM_INPUT_SHAPES),))
    with Builder() as b:
        b.source = "where"
        places = b.where(x > 0)
        b.source = "passed on"
        outputs = [b.gather_nd(x, places), b.range(0, b.dim(places, 0))]
        b.source = "from a shape"
        outputs.append(b.range(0, b.cast(b.cast(b.dim(x, 0), float32) * np.float32(0.5), int32)))
        b.source = "from a value"
        outputs.append(b.range(0, b.cast(b.sum(x), int32)))
        model = [Signature("", b.finish([x], outputs), [], [])]
    assert [operator.source for operator in data_dependent_sizes(model)] == ["where", "from a value"]
