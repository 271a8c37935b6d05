"""One legaliser for all targets: it replaces what a target does not accept, and reports every failure together."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from toco_py.analysis.dynamic_sizes import first_open_size
from toco_py.decompositions import decompose
from toco_py.errors import ConversionError, Unsupported
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Model, Type
from toco_py.ir.op import Op, Replacement
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Cast, Elementwise
from toco_py.passes import rank_lowerings, type_lowerings
from toco_py.passes.profile import Profile
from toco_py.passes.rewriter import Rewriter, Rule, each_graph


class Legalizer(Rewriter):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile.lowerings)
        self.profile = profile
        self.failures: dict[str, list[str]] = {}

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        try:
            outputs = self.rewritten(self.rules[type(op)], op, inputs, types)
            if outputs is None and (remedies := self.remedies(op, inputs, types)) is not None:
                outputs = self.rewritten(remedies, op, inputs, types)
                if outputs is None:
                    data = inputs[op.data]
                    described = f" of rank {data[0].rank} {dtypes.name(data[0].dtype)}" if data else ""
                    raise Unsupported(f"{op}{described}")
        except Unsupported as error:
            self.failures.setdefault(str(error), []).append(self.source)
            outputs = None
        return Builder.place(self, op, inputs, types) if outputs is None else outputs

    def remedies(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> list[Rule] | None:
        """The rules that may make the op acceptable, or None if it is."""
        kernel = self.profile.kernels.get(type(op))
        if kernel is None or (kernel.accepts and not kernel.accepts(op, *inputs)):
            # A 16-bit elementwise op is widened before it is decomposed, so that it rounds once and not at each step.
            rounds_once = isinstance(op, Elementwise) and not isinstance(op, Cast)
            return [type_lowerings.in_float32, decompose] if rounds_once else [decompose]
        if kernel.dtypes is not None and inputs[op.data][0].dtype not in kernel.dtypes:
            return [type_lowerings.in_other_type(kernel.dtypes), decompose]
        limit = kernel.max_rank
        if limit is not None and (any(x.rank > limit for x in inputs) or (types and len(types[0][1]) > limit)):
            return [rank_lowerings.in_lower_rank(limit), decompose]
        return None


def once(rule: Rule) -> Rule:
    """A lowering that is not offered the ops it adds itself."""

    @functools.wraps(rule)
    def guarded(b: Rewriter, op: Op, *inputs: Array) -> Replacement | None:
        if rule in b.running:
            return None
        b.running.add(rule)
        try:
            return rule(b, op, *inputs)
        finally:
            b.running.remove(rule)

    return guarded


def legalize(model: Model, profile: Profile) -> Model:
    def sweep(graph: Graph) -> Graph:
        legalizer = Legalizer(profile)
        graph = legalizer.sweep(graph)
        if profile.static_shapes and (open_size := first_open_size(graph)):
            legalizer.failures.setdefault(f"{open_size.outputs[0]} has an open size", []).append(open_size.source)
        if failures := legalizer.failures:
            named = "; ".join(f"{problem} (node {nodes[0]!r})" for problem, nodes in failures.items())
            message = f"{profile.name} cannot run: {named}. Cut the graph with --input_arrays or --output_arrays."
            raise ConversionError(message, dict.fromkeys(node for nodes in failures.values() for node in nodes))
        return graph

    return each_graph(model, sweep)
