"""Image resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import math
import numpy as np

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.converter_map import converts
from toco_py.frontend.node import Node, constant_int, constant_ints
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import activations, blocks, elementwise, image, indexing, linear, reductions, shapes, slicing, windows
from toco_py.ops.base import Op, normalize_axis, require
from toco_py.ops.builder import Builder

from toco_py.frontend.converters._layout import along_channels, from_channels_last, geometry, padding_attr, spatial, to_channels_last, window_attr


@converts("ResizeBilinear")
def ConvertResizeBilinearOperator(b: Builder, node: Node, images: Array, size: Array) -> Array:
    op = image.ResizeBilinear(node.attr("align_corners"), node.attr("half_pixel_centers"))
    return b.emit(op, b.cast(images, dtypes.float32), b.vector(size))


@converts("ResizeNearestNeighbor")
def ConvertResizeNearestNeighborOperator(b: Builder, node: Node, images: Array, size: Array) -> Array:
    return b.emit(image.ResizeNearest(node.attr("align_corners"), node.attr("half_pixel_centers")), images, b.vector(size))
