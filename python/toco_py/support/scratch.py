"""Temporary folders that hold a model for as long as its conversion lives."""

from __future__ import annotations

import os
import weakref

_folders: set[str] = set()


def new_folder(owner: object) -> str:
    """It is removed when `owner` is collected, or the process ends."""
    import tempfile

    folder = tempfile.mkdtemp(prefix="toco-py-")
    _folders.add(folder)
    weakref.finalize(owner, remove, folder)
    return folder


def remove(folder: str) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    _folders.discard(folder)


def holds(path: str) -> bool:
    return path.startswith(tuple(folder + os.sep for folder in _folders.copy()))
