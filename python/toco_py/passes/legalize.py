"""One legaliser for all targets: it replaces what a target does not accept, and reports every failure together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from toco_py.errors import ConversionError, Unsupported
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Graph, Model, Type
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.options import Options
from toco_py.passes import general_lowerings
from toco_py.passes.driver import Rewriter, Rule, Rules, each_graph

E = TypeVar("E", bound=Callable[..., Any])


class Kernel(NamedTuple):
    """What a target runs as one operator, and how to write it."""

    emit: Callable[..., Any]
    dtypes: Collection[DType] | None  # of the op's data; None is any
    max_rank: int | None
    accepts: Callable[..., object] | None  # (op, *inputs)


class Target:
    def __init__(self, name: str) -> None:
        self.name = name
        self.kernels: dict[type[Op], Kernel] = {}
        self.lowers = Rules()  # the runtime's quirks: tried first, whether or not the op is accepted

    def emits(
        self,
        *kinds: type[Op],
        dtypes: Collection[DType] | None = None,
        max_rank: int | None = None,
        accepts: Callable[..., object] | None = None,
    ) -> Callable[[E], E]:
        def register(emit: E) -> E:
            self.kernels.update(dict.fromkeys(kinds, Kernel(emit, dtypes, max_rank, accepts)))
            return emit

        return register


class Legalizer(Rewriter):
    def __init__(self, target: Target, options: Options) -> None:
        super().__init__(target.lowers)
        self.target, self.options = target, options
        self.failures: dict[str, list[str]] = {}

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        try:
            outputs = self.rewritten(self.rules[type(op)], op, inputs, types)
            if outputs is None and (remedies := self.remedies(op, inputs)) is not None:
                outputs = self.rewritten(remedies, op, inputs, types)
                if outputs is None:
                    data = inputs[op.data]
                    described = f" of rank {data[0].rank} {dtypes.name(data[0].dtype)}" if data else ""
                    raise Unsupported(f"{op}{described}")
        except Unsupported as error:
            self.failures.setdefault(str(error), []).append(self.source)
            outputs = None
        return Builder.place(self, op, inputs, types) if outputs is None else outputs

    def remedies(self, op: Op, inputs: Sequence[Array]) -> list[Rule] | None:
        """The rules that may make the op acceptable, or None if it is."""
        kernel = self.target.kernels.get(type(op))
        if kernel is None or (kernel.accepts and not kernel.accepts(op, *inputs)):
            return [_expand]
        if kernel.dtypes is not None and inputs[op.data][0].dtype not in kernel.dtypes:
            return [general_lowerings.in_wider_type(kernel.dtypes), _expand]
        if kernel.max_rank is not None and any(x.rank > kernel.max_rank for x in inputs):
            return [general_lowerings.in_lower_rank(kernel.max_rank), _expand]
        return None


def _expand(b: Builder, op: Op, *inputs: Array) -> Any:
    return op.expand(b, *inputs) if op.expand else None


def legalize(model: Model, target: Target, options: Options) -> Model:
    def sweep(graph: Graph) -> Graph:
        legalizer = Legalizer(target, options)
        graph = legalizer.sweep(graph)
        if failures := legalizer.failures:
            named = "; ".join(f"{problem} (node {nodes[0]!r})" for problem, nodes in failures.items())
            message = f"{target.name} cannot run: {named}. Cut the graph with --input_arrays or --output_arrays."
            raise ConversionError(message, dict.fromkeys(node for nodes in failures.values() for node in nodes))
        return graph

    return each_graph(model, sweep)
