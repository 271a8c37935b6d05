"""Files that a model's metadata names are a zip archive at the end of the model."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping


class _Tail(io.BytesIO):
    """The end of a file. Some readers need the archive's offsets to count from the start of the model."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._start + super().seek(offset - self._start * (whence == io.SEEK_SET), whence)


def archive(files: Mapping[str, bytes], model_size: int) -> bytes:
    """Uncompressed, since readers use the files in place."""
    tail = _Tail(model_size)
    with zipfile.ZipFile(tail, "w") as zipped:
        for name, data in files.items():
            zipped.writestr(zipfile.ZipInfo(name), data)
    return tail.getvalue()
