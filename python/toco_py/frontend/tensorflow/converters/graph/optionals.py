"""Optional values, in which a conditional keeps what its gradient needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.control_flow.branching import arrays_in, form_of, rebuilt
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.files import tensors
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import Composite, SizeLookup, Value
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


def _forms(values: Sequence[Value]) -> list[object]:
    return [form_of(x) for x in values]


class Optional(Composite):
    """Each branch may put values of other types in it, so it has a choice for each. Those not taken are zeros."""

    def __init__(self, has_value: Array, choices: Sequence[Sequence[Value]]) -> None:
        self.has_value, self.choices = has_value, choices

    def __repr__(self) -> str:
        return "an optional value"

    def form(self) -> object:
        return Optional, [_forms(values) for values in self.choices]

    def arrays(self) -> list[Array]:
        return [self.has_value, *(x for values in self.choices for x in arrays_in(values))]

    def with_arrays(self, arrays: Iterator[Array]) -> Optional:
        return Optional(next(arrays), [[rebuilt(x, arrays) for x in values] for values in self.choices])

    def widened(self, b: Builder, other: Value, sizes: SizeLookup) -> Optional:
        if not isinstance(other, Optional):
            return self
        own, choices = list(self.choices), []
        for values in other.choices:
            if (at := next((at for at, x in enumerate(own) if _forms(x) == _forms(values)), None)) is not None:
                choices.append(own.pop(at))
            else:
                zeros = (b.full([sizes(size) or 0 for size in x.shape], 0, x.dtype) for x in arrays_in(values))
                choices.append([rebuilt(x, zeros) for x in values])
        return Optional(self.has_value, choices + own)


@converts("OptionalFromValue", "OptionalNone")
def ConvertOptionalOperator(b: Builder, node: Node, *values: Value) -> Optional:
    has_value = node.op == "OptionalFromValue"
    return Optional(b.constant(has_value), [values] * has_value)


@converts("OptionalHasValue")
def ConvertOptionalHasValueOperator(b: Builder, node: Node, optional: Optional) -> Array:
    return optional.has_value


def _is_declared_as(x: Value, number: int, shape: Sequence[int | None] | None) -> bool:
    if number in (tensors.VARIANT, tensors.RESOURCE) or not isinstance(x, Array):
        return number in (tensors.VARIANT, tensors.RESOURCE) and not isinstance(x, Array)
    return x.dtype == tensors.dtype_of(number) and (shape is None or len(shape) == x.rank)


def _with_sizes(b: Builder, x: Value, shape: Sequence[int | None] | None) -> Value:
    """A size in which the branches differ has become open, but is known where the value is read."""
    if not isinstance(x, Array) or shape is None:
        return x
    return b.reshape(x, [old if new is None else new for old, new in zip(b.dims(x), shape)])


@converts("OptionalGetValue")
def ConvertOptionalGetValueOperator(b: Builder, node: Node, optional: Optional) -> Sequence[Value]:
    types, shapes = node.attr("output_types"), [tensors.shape_of(shape) for shape in node.attr("output_shapes")]
    fitting = [values for values in optional.choices if all(map(_is_declared_as, values, types, shapes))]
    require(fitting, "the optional is empty")
    if len(fitting) > 1:
        raise Unsupported(
            "the rank of its value depends on the branch that was taken; give the inputs' shapes on export"
        )
    return [_with_sizes(b, x, shape) for x, shape in zip(fitting[0], shapes)]
