"""Checks a quantised model, which is meant to differ from the original by some noise."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.validate.calls import call_with_history
from toco_py.validate.checker import Checker, OutputSeries
from toco_py.validate.dataflow import OutputKind, output_kinds
from toco_py.validate.first_divergence import Locator
from toco_py.validate.layers import layer_errors
from toco_py.validate.metrics import Noise, difference, is_real
from toco_py.validate.results import Divergence, OutputCheck
from toco_py.validate.tensorflow_child import Values

MIN_SNR_DB = 3.0  # below this, the noise has half the power of the signal
POOR_SNR_DB = 15.0
RUNTIME_SLACK_DB = 10.0  # integer kernels round differently from the interpreter, which adds noise of its own
CLOSE_SNR_DB = 30.0
GROSS_ERROR = 0.25
MIN_EQUAL_SHARE, CLOSE_EQUAL_SHARE, RUNTIME_SLACK_SHARE = 0.5, 0.9, 0.2
MIN_LABELS, MIN_RARE_LABELS = 4, 20  # fewer may all be near ties


class QuantizedChecker(Checker):
    def check(self) -> None:
        results = self.run()
        if results is None:
            return
        interpreted = self.subject.interpret(self.calls) if self.file_ran else results
        kinds = [output_kinds(signature.graph) for signature in self.stages.imported]
        self.validation.layers = layer_errors(self.stages, self.calls)
        self.validation.outputs = []
        for series in self.output_series():
            kind = kinds[series.signature][series.position]
            check, intended = (self._measured(series, values, kind) for values in (results, interpreted))
            self.validation.outputs.append(check)
            if kind is OutputKind.UNSTABLE:
                self.note("Real values and counts that follow a choice, such as of boxes, are measured but not judged.")
            elif kind is OutputKind.AMOUNT:
                self._judge_amounts(check, intended.snr_db, series, results)
            else:
                self._judge_labels(check, intended.equal_share, series, results, kind)

    def _pairs(self, series: OutputSeries, results: Sequence[Values]) -> list[tuple[np.ndarray, np.ndarray]]:
        calls = [call for call in series.calls if (call, series.position) not in self.skipped]
        return [(results[call][series.position], self.reference.results[call][series.position]) for call in calls]

    def _measured(self, series: OutputSeries, results: Sequence[Values], kind: OutputKind) -> OutputCheck:
        check, pairs = OutputCheck(series.name), [pair for pair in self._pairs(series, results) if pair[1].size]
        if pairs and not is_real(pairs[0][1]):
            count = _shared if kind is OutputKind.SELECTION else _equal
            check.equal_share = sum(count(*pair) for pair in pairs) / sum(max(a.size, b.size) for a, b in pairs)
        pairs = [(got, want) for got, want in pairs if got.shape == want.shape]
        if pairs and (check.equal_share is None or kind is OutputKind.AMOUNT):
            # Pixels lie around 128, which would pass for signal.
            centre = 0 if check.equal_share is None else np.mean([want.mean() for _, want in pairs])
            noise = Noise()
            for got, want in pairs:
                noise.add(np.asarray(got - centre), np.asarray(want - centre))
            check.snr_db = noise.snr_db
            check.error = max(difference(*pair).error for pair in pairs) if check.equal_share is None else None
        return check

    def _judge_labels(
        self,
        check: OutputCheck,
        intended: float | None,
        series: OutputSeries,
        results: Sequence[Values],
        kind: OutputKind,
    ) -> None:
        if check.equal_share is None or intended is None:
            return
        labels = collections.Counter(x for _, want in self._pairs(series, results) for x in want.ravel().tolist())
        total, share = labels.total(), check.equal_share
        rare = total - max(labels.values())  # a mask that is nearly all false is nearly equal to an empty one
        finding = f"{share:.1%} of the values are equal"
        if total < MIN_LABELS:
            self.note(f"{series.name!r} has too few values to judge; give more --validation_data.")
        elif share < intended - RUNTIME_SLACK_SHARE - 1 / math.sqrt(total):
            check.problem = f"{finding}, but {intended:.1%} in the interpreter"
            self._locate_in_file(series)
        elif share < MIN_EQUAL_SHARE:
            check.problem = f"{finding}; {MIN_EQUAL_SHARE:.0%} is the least"
            self._locate_in_quantization()
        elif kind is OutputKind.LABEL and rare >= MIN_RARE_LABELS and round((1 - share) * total) >= rare:
            check.problem = f"{finding}, which a constant would match"
            self._locate_in_quantization()

    def _judge_amounts(
        self, check: OutputCheck, intended: float | None, series: OutputSeries, results: Sequence[Values]
    ) -> None:
        for got, want in self._pairs(series, results):
            if got.shape != want.shape:
                check.problem = difference(got, want).text
        if check.equal_share is not None and check.snr_db is None:  # the reference is constant
            self._judge_labels(check, check.equal_share, series, results, OutputKind.AMOUNT)
        if check.snr_db is None or intended is None or (check.equal_share or 0) >= CLOSE_EQUAL_SHARE:
            return
        if check.snr_db < min(intended - RUNTIME_SLACK_DB, CLOSE_SNR_DB):
            check.problem = (
                f"the signal-to-noise ratio is {check.snr_db:.1f} dB, but {intended:.1f} dB in the interpreter"
            )
            self._locate_in_file(series)
        elif check.snr_db < MIN_SNR_DB:
            check.problem = f"the signal-to-noise ratio is {check.snr_db:.1f} dB; {MIN_SNR_DB:.0f} dB is the least"
            self._locate_in_quantization()
        elif check.snr_db < POOR_SNR_DB:
            self.note(f"Below {POOR_SNR_DB:.0f} dB, accuracy may suffer: measure it on your own test set.")

    def _locate_in_file(self, series: OutputSeries) -> None:
        calls = call_with_history(self.stages.imported, self.calls, series.calls[0])
        with contextlib.suppress(ConversionError, StopIteration):
            locator = Locator(self.stages, calls, GROSS_ERROR, GROSS_ERROR)
            self.validation.divergence = next(locator.in_file()).divergence

    def _locate_in_quantization(self) -> None:
        self.validation.divergence = self._first_noisy_layer()
        self.note("Quantise with samples like the real inputs, or use --quantize_to_float16.")

    def _first_noisy_layer(self) -> Divergence | None:
        noisy = [layer for layer in self.validation.layers if layer.snr_db < 2 * MIN_SNR_DB]
        if not noisy:
            return None
        layer = min(noisy, key=lambda layer: layer.position)
        problem = f"its signal-to-noise ratio is {layer.snr_db:.1f} dB"
        return Divergence(layer.node, layer.operator, layer.shape, problem, "quantize")


def _equal(got: np.ndarray, want: np.ndarray) -> int:
    return int(np.count_nonzero(got.astype(want.dtype) == want)) if got.shape == want.shape else 0


def _shared(got: np.ndarray, want: np.ndarray) -> int:
    """How many items two selections have in common, in any order within a row."""
    length = want.shape[-1] if want.ndim and got.shape == want.shape else max(got.size, want.size)
    rows = [np.array_split(x.astype(want.dtype).ravel(), max(want.size // length, 1)) for x in (got, want)]
    return sum((collections.Counter(a.tolist()) & collections.Counter(b.tolist())).total() for a, b in zip(*rows))
