"""Image resizing."""

from __future__ import annotations

from toco_py.frontend.converter_map import converts
from toco_py.frontend.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import image
from toco_py.ops.builder import Builder


@converts("ResizeBilinear")
def ConvertResizeBilinearOperator(b: Builder, node: Node, images: Array, size: Array) -> Array:
    op = image.ResizeBilinear(node.attr("align_corners"), node.attr("half_pixel_centers"))
    return b.emit(op, b.cast(images, dtypes.float32), b.vector(size))


@converts("ResizeNearestNeighbor")
def ConvertResizeNearestNeighborOperator(b: Builder, node: Node, images: Array, size: Array) -> Array:
    return b.emit(
        image.ResizeNearest(node.attr("align_corners"), node.attr("half_pixel_centers")), images, b.vector(size)
    )
