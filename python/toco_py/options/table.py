"""How a class of `Option` attributes becomes a table: of typed values, of their readers and of their flags."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from toco_py.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:  # dataclasses and typing_extensions are slow to import

    def dataclass_transform(**_):
        return lambda cls: cls


Given = TypeVar("Given")
Value = TypeVar("Value")
Reader = Callable[[object], Value]

# The sections of --help, in order.
SECTIONS = INPUT, OUTPUT, QUANTIZATION, CHECKING, GENERAL = (
    "What to read",
    "What to write",
    "Quantisation",
    "Checking and looking",
    "General",
)


class Flag(NamedTuple):
    section: str
    metavar: str  # what --help shows for its value; a switch has none
    help: str  # without it, the option is for Python only
    aliases: str = ""


def read(keyword: str, reader: Reader[Value], value: object) -> Value:
    try:
        return reader(value)
    except ValueError as error:
        raise UsageError(f"--{keyword} takes {error}, not {value!r:.80}.") from None


class Option(Generic[Given, Value]):
    """A caller gives a `Given`, or a flag's text; the table holds the `Value` that `reader` makes of it."""

    def __init__(
        self, reader: Reader[Value], default: Value, section: str, metavar: str, help: str, aliases: str = ""
    ) -> None:
        self.reader, self.default, self.flag = reader, default, Flag(section, metavar, help, aliases)

    if TYPE_CHECKING:  # at run time, the table's own attributes hide the options

        def __get__(self, table: object, owner: type) -> Value: ...
        def __set__(self, table: object, value: Given | None) -> None: ...


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Table:
    """An immutable value for each of the subclass's options. None stands for an option's default."""

    entries: ClassVar[dict[str, Option[object, object]]]

    def __init_subclass__(cls) -> None:
        cls.entries = {name: entry for name, entry in vars(cls).items() if isinstance(entry, Option)}

    def __init__(self, /, **keywords: object) -> None:
        self._check_names(keywords)
        vars(self).update({name: entry.default for name, entry in self.entries.items()})
        for name, value in keywords.items():
            if value is not None:
                vars(self)[name] = read(name, self.entries[name].reader, value)

    def _replace(self, **values: object) -> Self:
        """A copy, as of a named tuple. The values do not go through the readers."""
        self._check_names(values)
        other = object.__new__(type(self))
        vars(other).update(vars(self), **values)
        return other

    def _check_names(self, keywords: dict[str, object]) -> None:
        for name in keywords:
            if name not in self.entries:
                raise UsageError(f"there is no option {name!r}.{did_you_mean(name, self.entries)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}: options are immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in vars(self).items() if value is not self.entries[name].default]
        return f"{type(self).__name__}({', '.join(changed)})"
