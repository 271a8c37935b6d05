"""Which outputs cannot be expected to repeat: those that depend on random numbers or near ties."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.interpreter import Interpreter
from toco_py.ir.model import Operator
from toco_py.ops.state import Random, RandomUniform
from toco_py.targets.target import Call
from toco_py.validate.metrics import difference
from toco_py.validate.model_runner import ModelRunner
from toco_py.validate.rounding import Noisy
from toco_py.validate.time_limit import TimedInterpreter

OutputIndex = tuple[int, int]  # of an output: which call, and which of its results
Differs = Callable[[OutputIndex, np.ndarray, np.ndarray], bool]
ROUNDING = 2e-6  # of a float32 sum in another order, as a share of its typical size


def random_outputs(original: ModelRunner, calls: Sequence[Call]) -> set[OutputIndex]:
    """Dropout that keeps everything draws numbers too, so this looks at what changes with them."""
    if not any(isinstance(operator.op, Random) for s in original.model for operator in s.graph.walk()):
        return set()
    variants = [_Drawing(0.0), _Drawing(0.999), TimedInterpreter()]
    return _changing(original, calls, variants, lambda _, got, want: difference(got, want).error > 0)


def unstable_outputs(original: ModelRunner, calls: Sequence[Call], differs: Differs) -> set[OutputIndex]:
    """Those that change when sums are rounded differently."""
    return _changing(original, calls, [Noisy(sign * ROUNDING, seed) for seed in range(2) for sign in (1, -1)], differs)


def _changing(
    original: ModelRunner, calls: Sequence[Call], variants: Sequence[Interpreter], differs: Differs
) -> set[OutputIndex]:
    first, changing = original.interpret(calls), set()
    for interpreter in variants:
        try:
            results = original.interpret(calls, interpreter)
        except ConversionError:  # extreme draws need not suit the model
            continue
        for call, (values, expected) in enumerate(zip(results, first)):
            changing |= {(call, at) for at, pair in enumerate(zip(values, expected)) if differs((call, at), *pair)}
    return changing


class _Drawing(TimedInterpreter):
    def __init__(self, draw: float) -> None:
        super().__init__()
        self.draw = draw

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        results = super().step(operator, operands)
        return [np.full_like(results[0], self.draw)] if isinstance(operator.op, RandomUniform) else results
