"""Unpacks a .zip, .tar or .tar.gz, as model hubs serve them, and finds the model inside."""

from __future__ import annotations

import functools
import gzip
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from toco_py.errors import ConversionError, listed
from toco_py.support import scratch
from toco_py.support.formatting import file_size

MAX_ENTRIES = 10_000
ALWAYS_ALLOWED_BYTES, MAX_EXPANSION = 10**9, 100
CHUNK_BYTES = 1 << 20
# By preference: a detector's archive has a SavedModel beside its frozen graph. Other .pbtxt files are label maps.
MODEL_NAMES = (r"saved_model\.pb(txt)?", r".*\.pb", r".*\.(keras|h5|hdf5)")
OTHER_ZIP_FORMATS = ("config.json", "data.pkl")  # Keras's and PyTorch's
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RuntimeError)


class Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_plain: bool  # not a link or a device
    open: Callable[[], IO[bytes] | None]


def unpacked(path: str, owner: object) -> str:
    """The model's path in a folder that lasts as long as `owner`, or `path` if it is not such an archive."""
    with open(path, "rb") as file:
        magic = file.read(2)
    try:
        if magic == b"PK" and _is_other_format(path):
            return path
        folder = scratch.new_folder(owner)
        try:
            entries = _zip_entries(path) if magic == b"PK" else _tar_entries(path, magic == b"\x1f\x8b")
            return os.path.join(folder, _model_among(path, _extract(path, entries, folder)))
        except BaseException:
            scratch.remove(folder)
            raise
    except _DAMAGED as error:
        problem = f"{path} is an archive that cannot be unpacked ({error!s:.100})"
        raise ConversionError(f"{problem}. Download it again, or unpack it yourself.") from None


def _is_other_format(path: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    return not names.isdisjoint(OTHER_ZIP_FORMATS) and not any(name.endswith((".pb", ".pbtxt")) for name in names)


def _zip_entries(path: str) -> Iterator[Entry]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield Entry(
                info.filename, info.file_size, info.is_dir(), not is_link, functools.partial(archive.open, info)
            )


class _BoundedGzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= 2 * CHUNK_BYTES:  # tarfile reads a long name into memory at once
            raise ValueError("a header is too long")
        return super().read(size)


def _tar_entries(path: str, is_compressed: bool) -> Iterator[Entry]:
    with (
        _BoundedGzip(path) if is_compressed else open(path, "rb") as stream,
        tarfile.open(None, "r:", stream) as archive,
    ):
        for info in archive:
            yield Entry(info.name, info.size, info.isdir(), info.isreg(), functools.partial(archive.extractfile, info))
        stream.read(CHUNK_BYTES)  # gzip compares its checksum at the end


def _extract(path: str, entries: Iterator[Entry], folder: str) -> list[str]:
    limit = room = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * os.path.getsize(path))
    advice, names = "If you trust it, unpack it yourself.", []
    for count, entry in enumerate(entries, 1):
        room -= max(entry.size, 0)
        if room < 0 or count > MAX_ENTRIES:
            excess = file_size(limit) if room < 0 else f"{MAX_ENTRIES:,} files"
            raise ConversionError(f"{path} unpacks to more than {excess}. {advice}")
        parts = [part for part in re.split(r"[/\\]", entry.name) if part not in ("", ".")]
        leaves = entry.name.startswith(("/", "\\")) or any(
            part == ".." or os.path.splitdrive(part)[0] for part in parts
        )
        if leaves or not (entry.is_plain or entry.is_folder):
            problem = "leads outside the archive" if leaves else "is a link or a device"
            raise ConversionError(f"{path} holds {entry.name!r:.100}, which {problem}. {advice}")
        if entry.is_folder or not parts or parts[-1].startswith("._"):  # macOS adds such a twin to each file
            continue
        os.makedirs(os.path.join(folder, *parts[:-1]), exist_ok=True)
        content = entry.open()
        assert content is not None
        with content, open(os.path.join(folder, *parts), "wb") as file:
            shutil.copyfileobj(content, file, CHUNK_BYTES)
        names.append("/".join(parts))
    return names


def _model_among(path: str, names: list[str]) -> str:
    for pattern in MODEL_NAMES:
        models = sorted({name for name in names if re.fullmatch(pattern, name.rpartition("/")[2])})
        if len(models) > 1:
            raise ConversionError(f"{path} holds several models: {listed(models)}. Unpack it, and pass one.")
        if models:
            return models[0]
    held = f"only {listed(names)}" if names else "and no files"
    raise ConversionError(
        f"{path} is an archive with no SavedModel or .pb graph, {held}. Unpack it, and pass the model."
    )
