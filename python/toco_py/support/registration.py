"""Folders whose files register themselves in a table."""

from __future__ import annotations

import functools
import importlib
import os


@functools.cache
def import_all(package: str) -> None:
    for file in sorted(os.listdir(importlib.import_module(package).__path__[0])):
        if file.endswith(".py") and not file.startswith("_"):
            importlib.import_module(f"{package}.{file[:-3]}")
