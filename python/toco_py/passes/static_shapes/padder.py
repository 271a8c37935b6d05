"""The sweep that replaces each array of a graph with a padded one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from toco_py.decompositions import decompose
from toco_py.errors import Unsupported
from toco_py.ir import dims
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ir.op import Op, Replacement
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Cast
from toco_py.ops.reductions import Sum
from toco_py.passes.rewriter import Rules
from toco_py.passes.static_shapes.builder import Padded, PaddingBuilder
from toco_py.passes.static_shapes.extents import Extent

Rule: TypeAlias = "Callable[..., Padded | Sequence[Padded] | None]"
R = TypeVar("R", bound=Rule)


class PaddingRules(Rules):
    """A rule is `(padder, op, *padded operands)`. It is asked only if an operand or a result has an open size."""

    if TYPE_CHECKING:

        def __call__(self, *kinds: type[Op]) -> Callable[[R], R]: ...  # type: ignore[override]
        def __getitem__(self, kind: type[Op]) -> list[Rule]: ...  # type: ignore[override]


class Padder(PaddingBuilder):
    def __init__(self, rules: PaddingRules) -> None:
        super().__init__()
        self.rules = rules
        self.operator: Operator  # of the old graph, the one being replaced

    def run(self, graph: Graph, inputs: Sequence[Padded]) -> list[Padded]:
        found, caller = dict(zip(graph.inputs, inputs)), self.source

        def padded(x: Array) -> Padded:
            return found.get(x) or Padded.whole(x)

        for operator in graph.operators:
            self.operator, self.source = operator, operator.source
            results = self.add_padded(operator.op, [padded(x) for x in operator.inputs])
            for old, new in zip(operator.outputs, results, strict=True):
                if any(type(known) is int and known != size for known, size in zip(old.shape, new.sizes)):
                    new = self.padded(new.array, [k if type(k) is int else n for k, n in zip(old.shape, new.sizes)])
                if not new.padded_axes:
                    new.array.name = new.array.name or old.name
                found[old] = new
        self.source = caller or self.source
        return [padded(y) for y in graph.outputs]

    def add_padded(self, op: Op, inputs: Sequence[Padded]) -> Sequence[Padded]:
        arrays = [x.array for x in inputs]
        if isinstance(op, Sum) and (counted := self._as_count(op, inputs[0])):
            return [counted]
        is_whole = not op.subgraphs and not any(x.padded_axes for x in inputs)
        if is_whole and all(dims.is_static(shape) for _, shape in op.output_types(*arrays)):
            outputs = self.apply(op, arrays)
            return [Padded.whole(self.values.propagate(op, arrays, y) if len(outputs) == 1 else y) for y in outputs]
        for rule in self.rules[type(op)]:
            if (result := rule(self, op, *inputs)) is not None:
                return [result] if isinstance(result, Padded) else result
        results = self.expand(lambda b, *operands: decompose(b, op, *operands), *inputs)
        if not results:
            raise Unsupported(f"{type(op).__name__} has no form with static sizes")
        return results

    def _as_count(self, op: Sum, x: Padded) -> Padded | None:
        """The sum of a mask is the same unknown as the number of rows that it selects."""
        cast = x.array.made_by(Cast)
        dtype, shape = op.infer(x.array)
        is_total = all(axis in op.axes or size == 1 for axis, size in enumerate(x.sizes))
        if not (cast and cast.inputs[0].dtype == bool and dtype.kind == "i" and dtype.itemsize >= 4 and is_total):
            return None
        _, count = self.count_true(Padded(cast.inputs[0], x.sizes))
        total = self.reshape(self.cast(self.size(count), dtype), [1] * len(shape))
        return Padded.whole(self.values.record(total, [count]))

    def expand(self, function: Callable[..., Replacement | None], *inputs: Padded) -> list[Padded]:
        """Pads what `function(builder, *arrays)` builds for arrays with open sizes. Empty if it declines."""
        symbols: dict[Extent, dims.Symbol] = {}

        def parameter(x: Padded) -> Array:
            shape = tuple(n if isinstance(n, int) else symbols.setdefault(n, dims.fresh()) for n in x.sizes)
            return x.array if x.array.constant and not x.padded_axes else Array(x.array.dtype, shape)

        parameters = [parameter(x) for x in inputs]
        with Builder() as b:
            b.source = self.source
            result = function(b, *parameters)
            if result is None:
                return []
            graph = b.finish(parameters, [result] if isinstance(result, Array) else result)
        return self.run(graph, inputs)
