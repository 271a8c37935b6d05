"""Types, values and names as XML text. Joining text is many times faster than a tree."""

from __future__ import annotations

import numpy as np

from toco_py.ir.dims import Dim
from toco_py.ir.dtypes import DType
from toco_py.targets.openvino.layers import Attribute

# XML 1.0 cannot hold most control characters in any form, so those are written as escapes.
_ESCAPES = {code: f"\\x{code:02x}" for code in range(32)} | {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}
_ESCAPES |= {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}
_ESCAPES |= str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def escaped(text: str) -> str:
    """Text for an attribute in double quotes."""
    return text.translate(_ESCAPES)


def tensor_name(name: str) -> str:
    """For attributes that list names with commas between them."""
    return escaped(name.replace(",", "\\,"))


def element_type(dtype: DType) -> str:
    return {"b": "boolean", "O": "string", "V": "bf16"}.get(dtype.kind) or f"{dtype.kind}{8 * dtype.itemsize}"


def precision(dtype: DType) -> str:
    return "BOOL" if dtype.kind == "b" else element_type(dtype).upper().replace("F", "FP", dtype.kind == "f")


def attribute(value: Attribute | Dim) -> str:
    """An attribute's value. An open size in a list is `?`."""
    if isinstance(value, str):
        return escaped(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple):
        return ",".join(map(attribute, value))
    return element_type(value) if isinstance(value, np.dtype) else str(value)
