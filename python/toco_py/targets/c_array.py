"""A TFLite file as a C array, with a header that says what TensorFlow Lite Micro needs to run it."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from toco_py.errors import UsageError
from toco_py.targets.target import Arena, ModelFile
from toco_py.third_party.tflite_schema import BuiltinOperator

if TYPE_CHECKING:
    from typing_extensions import Buffer

LINE_BYTES = 16
CHUNK_BYTES = 1 << 18
BANNER = "// Written by toco-py. Converting again replaces this file.\n"
SPELLINGS = np.array([f"{byte:#04x}," for byte in range(256)], "S5")
# The resolver's methods that are not the operator's name in camel case.
METHODS = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
    "TFLite_Detection_PostProcess": "AddDetectionPostprocess",
}


def write_c_array(file: ModelFile, device: str, paths: Sequence[str], files: Sequence[BinaryIO]) -> int:
    """The source comes first in `paths` and `files`, and the header second. Returns the array's size."""
    (source, header), name, included = files, identifier(paths[0]), os.path.basename(paths[1])
    if not included.isprintable() or re.search(r'["\\]|\?\?', included):
        raise UsageError(f"C cannot include a header named {included!r}. Choose a plainer name.")
    source.write(f'{BANNER}#include "{included}"\n\n#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n'.encode())
    source.write(f"alignas(16) const unsigned char {name}_data[] = {{\n".encode())
    elements = _Elements(source)
    file.write([elements])
    source.write(b"".join(SPELLINGS[elements.pending].tolist()) + b"\n};\n")
    header.write("\n".join(_header(file, device, name, elements.count)).encode())
    return elements.count


def identifier(path: str) -> str:
    """From the file's name. A suffix always follows, so a keyword does no harm."""
    name = "_".join(re.findall("[A-Za-z0-9]+", os.path.splitext(os.path.basename(path))[0]))
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


class _Elements(io.BytesIO):
    """Passes on what is written to it as lines of array elements."""

    def __init__(self, source: BinaryIO) -> None:
        self.source, self.count, self.pending = source, 0, np.empty(0, np.uint8)

    def write(self, data: Buffer, /) -> int:
        values = np.frombuffer(memoryview(data), np.uint8)
        for start in range(0, values.size, CHUNK_BYTES):
            chunk = np.concatenate([self.pending, values[start : start + CHUNK_BYTES]])
            whole, self.pending = np.split(chunk, [chunk.size - chunk.size % LINE_BYTES])
            lines = SPELLINGS.take(whole).view(np.uint8).reshape(-1, LINE_BYTES * SPELLINGS.itemsize)
            self.source.write(np.hstack([lines, np.full((len(lines), 1), ord("\n"), np.uint8)]).tobytes())
        self.count += values.size
        return values.size


def _header(file: ModelFile, device: str, name: str, size: int) -> Iterator[str]:
    macro = name.upper()
    yield f"{BANNER}#ifndef TOCO_PY_{macro}_H_\n#define TOCO_PY_{macro}_H_\n"
    yield f"#define {macro}_DATA_SIZE {size}\n"
    yield '#ifdef __cplusplus\nextern "C" {\n#endif'
    yield f"extern const unsigned char {name}_data[{macro}_DATA_SIZE];"
    yield "#ifdef __cplusplus\n}\n#endif\n"
    if device == "ETHOS_U":
        yield "// This model has not been through Vela, so it runs on the CPU. For the NPU, give Vela a .tflite file.\n"
    if file.arena:
        yield from _arena(file.arena, macro)
        yield from _resolver(file, name)
    else:
        yield f"// This model is for LiteRT on a {device}. For TensorFlow Lite Micro, convert with --device MICRO.\n"
    yield f"#endif  // TOCO_PY_{macro}_H_\n"


def _arena(arena: Arena, macro: str) -> Iterator[str]:
    yield "// For the reference kernels, in an arena that is aligned to 16 bytes. Optimised kernels may need more."
    yield f"#define {macro}_ARENA_SIZE {arena.bytes}"
    yield "// If this is not 0, give the interpreter MicroResourceVariables for so many."
    yield f"#define {macro}_VARIABLE_COUNT {arena.variables}\n"


def _resolver(file: ModelFile, name: str) -> Iterator[str]:
    operators = sorted(file.operator_counts())
    custom = [operator for operator in operators if operator not in METHODS and operator not in BuiltinOperator]
    yield '#ifdef __cplusplus\n#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"\n'
    yield f"using {name}_resolver = tflite::MicroMutableOpResolver<{max(len(operators), 1)}>;\n"
    for operator in custom:
        yield f"// Register the custom operator {operator!a} yourself, with AddCustom."
    yield f"inline TfLiteStatus {name}_add_operators({name}_resolver& resolver) {{"
    for operator in operators:
        if operator not in custom:
            yield f"  if (resolver.{resolver_method(operator)}() != kTfLiteOk) return kTfLiteError;"
    yield "  (void)resolver;\n" * (len(custom) == len(operators)) + "  return kTfLiteOk;\n}\n#endif\n"


def resolver_method(operator: str) -> str:
    return METHODS.get(operator) or "Add" + operator.title().replace("_", "")
