"""Reads --labels, and lines them up with a model's classes."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from toco_py.errors import ConversionError
from toco_py.support.formatting import counted

MAX_BYTES = 1 << 24
MAX_CLASSES = 1 << 20
BACKGROUND, UNUSED = "background", "???"
_LABEL_MAP = re.compile(r"\s*(?:#.*\n\s*)*item\s*:?\s*[{<]")
_NUMBERED = re.compile(r"([0-9]{1,7})[\s:,]+(\S.*)")


class Labels(NamedTuple):
    origin: str  # for messages
    names: dict[int, str]  # by number; a plain list counts from 0

    def fitting(self, classes: int, has_background: bool = True) -> tuple[str, ...] | None:
        """A name for each class, if the count fits. A label for the background is left out where it has no class."""
        last, first = max(self.names), self.names.get(0)
        if last == classes - 1 and (has_background or first is not None):
            return tuple(self.names.get(at, UNUSED if at else BACKGROUND) for at in range(classes))
        if last == classes and (first is None or first.strip("_").lower() in (BACKGROUND, UNUSED, "bg", "none")):
            return tuple(self.names.get(at + 1, UNUSED) for at in range(classes))
        return None

    def mismatch(self, classes: str) -> ConversionError:
        last = max(self.names)
        has = counted(last + 1, "label") if len(self.names) > last else f"labels numbered up to {last}"
        advice = "Give one for each class, in order, and one for the background if that is a class"
        return ConversionError(f"{self.origin} has {has}, but {classes}. {advice}.")


def read_labels(given: str | Sequence[str]) -> Labels:
    """From the path of a text file or a label map, or from the names themselves."""
    if not isinstance(given, str):
        return Labels("--labels", dict(enumerate(given)))
    text = _read_text(given)
    names = _label_map(given, text) if _LABEL_MAP.match(text) else _lines(text)
    if not names:
        raise ConversionError(f"{given} has no labels. Give one name on each line, or a label map.")
    return Labels(given, names)


def _read_text(path: str) -> str:
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise ConversionError(f"{path} is too large for a list of labels; the limit is {MAX_BYTES >> 20} MB.")
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES)
    except OSError as error:
        raise ConversionError(f"cannot read --labels {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConversionError(f"{path} is not text in UTF-8. Save it as UTF-8.")
    if re.match(r'\s*[\[{]\s*["{]', text):
        raise ConversionError(f"{path} is JSON. Give one name on each line, or a label map.")
    return text


def _lines(text: str) -> dict[int, str]:
    """Lines may be numbered, as in "0 cat" or "1:dog". Numbers that are far apart belong to the names."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    numbered = [(int(found[1]), found[2]) for line in lines if (found := _NUMBERED.fullmatch(line))]
    numbers = [number for number, _ in numbered]
    is_rising = all(a < b for a, b in itertools.pairwise(numbers))
    if numbers and len(numbers) == len(lines) and is_rising and numbers[0] <= 1 and numbers[-1] < 2 * len(lines):
        return dict(numbered)
    return dict(enumerate(lines))


def _label_map(path: str, text: str) -> dict[int, str]:
    """The Object Detection API's StringIntLabelMap. Where an id has several names, the first counts."""
    file, field = descriptor_pb2.FileDescriptorProto(name="label_map.proto"), descriptor_pb2.FieldDescriptorProto
    item, whole = file.message_type.add(name="Item"), file.message_type.add(name="LabelMap")
    item.field.add(name="name", number=1, type=field.TYPE_STRING)
    item.field.add(name="id", number=2, type=field.TYPE_INT32)
    item.field.add(name="display_name", number=3, type=field.TYPE_STRING)
    whole.field.add(name="item", number=1, type=field.TYPE_MESSAGE, type_name="Item", label=field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    label_map = message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))()
    try:
        text_format.Merge(text, label_map, allow_unknown_field=True)
    except (text_format.ParseError, RecursionError) as error:
        line = getattr(error, "GetLine", lambda: None)() or text.count("\n") + 1
        raise ConversionError(f"{path} is a label map that is truncated or wrong at line {line}.") from None
    names: dict[int, str] = {}
    for at, each in enumerate(getattr(label_map, "item"), 1):  # noqa: B009
        name = " ".join((each.display_name or each.name).split())
        if not (name and each.HasField("id") and 0 <= each.id < MAX_CLASSES):
            raise ConversionError(f"item {at} of {path} needs a name, and an id from 0 to {MAX_CLASSES - 1}.")
        names.setdefault(each.id, name)
    return names
