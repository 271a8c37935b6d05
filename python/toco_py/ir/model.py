"""Arrays, operators, graphs and models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from toco_py.errors import Invalid, Unsupported
from toco_py.ir import dims, dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.dims import Dim, Shape
from toco_py.ir.dtypes import DType

if TYPE_CHECKING:
    from toco_py.ops.base import Op
    from toco_py.ops.builder import Builder

Type: TypeAlias = "tuple[DType, Shape]"
Kinds: TypeAlias = "type[Op] | tuple[type[Op], ...]"
MOST_LISTED = 1 << 20
active_builder: ContextVar[Builder] = ContextVar("active_builder")  # the one that `x + y` adds to


class Quantization(NamedTuple):
    """real = scale * (stored - zero_point), with one entry, or one for each index of `axis`."""

    scale: np.ndarray
    zero_point: np.ndarray
    axis: int | None = None

    def stored(self, real: np.ndarray, dtype: DType) -> np.ndarray:
        scale, zero_point = self._broadcasting(real.ndim)
        limits = np.iinfo(dtype)
        return (np.rint(real / scale) + zero_point).clip(limits.min, limits.max).astype(dtype)

    def real(self, stored: np.ndarray) -> np.ndarray:
        scale, zero_point = self._broadcasting(stored.ndim)
        return np.asarray((stored.astype(np.float32) - zero_point) * scale)

    def _broadcasting(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        shape = [] if self.axis is None else [-1] + [1] * (rank - 1 - self.axis)
        return self.scale.reshape(shape), self.zero_point.astype(np.float32).reshape(shape)


class Array:
    """A tensor: a graph's input, a constant (which belongs to no graph), or an operator's output."""

    __slots__ = ("dtype", "shape", "producer", "constant", "known", "name", "readers", "quantization")

    def __init__(self, dtype: DType, shape: Shape, constant: Constant | None = None, name: str = "") -> None:
        self.dtype = dtype
        self.shape = shape
        self.constant = constant
        self.name = name  # a TensorFlow tensor that has exactly this value, if there is one
        self.producer: Operator | None = None
        self.known: np.ndarray | None = None  # of a small integer tensor: each element as a Dim, or None
        self.readers = 0  # counted by a sweep
        self.quantization: Quantization | None = None

    def __repr__(self) -> str:
        return f"{dtypes.name(self.dtype)}{dims.show(self.shape)}"

    @property
    def type(self) -> Type:
        return self.dtype, self.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    @property
    def is_static(self) -> bool:
        return dims.is_static(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape, for callers that know it to be static."""
        assert self.is_static, f"{self} has an open dimension"
        return self.shape  # type: ignore[return-value]

    @property
    def is_constant(self) -> bool:
        return self.constant is not None

    @property
    def value(self) -> np.ndarray:
        assert self.constant is not None, f"{self} is not a constant"
        return self.constant.value()

    @property
    def splat(self) -> Any:
        """The Python number that fills this constant, or None."""
        element = None if self.constant is None else self.constant.splat()
        return None if element is None else element.item()

    def elements(self) -> list[Any]:
        """What is known of each element of a small integer tensor, in row-major order: a Dim or None."""
        if self.known is not None:
            return self.known.ravel().tolist()
        size = self.static_size()
        if size > MOST_LISTED:
            raise Invalid(f"{self} is far too long for a shape, an axis or a list of sizes")
        return [None] * size if self.constant is None else self.constant.value().ravel().tolist()

    def static_size(self) -> int:
        size = self.size
        if not isinstance(size, int):
            raise Unsupported(
                "the length of a shape or index vector is open, so a rank is unknown; give --input_shapes"
            )
        return size

    def made_by(self, kind: Kinds) -> Operator | None:
        producer = self.producer
        return producer if producer is not None and isinstance(producer.op, kind) else None

    def exclusive_producer(self, kind: Kinds) -> Operator | None:
        """In a rewrite: the producer, if nothing else needs this array, so that merging does no work twice."""
        return self.made_by(kind) if self.readers <= 0 else None

    def __add__(self, other: Any) -> Array:
        return active_builder.get().add(self, other)

    def __radd__(self, other: Any) -> Array:
        return active_builder.get().add(other, self)

    def __sub__(self, other: Any) -> Array:
        return active_builder.get().sub(self, other)

    def __rsub__(self, other: Any) -> Array:
        return active_builder.get().sub(other, self)

    def __mul__(self, other: Any) -> Array:
        return active_builder.get().mul(self, other)

    def __rmul__(self, other: Any) -> Array:
        return active_builder.get().mul(other, self)

    def __truediv__(self, other: Any) -> Array:
        return active_builder.get().div(self, other)

    def __rtruediv__(self, other: Any) -> Array:
        return active_builder.get().div(other, self)

    def __floordiv__(self, other: Any) -> Array:
        return active_builder.get().floor_div(self, other)

    def __mod__(self, other: Any) -> Array:
        return active_builder.get().floor_mod(self, other)

    def __neg__(self) -> Array:
        return active_builder.get().neg(self)

    # `==` stays identity, so that arrays can be keys: use `b.equal`.
    def __lt__(self, other: Any) -> Array:
        return active_builder.get().less(self, other)

    def __le__(self, other: Any) -> Array:
        return active_builder.get().less_equal(self, other)

    def __gt__(self, other: Any) -> Array:
        return active_builder.get().less(other, self)

    def __ge__(self, other: Any) -> Array:
        return active_builder.get().less_equal(other, self)

    def __and__(self, other: Any) -> Array:
        return active_builder.get().logical_and(self, other)

    def __or__(self, other: Any) -> Array:
        return active_builder.get().logical_or(self, other)

    def __invert__(self) -> Array:
        return active_builder.get().logical_not(self)

    __array_ufunc__ = None  # makes `ndarray * Array` come here


class Operator:
    """One use of an op. `source` is the TensorFlow node that it came from."""

    __slots__ = ("op", "inputs", "outputs", "source")

    def __init__(self, op: Op, inputs: Sequence[Array], outputs: Sequence[Array], source: str) -> None:
        self.op: Any = op
        self.inputs = inputs
        self.outputs = outputs
        self.source = source
        for output in outputs:
            output.producer = self

    def __repr__(self) -> str:
        return f"{self.op}{tuple(self.inputs)} -> {', '.join(map(repr, self.outputs))}  # {self.source}"


class Graph:
    """Operators in an order that can run. Everything it reads is an input, a constant or made inside."""

    __slots__ = ("inputs", "outputs", "operators")

    def __init__(self, inputs: Sequence[Array], outputs: Sequence[Array], operators: list[Operator]) -> None:
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.operators = operators

    def walk(self) -> Iterator[Operator]:
        """Every operator, those of subgraphs included."""
        for operator in self.operators:
            yield operator
            for subgraph in operator.op.subgraphs:
                yield from subgraph.walk()

    def __str__(self) -> str:
        numbers: dict[Array, int] = {}

        def labels(arrays: Sequence[Array]) -> str:
            return ", ".join(
                str(a.value.tolist())
                if a.constant and a.static_size() <= 8
                else f"%{numbers.setdefault(a, len(numbers))}:{a}"
                for a in arrays
            )

        lines = [f"graph({labels(self.inputs)}):"]
        for operator in self.operators:
            lines.append(f"  {labels(operator.outputs)} = {operator.op} {labels(operator.inputs)}  # {operator.source}")
            lines += [f"    {line}" for subgraph in operator.op.subgraphs for line in str(subgraph).splitlines()]
        return "\n".join([*lines, f"  return {labels(self.outputs)}"])


class Signature(NamedTuple):
    """An entry point, with the user's names for its graph's inputs and outputs."""

    key: str
    graph: Graph
    input_names: list[str]
    output_names: list[str]


Model: TypeAlias = "list[Signature]"
