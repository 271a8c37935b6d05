"""What a model's input and outputs mean to an application."""

from __future__ import annotations

from typing import NamedTuple

BOXES, CLASSES, SCORES, COUNT, MASKS = "boxes", "classes", "scores", "count", "masks"


class ImageTask(NamedTuple):
    """The graph that was converted takes (pixel - mean) / deviation, for pixels of 0 to 255."""

    kind: str  # CLASSIFIER, DETECTOR or SEGMENTER
    means: tuple[float, ...]  # one, or one for each channel
    deviations: tuple[float, ...]
    roles: tuple[str, ...]  # of each output
    labels: tuple[str, ...]  # by index on the last axis, or by a detector's class number
    activation: str = "NONE"  # what turns a segmenter's output into confidences
    takes_pixels: bool = False  # whether this graph has been made to normalise its input itself
