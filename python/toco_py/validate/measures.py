"""How far one tensor is from another."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from toco_py.ir import dims
from toco_py.ir.model import Array

LEAST_SCALE = 1e-4  # an expected zero may be missed by float32's rounding, a thousandth of this
BEST_SNR_DB = 150.0  # stands for no noise at all


class Difference(NamedTuple):
    error: float  # a share of the largest expected magnitude; infinite where no rounding could explain it
    text: str


def is_real(value: np.ndarray) -> bool:
    return value.dtype.kind in "fcV"


def _wide(value: np.ndarray) -> np.ndarray:
    return value.astype(np.complex128 if value.dtype.kind == "c" else np.float64)


def difference(got: np.ndarray, want: np.ndarray) -> Difference:
    if got.shape != want.shape:
        return Difference(math.inf, f"the shape is {dims.show(got.shape)}, not {dims.show(want.shape)}")
    if not is_real(want):
        wrong = np.count_nonzero(got.astype(bytes) != want.astype(bytes) if want.dtype.kind in "OS" else got != want)
        return Difference(math.inf if wrong else 0.0, f"{wrong:,} of {want.size:,} values differ")
    got, want = _wide(got), _wide(want)
    finite = np.isfinite(got) & np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return Difference(math.inf, "its infinities or NaNs are not the original's")
    with np.errstate(all="ignore"):
        worst = float(np.abs(got[finite] - want[finite]).max(initial=0))
    scale = float(np.abs(want[finite]).max(initial=0))
    error = worst / max(scale, LEAST_SCALE)
    return Difference(error, f"values of up to {scale:.3g} are off by up to {worst:.3g}")


class Noise:
    """A signal-to-noise ratio, summed over samples."""

    def __init__(self) -> None:
        self.signal = self.noise = 0.0

    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        if got.shape == want.shape:
            finite = np.isfinite(want)
            got, want = _wide(got)[finite], _wide(want)[finite]
            with np.errstate(all="ignore"):
                self.signal += float(np.sum(np.abs(want) ** 2))
                self.noise += float(np.sum(np.abs(np.nan_to_num(got - want, nan=math.inf)) ** 2))

    @property
    def snr_db(self) -> float | None:
        if not 0 < self.signal < math.inf:
            return None
        if self.noise in (0, math.inf):
            return -BEST_SNR_DB if self.noise else BEST_SNR_DB
        return min(10 * math.log10(self.signal / self.noise), BEST_SNR_DB)


class ScaledNoise(Noise):
    """The noise that is left when each channel is scaled to fit best."""

    def __init__(self) -> None:
        super().__init__()
        self.sums: Any = 0

    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        got, want = (_wide(np.atleast_2d(value)) for value in (got, want))
        with np.errstate(all="ignore"):
            self.sums += np.stack([got * got, got * want, want * want]).sum(tuple(range(1, got.ndim)))
            power, shared, signal = self.sums
            self.signal = float(signal.sum())
            self.noise = max(self.signal - float(np.nan_to_num(shared**2 / power).sum()), 0)


def real_value(x: Array, stored: np.ndarray) -> np.ndarray:
    return x.quantization.real(stored).astype(np.float32) if x.quantization and not is_real(stored) else stored


def stored_value(x: Array, real: np.ndarray) -> np.ndarray:
    return np.asarray(x.quantization.stored(real, x.dtype)) if x.quantization and is_real(real) else real


def in_same_order(got: list[np.ndarray], want: list[np.ndarray]) -> list[np.ndarray]:
    """Detections are a set: puts the rows of the outputs shaped [1, rows, ...] where their nearest matches are."""
    tables = [at for at, y in enumerate(want) if y.ndim > 1 and y.shape == got[at].shape and y.shape[0] == 1 and y.size]
    if len({want[at].shape[1] for at in tables}) != 1:
        return got
    rows, wanted = (np.hstack([ys[at][0].reshape(ys[at].shape[1], -1) for at in tables]) for ys in (got, want))
    free, order = list(range(len(rows))), []
    for row in wanted:
        order.append(free.pop(int(np.abs(rows[free] - row).max(1).argmin())))
    return [y[:, order] if at in tables else y for at, y in enumerate(got)]
