"""How sizes, counts and types are put into words."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toco_py.ir.model import Array, Operator


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def file_size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return counted(size, "byte")


def typed(x: Array) -> str:
    """An array's type and shape, with what a caller needs to quantise or dequantise it."""
    q = x.quantization
    if q is None or q.scale.size != 1:
        return repr(x)
    return f"{x!r}, real = {q.scale.item():.7g} * (stored - {q.zero_point.item()})".replace("- -", "+ ")


def kind_of(operator: Operator) -> str:
    """A fused, quantised or transposed op goes by the name of the one inside."""
    op = operator.op
    while hasattr(op, "inner"):
        op = op.inner
    return type(op).__name__


def tally(counts: Counter[str]) -> str:
    import textwrap

    text = ", ".join(f"{op}\0{count}" for op, count in counts.most_common())
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ").replace("\0", " ")
