"""Writes the TFLite file: first everything but the large constants, laid out from shapes; then those, one at a time."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from toco_py.errors import ConversionError, listed
from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Graph, Model, Quantization
from toco_py.targets.tflite import versions
from toco_py.targets.tflite.buffers import SMALL_BYTES, byte_size, first_copies
from toco_py.targets.tflite.gpu import avoid_gpu_faults
from toco_py.targets.tflite.packer import ALIGNMENT, Packer
from toco_py.targets.tflite.sharing import protect_shared_tensors
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin
from toco_py.third_party.tflite_schema import BuiltinOperator, BuiltinOptions, TensorType

MAX_INLINE_BYTES = 2**31 - 2**28  # a FlatBuffer ends at 2 GiB; past this, buffers are addressed by file offset
RESOURCE = np.dtype([("resource", np.int32)])  # the type of a handle to a variable or a table


def tensor_type(dtype: dtypes.DType) -> int:
    return TensorType["RESOURCE" if dtype == RESOURCE else dtypes.name(dtype).upper()]


def write(model: Model, files: Sequence[BinaryIO]) -> int:
    """Returns the number of operators in the file."""
    writer = ModelWriter(model)
    writer.write(files[0])
    return sum(len(subgraph.steps) for subgraph in writer.subgraphs)


class ModelWriter:
    def __init__(self, model: Model) -> None:
        self.signatures = model
        self.reordered: dict[object, Array] = {}
        self.shared: dict[object, Any] = {}  # for kernels that keep something for the whole file
        self.subgraphs = [Subgraph(self, signature.graph, signature.key) for signature in model]
        for subgraph, signature in zip(self.subgraphs, model):
            subgraph.add_operators(signature.graph.operators)
            subgraph.name_ends(signature.input_names, signature.output_names)
        avoid_gpu_faults(self.subgraphs)
        for subgraph in self.subgraphs:
            protect_shared_tensors(subgraph)

    def add_subgraph(self, graph: Graph, name: str) -> tuple[int, Subgraph]:
        index, subgraph = len(self.subgraphs), Subgraph(self, graph, name)
        self.subgraphs.append(subgraph)
        subgraph.add_operators(graph.operators)
        return index, subgraph

    @functools.cached_property
    def first_copies(self) -> dict[Constant, Array]:
        read = (x for subgraph in self.subgraphs for builtin, _ in subgraph.steps for x in builtin.inputs if x)
        return first_copies([*read, *(y for subgraph in self.subgraphs for y in subgraph.outputs)])

    @property
    def uses_offsets(self) -> bool:
        """Whether the weights are too large to lie inside the FlatBuffer."""
        return sum(byte_size(x) + ALIGNMENT for x in set(self.first_copies.values())) > MAX_INLINE_BYTES

    def write(self, file: BinaryIO) -> None:
        # The tables' length does not depend on the offsets in them.
        layout = _Layout(self, len(_Layout(self, 0).tables) if self.uses_offsets else None)
        file.write(layout.tables)
        written = 0
        for constant, start, size in layout.large:
            file.write(bytes(start - written - 4) + (size & 0xFFFFFFFF).to_bytes(4, "little"))
            for chunk in constant.chunks():
                file.write(chunk.data)
            written = start + size
        file.write(bytes(layout.end - written))


class _Layout:
    """The packed tables, and where each large constant lies after them."""

    def __init__(self, model: ModelWriter, outside_from: int | None) -> None:
        self.packer = packer = Packer()
        self.outside_from, self.first_copies = outside_from, model.first_copies
        self.oldest_runtime = versions.OLDEST_RUNTIME if outside_from is None else versions.FIRST_WITH_BUFFER_OFFSETS
        self.large: list[tuple[Constant, int, int]] = []
        self.end = 0
        self.buffers = [packer.table("Buffer")]  # the first is never read
        self._buffer_indices: dict[object, int] = {}
        self._options: dict[object, int] = {}
        self._types: dict[dtypes.DType, int] = {}
        self._names = {name for subgraph in model.subgraphs for name in subgraph.names.values()}
        self.codes: dict[tuple[str, int, str], int] = {}
        indices: list[dict[Array, int]] = [{} for _ in model.subgraphs]
        subgraphs = [self.subgraph(subgraph, tensors) for subgraph, tensors in zip(model.subgraphs, indices)]
        signatures = [
            packer.table(
                "SignatureDef",
                inputs=self.tensor_map(signature.input_names, [indices[at][x] for x in model.subgraphs[at].inputs]),
                outputs=self.tensor_map(signature.output_names, [indices[at][x] for x in model.subgraphs[at].outputs]),
                signature_key=packer.string(signature.key),
                subgraph_index=at,
            )
            for at, signature in enumerate(model.signatures)
        ]
        root = packer.table(
            "Model",
            version=3,
            operator_codes=packer.tables([self.operator_code(*code) for code in self.codes]),
            subgraphs=packer.tables(subgraphs),
            description=packer.string("toco-py"),
            metadata=packer.tables(self.metadata()),
            buffers=packer.tables(self.buffers),
            signature_defs=packer.tables(signatures),
        )
        self.tables = packer.finish(root, b"TFL3")
        self.end += ALIGNMENT if self.large else 0  # XNNPACK may read a little past a tensor

    def metadata(self) -> list[int]:
        entries = {"min_runtime_version": ".".join(map(str, self.oldest_runtime)).encode().ljust(16, b"\0")}
        if self.outside_from is not None:
            entries["buffer_location"] = b"outside flatbuffers"
        packer = self.packer
        return [
            packer.table("Metadata", name=packer.string(k), buffer=self.small_buffer(v)) for k, v in entries.items()
        ]

    def tensor_map(self, names: Sequence[str], indices: Sequence[int]) -> int:
        packer, unique = self.packer, dict(zip(names, indices))
        return packer.tables(
            [packer.table("TensorMap", name=packer.string(k), tensor_index=v) for k, v in unique.items()]
        )

    def operator_code(self, code: str, version: int, custom_name: str) -> int:
        number, named = BuiltinOperator[code], {"custom_code": self.packer.string(custom_name)} if custom_name else {}
        return self.packer.table(
            "OperatorCode", version=version, builtin_code=number, **named, deprecated_builtin_code=min(number, 127)
        )

    def subgraph(self, subgraph: Subgraph, indices: dict[Array, int]) -> int:
        packer = self.packer

        def numbered(arrays: Sequence[Array | None]) -> int:
            return packer.ints([-1 if x is None else indices.setdefault(x, len(indices)) for x in arrays])

        inputs = numbered(subgraph.inputs)
        operators = [
            self.operator(builtin, outputs, numbered(builtin.inputs), numbered(outputs))
            for builtin, outputs in subgraph.steps
        ]
        outputs = numbered(subgraph.outputs)
        tensors = [
            self.tensor(x, subgraph.names.get(x) or self.unique_name(x), x in subgraph.variables) for x in indices
        ]
        return packer.table(
            "SubGraph",
            tensors=packer.tables(tensors),
            inputs=inputs,
            outputs=outputs,
            operators=packer.tables(operators),
            name=packer.string(subgraph.name),
        )

    def operator(self, builtin: Builtin, arrays: Sequence[Array], inputs: int, outputs: int) -> int:
        packer = self.packer
        code = (builtin.code, versions.operator_version(builtin, arrays), builtin.custom[0] if builtin.custom else "")
        self.oldest_runtime = max(self.oldest_runtime, versions.first_correct_runtime(builtin, code[1]))
        fields = {"opcode_index": self.codes.setdefault(code, len(self.codes)), "inputs": inputs, "outputs": outputs}
        if builtin.custom:
            fields["custom_options"] = packer.vector(builtin.custom[1], len(builtin.custom[1]), ALIGNMENT)
        elif builtin.table:
            key = (builtin.table, *builtin.options.items())
            if key not in self._options:
                self._options[key] = self.options_table(builtin, arrays)
            fields["builtin_options"], fields["builtin_options_type"] = (
                self._options[key],
                BuiltinOptions[builtin.table],
            )
        return packer.table("Operator", **fields)

    def options_table(self, builtin: Builtin, outputs: Sequence[Array]) -> int:
        try:
            return self.packer.table(builtin.table, **{k: self.option(v) for k, v in builtin.options.items()})
        except (struct.error, OverflowError) as error:
            nodes = [y.producer.source for y in outputs if y.producer][:1]
            raise ConversionError(f"node {listed(nodes)} has an attribute too large for TFLite.", nodes) from error

    def option(self, value: Any) -> Any:
        """A tuple is a vector of ints."""
        return (
            self.packer.ints(value)
            if type(value) is tuple
            else self.packer.string(value)
            if type(value) is str
            else value
        )

    def unique_name(self, x: Array) -> str:
        """The format allows repeats, but tools such as ai-edge-quantizer do not."""
        name = x.name
        while not name or name in self._names:
            name = f"{name or (x.producer.source if x.producer else '')};{len(self._names)}"
        self._names.add(name)
        return name

    def tensor(self, x: Array, name: str, is_variable: bool) -> int:
        packer = self.packer
        signature = [size if type(size) is int else -1 for size in x.shape]
        if max(signature, default=0) > dtypes.INT32_MAX:
            raise ConversionError(f"{name!r} of {x} is too large for TFLite.", [name])
        if -1 in signature:
            fields = {
                "shape": packer.ints([abs(size) for size in signature]),
                "shape_signature": packer.ints(signature),
            }
        else:
            fields = {"shape": packer.ints(signature)}
        fields["name"] = packer.string(name)
        if x.constant is not None:
            fields["buffer"] = self.buffer(x, x.constant)
        if x.quantization is not None:
            fields["quantization"] = self.quantization(x.quantization)
        if is_variable:
            fields["is_variable"] = True
        if x.dtype not in self._types:
            self._types[x.dtype] = tensor_type(x.dtype)
        return packer.table("Tensor", **fields, type=self._types[x.dtype], has_rank=True)

    def quantization(self, parameters: Quantization) -> int:
        packer, count = self.packer, parameters.scale.size
        return packer.table(
            "QuantizationParameters",
            scale=packer.vector(parameters.scale.astype("<f4").tobytes(), count),
            zero_point=packer.vector(parameters.zero_point.astype("<i8").tobytes(), count, 8),
            quantized_dimension=parameters.axis or 0,
        )

    def buffer(self, x: Array, constant: Constant) -> int:
        if x.dtype == dtypes.string:
            return self.small_buffer(_string_buffer(constant.value().ravel().tolist()))
        size = byte_size(x)
        if size <= SMALL_BYTES:
            return self.small_buffer(constant.value().tobytes())
        constant = self.first_copies[constant].constant or constant
        if constant not in self._buffer_indices:
            start = (self.end + 4 + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT  # its length goes just before it
            self.large.append((constant, start, size))
            self.end = start + size
            self._buffer_indices[constant] = len(self.buffers)
            if self.outside_from is not None:
                self.buffers.append(self.packer.table("Buffer", offset=self.outside_from + start, size=size))
            else:
                self.buffers.append(self.packer.table("Buffer", data=4 - min(start, MAX_INLINE_BYTES)))
        return self._buffer_indices[constant]

    def small_buffer(self, data: bytes) -> int:
        index = self._buffer_indices.setdefault(data, len(self.buffers))
        if index == len(self.buffers):
            self.buffers.append(self.packer.table("Buffer", data=self.packer.vector(data, len(data), ALIGNMENT)))
        return index


def _string_buffer(strings: list[bytes]) -> bytes:
    offsets = itertools.accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)
