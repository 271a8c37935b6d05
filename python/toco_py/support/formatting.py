"""How sizes and counts are put into words."""

from __future__ import annotations

from collections import Counter
from typing import Any, TypeAlias

Json: TypeAlias = Any  # a value in a report


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def file_size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return counted(size, "byte")


def tally(counts: Counter[str]) -> str:
    import textwrap

    text = ", ".join(f"{op}\0{count}" for op, count in counts.most_common())
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ").replace("\0", " ")
