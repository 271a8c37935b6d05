"""The command line."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from toco_py import api
from toco_py.errors import ConversionError, UsageError


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _shapes(text: str) -> list[list[int | None]]:
    return [[None if n in ("?", "None", "-1") else int(n) for n in _names(shape) if n] for shape in text.split(":")]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("toco-py", argument_default=argparse.SUPPRESS)
    parser.add_argument("--input_file", required=True)
    parser.add_argument("--output_file", required=True)
    parser.add_argument("--output_format", choices=list(api.TARGETS))
    parser.add_argument("--input_arrays", type=_names)
    parser.add_argument("--output_arrays", type=_names)
    parser.add_argument("--input_shapes", type=_shapes)
    options = vars(parser.parse_args(arguments))
    input_file, output_file = options.pop("input_file"), options.pop("output_file")
    try:
        api.convert(input_file, **options).save(output_file)
    except ConversionError as error:
        print(f"toco-py: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0
