"""The two outcomes that are no fault of the user's model or options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toco_py.errors import ConversionError

if TYPE_CHECKING:
    from toco_py.validate.results import Validation


class ValidationError(ConversionError):
    """The converted model does not give the original's results. `nodes` holds the first one that differs."""

    validation: Validation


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
