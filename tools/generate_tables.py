"""Regenerate third_party/ from the installed tensorflow and ai-edge-litert packages."""

from __future__ import annotations

import inspect
import re
import zlib
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.parent / "third_party"
TFLITE_ENUMS = ["BuiltinOperator", "TensorType", "QuantizationDetails"]
TFLITE_TABLES = ["Model", "SubGraph", "Tensor", "Operator", "OperatorCode", "Buffer", "QuantizationParameters"]
TFLITE_TABLES += ["SignatureDef", "TensorMap", "Metadata", "BlockwiseQuantization"]
STRUCT_CODES = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Int64": "q", "Uint64": "Q"}
STRUCT_CODES |= {"Float32": "f", "UOffsetTRelative": "offset"}


def tensorflow_descriptors() -> bytes:
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
    from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2

    files, seen = FileDescriptorSet(), set()

    def add(descriptor: Any) -> None:
        if descriptor.name not in seen:
            seen.add(descriptor.name)
            for dependency in descriptor.dependencies:
                add(dependency)
            descriptor.CopyToProto(files.file.add())

    for module in (saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2):
        add(module.DESCRIPTOR)
    # Our own addition: where in the file the data of a large tensor lies, once it is cut out of the message.
    tensor = next(message for file in files.file for message in file.message_type if message.name == "TensorProto")
    kind = {"type": FieldDescriptorProto.TYPE_UINT64, "label": FieldDescriptorProto.LABEL_OPTIONAL}
    tensor.field.add(name="mapped_offset", number=18001, **kind)
    tensor.field.add(name="mapped_size", number=18002, **kind)
    return b"".join(len(data).to_bytes(4, "little") + data for data in (f.SerializeToString() for f in files.file))


def tensorflow_op_defs() -> bytes:
    from tensorflow.core.framework.op_def_pb2 import OpList
    from tensorflow.python.client import pywrap_tf_session

    ops = OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    for op in ops.op:
        op.summary = op.description = ""
        for part in (*op.input_arg, *op.output_arg, *op.attr):
            part.description = ""
        for attribute in op.attr:
            attribute.ClearField("allowed_values")
    return ops.SerializeToString(deterministic=True)


def tflite_schema() -> str:
    from ai_edge_litert import schema_py_generated as schema

    def members(enum: str) -> dict[str, int]:
        return {name: value for name, value in vars(getattr(schema, enum)).items() if not name.startswith("_")}

    def fields(table: str) -> dict[str, tuple[int, str]]:
        found = {}
        for name, function in vars(schema).items():
            if name.startswith(f"{table}Add") and inspect.isfunction(function):
                kind, slot = re.findall(r"Prepend(\w+)Slot\((\d+)", inspect.getsource(function))[0]
                field = re.sub(r"(?<!^)(?=[A-Z])", "_", name.removeprefix(f"{table}Add")).lower()
                found[field] = (int(slot), STRUCT_CODES[kind])
        return found

    options = {name: tag for name, tag in members("BuiltinOptions").items() if tag}
    tables = {enum: members(enum) for enum in TFLITE_ENUMS} | {"BuiltinOptions": options}
    tables["FIELDS"] = {table: fields(table) for table in [*TFLITE_TABLES, *options]}
    lines = ['"""The TFLite schema: enums, and the slot and type of each field. Generated; do not edit."""']
    for name, table in tables.items():
        lines += ["", f"{name} = {{", *(f"    {key!r}: {value!r}," for key, value in table.items()), "}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (FOLDER / "tensorflow_descriptors.bin").write_bytes(zlib.compress(tensorflow_descriptors(), 9))
    (FOLDER / "tensorflow_op_defs.bin").write_bytes(zlib.compress(tensorflow_op_defs(), 9))
    (FOLDER / "tflite_schema.py").write_text(tflite_schema())
