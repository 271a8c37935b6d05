"""Variables and lookup tables: where their first values come from, and which of them the model changes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from toco_py.errors import ConversionError, Unsupported, did_you_mean
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import Handle
from toco_py.frontend.tensorflow.state import initializers
from toco_py.frontend.tensorflow.state.ref_variables import with_explicit_reads
from toco_py.frontend.tensorflow.state.restore_map import SavedTensor, object_keys, restore_map
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.state import AssignVariable, ReadVariable, Variable

if TYPE_CHECKING:
    from toco_py.decompositions.lookup import Table
    from toco_py.frontend.tensorflow.graph.source import Source

T = TypeVar("T")
H = TypeVar("H", bound="ResourceHandle")
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared name of resources that share nothing


class ResourceHandle(Handle):
    """What a resource tensor holds while the graph is imported."""

    def __init__(self, resources: Resources, node: Node, name: str) -> None:
        self.resources, self.node, self.name = resources, node, name

    def __repr__(self) -> str:
        return f"resource {self.name!r}"


class TableHandle(ResourceHandle):
    """`contents` is what the table holds when the model has been loaded. Changing it makes it state."""

    contents: Table | None = None
    unused_keys: Sequence[Array] = ()  # what a dense table keeps in its empty and its deleted buckets

    @functools.cached_property
    def variables(self) -> list[VariableHandle]:
        """The keys and the values."""
        assert self.contents
        variables = [VariableHandle(self.resources, self.node, f"{self.name}/{part}") for part in ("keys", "values")]
        for variable, initial in zip(variables, (self.contents.keys, self.contents.values)):
            variable.initial_value, self.resources.handles[self, variable.name] = initial, variable
        return variables


class VariableHandle(ResourceHandle):
    """Reads as a constant until an assignment shows that it is state."""

    initial_value: Array | None = None
    state: Variable | None = None
    is_from_initializer = False  # the value is an initialiser's, in a graph whose checkpoint we do not have

    def initial(self) -> Array:
        self.resources.initialize(self)
        if self.initial_value is None:
            self.initial_value = self._restored() or self._from_initializer()
        return self.initial_value

    def read(self, b: Builder) -> Array:
        return b.emit(ReadVariable(self.state)) if self.state else self.initial()

    def assign(self, b: Builder, value: Array) -> None:
        if self.resources.initializing:
            if not value.is_constant:
                raise Unsupported(f"the first value of the variable {self.name!r} is not a constant")
            self.initial_value = value
            return
        initial = self.initial()
        if value is initial and not self.state and not self.is_from_initializer:
            return  # Keras on JAX writes every statistic back as it read it
        if value.rank != initial.rank:
            raise Unsupported(f"the variable {self.name!r} changes its rank, from {initial} to {value}")
        declared = self.node.shape_attr("shape") or [None] * value.rank
        shape = tuple(
            size if type(size) is int and (size == new or (fixed is not None and type(new) is not int)) else None
            for size, new, fixed in zip(self.state.shape if self.state else initial.shape, value.shape, declared)
        )
        if self.state is None or self.state.shape != shape:
            self.state = Variable(self.name, initial, shape)
            self.resources.is_stable = False
        b.apply(AssignVariable(self.state), [value])

    def _restored(self) -> Array | None:
        restored = self.resources.restored(self)
        if not restored:
            return None
        value, dtype, shape = restored[0], self.node.dtype("dtype"), self.node.shape_attr("shape")
        is_unshaped = shape is None or (not shape and self.node.proto.op == "Variable")
        fits = is_unshaped or dims.compatible(value.shape, [dims.fresh() if n is None else n for n in shape or ()])
        if not fits or not (value.dtype == dtype or (dtypes.is_float(value.dtype) and dtypes.is_float(dtype))):
            expected = dtypes.name(dtype) + dims.show("?" if size is None else size for size in shape or ())
            raise Unsupported(f"the variable {self.name!r} is {expected}, but {value} in the checkpoint; pass its own")
        return Builder().cast(value, dtype)

    def _from_initializer(self) -> Array:
        """State starts as its initialiser says. `Resources.until_stable` refuses this for a weight."""
        target = initializers.of_variable(self.resources.source, self.name)
        if target and not self.resources.initializing and self.resources.run(self.node, target) is None:
            self.is_from_initializer = True
        if self.initial_value is None:
            raise self.resources.no_value(self)
        return self.initial_value


class Resources:
    """The resources of one model, which its signatures share. Get them with `source.cached(Resources)`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.handles: dict[object, ResourceHandle] = {}
        self.initializing = False
        self.is_stable = True
        self.failures: dict[str, ConversionError] | None = None  # by the nodes that a failed initialiser needs

    def handle(self, kind: type[H], node: Node, name: str) -> H:
        """TensorFlow 1 joins nodes that have one shared name. TensorFlow 2 loads one object for each node."""
        shared = node.attr("shared_name", "")
        is_shared = shared not in ("", ANONYMOUS) and not self.source.meta_graph.HasField("object_graph_def")
        key = (kind, node.attr("container", ""), shared if is_shared else name)
        if key not in self.handles:
            self.handles[key] = kind(self, node, name)
        handle = self.handles[key]
        assert isinstance(handle, kind)
        return handle

    def variables(self) -> Iterator[VariableHandle]:
        return (handle for handle in self.handles.values() if isinstance(handle, VariableHandle))

    def until_stable(self, attempt: Callable[[], T]) -> T:
        """Repeat an import until it has read no variable as a constant that it also assigned."""
        for variable in self.variables():
            variable.state = None
        while True:
            self.is_stable = True
            try:
                result = attempt()
            except ConversionError:
                if self.is_stable:
                    raise
            if self.is_stable:
                break
        for variable in self.variables():
            if variable.is_from_initializer and not variable.state:
                error = self.no_value(variable)
                raise ConversionError(f"{error}.", [variable.name])
        return result

    @functools.cached_property
    def _saved(self) -> dict[str, list[list[SavedTensor]]]:
        return restore_map(self.source)

    @functools.cached_property
    def _object_keys(self) -> dict[str, str]:
        return object_keys(self.source)

    def restored(self, handle: ResourceHandle) -> list[Array]:
        """What the checkpoint holds for a resource: nothing, a variable's value, or a table's keys and values."""
        checkpoint = self.source.checkpoint
        if checkpoint is None:
            return []
        choices = self._saved.get(handle.name, [])
        if isinstance(handle, VariableHandle):  # a graph may have several savers, or none
            by_name = [[SavedTensor(handle.name)], [SavedTensor(handle.node.attr("shared_name", ""))]]
            has_saver = self.source.meta_graph.HasField("saver_def")
            choices = choices + by_name if has_saver else by_name + choices
        for saved in choices:
            if all(part.key in checkpoint.index for part in saved):
                return [checkpoint.read(*part) for part in saved]
        if handle.name in self._object_keys:
            return [checkpoint.read(self._object_keys[handle.name])]
        return [checkpoint.read(*part) for part in self._saved.get(handle.name, [[]])[0]]  # names what is missing

    def initialize(self, handle: ResourceHandle) -> None:
        """Do what loading the model does after the checkpoint is restored. Only a failure that matters is raised."""
        if self.failures is None:
            self.failures = {}
            for target in initializers.on_load(self.source):
                if error := self.run(handle.node, target):
                    self.failures |= dict.fromkeys(initializers.needs(self.source, target), error)
        if self.failures and not self.initializing and handle.name in self.failures:
            raise self.failures[handle.name]

    def run(self, user: Node, target: str) -> ConversionError | None:
        """Run an initialiser, on behalf of a node that is being converted."""
        self.initializing = True
        try:
            with Builder() as b:
                feeds = initializers.asset_feeds(self.source, b)
                graph = with_explicit_reads(self.source, [target], feeds)
                user.importer.run_initializer(graph, b, feeds, target)
        except ConversionError as error:
            return error
        finally:
            self.initializing = False
        return None

    def no_value(self, variable: VariableHandle) -> Unsupported:
        source, name = self.source, variable.name
        if source.checkpoint:
            where = f"the checkpoint {source.checkpoint.prefix} does not hold the variable {name!r}."
            return Unsupported(f"{where}{did_you_mean(name, source.checkpoint.index)} Pass the graph's own checkpoint")
        if source.kind == "SavedModel":
            missing = f"the variable {name!r} has no value: variables/variables.index is not beside saved_model.pb"
            return Unsupported(f"{missing}. Pass the whole SavedModel folder")
        return Unsupported(
            f"the graph is not frozen: the variable {name!r} has no value. Pass --checkpoint, or freeze it"
        )
