"""Reads a command line in the syntax of both `toco` and `tflite_convert`.

argparse cannot: it takes `--input_shapes -1,3` for two flags, and lets a repeated flag silently replace the first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toco_py.cli.flags import FIXED, FLAGS
from toco_py.errors import UsageError, did_you_mean
from toco_py.options import values
from toco_py.options.table import read
from toco_py.options.values import UserValue

NAMES = {alias: name for name, flag in FLAGS.items() for alias in (name, *flag.aliases.split())} | {n: n for n in FIXED}


def parse(arguments: Sequence[str]) -> tuple[dict[str, UserValue], list[str]]:
    """Each flag's text (a switch's bool) under its name, and notes on the flags that change nothing."""
    given: dict[str, UserValue] = {}
    earlier: dict[str, str] = {}
    notes = []
    for as_typed, name, value in _flags(arguments):
        if name in FIXED:
            if str(value).lower() not in FIXED[name].accepted.split():
                raise UsageError(f"--{name}={value} is not supported: {FIXED[name].reason}.")
            notes.append(f"--{name} is not needed: {FIXED[name].reason}.")
        elif name in ("freeze", "keep_float") and name in given:
            given[name] = f"{given[name]},{value}"
        elif given.setdefault(name, value) != value:
            raise UsageError(
                f"--{earlier[name]}={given[name]} and --{as_typed}={value} contradict each other. Give one."
            )
        earlier[name] = as_typed
    if earlier.get("input_file", "").replace("-", "_").startswith("saved_model_d") and not given.get("inspect"):
        given["all_signatures"] = "enable_v1_converter" not in earlier  # as in tflite_convert
    return given, notes


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str, str, str | bool]]:
    words = ["--help" if word == "-h" else word for word in reversed(arguments)]
    while words:
        word = words.pop()
        if not word.startswith("--"):
            raise UsageError(
                f"unexpected {word!r}. Every value follows a flag, as in --input_file graph.pb; see --help."
            )
        as_typed, equals, text = word[2:].partition("=")
        spelling = as_typed.replace("-", "_")
        name = _resolve(spelling)
        if not equals and words and not words[-1].startswith("--"):
            equals, text = "=", words.pop()
        if not (FIXED.get(name) or FLAGS[name]).metavar:
            yield as_typed, name, read(name, values.boolean, text) if equals else True
        elif not equals:
            raise UsageError(f"--{as_typed} needs a value: {(FIXED.get(name) or FLAGS[name]).metavar}.")
        else:
            yield as_typed, name, _one_type(text) if spelling == "input_types" else text


def _resolve(as_typed: str) -> str:
    """As in tflite_convert, the start of a name is enough if it fits one flag."""
    if as_typed in NAMES:
        return NAMES[as_typed]
    fitting = sorted({name for known, name in NAMES.items() if as_typed and known.startswith(as_typed)})
    if len(fitting) > 1:
        raise UsageError(f"--{as_typed} could be {' or '.join(f'--{name}' for name in fitting)}. Spell it out.")
    if not fitting:
        advice = did_you_mean(f"--{as_typed}", [f"--{name}" for name in NAMES]) or " See --help."
        raise UsageError(f"there is no flag --{as_typed}.{advice}")
    return fitting[0]


def _one_type(text: str) -> str:
    types = {word.strip().upper() for word in text.split(",")}
    if len(types) > 1:
        raise UsageError("--input_types must repeat one type. For inputs of different types, use --input_data_types.")
    return types.pop()
