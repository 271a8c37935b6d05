"""Checks a quantised model, which is meant to differ from the original by some noise."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.validate import stability
from toco_py.validate.calls import leading_to
from toco_py.validate.checker import Checker, Column
from toco_py.validate.layers import layer_errors
from toco_py.validate.locating import Locator
from toco_py.validate.measures import Noise, difference, is_real
from toco_py.validate.results import Divergence, OutputCheck
from toco_py.validate.runtimes import Values

LEAST_SNR_DB = 3.0  # below this, the noise has half the power of the signal
POOR_SNR_DB = 15.0
RUNTIME_SLACK_DB = 10.0  # integer kernels round differently from the interpreter, which adds noise of its own
CLOSE_SNR_DB = 30.0
GROSS_ERROR = 0.25


class QuantizedChecker(Checker):
    def check(self) -> None:
        results = self.run()
        if results is None:
            return
        interpreted = self.subject.interpret(self.calls) if self.file_ran else results
        chosen = [stability.chosen_outputs(signature.graph) for signature in self.conversion.imported]
        self.validation.layers = layer_errors(self.conversion, self.calls)
        self.validation.outputs = []
        for column in self.columns():
            check = self._measured(column, results)
            self.validation.outputs.append(check)
            if chosen[column.signature][column.position]:
                self.note(
                    "Outputs that follow a choice, such as of the best class or boxes, are measured but not judged."
                )
            else:
                self._judge(check, self._measured(column, interpreted).snr_db, column, results)

    def _pairs(self, column: Column, results: Sequence[Values]) -> list[tuple[np.ndarray, np.ndarray]]:
        calls = [call for call in column.calls if (call, column.position) not in self.skipped]
        return [(results[call][column.position], self.reference.results[call][column.position]) for call in calls]

    def _measured(self, column: Column, results: Sequence[Values]) -> OutputCheck:
        pairs = [(got, want) for got, want in self._pairs(column, results) if got.shape == want.shape and want.size]
        if not pairs:
            return OutputCheck(column.name)
        if not is_real(pairs[0][1]):
            equal = sum(np.count_nonzero(got.astype(want.dtype) == want) for got, want in pairs)
            return OutputCheck(column.name, equal_share=equal / sum(want.size for _, want in pairs))
        noise = Noise()
        for pair in pairs:
            noise.add(*pair)
        return OutputCheck(column.name, max(difference(*pair).error for pair in pairs), noise.snr_db)

    def _judge(self, check: OutputCheck, intended: float | None, column: Column, results: Sequence[Values]) -> None:
        for got, want in self._pairs(column, results):
            if got.shape != want.shape:
                check.problem = difference(got, want).text
        if check.snr_db is None or intended is None:
            return
        if check.snr_db < min(intended - RUNTIME_SLACK_DB, CLOSE_SNR_DB):
            check.problem = (
                f"the signal-to-noise ratio is {check.snr_db:.1f} dB, but {intended:.1f} dB in the interpreter"
            )
            locator = Locator(
                self.conversion, leading_to(self.conversion.imported, self.calls, column.calls[0]), GROSS_ERROR
            )
            with contextlib.suppress(ConversionError, StopIteration):
                self.validation.divergence = next(locator.in_file()).divergence
        elif check.snr_db < LEAST_SNR_DB:
            check.problem = f"the signal-to-noise ratio is {check.snr_db:.1f} dB; {LEAST_SNR_DB:.0f} dB is the least"
            self.validation.divergence = self._first_drowned_layer()
            self.note("Quantise with samples like the real inputs, or use --quantize_to_float16.")
        elif check.snr_db < POOR_SNR_DB:
            self.note(f"Below {POOR_SNR_DB:.0f} dB, accuracy may suffer: measure it on your own test set.")

    def _first_drowned_layer(self) -> Divergence | None:
        drowned = [layer for layer in self.validation.layers if layer.snr_db < 2 * LEAST_SNR_DB]
        if not drowned:
            return None
        layer = min(drowned, key=lambda layer: layer.position)
        problem = f"its signal-to-noise ratio is {layer.snr_db:.1f} dB"
        return Divergence(layer.node, layer.operator, layer.shape, problem, "quantize")
