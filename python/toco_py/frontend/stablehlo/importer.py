"""Sends each operation of a module to its converter, and inlines functions."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.stablehlo.bytecode.cursor import damaged
from toco_py.frontend.stablehlo.bytecode.operations import MAX_CALL_DEPTH, MAX_OPERATIONS, Module, Operation, Region
from toco_py.frontend.stablehlo.bytecode.tables import TOKEN
from toco_py.frontend.stablehlo.converter_map import Converter, find_converter
from toco_py.frontend.stablehlo.counters import Counters
from toco_py.frontend.stablehlo.values import Broadcast, Value, compact, computed_as, elementwise, whole
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import OptionalRounding

# What a converter raises when a damaged module hands it operands or attributes that XLA would not accept either.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError)


def fits(shape: dims.Shape, declared: Sequence[int | None]) -> bool:
    return len(shape) == len(declared) and all(n is None or dims.may_equal(size, n) for size, n in zip(shape, declared))


class Node:
    """An operation as its converter sees it, with the values that its regions may read."""

    __slots__ = ("op", "importer", "values")

    def __init__(self, op: Operation, importer: Importer, values: dict[int, Value]) -> None:
        self.op, self.importer, self.values = op, importer, values

    @property
    def dtype(self) -> dtypes.DType:
        return self.dtype_of(0)

    def dtype_of(self, result: int) -> dtypes.DType:
        return computed_as(self.op.result_type(result).dtype)

    def operand_dtype(self, index: int) -> dtypes.DType:
        """As the module declares it."""
        return self.importer.module.type_of(self.op.operands[index]).dtype

    @property
    def shape(self) -> list[int]:
        """Of the result, for the ops that take no operand for it."""
        declared = self.op.result_type().shape
        sizes = [size for size in declared if size is not None]
        if len(sizes) != len(declared):
            raise damaged("a result has an open size that nothing gives")
        return sizes

    @property
    def is_empty(self) -> bool:
        """Whether the result is a static tensor without elements, as when a window is larger than its data."""
        declared = self.op.result_type().shape
        return 0 in declared and None not in declared

    def setting(self, name: str) -> int:
        """An integer in the configuration of a custom call."""
        settings = self.op.attribute("mhlo.backend_config") or self.op.attribute("backend_config")
        value = settings.get(name) if isinstance(settings, dict) else None
        if not isinstance(value, int):
            raise damaged(f"the setting {name!r} is missing")
        return value

    def run(self, region: Region, *arguments: Value) -> list[Array]:
        return [whole(self.importer.b, y) for y in self.importer.run(region, arguments, self.values)]

    def call(self, function: str, arguments: Sequence[Value]) -> list[Value]:
        """A function serves many places, so its operators are named after the place of the call."""
        importer = self.importer
        outer, importer.caller = importer.caller, importer.place(self.op)
        try:
            return importer.run(importer.module.function(function), arguments, {})
        finally:
            importer.caller = outer

    def require_tensors(self) -> None:
        if self.importer.is_mapping:
            raise Unsupported("a reduction, scatter or sort has a loop or a conditional inside; use jnp.where there")

    def map(self, region: Region, *arguments: Array) -> list[Array]:
        """A region that is written for scalars, applied to each element of the arguments."""
        importer = self.importer
        was_mapping, importer.is_mapping = importer.is_mapping, True
        try:
            return self.run(region, *arguments)
        finally:
            importer.is_mapping = was_mapping


class Importer:
    def __init__(self, b: Builder, module: Module, weights: Callable[[np.ndarray], Array]) -> None:
        self.b, self.module, self.weights = b, module, weights
        self.is_mapping = False  # arrays stand for the scalars that the types declare
        self.counters = Counters()
        self.caller = ("", "")  # the `place` of the call that is being inlined
        self.named: set[Array] = set()
        self.operations_done = 0
        self._prefix = b.source
        self._converters: dict[str, Converter | None] = {}
        self._label_counts: collections.Counter[str] = collections.Counter()
        self._depth = 0
        self._error: Exception | None = None  # the one that names its operation already

    def run(self, region: Region, arguments: Sequence[Value], values: dict[int, Value]) -> list[Value]:
        """`values` holds those of the enclosing regions, and gains this one's."""
        if len(arguments) != len(region.parameters):
            raise damaged(f"a region takes {len(region.parameters)} arguments, not {len(arguments)}")
        if self._depth >= MAX_CALL_DEPTH:
            raise Unsupported(f"functions and regions nest more than {MAX_CALL_DEPTH} deep")
        self.operations_done += len(region.operations) + 1
        if self.operations_done > 2 * MAX_OPERATIONS:  # a region may be traced many times
            raise Unsupported(f"the module would take more than {MAX_OPERATIONS} operations")
        values.update(zip(region.parameters, arguments))
        source = self.b.source
        self._depth += 1
        try:
            for operation in region.operations:
                self._convert_or_explain(operation, values)
        finally:
            self._depth -= 1
            self.b.source = source
        if not all(value in values for value in region.results):
            raise damaged("a region returns a value that nothing makes")
        return [values[value] for value in region.results]

    def place(self, operation: Operation) -> tuple[str, str]:
        """JAX's name for the operation, such as "Dense_0/dot_general", and its "file:line". Either may be empty."""
        location, (outer, line) = self.module.tables.location(operation.location), self.caller
        return f"{outer}/{location.name}".strip("/"), location.own_line or line or location.line

    def _convert_or_explain(self, operation: Operation, values: dict[int, Value]) -> None:
        try:
            self._convert(operation, values)
        except (Unsupported, Invalid, *MALFORMED) as error:
            if error is self._error:
                raise
            problem = error if isinstance(error, Unsupported | Invalid) else damaged("operands or attributes misfit")
            name, line = self.place(operation)
            place = f" in {name!r}" * bool(name) + f" at {line}" * bool(line)
            self._error = type(problem)(f"StableHLO {operation.name}{place}: {problem}")
            raise self._error from error

    def _convert(self, operation: Operation, values: dict[int, Value]) -> None:
        b, converter = self.b, self.converter(operation.name)
        if converter is None:
            if operation.name.startswith("vhlo."):
                raise Unsupported(
                    f"the op is newer than toco-py (the module is from {self.module.producer_name!r}); upgrade toco-py,"
                    " or export with an older JAX"
                )
            raise Unsupported("toco-py has no converter for this op; export the model for inference, on one device")
        label = self._label(operation)
        count = self._label_counts[label]
        b.source = source = f"{label} #{count + 1}" if count else label
        operands = [values[value] for value in operation.operands]
        if not converter.takes_broadcasts:
            operands = [whole(b, x) for x in operands]
        result = converter.function(b, Node(operation, self, values), *operands)
        results = [result] if isinstance(result, Array | Broadcast) else result
        if len(results) != len(operation.results):
            raise damaged(f"it declares {len(operation.results)} results, but gives {len(results)}")
        if not self.is_mapping and "." not in operation.name:  # other dialects have types of their own
            results = [self._as_declared(y, operation, index) for index, y in enumerate(results)]
        if results and not (y := compact(results[0])).name and y.producer:
            y.name = source if self._label_counts[label] == count else f"{label} #{self._label_counts[label] + 1}"
            self._label_counts[label] += 1
            self.named.add(y)
        values.update(zip(operation.results, results))

    def converter(self, name: str) -> Converter | None:
        if name not in self._converters:
            self._converters[name] = find_converter(name)
        return self._converters[name]

    def _as_declared(self, y: Value, operation: Operation, index: int) -> Value:
        kind = operation.result_type(index)
        if kind is TOKEN or (isinstance(y, Array) and y.type == kind):
            return y
        dtype = compact(y).dtype
        if dtype != computed_as(kind.dtype) or (isinstance(y, Array) and not fits(y.shape, kind.shape)):
            raise damaged(f"it gives {compact(y)}, which is not the type that it declares")
        if isinstance(y, Array):
            self.b.refine(y, kind.shape)
        producer = compact(y).producer
        if dtype == kind.dtype or producer is None or producer.op.moves or type(producer.op) is OptionalRounding:
            return y
        return elementwise(lambda x: self.b.emit(OptionalRounding(kind.dtype), x), [y])

    def _label(self, operation: Operation) -> str:
        """What messages, reports and --keep_float call the operation's operators."""
        name, line = self.place(operation)
        return f"{self._prefix}/{name or operation.name}" + f" ({line})" * bool(line)
