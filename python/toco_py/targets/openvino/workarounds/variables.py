"""OpenVINO reads each variable once and assigns it once, outside all loops. In between, its value is plain data."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.errors import ConversionError
from toco_py.ir.model import Array, Graph, Model, Operator, Type
from toco_py.ops.builder import Builder
from toco_py.ops.control import If, While
from toco_py.ops.state import AssignVariable, ReadVariable, Variable
from toco_py.passes.rewriter import each_graph

Access = ReadVariable | AssignVariable


def thread_variables(model: Model) -> Model:
    return each_graph(model, _with_outer_access)


def _variables(
    graphs: Sequence[Graph], kinds: tuple[type[Access], ...] = (ReadVariable, AssignVariable)
) -> list[Variable]:
    return list({each.op.variable: None for graph in graphs for each in graph.walk() if isinstance(each.op, kinds)})


def _type(variable: Variable) -> Type:
    """Not that of its first value: the sizes that an assignment may change are open."""
    return ReadVariable(variable).infer()


def _with_outer_access(graph: Graph) -> Graph:
    variables = _variables([graph])
    if not variables:
        return graph
    b, values = Builder(), {}
    for variable in variables:
        b.source = variable.name
        values[variable] = b.emit(ReadVariable(variable))
    outputs = _copy(b, graph, values)
    while True:  # the runtime cannot load an assignment to a variable that nothing reads
        read = _variables([b.finish(graph.inputs, [*outputs, *(values[each] for each in variables)])], (ReadVariable,))
        if len(read) == len(variables):
            break
        variables = read
    for variable in variables:
        b.source = variable.name
        b.apply(AssignVariable(variable), [values[variable]])
    return b.finish(graph.inputs, outputs)


def _copy(b: Builder, graph: Graph, values: dict[Variable, Array]) -> list[Array]:
    """Add the graph's operators, keeping `values` up to date. Returns its outputs."""
    copies: dict[Array, Array] = {}
    for operator in graph.operators:
        op, operands, b.source = operator.op, [copies.get(x, x) for x in operator.inputs], operator.source
        if isinstance(op, ReadVariable):
            copies[operator.outputs[0]] = values[op.variable]
        elif isinstance(op, AssignVariable):
            values[op.variable] = operands[0]
        else:
            for old, new in zip(operator.outputs, _place(b, operator, operands, values)):
                copies[old], new.name = new, old.name
    return [copies.get(y, y) for y in graph.outputs]


def _place(b: Builder, operator: Operator, operands: list[Array], values: dict[Variable, Array]) -> Sequence[Array]:
    """The variables that a loop or a conditional touches become its last variables or results."""
    op, count = operator.op, len(operator.outputs)
    touched = _variables(op.subgraphs)
    if touched and isinstance(op, While):
        if _variables([op.condition], (AssignVariable,)):
            problem = "OpenVINO cannot run a loop whose condition assigns a variable; assign it in the body"
            raise ConversionError(f"node {operator.source!r}: {problem}.", [operator.source])
        op = While(_with_variables(op.condition, touched, count, gives=False), _with_variables(op.body, touched, count))
        operands[count:count] = [values[variable] for variable in touched]
    elif touched:
        op = If(*(_with_variables(branch, touched, len(branch.inputs)) for branch in op.subgraphs))
        operands += [values[variable] for variable in touched]
    outputs = b.place(op, operands, [y.type for y in operator.outputs] + list(map(_type, touched)))
    values.update(zip(touched, outputs[count:]))
    return outputs


def _with_variables(graph: Graph, variables: Sequence[Variable], at: int, gives: bool = True) -> Graph:
    """The graph, taking the variables' values as inputs from position `at`, and giving them as further outputs."""
    b, values = Builder(), {variable: Array(*_type(variable)) for variable in variables}
    inputs = [*graph.inputs[:at], *values.values(), *graph.inputs[at:]]
    outputs = _copy(b, graph, values)
    return b.finish(inputs, [*outputs, *values.values()] if gives else outputs)
