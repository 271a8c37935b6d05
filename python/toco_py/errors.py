"""The errors that users see."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any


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


class ValidationError(ConversionError):
    """The converted model does not give the original's results. `nodes` holds the first one that differs."""

    validation: Any  # a validate.results.Validation, which lies above this module


class AccuracyError(ValidationError):
    """Quantising leaves more noise on the calibration samples than --min_snr allows."""

    validation = None


def unexpected(error: Exception) -> ConversionError:
    """What a user is told of an exception that nothing foresaw."""
    if isinstance(error, MemoryError):
        return ConversionError("out of memory. Check --input_shapes, or convert on a machine with more memory.")
    if isinstance(error, OSError) and error.strerror:
        return ConversionError(f"{error.filename or 'the system'}: {error.strerror}.")
    return ConversionError(
        f"the model is damaged, or toco-py has a fault ({type(error).__name__}: {error!s:.300})."
        " If TensorFlow runs the model, please report this with what TOCO_PY_TRACEBACK=1 prints."
    )


@contextlib.contextmanager
def only_conversion_errors() -> Iterator[None]:
    try:
        yield
    except ConversionError:
        raise
    except Exception as error:
        raise unexpected(error) from error


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """A sentence offering the closest names, or nothing."""
    import difflib

    close = difflib.get_close_matches(name, list(candidates), n=3)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def listed(names: Iterable[str], limit: int = 5) -> str:
    """Names for a message, cut short when there are many."""
    names = list(names)
    return ", ".join(map(repr, names[:limit])) + (f" and {len(names) - limit} more" if len(names) > limit else "")
