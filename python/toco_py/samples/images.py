"""Decodes image files into the values of a model's input."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from toco_py.errors import ConversionError, listed
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Graph, Signature
from toco_py.ops.elementwise import Add, Cast, Div, Mul, Sub
from toco_py.ops.image import Resize
from toco_py.options.image_folder import ImageFolder

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
MAX_CACHED_BYTES = 1 << 25  # the quantiser reads the samples several times, and decoding a photo is slow


class Layout(NamedTuple):
    """Of an input. A height or width of None is open."""

    batch: int
    height: int | None
    width: int | None
    channels: int
    order: str  # the input's axes, such as "NHWC". "NF" is a row of flattened pixels for each image


def layout_of(x: Array) -> Layout | None:
    sizes = [size if type(size) is int else None for size in x.shape]
    if x.rank == 2 and sizes[0] in (1, None) and (length := sizes[1]):
        squares = [(math.isqrt(length // channels), channels) for channels in (1, 3)]
        return next((Layout(1, side, side, c, "NF") for side, c in squares if side * side * c == length), None)
    orders = {4: ["NHWC", "NCHW"], 3: ["HWC", "CHW", "NHW"], 2: ["HW"]}.get(x.rank, [])
    for has_open_channels, order in itertools.product((False, True), orders):
        named = dict(zip(order, sizes))
        channels = named.get("C", 1)
        if order == "CHW" and channels is None:  # more likely a batch of grey images
            continue
        if order == "NHW" and sizes[2] is None and sizes[0]:
            continue
        if channels in MODES or (has_open_channels and channels is None):
            return Layout(named.get("N") or 1, named["H"], named["W"], channels or 3, order)
    return None


class ImageReader:
    """`needs_scale` refuses raw pixels for a model that shows no sign of expecting them."""

    def __init__(self, folder: ImageFolder, flag: str, needs_scale: bool) -> None:
        self.folder, self.flag, self.needs_scale = folder, flag, needs_scale
        self._cache: dict[tuple[str, Layout], np.ndarray] = {}
        self._cached_bytes = 0

    def of(self, signature: Signature) -> Iterator[np.ndarray]:
        """The values of its one input. The last batch is filled up from the first images."""
        x, layout = self._input(signature)
        paths = self.folder.files
        for start in range(0, len(paths), layout.batch):
            images = [self._pixels(paths[(start + at) % len(paths)], layout) for at in range(layout.batch)]
            if len({image.shape for image in images}) > 1:
                raise self._error("the images of one batch differ in size. Fix the size with --input_shapes")
            batch = np.stack(images)
            if dtypes.is_float(x.dtype):
                batch = (batch - np.array(self.folder.means, np.float32)) / np.array(self.folder.deviations, np.float32)
            yield _arranged(batch, layout.order)

    def _input(self, signature: Signature) -> tuple[Array, Layout]:
        folder, names = self.folder, signature.input_names
        if len(names) != 1:
            raise self._error(f"images suit a model with one input, not {listed(names) or 'none'}. Use a .npz file")
        (x,), (name,) = signature.graph.inputs, names
        layout = layout_of(x)
        if layout is None or x.dtype.kind not in "fViu":
            shown = f"{dtypes.name(x.dtype)} {dims.show(x.shape)}"
            raise self._error(f"the input {name!r} is {shown}, not an image of 1, 3 or 4 channels. Use a .npz file")
        if not {len(folder.means), len(folder.deviations)} <= {1, layout.channels}:
            raise self._error(
                f"--mean_values and --std_values need one number, or one for each of the {layout.channels} channels"
            )
        if not dtypes.is_float(x.dtype):
            if any(folder.means) or set(folder.deviations) != {1}:
                raise self._error(f"the input {name!r} takes pixels unscaled. Leave out --mean_values and --std_values")
        elif self.needs_scale and not folder.is_scaled and not _normalizes(signature.graph, x):
            raise self._error(
                f"say how pixels are scaled for the input {name!r}: --mean_values 127.5 --std_values 127.5 gives"
                " -1 to 1, 0 and 255 give 0 to 1, and 0 and 1 leave them as they are"
            )
        return x, layout

    def _pixels(self, path: str, layout: Layout) -> np.ndarray:
        pixels = self._cache.get((path, layout))
        if pixels is None:
            pixels = self._decoded(path, layout)
            if self._cached_bytes < MAX_CACHED_BYTES:
                self._cache[path, layout] = pixels
                self._cached_bytes += pixels.nbytes
        return pixels

    def _decoded(self, path: str, layout: Layout) -> np.ndarray:
        """uint8 [height, width, channels], upright."""
        try:
            from PIL import Image, ImageOps, UnidentifiedImageError
        except ImportError:
            raise self._error('reading images needs Pillow. Run: pip install "toco-py[images]"') from None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of odd metadata
                with Image.open(path, formats=FORMATS) as file:
                    if layout.height and layout.width:  # a JPEG decodes much faster at a fraction of its size
                        file.draft(None, (2 * max(layout.height, layout.width),) * 2)
                    image = ImageOps.exif_transpose(file)
                if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
                    image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
                image = image.convert(MODES[layout.channels])
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            why = "it is not an image" if isinstance(error, UnidentifiedImageError) else str(error).rstrip(".")
            why = getattr(error, "strerror", None) or why
            raise ConversionError(f"{self.flag} {path}: {why}. Remove or replace that file.") from error
        height, width = layout.height, layout.width
        scale = height / image.height if height else width / image.width if width else 1
        size = width or max(round(image.width * scale), 1), height or max(round(image.height * scale), 1)
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR)).reshape(size[1], size[0], layout.channels)

    def _error(self, problem: str) -> ConversionError:
        return ConversionError(f"{self.flag} {self.folder.path}: {problem}.")


def _arranged(batch: np.ndarray, order: str) -> np.ndarray:
    if order == "NF":
        return batch.reshape(len(batch), -1)
    absent = [at for at, axis in enumerate("NHWC") if axis not in order]
    return batch.transpose([*map("NHWC".index, order), *absent]).squeeze(tuple(range(len(order), 4)))


def _normalizes(graph: Graph, x: Array) -> bool:
    """Whether the graph starts by scaling pixels down or taking their mean off, as Keras's Rescaling layer does."""
    pixels = {x}
    for operator in graph.operators:
        op = operator.op
        if pixels.isdisjoint(operator.inputs):
            continue
        if op.moves or isinstance(op, Cast | Resize):
            pixels.update(operator.outputs)
        elif isinstance(op, Add | Sub | Mul | Div) and (constants := [c for c in operator.inputs if c.constant]):
            size = float(np.abs(constants[0].value).max(initial=0))
            if size < 1 / 16 if isinstance(op, Mul) else size > 16:
                return True
    return False
