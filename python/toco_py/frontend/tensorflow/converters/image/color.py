"""Colour spaces and adjustments. The last axis holds the channels."""

from __future__ import annotations

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dims
from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


def _channels(b: Builder, images: Array) -> list[Array]:
    require(images.rank and dims.may_equal(images.shape[-1], 3), "the last axis must hold three channels")
    return [b.narrow(images, -1, channel, 1) for channel in range(3)]


def _to_hue_value_chroma(b: Builder, images: Array) -> tuple[Array, Array, Array]:
    """The hue in [0, 6], the largest channel, and the largest less the smallest."""
    red, green, blue = _channels(b, images)
    value = b.maximum(b.maximum(red, green), blue)
    chroma = value - b.minimum(b.minimum(red, green), blue)
    is_red, is_green = b.equal(red, value), b.equal(green, value)
    turn = b.select(is_red, green - blue, b.select(is_green, blue - red, red - green)) / b.select(chroma > 0, chroma, 1)
    hue = b.select(is_red, turn, b.select(is_green, turn + 2, turn + 4))
    return b.select(hue < 0, hue + 6, hue), value, chroma


def _saturation(b: Builder, value: Array, chroma: Array) -> Array:
    return b.select(value > 0, chroma / value, 0)


def _to_rgb(b: Builder, hue: Array, value: Array, chroma: Array) -> Array:
    """The inverse of `_to_hue_value_chroma`."""
    purity = b.clamp(b.abs(hue - [3, 2, 4]) * [1, -1, -1] + [-1, 2, 2], 0, 1)
    return value - chroma + chroma * purity


@converts("RGBToHSV")
def ConvertRGBToHSVOperator(b: Builder, node: Node, images: Array) -> Array:
    hue, value, chroma = _to_hue_value_chroma(b, images)
    return b.concat([hue / 6, _saturation(b, value, chroma), value], -1)


@converts("HSVToRGB")
def ConvertHSVToRGBOperator(b: Builder, node: Node, images: Array) -> Array:
    hue, saturation, value = _channels(b, images)
    return _to_rgb(b, hue * 6, value, saturation * value)


@converts("AdjustHue")
def ConvertAdjustHueOperator(b: Builder, node: Node, images: Array, delta: Array) -> Array:
    hue, value, chroma = _to_hue_value_chroma(b, b.cast(images, float32))
    hue = hue + (delta - b.floor(delta)) * 6
    return b.cast(_to_rgb(b, b.select(hue < 6, hue, hue - 6), value, chroma), images.dtype)


@converts("AdjustSaturation")
def ConvertAdjustSaturationOperator(b: Builder, node: Node, images: Array, scale: Array) -> Array:
    hue, value, chroma = _to_hue_value_chroma(b, b.cast(images, float32))
    return b.cast(_to_rgb(b, hue, value, b.clamp(_saturation(b, value, chroma) * scale, 0, 1) * value), images.dtype)


@converts("AdjustContrast", "AdjustContrastv2")
def ConvertAdjustContrastOperator(b: Builder, node: Node, images: Array, factor: Array, *limits: Array) -> Array:
    x = b.cast(images, float32)
    mean = b.mean(x, [-3, -2], keep_dims=True)
    x = (x - mean) * factor + mean
    return b.maximum(b.minimum(x, limits[1]), limits[0]) if limits else b.cast(x, images.dtype)
