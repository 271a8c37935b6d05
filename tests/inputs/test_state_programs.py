"""XNNPACK works on variables in place, so random programs check that reads and writes keep their meaning there."""

import random

import numpy as np
import pytest

import runtimes
from oracle import assert_close, floats
from toco_py.interpreter import Interpreter
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Signature
from toco_py.ops import control
from toco_py.ops.builder import Builder
from toco_py.ops.state import AssignVariable, ReadVariable, Variable
from toco_py.options import Options
from toco_py.targets import target_for

SIZE = 48


def program(chance):
    x = Array(dtypes.float32, (dims.fresh() if chance.random() < 0.3 else SIZE, SIZE))
    with Builder() as b:
        shapes = [(None if chance.random() < 0.15 else SIZE, SIZE) for _ in range(2)]
        variables = [Variable(f"v{at}", b.constant(floats(SIZE, SIZE, seed=at)), s) for at, s in enumerate(shapes)]
        values = [x]

        def assign(value):
            b.apply(AssignVariable(chance.choice(variables)), [value])
            return [value]

        steps = [
            *[lambda p, q: b.emit(ReadVariable(chance.choice(variables)))] * 4,
            *[lambda p, q: assign(p)[0]] * 4,
            lambda p, q: b.tanh(p) - q,
            lambda p, q: b.transpose(p, [1, 0]),
            lambda p, q: b.concat([b.narrow(q, 0, 0, 1), b.narrow(p, 0, 0, SIZE - 1)], 0),
            lambda p, q: b.matmul(p, b.constant(floats(SIZE, SIZE) / 8)),
            lambda p, q: b.gather(p, np.arange(SIZE)[::-1]),  # not one of XNNPACK's
            lambda p, q: control.cond(b, b.sum(x) > 0, lambda: assign(p), lambda: [q])[0],
        ]
        for _ in range(chance.randrange(3, 14)):
            values.append(chance.choice(steps)(chance.choice(values[-3:]), chance.choice(values)))
        outputs = [*chance.sample(values, 2), *(b.emit(ReadVariable(v)) for v in variables[: chance.randrange(3)])]
        return b.finish([x], outputs)


@pytest.mark.parametrize("first_seed", [0, 30])
def test_random_reads_and_writes(tmp_path, first_seed):
    feeds = [[floats(SIZE, SIZE, seed=seed)] for seed in range(4)]
    for seed in range(first_seed, first_seed + 30):
        graph, interpreter = program(random.Random(seed)), Interpreter()
        expected = [interpreter.run(graph, feed) for feed in feeds]
        model = [Signature("serving_default", graph, ["x"], [f"y{at}" for at in range(len(graph.outputs))])]
        with open(path := tmp_path / f"{seed}.tflite", "wb") as file:
            target = target_for(Options())
            target.lower(target.prepare(model)).write([file])
        for runtime in ("plain", "xnnpack"):
            assert_close(np.array(runtimes.run(runtime, path, feeds)), np.array(expected), 1e-4, f"{seed}, {runtime}")
