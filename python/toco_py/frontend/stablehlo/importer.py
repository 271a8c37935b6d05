"""Sends each operation of a module to its converter, and inlines functions."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.stablehlo.bytecode.cursor import damaged
from toco_py.frontend.stablehlo.bytecode.operations import Module, Operation, Region
from toco_py.frontend.stablehlo.bytecode.reader import read_module
from toco_py.frontend.stablehlo.bytecode.tables import TOKEN
from toco_py.frontend.stablehlo.converter_map import Converter, find_converter
from toco_py.frontend.stablehlo.values import Broadcast, Value, whole
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder

# What a converter raises when a damaged module hands it operands or attributes that XLA would not accept either.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError)
MAX_CALL_DEPTH = 64  # of functions and regions
MAX_OPERATIONS = 2_000_000  # once every call is inlined


def call_module(b: Builder, data: bytes, arguments: Sequence[Array], platforms: Sequence[str] = ()) -> list[Array]:
    """The results of a serialised module's `main`. Of several platforms, the CPU's program is taken."""
    module = read_module(data)
    importer = Importer(b, module)
    main = importer.function("main")
    if len(platforms) > 1:
        names = [name.upper() for name in platforms]
        index = names.index("CPU") if "CPU" in names else 0
        arguments = [b.constant(index, module.tables.tensor_type(main.parameter_types[0]).dtype), *arguments]
    if len(arguments) != len(main.parameters):
        raise Invalid(f"the module takes {len(main.parameters)} arguments, not {len(arguments)}")
    for x, kind in zip(arguments, map(module.tables.tensor_type, main.parameter_types)):
        if x.dtype != kind.dtype or not _fits(x.shape, kind.shape):
            wanted = dims.show("?" if size is None else size for size in kind.shape)
            raise Invalid(
                f"the module was exported for {dtypes.name(kind.dtype)}{wanted}, not {x}. For another size, export it"
                " again with that size, or with a symbolic one"
            )
    return [whole(b, y) for y in importer.run(main, arguments, {})]


def _fits(shape: dims.Shape, declared: Sequence[int | None]) -> bool:
    return len(shape) == len(declared) and all(n is None or dims.may_equal(size, n) for size, n in zip(shape, declared))


class Node:
    """An operation as its converter sees it, with the values that its regions may read."""

    __slots__ = ("op", "importer", "values")

    def __init__(self, op: Operation, importer: Importer, values: dict[int, Value]) -> None:
        self.op, self.importer, self.values = op, importer, values

    @property
    def dtype(self) -> dtypes.DType:
        return self.op.result_type().dtype

    @property
    def shape(self) -> list[int]:
        """Of the result, for the ops that take no operand for it."""
        declared = self.op.result_type().shape
        sizes = [size for size in declared if size is not None]
        if len(sizes) != len(declared):
            raise damaged("a result has an open size that nothing gives")
        return sizes

    @property
    def target(self) -> str:
        """The name of a composite or a custom call, as the converter map has it."""
        return "@" + self.op.get("name" if self.op.name == "composite" else "call_target_name", str)

    def setting(self, name: str) -> int:
        """An integer in the configuration of a custom call."""
        settings = self.op.attribute("mhlo.backend_config") or self.op.attribute("backend_config")
        value = settings.get(name) if isinstance(settings, dict) else None
        if not isinstance(value, int):
            raise damaged(f"the setting {name!r} is missing")
        return value

    def run(self, region: Region, *arguments: Value) -> list[Array]:
        return [whole(self.importer.b, y) for y in self.importer.run(region, arguments, self.values)]

    def map(self, region: Region, *arguments: Array) -> list[Array]:
        """A region that is written for scalars, applied to each element of the arguments."""
        importer = self.importer
        was_mapping, importer.is_mapping = importer.is_mapping, True
        try:
            return self.run(region, *arguments)
        finally:
            importer.is_mapping = was_mapping


class Importer:
    def __init__(self, b: Builder, module: Module) -> None:
        self.b, self.module = b, module
        self.is_mapping = False  # arrays stand for the scalars that the types declare
        self.bounds: dict[Array, tuple[int, dims.Dim]] = {}  # the least and greatest values of loop counters
        self._prefix = b.source
        self._converters: dict[str, Converter | None] = {}
        self._sources: dict[int, str] = {}
        self._depth, self._operations_left = 0, MAX_OPERATIONS
        self._error: Exception | None = None  # the one that names its operation already

    def function(self, name: str) -> Region:
        if name not in self.module.functions:
            raise damaged(f"it has no function {name!r:.80}")
        return self.module.functions[name]

    def run(self, region: Region, arguments: Sequence[Value], values: dict[int, Value]) -> list[Value]:
        """`values` holds those of the enclosing regions, and gains this one's."""
        if len(arguments) != len(region.parameters):
            raise damaged(f"a region takes {len(region.parameters)} arguments, not {len(arguments)}")
        if self._depth >= MAX_CALL_DEPTH:
            raise Unsupported(f"functions and regions nest more than {MAX_CALL_DEPTH} deep")
        self._operations_left -= len(region.operations) + 1
        if self._operations_left < 0:
            raise Unsupported(f"the module has more than {MAX_OPERATIONS} operations when its functions are inlined")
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

    def _convert_or_explain(self, operation: Operation, values: dict[int, Value]) -> None:
        try:
            self._convert(operation, values)
        except (Unsupported, Invalid, *MALFORMED) as error:
            if error is self._error:
                raise
            problem = error if isinstance(error, Unsupported | Invalid) else damaged("operands or attributes misfit")
            name, line = self.module.tables.location(operation.location)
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
        b.source = self._sources.get(operation.location) or self._source(operation.location)
        operands = [values[value] for value in operation.operands]
        if not converter.takes_broadcasts:
            operands = [whole(b, x) for x in operands]
        result = converter.function(b, Node(operation, self, values), *operands)
        results = [result] if isinstance(result, Array | Broadcast) else result
        if len(results) != len(operation.results):
            raise damaged(f"it declares {len(operation.results)} results, but gives {len(results)}")
        if not self.is_mapping and "." not in operation.name:  # other dialects have types of their own
            for index, y in enumerate(results):
                self._check(y, operation, index)
        values.update(zip(operation.results, results))

    def converter(self, name: str) -> Converter | None:
        if name not in self._converters:
            self._converters[name] = find_converter(name)
        return self._converters[name]

    def _check(self, y: Value, operation: Operation, index: int) -> None:
        kind = operation.result_type(index)
        if isinstance(y, Array) and (y.dtype, y.shape) != kind and kind is not TOKEN:
            if y.dtype != kind.dtype or not _fits(y.shape, kind.shape):
                raise damaged(f"it gives {y}, which is not the type that it declares")
            self.b.refine(y, kind.shape)

    def _source(self, location: int) -> str:
        """What messages, reports and --keep_float call the operators of one place in the JAX program."""
        name, line = self.module.tables.location(location)
        source = self._sources[location] = self._prefix + f"/{name}" * bool(name) + f" ({line})" * bool(line)
        return source
