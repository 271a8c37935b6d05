"""Regenerate third_party/ from the installed tensorflow, ai-edge-litert and mediapipe packages."""

from __future__ import annotations

import importlib.metadata
import inspect
import re
import runpy
import zlib
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.parent / "third_party"
TFLITE_ENUMS = ["BuiltinOperator", "TensorType", "QuantizationDetails"]
TFLITE_TABLES = ["Model", "SubGraph", "Tensor", "Operator", "OperatorCode", "Buffer", "QuantizationParameters"]
TFLITE_TABLES += ["SignatureDef", "TensorMap", "Metadata", "BlockwiseQuantization"]
METADATA_ENUMS = ["AssociatedFileType", "ColorSpaceType", "BoundingBoxType", "CoordinateType", "ContentProperties"]
METADATA_ENUMS += ["ProcessUnitOptions", "Activation"]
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


def members(schema: dict[str, Any], enum: str) -> dict[str, int]:
    return {name: value for name, value in vars(schema[enum]).items() if not name.startswith("_")}


def fields(schema: dict[str, Any], table: str) -> dict[str, tuple[int, str]]:
    found = {}
    for name, function in schema.items():
        if name.startswith(f"{table}Add") and inspect.isfunction(function):
            kind, slot = re.findall(r"Prepend(\w+)Slot\((\d+)", inspect.getsource(function))[0]
            field = re.sub(r"(?<!^)(?=[A-Z])", "_", name.removeprefix(f"{table}Add")).lower()
            found[field] = (int(slot), STRUCT_CODES[kind])
    return found


def as_module(title: str, tables: dict[str, Any]) -> str:
    lines = [f'"""{title}: enums, and the slot and type of each field. Generated; do not edit."""']
    for name, table in tables.items():
        lines += ["", f"{name} = {{", *(f"    {key!r}: {value!r}," for key, value in table.items()), "}"]
    return "\n".join(lines) + "\n"


def tflite_schema() -> str:
    from ai_edge_litert import schema_py_generated

    schema = vars(schema_py_generated)
    options = {name: tag for name, tag in members(schema, "BuiltinOptions").items() if tag}
    tables = {enum: members(schema, enum) for enum in TFLITE_ENUMS} | {"BuiltinOptions": options}
    tables["FIELDS"] = {table: fields(schema, table) for table in [*TFLITE_TABLES, *options]}
    return as_module("The TFLite schema", tables)


def tflite_metadata_schema() -> str:
    schema = {}
    for name in ("metadata_schema", "image_segmenter_metadata_schema"):  # by path: MediaPipe itself need not start
        path = importlib.metadata.distribution("mediapipe").locate_file(
            f"mediapipe/tasks/metadata/{name}_py_generated.py"
        )
        schema |= runpy.run_path(str(path))
    tables = {enum: members(schema, enum) for enum in METADATA_ENUMS}
    tables["FIELDS"] = {name: fields(schema, name) for name in schema if f"{name}Start" in schema}
    return as_module("The schema of TFLite metadata", tables)


if __name__ == "__main__":
    (FOLDER / "tensorflow_descriptors.bin").write_bytes(zlib.compress(tensorflow_descriptors(), 9))
    (FOLDER / "tensorflow_op_defs.bin").write_bytes(zlib.compress(tensorflow_op_defs(), 9))
    (FOLDER / "tflite_schema.py").write_text(tflite_schema())
    (FOLDER / "tflite_metadata_schema.py").write_text(tflite_metadata_schema())
