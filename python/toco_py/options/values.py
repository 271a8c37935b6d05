"""Readers of option values. Each takes a flag's text or a Python value, and raises ValueError with what it expects."""

from __future__ import annotations

import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple, TypeAlias, TypeVar

from toco_py.options.table import Reader

T = TypeVar("T")
UserValue: TypeAlias = Any  # an object from the caller, whose type nothing has checked yet
Path: TypeAlias = "str | os.PathLike[str]"
SampleData: TypeAlias = "Path | Iterable[UserValue] | Callable[[], Iterable[UserValue]]"
Shapes: TypeAlias = "Mapping[str, Sequence[int | None]] | Sequence[Sequence[int | None]]"


class RnnState(NamedTuple):
    state_array: str
    back_edge_source_array: str
    size: int


class Task(NamedTuple):
    kind: str
    means: tuple[float, ...] = (0,)  # of pixels from 0 to 255
    deviations: tuple[float, ...] = (1,)

    @property
    def is_uniform(self) -> bool:
        return len({*self.means}) == len({*self.deviations}) == 1


INT16_OPERATORS = "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
OPEN_SIZES = ("?", "-1", "none")
MAX_SIZE = 2**31 - 1
TYPE_ALIASES = {"FLOAT32": "FLOAT", "QUANTIZED_UINT8": "UINT8", "QUANTIZED_INT8": "INT8", "QUANTIZED_INT16": "INT16"}
DATA_TYPES = "FLOAT FLOAT16 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL STRING COMPLEX64 COMPLEX128"


def _items(value: UserValue, separator: str = ",") -> list[UserValue]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(separator)]
    return list(value) if isinstance(value, Iterable) else [value]


def each(reader: Reader[T]) -> Reader[tuple[T, ...]]:
    def read(value: UserValue) -> tuple[T, ...]:
        items = _items(value)
        if not items:
            raise ValueError("one value or more")
        return tuple(map(reader, items))

    return read


def boolean(value: UserValue) -> bool:
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return text in ("true", "1")


def name(value: UserValue) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("names with commas between them")
    return value


def path(value: UserValue) -> str:
    text = os.fsdecode(value) if isinstance(value, str | os.PathLike) else ""
    if not text or "\0" in text:
        raise ValueError("a path")
    return text


def number(value: UserValue) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("finite numbers")


def positive(value: UserValue) -> float:
    if (result := number(value)) <= 0:
        raise ValueError("numbers above zero")
    return result


def weight_bits(value: UserValue) -> int:
    if str(value) not in ("4", "8"):
        raise ValueError("4 or 8")
    return int(value)


def block_size(value: UserValue) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)) or int(value) % 32:
        raise ValueError("a multiple of 32, or 0 for a scale a channel")
    return int(value)


def byte_count(value: UserValue) -> int:
    found = re.fullmatch(r"([1-9][0-9]{0,14})(\.0)?", str(value).replace(",", ""))
    if not found:
        raise ValueError("a whole number of bytes, such as 262144")
    return int(found[1])


def version(value: UserValue) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}", value):
        raise ValueError("a version such as '2.10'")
    return value


def choice(words: str) -> Reader[str]:
    """Takes any case, TOCO's names, and enumeration members and types of NumPy or TensorFlow."""

    def read(value: UserValue) -> str:
        word = str(getattr(value, "name", None) or getattr(value, "__name__", value)).strip().upper()
        word = TYPE_ALIASES.get(word, word)
        if word not in words.split():
            raise ValueError(" or ".join(words.split()))
        return word

    return read


inference_type = choice("FLOAT INT8 UINT8 INT16")
operator_sets = each(choice(f"TFLITE_BUILTINS SELECT_TF_OPS TFLITE_BUILTINS_INT8 {INT16_OPERATORS}"))
output_format = choice("TFLITE OPENVINO GRAPHVIZ_DOT")


def task(value: UserValue) -> Task:
    return Task(choice("CLASSIFIER DETECTOR SEGMENTER")(value))


def labels(value: UserValue) -> str | tuple[str, ...]:
    if isinstance(value, str | os.PathLike):
        return path(value)
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, Mapping | Set) else ()
    if not names or not all(isinstance(name, str) and len(name.strip().splitlines()) == 1 for name in names):
        raise ValueError("a file, or in Python a list of names of one line each")
    return tuple(name.strip() for name in names)


def data_type(value: UserValue) -> str:
    word = choice(DATA_TYPES)(value)
    return "float32" if word == "FLOAT" else word.lower()


def _size(value: UserValue) -> int | None:
    if str(value).lower() in OPEN_SIZES:
        return None
    try:
        if 0 <= (size := int(value) if isinstance(value, str) else operator.index(value)) <= MAX_SIZE:
            return size
    except (TypeError, ValueError):
        pass
    raise ValueError("a shape for each input, such as 1,224,224,3:?,8 (in Python, lists of sizes, or a dict of them)")


def _shape(value: UserValue) -> tuple[int | None, ...]:
    if isinstance(value, str):
        value = value.strip("[]() ").removesuffix(",") or ()
    elif not isinstance(value, Iterable):
        raise ValueError("a list of sizes for each input, such as [[1, 224, 224, 3]]")
    return tuple(map(_size, _items(value)))


def shapes(value: UserValue) -> Shapes:
    if isinstance(value, Mapping):
        return {name(key): _shape(shape) for key, shape in value.items() if shape is not None}
    return tuple(map(_shape, _items(value, ":")))


def _literal(text: str) -> UserValue:
    """true, 0.5 or [[1, 2]] as a Python value; other text is a string."""
    import json

    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except (ValueError, RecursionError):
        try:
            return float(text)  # .5, 1., inf
        except ValueError:
            return text


def assignments(value: UserValue) -> dict[str, UserValue]:
    if isinstance(value, Mapping):
        return {name(key): item for key, item in value.items()}
    pairs = [item.partition("=") for item in re.split(r",(?=[^,=\[\]]*=)", value)] if isinstance(value, str) else []
    result = {key.strip(): _literal(text.strip()) for key, _, text in pairs if key.strip() and text.strip()}
    if not result or len(result) != len(pairs):
        raise ValueError("name=value for each input, once, such as is_training=false,keep_prob=1.0")
    return result


def rnn_states(value: UserValue) -> tuple[RnnState, ...]:
    try:
        if isinstance(value, str):
            if not re.fullmatch(r"\s*\{[^{}]*\}(\s*,\s*\{[^{}]*\})*\s*", value):
                raise ValueError
            groups = re.findall(r"\{([^{}]*)\}", value)
            value = [dict(_items(field.replace(":", "\0", 1), "\0") for field in _items(group)) for group in groups]
        states = [RnnState(**state) if isinstance(state, Mapping) else RnnState(*state) for state in value]
        return tuple(RnnState(name(a), name(b), int(positive(int(size)))) for a, b, size in states)
    except (TypeError, ValueError):
        raise ValueError("{state_array:A,back_edge_source_array:B,size:N} for each state") from None


def samples(value: UserValue) -> SampleData:
    from toco_py.options.image_folder import ImageFolder

    if isinstance(value, str | os.PathLike):
        return value if isinstance(value, ImageFolder) else path(value)
    if isinstance(value, bytes) or not (isinstance(value, Iterable) or callable(value)):
        raise ValueError("a .npz file, a .npy file, a folder of them or of images, or an iterable of samples")
    return repeatable(value)


def repeatable(data: SampleData) -> SampleData:
    """An iterator gives its items once, and may refill one buffer for all of them."""
    if not isinstance(data, Iterator):
        return data
    import copy

    return [copy.deepcopy(item) for item in data]
