"""What an op is: immutable attributes, and its meaning on every target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Graph, Type

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:
    T = TypeVar("T")

    def dataclass_transform() -> Callable[[T], T]:
        return lambda cls: cls


FIRST, ALL = slice(0, 1), slice(None)


@dataclass_transform()
class Op:
    """Annotated fields are the attributes. (A hundred dataclasses would take 57 ms to import.)

    Every op defines:
      infer(*arrays)     its output's (dtype, shape), or a list of them; raises Invalid for operands that cannot run
      evaluate(*values)  its output, or a list of them, in NumPy
    and may define:
      simplify(b, *arrays)  an equal and never worse result, or None; applied whenever the op is added
      expand(b, *arrays)    its meaning in other ops, for a target that lacks it; None if it cannot
      propagate(*arrays)    what is known of a small integer result (see `Array.known`)
      permuted(perm)        the op that does the same work on operands that were transposed by `perm`
    """

    fields: ClassVar[tuple[str, ...]] = ()
    moves: ClassVar[slice | None] = None  # the operands whose elements are copied to the output, if that is all it does
    data: ClassVar[slice] = FIRST  # the operands whose type the op computes in
    foldable: ClassVar[bool] = True
    pure: ClassVar[bool] = True  # equal operands give equal results
    has_effects: ClassVar[bool] = False  # it runs even if nothing reads it
    subgraphs: ClassVar[Sequence[Graph]] = ()

    infer: ClassVar[Callable[..., Any]]
    evaluate: ClassVar[Callable[..., Any]]
    simplify: ClassVar[Callable[..., Any] | None] = None
    expand: ClassVar[Callable[..., Any] | None] = None
    permuted: ClassVar[Callable[..., Any] | None] = None
    propagate: ClassVar[Callable[..., Any] | None] = None

    def __init_subclass__(cls) -> None:
        own = [name for name, kind in cls.__annotations__.items() if not kind.startswith("ClassVar")]
        cls.fields += tuple(own)
        cls.data = cls.moves or cls.data

    def __init__(self, *values: Any, **named: Any) -> None:
        self.__dict__.update(zip(self.fields, values), **named)
        self._key = (type(self), *[getattr(self, name) for name in self.fields])

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self._key == other._key

    def __repr__(self) -> str:
        shown = [f"{name}={value}" for name, value in self.attributes().items() if not isinstance(value, Graph)]
        return type(self).__name__ + (f"({', '.join(shown)})" if shown else "")

    def output_types(self, *inputs: Array) -> list[Type]:
        """What `infer` gives, as a list whatever the number of outputs."""
        inferred = self.infer(*inputs)
        return inferred if type(inferred) is list else [inferred]

    def attributes(self) -> dict[str, Any]:
        return dict(zip(self.fields, self._key[1:]))

    def replace(self, **changes: Any) -> Any:
        return type(self)(**self.attributes() | changes)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Invalid(problem)


def common_dtype(*arrays: Array) -> DType:
    dtype = arrays[0].dtype
    for array in arrays:
        if array.dtype != dtype:
            raise Invalid(f"operands {arrays[0]} and {array} must have the same type")
    return dtype


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Invalid(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def vector_elements(vector: Array, length: int, what: str) -> list[Any]:
    """What is known of each element of an operand that must have `length` of them."""
    elements = vector.elements() if vector.is_static else [None] * length
    if len(elements) != length:
        raise Invalid(f"{what} has {len(elements)} values, but needs {length}")
    return elements


def partial_value(array: Array) -> np.ndarray:
    """An object array of what is known of each element."""
    return np.array(array.elements(), object).reshape(array.static_shape)
