"""Running samples through the float model, and choosing each tensor's range from what they show."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from toco_py.interpreter import Interpreter
from toco_py.ir.model import Array, Graph, Model, Signature
from toco_py.ops.state import AssignVariable, ReadVariable, Variable
from toco_py.quantize.formulas import all_whole
from toco_py.samples import Samples

# A bin is a float32's sign, exponent and five leading bits, so one pass needs no range beforehand.
DROPPED_BITS = 18
BIN_COUNT = 1 << (32 - DROPPED_BITS)
MAX_BINNED = 1 << 15  # of a larger tensor, an even sample is counted; its extremes are always seen
# Clipping hurts a network more than the same squared error from rounding, since the large values are the features.
CLIPPING_WEIGHT = 4
SHRINKAGES = 2 ** (-np.arange(33) / 8)

Call = tuple[Graph, Sequence[np.ndarray]]


def sample_runs(signature: Signature, model: Model, samples: Samples) -> Iterator[Iterator[Call]]:
    """The signature's own samples; then the same, in turns with each other signature that assigns what it reads."""

    def calls(of: Signature) -> Iterator[Call]:
        return ((of.graph, sample) for sample in (samples.of(of) if of.graph.inputs else [[]]))

    def variables(of: Signature, kind: type[AssignVariable | ReadVariable]) -> set[Variable]:
        return {operator.op.variable for operator in of.graph.find(kind)}

    yield calls(signature)
    for other in model:
        if other is not signature and variables(other, AssignVariable) & variables(signature, ReadVariable):
            turns = itertools.zip_longest(calls(other), calls(signature))
            yield filter(None, itertools.chain.from_iterable(turns))


def run_calls(calls: Iterable[Call], observe: Callable[[Array, np.ndarray], None], label: str) -> None:
    """With a progress bar on a terminal, if there is a label."""
    if label:
        from tqdm import tqdm

        calls = tqdm(calls, label, unit=" samples", leave=False, disable=None)
    interpreter = Interpreter(observe)
    for graph, sample in calls:
        interpreter.run(graph, sample)


class Statistics:
    """Of one tensor over all samples."""

    def __init__(self) -> None:
        self.low = self.high = 0.0
        self.counts = np.zeros(BIN_COUNT, np.float32)
        self.channel_sums: np.ndarray | float = 0.0
        self.rows = 0
        self.is_whole = True

    def add(self, value: np.ndarray, by_channel: bool) -> None:
        flat = value.reshape(-1)
        self.low, self.high = float(flat.min(initial=self.low)), float(flat.max(initial=self.high))
        self.is_whole = self.is_whole and all_whole(flat)
        channels = value.shape[-1] if value.ndim else 1
        stride = flat.size // MAX_BINNED + 1
        while np.gcd(stride, channels) > 1 and flat.size:  # else only some channels would be seen
            stride += 1
        self.counts += np.bincount(flat[::stride].view(np.uint32) >> DROPPED_BITS, minlength=BIN_COUNT) * stride
        if by_channel and flat.size:
            rows = flat.reshape(-1, channels)
            self.channel_sums = self.channel_sums + np.ones(len(rows), np.float32) @ rows
            self.rows += len(rows)

    def channel_means(self) -> np.ndarray | None:
        return np.asarray(self.channel_sums) / self.rows if self.rows else None

    @property
    def magnitude(self) -> float:
        return max(self.high, -self.low)

    def error_within(self, low: float, high: float, step: float) -> float:
        """The share of the tensor's energy that would be lost by clipping to that range and rounding to that step."""
        bins = np.flatnonzero(self.counts[1:]) + 1
        values, counts = _centres(bins).clip(self.low, self.high).astype(np.float64), self.counts[bins]
        errors = np.rint(values.clip(low, high) / step) * step - values
        return float(np.square(errors) @ counts / max(np.square(values) @ counts, 1e-60))

    def best_range(self) -> tuple[float, float]:
        """The range that gives the least error from rounding and clipping together."""
        bins = np.flatnonzero(self.counts[1:]) + 1  # zero is always stored exactly
        if not np.isfinite([self.low, self.high]).all() or self.counts[bins].sum() < 4096:
            return self.low, self.high
        values = np.append(_centres(bins).clip(self.low, self.high), [self.low, self.high]).astype(np.float64)
        counts = np.append(self.counts[bins], [1, 1])
        lows, highs = self.low * SHRINKAGES[:, None], self.high * SHRINKAGES[:, None]
        below, above = (np.square(np.maximum(excess, 0)) @ counts for excess in (lows - values, values - highs))
        errors = CLIPPING_WEIGHT * (below[:, None] + above) + counts.sum() * np.square((highs.T - lows) / 255) / 12
        low_at, high_at = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[low_at, 0]), float(highs[high_at, 0])


def _centres(bins: np.ndarray) -> np.ndarray:
    return ((bins.astype(np.uint32) << DROPPED_BITS) | (1 << DROPPED_BITS - 1)).view(np.float32)


def collect(
    runs: Iterable[Iterable[Call]], arrays: Iterable[Array], by_channel: set[Array], show: bool
) -> dict[Array, Statistics]:
    """Each of the runs starts from the initial state."""
    found = {x: Statistics() for x in arrays}

    def observe(x: Array, value: np.ndarray) -> None:
        if x in found:
            found[x].add(value, x in by_channel)

    for calls in runs:
        run_calls(calls, observe, "calibrating" if show else "")
    return found
