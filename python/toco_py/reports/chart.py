"""The chart of error by layer, as inline SVG."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from html import escape

from toco_py.support.formatting import Json

WIDTH, HEIGHT, LEFT, MARGIN, BOTTOM = 960, 240, 56, 12, 30


def error_chart(layers: Sequence[Mapping[str, Json]]) -> str:
    """A point for each layer, in order of execution, which names its node when pointed at."""
    ceiling = statistics.median(layer["snr_db"] for layer in layers) + 30  # a few exact layers would flatten the rest
    ratios = [min(layer["snr_db"], ceiling) for layer in layers]
    low = min(0, math.floor(min(ratios) / 10) * 10)
    step = 10 * math.ceil((max(*ratios, 10) - low) / 60)
    high = low + step * math.ceil((max(*ratios, 10) - low) / step)

    def height(ratio: float) -> float:
        return round(MARGIN + (high - ratio) / (high - low) * (HEIGHT - MARGIN - BOTTOM), 1)

    points = [
        (round(LEFT + (at + 0.5) / len(layers) * (WIDTH - LEFT), 1), height(ratio)) for at, ratio in enumerate(ratios)
    ]
    parts = [f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Signal-to-noise ratio of each layer">']
    for tick in range(low, high + 1, step):
        y = height(tick)
        parts.append(f'<line x1="{LEFT}" x2="{WIDTH}" y1="{y}" y2="{y}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{tick} dB</text>')
    parts.append(f'<text x="{WIDTH // 2}" y="{HEIGHT - 8}" text-anchor="middle">layers in order of execution</text>')
    parts.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>')
    for (x, y), layer in zip(points, layers):
        title = escape(f"{layer['node']} ({layer['operator']}): {layer['snr_db']:.1f} dB")
        parts.append(f'<circle cx="{x}" cy="{y}" r="{3.5 if len(layers) < 150 else 2}"><title>{title}</title></circle>')
    return "\n".join([*parts, "</svg>"])
