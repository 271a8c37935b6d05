"""Which branches the samples take, and how to change a sample so that it takes others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from toco_py.analysis.liveness import live_operators
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.control import If, While
from toco_py.ops.elementwise import Cast, Comparison, Select
from toco_py.ops.state import Impure
from toco_py.targets.target import Call
from toco_py.validate.dataflow import input_sources
from toco_py.validate.model_runner import ModelRunner
from toco_py.validate.nodes import operator_of
from toco_py.validate.tensorflow_child import Values
from toco_py.validate.time_limit import TimedInterpreter

Outcome = tuple[Array, bool]  # a condition, and a value that one of its elements had
MAX_THRESHOLDS = 40
FACTORS = (-1, 0, 10, -10, 0.01, 1000, -1000)
SCALARS = (0, 0.5, 2, -1, 3, 4, 10, -10, 0.01, 100, 1000, -1000)


def outcomes(x: Array, value: np.ndarray) -> set[Outcome]:
    if x.dtype != dtypes.bool_:
        return set()
    return {(x, side) for side, seen in ((True, value.any()), (False, not value.all())) if seen}


class Branches:
    """The branches that the model's author wrote. Converters add Selects of their own, which guard extreme values."""

    def __init__(self, graph: Graph, source: Source) -> None:
        self.graph, self.sources = graph, input_sources([graph])
        self.nodes: dict[Outcome, str] = {}
        for operator in graph.walk():
            if isinstance(operator.op, While):
                self._add(operator.op.condition.outputs[0], operator, [True])
            elif isinstance(operator.op, If) or self._is_gate(operator, source):
                self._add(operator.inputs[0], operator, [True, False])
        self.flags = {(x, side) for x in graph.inputs if x.dtype == dtypes.bool_ for side in (True, False)}

    def _is_gate(self, operator: Operator, source: Source) -> bool:
        """A Select, or a condition that is cast in order to multiply by it."""
        if not isinstance(operator.op, Select | Cast) or operator.inputs[0].dtype != dtypes.bool_:
            return False
        written = operator_of(source, operator.source) in ("Select", "SelectV2", "Cast")
        return written and bool(self.sources[operator.inputs[0]])

    def _add(self, condition: Array, operator: Operator, sides: Sequence[bool]) -> None:
        for side in () if condition.constant else sides:
            self.nodes.setdefault((condition, side), operator.source)

    def missed_nodes(self, seen: set[Outcome]) -> list[str]:
        return list(dict.fromkeys(node for outcome, node in self.nodes.items() if outcome not in seen))

    def conditions_only(self) -> Graph:
        """The part of the graph that decides the branches. It is usually far cheaper to run than the whole."""
        conditions = [condition for condition, _ in self.nodes]
        operators = live_operators(
            self.graph.operators, conditions, lambda each: bool(each.op.subgraphs) or isinstance(each.op, Impure)
        )
        return Graph(self.graph.inputs, [], operators)

    def missed_by_size(self, seen: set[Outcome]) -> set[Outcome]:
        return {outcome for outcome in self.nodes.keys() - seen if not self.sources[outcome[0]]}

    def wanted(self, seen: set[Outcome]) -> set[Outcome]:
        """The missed outcomes that inputs can bring about, with those of their parts: `a and b` takes two steps."""
        missed = {outcome for outcome in (self.nodes.keys() | self.flags) - seen if self.sources[outcome[0]]}
        parts, pending = set(), [x for x, _ in missed]
        while pending:
            if (x := pending.pop()) not in parts and x.dtype == dtypes.bool_:
                parts.add(x)
                pending += x.producer.inputs if x.producer else ()
        return missed | {(x, side) for x in parts for side in (True, False)} - seen

    def variations(self, sample: Values, wanted: Iterable[Outcome]) -> Iterator[Values]:
        """The sample with one input changed; the likeliest switches come first."""
        steering = frozenset[Array]().union(*(self.sources[x] for x, _ in wanted))
        places = [at for at, x in enumerate(self.graph.inputs) if x in steering]
        for at in sorted(places, key=lambda at: (sample[at].dtype != dtypes.bool_, sample[at].size)):
            for value in _other_values(sample[at], self._thresholds(self.graph.inputs[at])):
                yield [*sample[:at], value, *sample[at + 1 :]]

    def _thresholds(self, x: Array) -> list[np.ndarray]:
        """The constants that something computed from `x` is compared with."""
        tests = [o for o in self.graph.walk() if isinstance(o.op, Comparison) and x in self.sources[o.outputs[0]]]
        constants = {y.splat: y.value.flat[0] for test in tests for y in test.inputs if y.splat is not None}
        return [np.asarray(value) for value in constants.values()][:MAX_THRESHOLDS]


def _other_values(value: np.ndarray, thresholds: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    if value.dtype == dtypes.string:
        yield from (np.full(value.shape, word, object) for word in thresholds if word.dtype.kind in "OS")
        return
    if value.dtype == dtypes.bool_:
        yield np.asarray(~value)
        yield from (np.full_like(value, side) for side in (True, False) if value.size > 1)
        return
    levels = [float(level) for level in thresholds if level.dtype.kind in "iuf" and abs(float(level)) < 1e9]
    if dtypes.is_integer(value.dtype):
        limits = np.iinfo(value.dtype)
        numbers = [int(level) + step for level in levels for step in (0, 1, -1)] + [int(n) for n in SCALARS]
        for number in (n for n in dict.fromkeys(numbers) if limits.min <= n <= limits.max):
            if value.size > 1:  # as padding would, since a sequence of nothing else may give NaN
                yield np.append(value.ravel()[:-1], value.dtype.type(number)).reshape(value.shape)
            yield np.full_like(value, number)
    elif value.size == 1:
        near = [level + step * (abs(level) or 1) for level in levels for step in (0.25, -0.25, 0)]
        yield from (np.full_like(value, number) for number in dict.fromkeys([*near, *SCALARS]))
    else:
        yield from (np.asarray(value * factor, value.dtype) for factor in FACTORS)
        for level in filter(None, levels):
            yield from (np.asarray(level * (1 + side * np.abs(value)), value.dtype) for side in (1, -1))


def never_taken(original: ModelRunner, source: Source, calls: Sequence[Call]) -> list[str]:
    """The nodes with a branch that none of the calls takes."""
    branches = [Branches(signature.graph, source) for signature in original.model]
    conditions = ModelRunner([s._replace(graph=each.conditions_only()) for s, each in zip(original.model, branches)])
    seen: set[Outcome] = set()
    interpreter = TimedInterpreter(lambda x, value: seen.update(outcomes(x, value)))
    for call in calls:
        if any(each.missed_nodes(seen) for each in branches):
            conditions.interpret([call], interpreter)
    return [node for each in branches for node in each.missed_nodes(seen)]
