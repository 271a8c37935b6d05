"""Convert TensorFlow graphs and SavedModels to TFLite and OpenVINO IR."""

import importlib
from typing import TYPE_CHECKING

from toco_py.errors import AccuracyError, ConversionError, UsageError, ValidationError

__all__ = [
    "AccuracyError",
    "Conversion",
    "ConversionError",
    "ImageFolder",
    "OpsSet",
    "Optimize",
    "RepresentativeDataset",
    "TFLiteConverter",
    "TargetSpec",
    "UsageError",
    "ValidationError",
    "convert",
    "kernels",
    "register_converter",
]

# Imported on first use, so that the command line can read its flags before NumPy starts.
_MODULES = {"Conversion": "api.conversion", "convert": "api.conversion"}
_MODULES |= {"register_converter": "frontend.tensorflow.converter_map", "ImageFolder": "options.image_folder"}
_MODULES |= dict.fromkeys(
    ["OpsSet", "Optimize", "RepresentativeDataset", "TFLiteConverter", "TargetSpec"], "api.tflite_converter"
)

if TYPE_CHECKING:
    from toco_py import kernels
    from toco_py.api.conversion import Conversion, convert
    from toco_py.api.tflite_converter import OpsSet, Optimize, RepresentativeDataset, TargetSpec, TFLiteConverter
    from toco_py.frontend.tensorflow.converter_map import register_converter
    from toco_py.options.image_folder import ImageFolder
else:

    def __getattr__(name: str) -> object:
        if name == "kernels":
            return importlib.import_module("toco_py.kernels")
        if name not in _MODULES:
            raise AttributeError(f"module 'toco_py' has no attribute {name!r}")
        return getattr(importlib.import_module(f"toco_py.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
