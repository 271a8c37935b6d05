"""Reads tensors from a checkpoint. Each is checked against its checksum, and stays in the file."""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from toco_py.errors import ConversionError, Invalid, did_you_mean
from toco_py.frontend.tensorflow.files import protos, sorted_table, tensors
from toco_py.frontend.tensorflow.files.graph_file import contents
from toco_py.frontend.tensorflow.files.model_folder import Folder
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.files.wire_format import FileData
from toco_py.ir import dims, dtypes
from toco_py.ir.constants import Constant, Deferred
from toco_py.ir.dtypes import DType
from toco_py.ir.mapped_file import MappedFile
from toco_py.ir.model import Array
from toco_py.ops.builder_core import check_size

Box: TypeAlias = "tuple[tuple[int, int], ...]"  # the start and the end along each axis
Loaded: TypeAlias = "tuple[np.ndarray, MappedFile | None]"  # with the file that it is a view of
Loader: TypeAlias = "Callable[[DType, tuple[int, ...]], Loaded]"
CORRUPTION_ERRORS = (DecodeError, IndexError, ValueError, OverflowError, Invalid)
BIG_ENDIAN = 1


class StoredTensor(NamedTuple):
    """A tensor, and the slices in which it was saved."""

    dtype: DType
    shape: tuple[int, ...]
    slices: Sequence[tuple[Box, Loader]]


class Checkpoint:
    """What the two versions of the format share."""

    def __init__(self, prefix: str, reader: tensors.TensorReader) -> None:
        self.prefix, self.reader = prefix, reader
        self.index: Mapping[str, object] = {}  # by the tensors' names

    def total_bytes(self) -> int:
        raise NotImplementedError

    def stored(self, key: str) -> StoredTensor:
        raise NotImplementedError

    def damaged(self, problem: object) -> ConversionError:
        return ConversionError(f"the checkpoint {self.prefix} is damaged: {problem}. Copy or export it again.")

    def contents(self, path: str) -> tuple[FileData, MappedFile | None]:
        data, file = contents(path)
        self.reader.mapped_files += [file] if file else []
        return data, file

    def table(self, path: str) -> tuple[dict[bytes, memoryview], MappedFile | None]:
        data, file = self.contents(path)
        try:
            return dict(sorted_table.entries(data, file)), file
        except CORRUPTION_ERRORS as error:
            self.refuse_other_format(data, path)
            raise self.damaged(error) from None

    def refuse_other_format(self, data: FileData, path: str) -> None:
        from toco_py.frontend.tensorflow.files.other_formats import identify

        if data[-8:] != sorted_table.MAGIC and len(data) < 1 << 20 and (meaning := identify(data, "")):
            raise ConversionError(f"{path} is {meaning}")

    def read(self, key: str, slice_spec: str = "") -> Array:
        """A tensor, or the part of it that TensorFlow writes as "<full shape> start,length:-:..."."""
        if key not in self.index:
            raise ConversionError(f"the checkpoint {self.prefix} has no tensor {key!r}.{did_you_mean(key, self.index)}")
        try:
            dtype, shape, slices = self.stored(key)
            wanted = _parse_slice_spec(slice_spec, shape)
            parts = [(box, load) for box, load in slices if box == wanted or _volume(_overlap(box, wanted))]
            check_size(_extent(wanted))
            if len(parts) == 1 and parts[0][0] == wanted:
                return self.reader.shared(*parts[0][1](dtype, _extent(wanted)))
            _check_cover([box for box, _ in parts], wanted)
            pieces = [(box, Constant(*load(dtype, _extent(box)))) for box, load in parts]
            return Array(dtype, _extent(wanted), _Assembled(dtype, wanted, pieces))
        except CORRUPTION_ERRORS as error:
            raise self.damaged(f"tensor {key!r}: {error}") from None


class Bundle(Checkpoint):
    """Version 2: PREFIX.index, and the data in PREFIX.data-K-of-N."""

    def __init__(self, folder: Folder, name: str, reader: tensors.TensorReader) -> None:
        super().__init__(os.path.join(folder.path, name), reader)
        self.folder, self.name = folder, name
        self.records = self.table(folder.file(f"{name}.index"))[0]
        self.index: Mapping[str, bytes] = {key.decode(errors="replace"): key for key in self.records if key[:1] > b"\0"}
        self.entry_type = protos.message_type("BundleEntryProto")
        self.shards: dict[int, tuple[FileData, MappedFile | None]] = {}
        try:
            self.header = protos.message_type("BundleHeaderProto").FromString(bytes(self.records[b""]))
        except (DecodeError, KeyError):
            raise self.damaged("its index has no header") from None
        if self.header.endianness == BIG_ENDIAN:
            raise ConversionError(f"the checkpoint {self.prefix} is big-endian. Save it on a little-endian machine.")

    def entry(self, key: bytes) -> Proto:
        if key not in self.records:
            raise DecodeError("a slice is missing")
        return self.entry_type.FromString(bytes(self.records[key]))

    def total_bytes(self) -> int:
        try:
            return sum(self.entry(key).size for key in self.records if key)
        except DecodeError as error:
            raise self.damaged(error) from None

    def stored(self, key: str) -> StoredTensor:
        name = self.index[key]
        entry = self.entry(name)
        shape = tuple(dim.size for dim in entry.shape.dim)
        slices = [(box_of(part, shape), self.entry(_slice_key(name, part))) for part in entry.slices]
        loaders = [(box, functools.partial(self._load, part)) for box, part in slices or [(whole_box(shape), entry)]]
        return StoredTensor(tensors.dtype_of(entry.dtype), shape, loaders)

    def _load(self, entry: Proto, dtype: DType, shape: tuple[int, ...]) -> Loaded:
        path = f"{self.name}.data-{entry.shard_id:05}-of-{self.header.num_shards:05}"
        if entry.shard_id not in self.shards:
            self.shards[entry.shard_id] = self.contents(self.folder.file(path))
        data, file = self.shards[entry.shard_id]
        content = memoryview(data)[max(entry.offset, 0) : entry.offset + entry.size]
        if len(content) != entry.size:
            self.refuse_other_format(data, self.folder.file(path))
            raise DecodeError(f"{os.path.basename(path)} is truncated")
        if dtype == dtypes.string:
            value, checked = _unpack_strings(bytes(content), math.prod(shape))
            checksum, file = sorted_table.checksum(checked), None
        else:
            value, checksum = np.frombuffer(content, dtype), sorted_table.checksum(content, file)
        if checksum != entry.crc32c:
            self.refuse_other_format(data, self.folder.file(path))
            raise DecodeError("its data fails its checksum")
        return value.reshape(shape), file


class _Assembled(Deferred):
    """A tensor put together from slices when it is read."""

    __slots__ = ("rows",)

    def __init__(self, dtype: DType, wanted: Box, pieces: Sequence[tuple[Box, Constant]]) -> None:
        pieces = sorted(pieces, key=lambda piece: piece[0])
        boxes = [box for box, _ in pieces]
        super().__init__(functools.partial(_assemble, dtype, wanted, boxes), [piece for _, piece in pieces])
        self.rows = all(box == _overlap(box, wanted) and box[1:] == wanted[1:] for box in boxes)

    def chunks(self) -> Iterator[np.ndarray]:
        if not self.rows:
            return super().chunks()
        return itertools.chain.from_iterable(piece.chunks() for piece in self.operands)


def _assemble(dtype: DType, wanted: Box, boxes: Sequence[Box], *values: np.ndarray) -> np.ndarray:
    def within(part: Box, outer: Box) -> tuple[slice, ...]:
        return tuple(slice(start - origin, end - origin) for (start, end), (origin, _) in zip(part, outer))

    result = np.empty(_extent(wanted), dtype)
    for box, value in zip(boxes, values):
        common = _overlap(box, wanted)
        result[within(common, wanted)] = value[within(common, box)]
    return result


def whole_box(shape: Sequence[int]) -> Box:
    if min(shape, default=0) < 0:
        raise DecodeError("it has a negative size")
    return tuple((0, size) for size in shape)


def box_of(proto: Proto, shape: Sequence[int]) -> Box:
    """Of a TensorSliceProto, in which an extent without a length is the whole axis."""
    if len(proto.extent) != len(shape):
        raise DecodeError("a slice has the wrong rank")
    return tuple(
        (extent.start, extent.start + extent.length) if extent.HasField("length") else (0, size)
        for extent, size in zip(proto.extent, shape)
    )


def _parse_slice_spec(spec: str, shape: tuple[int, ...]) -> Box:
    if not spec:
        return whole_box(shape)
    *sizes, spans = spec.split()
    if tuple(map(int, sizes)) != shape:
        raise ConversionError(f"the graph expects the shape {dims.show(sizes)}; the checkpoint has {dims.show(shape)}.")
    extents = [(0, size) if span == "-" else map(int, span.split(",")) for span, size in zip(spans.split(":"), shape)]
    return tuple((start, start + length) for start, length in extents)


def _extent(box: Box) -> tuple[int, ...]:
    return tuple(max(end - start, 0) for start, end in box)


def _volume(box: Box) -> int:
    return math.prod(_extent(box))


def _overlap(a: Box, b: Box) -> Box:
    return tuple((max(x[0], y[0]), min(x[1], y[1])) for x, y in zip(a, b))


def _check_cover(boxes: Sequence[Box], wanted: Box) -> None:
    covered = sum(_volume(_overlap(box, wanted)) for box in boxes)
    if covered != _volume(wanted) or any(_volume(_overlap(a, b)) for a, b in itertools.combinations(boxes, 2)):
        raise DecodeError("its slices do not fit together")


def _slice_key(name: bytes, proto: Proto) -> bytes:
    """TensorFlow's order-preserving code of the name, the rank, and each start and length."""
    escaped = b"\xff\0".join(part.replace(b"\0", b"\0\xff") for part in name.split(b"\xff"))
    numbers = [n for e in proto.extent for n in (e.start, e.length if e.HasField("length") else -1)]
    rank = bytes([1, len(proto.extent)]) if proto.extent else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(map(_signed_code, numbers))


def _signed_code(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as there are bytes."""
    size = number.bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size, "big")


def _unpack_strings(content: bytes, count: int) -> tuple[np.ndarray, bytes]:
    """The strings, and the bytes that the checksum covers: there, each length takes four bytes."""
    strings = tensors.unpack_strings(content, count, gap=4)  # the lengths have a checksum of their own
    if strings is None:
        raise DecodeError("its strings have the wrong lengths")
    lengths = list(map(len, strings))
    return strings, np.array(lengths, "<u4").tobytes() + content[-sum(lengths) - 4 :]
