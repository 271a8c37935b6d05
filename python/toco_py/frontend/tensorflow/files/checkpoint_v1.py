"""Checkpoints from before TensorFlow 0.12, such as TF-Slim's: tables whose values are TensorProtos."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from google.protobuf.message import DecodeError

from toco_py.frontend.tensorflow.files import protos, tensors
from toco_py.frontend.tensorflow.files.checkpoint import CORRUPTION_ERRORS, Checkpoint, Loaded, StoredTensor, box_of
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.files.weight_scanner import parse_without_weights
from toco_py.frontend.tensorflow.files.wire_format import DELIMITED, VARINT, read_varint
from toco_py.ir.dtypes import DType
from toco_py.ir.mapped_file import MappedFile

# Field numbers of SavedTensorSlices, and of the messages in it.
META, DATA = 1, 2
META_NAME, META_SHAPE, META_TYPE = 1, 2, 3
SLICE_NAME, SLICE_EXTENT, SLICE_DATA = 1, 2, 3


class SliceTables(Checkpoint):
    def __init__(self, prefix: str, paths: Sequence[str], reader: tensors.TensorReader) -> None:
        super().__init__(prefix, reader)
        self.index: dict[str, tuple[int, bytes]] = {}  # the type's number, and the serialised shape
        self.slices: dict[str, list[tuple[memoryview, memoryview, MappedFile | None]]] = {}
        for path in paths:
            records, file = self.table(path)
            try:
                for key, record in records.items():
                    self._add(key, dict(_fields(record)), file)
            except (*CORRUPTION_ERRORS, KeyError, TypeError):
                raise self.damaged("it does not hold tensors") from None

    def _add(self, key: bytes, record: dict[int, Proto], file: MappedFile | None) -> None:
        if key:
            part = dict(_fields(record[DATA]))
            entry = (part.get(SLICE_EXTENT, b""), part.get(SLICE_DATA, b""), file)
            self.slices.setdefault(str(part[SLICE_NAME], "utf-8"), []).append(entry)
            return
        for number, content in _fields(record[META]):
            if number == 1:
                meta = dict(_fields(content))
                self.index[str(meta[META_NAME], "utf-8")] = (int(meta[META_TYPE]), bytes(meta.get(META_SHAPE, b"")))

    def total_bytes(self) -> int:
        return sum(len(data) for parts in self.slices.values() for _, data, _ in parts)

    def stored(self, key: str) -> StoredTensor:
        number, sizes = self.index[key]
        shape = tuple(dim.size for dim in protos.message_type("TensorShapeProto").FromString(sizes).dim)
        extent_type = protos.message_type("TensorSliceProto")
        slices = [
            (box_of(extent_type.FromString(bytes(extent)), shape), functools.partial(_load, number, data, file))
            for extent, data, file in self.slices.get(key, ())
        ]
        return StoredTensor(tensors.dtype_of(number), shape, slices)


def _load(number: int, data: memoryview, file: MappedFile | None, dtype: DType, shape: tuple[int, ...]) -> Loaded:
    proto = parse_without_weights(protos.message_type("TensorProto"), data)
    proto.dtype = number
    proto.ClearField("tensor_shape")
    for size in shape:
        proto.tensor_shape.dim.add(size=size)
    return tensors.TensorReader(data).value(proto), file if proto.mapped_size else None


def _fields(message: memoryview) -> Iterator[tuple[int, Proto]]:
    """The number and the content of each field, without copying."""
    at = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        value, at = read_varint(message, at)
        if tag & 7 not in (VARINT, DELIMITED):
            raise DecodeError("a field has an unknown encoding")
        yield tag >> 3, value if tag & 7 == VARINT else message[at : (at := at + value)]
