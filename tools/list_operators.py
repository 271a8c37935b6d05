"""Writes the index of converters and docs/operators.md, from the `@converts` decorators."""

from __future__ import annotations

import collections
import importlib
import pkgutil
from pathlib import Path

from toco_py.frontend.tensorflow.converter_map import IMPORTED, PACKAGE

ROOT = Path(__file__).parents[1]
INDEX = '''\
"""The module under converters/ of each TensorFlow operator. Generated: python tools/list_operators.py"""

MODULES = {{
{rows}}}
'''
PAGE = """\
<!-- Generated: python tools/list_operators.py -->
# Operators

toco-py converts {count} TensorFlow operators; `toco-py --list_ops` prints their names. The test suite fails if one of
them is in no test that runs a converted model. [Operator notes](operator-notes.md) gives accuracy, costs and limits.

Each family is a file in `python/toco_py/frontend/tensorflow/converters/`.

| Family | Operators |
| --- | --- |
{rows}"""


def find_modules() -> dict[str, str]:
    """Imports every family, and returns the module of each operator."""
    for module in pkgutil.walk_packages(importlib.import_module(PACKAGE).__path__, f"{PACKAGE}."):
        importlib.import_module(module.name)
    return {op: converter.__module__.removeprefix(f"{PACKAGE}.") for op, converter in sorted(IMPORTED.items())}


def generated_files() -> dict[Path, str]:
    modules = find_modules()
    families = collections.defaultdict(list)
    for op, module in modules.items():
        families[module.replace(".", "/")].append(f"`{op}`")
    entries = "".join(f'    "{op}": "{module}",\n' for op, module in modules.items())
    rows = "".join(f"| {family} | {', '.join(ops)} |\n" for family, ops in sorted(families.items()))
    return {
        ROOT / "python/toco_py/frontend/tensorflow/converter_index.py": INDEX.format(rows=entries),
        ROOT / "docs/operators.md": PAGE.format(count=len(modules), rows=rows),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
