"""How sizes, counts and types are put into words."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toco_py.ir.model import Array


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
