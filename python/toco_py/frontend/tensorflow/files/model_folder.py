"""Keeps the files that a model refers to inside the model's own folder."""

from __future__ import annotations

import os

from toco_py.errors import ConversionError


class Folder:
    """`anchor` is a file that the user named. Download caches link every file of a model to one other folder."""

    def __init__(self, path: str, anchor: str) -> None:
        self.path = path
        self._real = os.path.join(os.path.realpath(path), "")
        self._link_target_folder = os.path.dirname(os.path.realpath(anchor))

    def file(self, *parts: str) -> str:
        path = os.path.join(self.path, *parts)
        if "\0" in path:
            raise ConversionError(f"the model refers to {path!r}, which is not a file name.")
        real = os.path.realpath(path)
        if not real.startswith(self._real) and os.path.dirname(real) != self._link_target_folder:
            raise ConversionError(f"{path} leads outside the model's folder. Copy the file into the folder.")
        if os.path.exists(real) and not os.path.isfile(real):
            raise ConversionError(f"{path} is not a file.")
        return path
