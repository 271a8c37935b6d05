"""The calling convention of an exported module: its platforms, and the types and open sizes of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.stablehlo import patterns
from toco_py.frontend.stablehlo.bytecode.operations import MAX_OPERATIONS, Module, Region
from toco_py.frontend.stablehlo.importer import Importer, fits
from toco_py.frontend.stablehlo.values import computed_as, whole
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


def call_module(
    b: Builder,
    module: Module,
    arguments: Sequence[Array],
    platforms: Sequence[str],
    weights: Callable[[np.ndarray], Array],
) -> list[Array]:
    """The results of `main`. Of several platforms, the CPU's program is taken. `weights` makes a large constant."""
    main = module.function("main")
    if module.inlined_size(main) > MAX_OPERATIONS:
        raise Unsupported(f"the module has more than {MAX_OPERATIONS} operations when its functions are inlined")
    types = [module.tables.tensor_type(index) for index in main.parameter_types]
    if len(platforms) > 1:
        names = [name.upper() for name in platforms]
        arguments = [b.constant(names.index("CPU") if "CPU" in names else 0, types[0].dtype), *arguments]
    if len(arguments) != len(types):
        raise Invalid(f"the module takes {len(types)} arguments, not {len(arguments)}")
    for x, kind in zip(arguments, types):
        if x.dtype != kind.dtype or not fits(x.shape, kind.shape):
            wanted = dims.show("?" if size is None else size for size in kind.shape)
            raise Invalid(
                f"the module was exported for {dtypes.name(kind.dtype)}{wanted}, not {x}. For another size, export it"
                " again with that size, or with a symbolic one"
            )
    if not b.in_subgraph:  # a branch that never runs proves nothing
        _share_open_sizes(module, main, arguments)
    importer = Importer(b, module, weights)
    widened = [b.cast(x, computed_as(x.dtype)) for x in arguments]
    given = {(x, original.dtype): original for x, original in zip(widened, arguments)}
    values = [whole(b, y) for y in importer.run(main, widened, {})]
    declared = [module.type_of(value).dtype for value in main.results]
    results = [given.get((y, dtype)) or b.cast(y, dtype) for y, dtype in zip(values, declared)]
    for y in importer.named.intersection(results):
        y.name = ""  # it takes the name of TensorFlow's tensor
    return results


def _share_open_sizes(module: Module, main: Region, arguments: Sequence[Array]) -> None:
    """Sizes that the module requires to be equal get one symbol, so that nothing is broadcast from one to another."""
    for (at, axis), (other_at, other_axis) in _equal_axes(module, main):
        x, size = arguments[at], arguments[other_at].shape[other_axis]
        if isinstance(size, dims.Symbol) and isinstance(x.shape[axis], dims.Symbol):
            x.shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])


def _equal_axes(module: Module, main: Region) -> Iterator[list[tuple[int, int]]]:
    """Pairs of (argument, axis), from the assertions that JAX puts first."""
    for operation in main.operations:
        test = module.producers.get(operation.operands[0]) if operation.target == "@shape_assertion" else None
        if test and patterns.op_name(test) == "EQ":
            sizes = [module.producers.get(value) for value in test.operands]
            axes = [
                (main.parameters.index(size.operands[0]), size.integer("dimension"))
                for size in sizes
                if size and size.name == "get_dimension_size" and size.operands[0] in main.parameters
            ]
            if len(axes) == 2:
                yield axes
