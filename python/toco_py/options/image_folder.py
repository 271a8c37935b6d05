"""Samples that are image files."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence

from toco_py.errors import UsageError
from toco_py.options import values
from toco_py.options.table import read

ARRAY_ENDINGS = (".npz", ".npy")
IMAGE_ENDINGS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")
MAX_IMAGES = 500  # more would not change a range, and a whole data set would take hours
Numbers = Sequence[float] | float | None


class ImageFolder:
    """A folder of images, or one image. A float input is fed (pixel - mean) / std, for pixels of 0 to 255.

    `mean_values` and `std_values` each hold one number, or one for each channel.
    """

    def __init__(self, path: values.Path, mean_values: Numbers = None, std_values: Numbers = None) -> None:
        self.path = read("the folder of images", values.path, path)
        self.is_scaled = mean_values is not None or std_values is not None
        self.means = read("mean_values", values.each(values.number), 0 if mean_values is None else mean_values)
        self.deviations = read("std_values", values.each(values.positive), 1 if std_values is None else std_values)
        check_pixel_scale(self.means, self.deviations)

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return self.path

    @functools.cached_property
    def files(self) -> list[str]:
        """Evenly spaced among all, and in bit-reversed order, so that the first few are not all of one class."""
        paths = list(_images_in(self.path))
        count = min(len(paths), MAX_IMAGES)
        return [paths[at * len(paths) // count] for at in sorted(range(count), key=lambda at: f"{at:016b}"[::-1])]


def check_pixel_scale(means: Sequence[float], deviations: Sequence[float]) -> None:
    if max(deviations) < 1 and max(map(abs, means)) <= 1:
        raise UsageError("--mean_values and --std_values are for pixels of 0 to 255, not 0 to 1. Multiply by 255.")


def as_images(data: object, mean_values: Numbers, std_values: Numbers) -> ImageFolder | None:
    """If `data` names images. A folder that has .npz or .npy files stands for those."""
    if isinstance(data, ImageFolder):
        return data if data.is_scaled else ImageFolder(data.path, mean_values, std_values)
    if not isinstance(data, str) or array_files(data) or not any(_images_in(data)):
        return None
    return ImageFolder(data, mean_values, std_values)


def array_files(folder: str) -> list[str]:
    return _ending_in(ARRAY_ENDINGS, folder, next(os.walk(folder), ("", (), ()))[2])


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")  # where archives and file servers put metadata


def _ending_in(endings: tuple[str, ...], folder: str, names: Sequence[str]) -> list[str]:
    shown = sorted(name for name in names if not _is_hidden(name))
    return [os.path.join(folder, name) for name in shown if name.lower().endswith(endings)]


def _images_in(path: str) -> Iterator[str]:
    if os.path.isfile(path) and path.lower().endswith(IMAGE_ENDINGS):
        yield path
    seen = set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a link may lead back up
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _is_hidden(name))
        yield from _ending_in(IMAGE_ENDINGS, folder, names)
