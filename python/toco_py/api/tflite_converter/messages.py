"""Errors and warnings as a converter script knows them: they name attributes, and have TensorFlow's types."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

from toco_py.errors import ConversionError, UsageError, only_conversion_errors
from toco_py.options import Options

ATTRIBUTES = {
    "--calibration_data": "representative_dataset",
    "--target_ops": "target_spec.supported_ops",
    "--enable_select_tf_ops": "OpsSet.SELECT_TF_OPS in target_spec.supported_ops",
    "--force_select_tf_ops": "target_spec.supported_ops = [OpsSet.SELECT_TF_OPS]",
    "--post_training_quantize": "optimizations = [Optimize.DEFAULT]",
    "--quantize_to_float16": "target_spec.supported_types = [tf.float16]",
    "--default_ranges_min": "default_ranges_stats[0]",
    "--default_ranges_max": "default_ranges_stats[1]",
    "--saved_model_signature_key": "signature_keys",
    "--saved_model_tag_set": "tags",
    "--optimizations": "optimizations",
    "--supported_types": "target_spec.supported_types",
}


def with_attributes(text: str) -> str:
    def attribute(found: re.Match[str]) -> str:
        flag = found[0]
        return ATTRIBUTES.get(flag) or (flag[2:] if flag[2:] in Options.entries else f"toco-py {flag}")

    return re.sub(r"(?<![^\s(])--[a-z][a-z0-9_]+", attribute, text)


def warn(text: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("toco_py."):
        frame, level = frame.f_back, level + 1
    warnings.warn(with_attributes(text), stacklevel=level)


@contextlib.contextmanager
def script_errors(kind: type[Exception] | None = None) -> Iterator[None]:
    """An error is also a `kind`. By default, that is ValueError for a setting, and else TensorFlow's ConverterError."""
    try:
        with only_conversion_errors():
            yield
    except ConversionError as error:
        converter_error = getattr(sys.modules.get("tensorflow.lite.python.convert_phase"), "ConverterError", None)
        kind = kind or (ValueError if isinstance(error, UsageError) else converter_error)
        ours = type(error)
        cls: type[ConversionError] = (
            type(ours.__name__, (ours, kind), {"__module__": ours.__module__, "errors": ()}) if kind else ours
        )
        reworded = cls.__new__(cls)
        reworded.args = (with_attributes(str(error)),)
        vars(reworded).update(vars(error))
        raise reworded.with_traceback(error.__traceback__) from error.__cause__
