"""Reads a command line in the syntax of both `toco` and `tflite_convert`.

argparse cannot: it takes `--input_shapes -1,3` for two flags, and lets a repeated flag silently replace the first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from toco_py.cli.flags import FIXED, GROUPS
from toco_py.errors import UsageError, did_you_mean
from toco_py.options import values
from toco_py.options.checks import read

FLAGS = {flag.name: flag for group in GROUPS.values() for flag in group}
NAMES = {spelling: flag.name for flag in FLAGS.values() for spelling in flag.spellings.split()} | {n: n for n in FIXED}


def parse(arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Each flag's text (a switch's bool) under its name, and notes on the flags that change nothing."""
    given: dict[str, Any] = {}
    spelt: dict[str, str] = {}
    notes = []
    for spelling, name, value in _flags(arguments):
        if name in FIXED:
            if str(value).lower() not in FIXED[name].accepted.split():
                raise UsageError(f"--{name}={value} is not supported: {FIXED[name].reason}.")
            notes.append(f"--{name} is not needed: {FIXED[name].reason}.")
        elif name == "freeze" and name in given:
            given[name] += f",{value}"
        elif given.setdefault(name, value) != value:
            raise UsageError(f"--{spelt[name]}={given[name]} and --{spelling}={value} contradict each other. Give one.")
        spelt[name] = spelling
    return given, notes


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str, str, Any]]:
    words = ["--help" if word == "-h" else word for word in reversed(arguments)]
    while words:
        word = words.pop()
        if not word.startswith("--"):
            raise UsageError(
                f"unexpected {word!r}. Every value follows a flag, as in --input_file graph.pb; see --help."
            )
        spelling, equals, text = word[2:].partition("=")
        name = _resolve(spelling.replace("-", "_"))
        if not equals and words and not words[-1].startswith("--"):
            equals, text = "=", words.pop()
        if not (FIXED.get(name) or FLAGS[name]).value:
            yield spelling, name, read(name, values.boolean, text) if equals else True
        elif not equals:
            raise UsageError(f"--{spelling} needs a value: {(FIXED.get(name) or FLAGS[name]).value}.")
        else:
            yield spelling, name, _one_type(text) if spelling == "input_types" else text


def _resolve(spelling: str) -> str:
    """As in tflite_convert, the start of a name is enough if it fits one flag."""
    if spelling in NAMES:
        return NAMES[spelling]
    fitting = sorted({name for known, name in NAMES.items() if spelling and known.startswith(spelling)})
    if len(fitting) > 1:
        raise UsageError(f"--{spelling} could be {' or '.join(f'--{name}' for name in fitting)}. Spell it out.")
    if not fitting:
        advice = did_you_mean(f"--{spelling}", [f"--{name}" for name in NAMES]) or " See --help."
        raise UsageError(f"there is no flag --{spelling}.{advice}")
    return fitting[0]


def _one_type(text: str) -> str:
    types = {word.strip().upper() for word in text.split(",")}
    if len(types) > 1:
        raise UsageError("--input_types must repeat one type. For inputs of different types, use --input_data_types.")
    return types.pop()
