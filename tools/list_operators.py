"""Prints docs/operators.md, from the converter map."""

from __future__ import annotations

import collections
import sys

from toco_py.frontend.tensorflow.converter_map import converter_map

HEADER = """\
<!-- Generated: python tools/list_operators.py > docs/operators.md -->
# Operators

toco-py converts {count} TensorFlow operators; `toco-py --list_ops` prints their names. The test suite fails if one of
them is in no test that runs a converted model. [Operator notes](operator-notes.md) gives accuracy, costs and limits.

Each family is a file in `python/toco_py/frontend/tensorflow/converters/`.

| Family | Operators |
| --- | --- |
"""


def page() -> str:
    families = collections.defaultdict(list)
    for name, converter in sorted(converter_map().items()):
        package, _, family = converter.__module__.rpartition(".")
        if package == "toco_py.frontend.tensorflow.converters":  # not what a user has registered
            families[family].append(f"`{name}`")
    rows = [f"| {family.replace('_', ' ')} | {', '.join(names)} |\n" for family, names in sorted(families.items())]
    return HEADER.format(count=sum(map(len, families.values()))) + "".join(rows)


if __name__ == "__main__":
    sys.stdout.write(page())
