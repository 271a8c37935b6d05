"""Conditionals and loops. Version 1's Merge and Exit end whole regions, which the importer finds and converts."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.tensorflow.control_flow import branching
from toco_py.frontend.tensorflow.control_flow.v1_structure import skip_identities
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.ordering import ancestors
from toco_py.frontend.tensorflow.graph.values import Failure, Handle, Value, required
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


def _branch(node: Node, function: Proto, arguments: Sequence[Value]) -> branching.Branch:
    return functools.partial(node.importer.call, function.name, arguments, function.attr)


@converts("If", "StatelessIf", "_If")
def ConvertIfOperator(b: Builder, node: Node, predicate: Array | Failure, *arguments: Value) -> Sequence[Value]:
    branches = [_branch(node, node.attr(name), arguments) for name in ("then_branch", "else_branch")]
    return branching.branch(b, required(predicate), *branches)


@converts("Case", "StatelessCase")
def ConvertCaseOperator(b: Builder, node: Node, index: Array | Failure, *arguments: Value) -> Sequence[Value]:
    require(node.attr("branches"), "there are no branches")
    return branching.case(b, required(index), [_branch(node, f, arguments) for f in node.attr("branches")])


@converts("While", "StatelessWhile", "_While")
def ConvertWhileOperator(b: Builder, node: Node, *initial: Value) -> Sequence[Value]:
    importer, cond, body = node.importer, node.attr("cond"), node.attr("body")
    test, step = (importer.library.function(f.name, f.attr) for f in (cond, body))
    origins = [skip_identities(step.nodes, result, ()) for result in step.results]
    condition_nodes = ancestors(
        test.nodes, [t[0] for t in test.results if t not in test.parameters], set(test.parameters)
    )
    read = set(test.results).union(*(other.inputs for other in condition_nodes))
    return branching.loop(
        b,
        lambda state: importer.call(cond.name, state, cond.attr)[0],
        lambda state, wanted: importer.call(body.name, state, body.attr, wanted),
        initial,
        fixed={at for at, (x, y) in enumerate(zip(step.parameters, origins)) if x == y},
        tested=[at for at, parameter in enumerate(test.parameters) if parameter in read],
    )


@converts("Switch", "RefSwitch", "_SwitchN")
def ConvertSwitchOperator(b: Builder, node: Node, data: Value, predicate: Array) -> Sequence[Value]:
    count = node.attr("num_outs") if node.op == "_SwitchN" else 2
    require(predicate.rank == 0 and 0 < count < 1 << 16, "the predicate must be a scalar that picks an output")
    if not predicate.constant:
        return [data] * count
    taken = int(predicate.value) if 0 <= int(predicate.value) < count else count - 1
    dead = Failure.at(b.source, node.op, Invalid("its predicate is constant, and never picks the output that is read"))
    return [data if output == taken else dead for output in range(count)]


@converts("Enter", "RefEnter", "NextIteration", "RefNextIteration", "LoopCond")
def ConvertLoopEdgeOperator(b: Builder, node: Node, value: Value) -> Sequence[Value]:
    return [value]


@converts("Merge", "RefMerge", "Exit", "RefExit")
def ConvertMergeOperator(b: Builder, node: Node, *inputs: Value) -> Array:
    raise Unsupported("this is inside a loop, so it has no single value; choose outputs after the loop")


class Optional(Handle):
    """What a branch keeps for its gradient. It cannot leave a conditional that depends on the data."""

    def __init__(self, values: Sequence[Value] | None) -> None:
        self.values = values

    def __repr__(self) -> str:
        return "an optional value"


@converts("OptionalFromValue", "OptionalNone")
def ConvertOptionalOperator(b: Builder, node: Node, *values: Value) -> Optional:
    return Optional(None if node.op == "OptionalNone" else values)


@converts("OptionalHasValue")
def ConvertOptionalHasValueOperator(b: Builder, node: Node, optional: Optional) -> Array:
    return b.constant(optional.values is not None)


@converts("OptionalGetValue")
def ConvertOptionalGetValueOperator(b: Builder, node: Node, optional: Optional) -> Sequence[Value]:
    if optional.values is None:
        raise Invalid("the optional is empty")
    return optional.values
