"""The errors that users see."""

from __future__ import annotations

from collections.abc import Iterable


class ConversionError(Exception):
    """The model cannot be converted. `nodes` names the TensorFlow nodes at fault, if any."""

    def __init__(self, message: str, nodes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.nodes = tuple(nodes)


class UsageError(ConversionError):
    """The options are wrong, whatever the model."""


class Unsupported(ConversionError):
    """One operator cannot be converted. Whoever knows its node adds the name."""


class Invalid(ConversionError):
    """One operator would fail in TensorFlow too. Whoever knows its node adds the name."""


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """A sentence offering the closest names, or nothing."""
    import difflib

    close = difflib.get_close_matches(name, list(candidates), n=3)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def listed(names: Iterable[str], most: int = 5) -> str:
    """Names for a message, cut short when there are many."""
    names = list(names)
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
