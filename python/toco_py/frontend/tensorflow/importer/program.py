"""The part of a graph or function that some results need, ready to be converted any number of times."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from toco_py.errors import ConversionError, Invalid, Unsupported
from toco_py.frontend.tensorflow.control_flow import branching
from toco_py.frontend.tensorflow.control_flow.v1_structure import (
    ALWAYS,
    ENTERS,
    EXITS,
    IDENTITIES,
    IN_FRAME,
    SWITCHES,
    Conditional,
    Guard,
    Loop,
    Structure,
    skip_identities,
)
from toco_py.frontend.tensorflow.graph.node import Node, Tensor
from toco_py.frontend.tensorflow.graph.ordering import MERGES, ancestors
from toco_py.frontend.tensorflow.graph.values import Failure, Value, required
from toco_py.ir import dtypes

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.importer import Importer

JOINS = MERGES | EXITS
UNMERGED_EFFECT = "an assignment depends on a Switch that no Merge ends; write the conditional with tf.cond"
CARRIERS = IDENTITIES | ENTERS | SWITCHES
ARRAY_WRITES = ("TensorArrayWrite", "TensorArrayScatter", "TensorArraySplit", "TensorArrayUnpack")


class ValueTable(dict[Tensor, Value]):
    """The tensors of one graph, branch or loop body. What it lacks comes from the enclosing one."""

    __slots__ = ("failed", "outer", "prefix")

    def __init__(self, prefix: str, outer: ValueTable | None = None) -> None:
        self.prefix, self.outer = prefix, outer
        self.failed: dict[str, Failure] = {}  # by node

    def inner(self) -> ValueTable:
        return ValueTable(self.prefix, self)

    def __missing__(self, tensor: Tensor) -> Value:
        if tensor[0] in self.failed:
            return self.failed[tensor[0]]
        if self.outer is not None:
            return self.outer[tensor]
        name = self.prefix + tensor[0]
        return Failure(ConversionError(f"node {name!r} has no output {tensor[1]} that can be converted.", [name]))


class Program:
    def __init__(
        self,
        importer: Importer,
        nodes: Mapping[str, Node],
        fed: Container[Tensor],
        fetches: Sequence[Tensor],
        targets: Sequence[str] = (),
    ) -> None:
        self.importer, self.b, self.fetches = importer, importer.b, fetches
        results = [tensor[0] for tensor in fetches if tensor not in fed]
        roots = [*targets, *results]
        order = reached = ancestors(nodes, results, fed)
        if targets or any(node.controls for node in order):
            reached = ancestors(nodes, roots, fed, controls=True)
        self.reached = reached
        self.effects = {node.name for node in reached if importer.library.has_effects(node)}
        self.steps: Sequence[Any] = order
        self.needed = {node.name for node in order}
        if self.effects or any(node.op in JOINS for node in order):
            self.structure = Structure(nodes, reached, fed, ordered=bool(self.effects))
            switches = self.structure.predicates if self.effects else ()  # they decide whether an effect happens
            self.needed = self.structure.needed([*results, *self.effects, *switches])
            for name in results:
                if any(way == IN_FRAME for _, way in self.structure.guards[name]):
                    message = (
                        f"node {nodes[name]} is inside a loop, so it has no single value. Choose an Exit after it."
                    )
                    raise ConversionError(message, [name])
            self.steps = self.plan(roots if self.effects else results, ALWAYS, frozenset())
            certain = ALWAYS.union(*(self.structure.guards[name] for name in results))
            for step in self.steps:
                if step.name in self.effects and not self.structure.guards[step.name] <= certain:
                    raise ConversionError(f"node {step}: {UNMERGED_EFFECT}.", [step.name])
        if len(reached) > len(order):
            _check_flows(nodes, reached, self.needed)

    def plan(self, roots: Iterable[str], assumed: Guard, known: frozenset[str]) -> list[Any]:
        steps = self.structure.plan(roots, assumed, known)
        return [step for step in steps if type(step) is not Node or step.name in self.needed]

    def run(self, feeds: Iterable[tuple[Tensor, Any]], prefix: str) -> list[Any]:
        values = ValueTable(prefix)
        values.update(feeds)
        self.execute(self.steps, values)
        return [values[tensor] for tensor in self.fetches]

    def execute(self, steps: Sequence[Any], values: ValueTable) -> None:
        self.importer.spend(len(steps))
        for step in steps:
            if type(step) is not Node:
                self.execute_region(step, values)
                continue
            try:
                outputs = self.importer.convert_node(step, [values[tensor] for tensor in step.inputs], values.prefix)
            except Failure as failure:
                if step.name in self.effects:
                    raise
                values.failed[step.name] = failure.with_traceback(None)
                continue
            for index, value in enumerate(outputs):
                values.setdefault((step.name, index), value)

    def execute_region(self, region: Conditional | Loop, values: ValueTable) -> None:
        name = self.b.source = values.prefix + region.name
        ends = [(node.name, 0) for node, _ in region.exits] if isinstance(region, Loop) else self.merged(region)
        has_effects = not self.effects.isdisjoint(region.inside)
        if not has_effects and self.needed.isdisjoint(end for end, _ in ends):
            return
        try:
            try:
                results = self.loop(region, values) if isinstance(region, Loop) else self.decide(region, values)
            except (Unsupported, Invalid) as error:
                raise Failure.at(name, self.structure.nodes[region.name].op, error) from error
        except Failure as failure:
            if has_effects:
                raise
            results = [failure] * len(ends)
        values.update((tensor, value) for tensor, value in zip(ends, results) if tensor not in self.structure.fed)

    def merged(self, region: Conditional) -> list[Tensor]:
        return [(merge.name, index) for merge in region.merges if merge.name in self.needed for index in (0, 1)]

    def decide(self, region: Conditional, values: ValueTable) -> Sequence[Any]:
        """Each Merge's value and its input's index. Branches on one predicate after another until one input is left."""
        structure, assumed = self.structure, region.assumed
        live = {merge: structure.live_inputs(merge, assumed) for merge in region.merges}
        guards = [structure.guard_of(merge.inputs[at]) for merge, indices in live.items() for at in indices]
        facts = sorted(ALWAYS.union(*guards) - assumed)
        if not facts:
            if not self.effects.isdisjoint(region.inside):
                raise Unsupported(UNMERGED_EFFECT)
            chosen = [self.chosen(merge, live[merge], values) for merge in region.merges if merge.name in self.needed]
            return [value for pair in chosen for value in pair]

        def assuming(more: Iterable[Any]) -> Sequence[Any]:
            inner, narrower = values.inner(), structure.conditional(region.merges, assumed.union(more))
            self.execute(self.plan(structure.in_order(narrower.outside), narrower.assumed, region.outside), inner)
            return self.decide(narrower._replace(outside=narrower.outside | region.outside), inner)

        if all(len(indices) < 2 for indices in live.values()):
            return assuming(facts)
        predicate = next((p for p, way in facts if way >= 0 and structure.guard_of(p) <= assumed), None)
        if predicate is None:
            raise Unsupported("its inputs do not come from the branches of a conditional")
        ways = range(structure.ways.get(predicate, 2))
        branches = [lambda way=way: assuming([(predicate, way)]) for way in ways]
        if predicate in structure.ways:
            return branching.case(self.b, required(values[predicate]), branches)
        return branching.branch(self.b, required(values[predicate]), branches[1], branches[0])

    def chosen(self, merge: Node, live: Sequence[int], values: ValueTable) -> tuple[Any, Any]:
        if len(live) == 1:
            return values[merge.inputs[live[0]]], self.b.constant(live[0], dtypes.int32)
        problem = Unsupported("several of its inputs can arrive") if live else Invalid("none of its inputs arrives")
        failure = Failure.at(values.prefix + merge.name, merge.op, problem)
        return failure, failure

    def loop(self, region: Loop, values: ValueTable) -> Sequence[Any]:
        structure, test = self.structure, (region.name, 0)
        variables = [variable for variable in region.variables if variable.merge.name in self.needed]
        merges = [(variable.merge.name, 0) for variable in variables]
        known = region.outside | {variable.merge.name for variable in region.variables}

        def trip(state: Sequence[Any], steps: Sequence[Any], *given: tuple[Tensor, Any]) -> ValueTable:
            inner = values.inner()
            inner.update([*zip(merges, state), *given])
            self.execute(steps, inner)
            return inner

        def body(state: Sequence[Any], wanted: Sequence[int] | None) -> list[Any]:
            chosen = variables if wanted is None else [variables[index] for index in wanted]
            roots = [variable.following[0] for variable in (region.variables if wanted is None else chosen)]
            steps = self.plan(roots, region.assumed | {(test, 1)}, known | {region.name})
            inner = trip(state, steps, (test, self.b.constant(True)))
            return [inner[variable.following] for variable in chosen]

        def is_fixed(merge: Tensor, following: Tensor) -> bool:
            source = structure.origin(structure.nodes[following[0]].inputs[0])
            is_switch = structure.predicates.get(source[0]) == test
            return is_switch and structure.origin(structure.nodes[source[0]].inputs[0]) == merge

        testing = self.plan([region.name], region.assumed, known)
        read = {name for step in testing for name in (structure.reads(step) if type(step) is Node else step.outside)}
        final = branching.loop(
            self.b,
            lambda state: trip(state, testing)[test],
            body,
            [values[variable.initial] for variable in variables],
            fixed={index for index, variable in enumerate(variables) if is_fixed(merges[index], variable.following)},
            tested=[index for index, merge in enumerate(merges) if merge[0] in read],
        )
        by_merge = dict(zip(merges, final))
        return [by_merge.get((merge.name, 0)) for _, merge in region.exits]


def _check_flows(nodes: Mapping[str, Node], reached: Sequence[Node], needed: Container[str]) -> None:
    """A TensorArray's contents follow its flow, so a write that only control edges lead to would be lost."""
    for write in reached:
        if write.op.startswith(ARRAY_WRITES) and write.name not in needed and write.inputs:
            handle = skip_identities(nodes, write.inputs[0], (), CARRIERS)
            if handle[0] in needed:
                message = f"node {write}: nothing reads the flow of this write. Use the TensorArray that it returns."
                raise ConversionError(message, [write.name])
