"""Convert TensorFlow graphs and SavedModels to TFLite and OpenVINO IR."""

from toco_py.api import convert
from toco_py.errors import ConversionError
from toco_py.frontend.converter_map import register_converter

__all__ = ["ConversionError", "convert", "register_converter"]
