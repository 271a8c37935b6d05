"""Compares a conversion's results with the reference's, and decides."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toco_py.errors import ConversionError, listed
from toco_py.interpreter import Interpreter
from toco_py.ir import dims, dtypes
from toco_py.ops.custom import Foreign
from toco_py.stages import Stages
from toco_py.support import child_process
from toco_py.validate import stability
from toco_py.validate.branches import never_taken
from toco_py.validate.calls import call_with_history, has_state
from toco_py.validate.dataflow import is_discontinuous
from toco_py.validate.detections import with_unused_rows_of
from toco_py.validate.first_divergence import Locator
from toco_py.validate.metrics import Leeway, by_peak, difference, in_same_order, is_real, peak
from toco_py.validate.model_runner import NARROWED, ModelRunner
from toco_py.validate.reference import Reference
from toco_py.validate.results import OutputCheck, Validation
from toco_py.validate.rounding import Rounding
from toco_py.validate.runtimes import usable_runtime
from toco_py.validate.stability import OutputIndex
from toco_py.validate.tensorflow_child import Values
from toco_py.validate.time_limit import TimedOut


class OutputSeries(NamedTuple):
    """One output, in every call of its signature."""

    name: str
    signature: int
    position: int
    calls: list[int]


class Checker:
    """Fills in `validation` for a model that should give the reference's results up to rounding."""

    def __init__(self, stages: Stages, reference: Reference, validation: Validation) -> None:
        self.stages, self.reference, self.validation = stages, reference, validation
        self.calls = reference.calls
        self.subject = ModelRunner(stages.model, stages.target)
        self.file_ran = False
        self.skipped: set[OutputIndex] = set(reference.random)  # outputs whose values cannot be compared
        self.leeways: dict[OutputIndex, Leeway] = {}

    def check(self) -> None:
        results = self.run()
        if results is None:
            return
        expected, tolerance = self.reference.results, self.validation.tolerance
        if self.stages.options.fuse_detection:
            results = list(map(in_same_order, results, expected))
        if has_state(self.stages.imported):
            self._allow_for_rounding(range(len(self.calls)), results)
        else:
            for call in range(len(self.calls)):
                self._allow_for_rounding([call], results)
        while wrong := self.compare(results, expected):
            call, error = min(wrong)
            calls = call_with_history(self.stages.imported, self.calls, call)
            locator = Locator(self.stages, calls, tolerance, min(tolerance, max(error / 100, tolerance / 10)))
            culprit = locator.first(self.reference, self.file_ran)
            chose = culprit and culprit.array.producer and is_discontinuous(culprit.array.producer)
            if not (culprit and chose and self._skip_near_ties(call, culprit.divergence.node)):
                self.validation.divergence = culprit.divergence if culprit else None
                return

    def _allow_for_rounding(self, calls: Sequence[int], results: Sequence[Values]) -> None:
        """Finds the leeway of elements that their own magnitude does not explain, such as sums that cancel."""
        original, expected = self.reference.original, self.reference.results
        places = [(call, at) for call in calls for at in range(len(expected[call])) if (call, at) not in self.skipped]

        def all_agree() -> bool:
            return not any(self._differs((call, at), results[call][at], expected[call][at]) for call, at in places)

        def run(interpreter: Interpreter) -> dict[OutputIndex, np.ndarray]:
            outputs = original.interpret([self.calls[call] for call in calls], interpreter)
            return {(call, at): value for call, values in zip(calls, outputs) for at, value in enumerate(values)}

        if all_agree():
            return
        try:
            rounding = Rounding(original, run, self.reference.tolerance)
        except ConversionError:
            self.leeways |= {(call, at): by_peak(expected[call][at]) for call, at in places}
            self.note("The interpreter cannot run the model, so each output was judged by its largest value.")
            return
        for _ in rounding.refine():
            self.leeways |= {(call, at): rounding.leeway((call, at), expected[call][at]) for call, at in places}
            if all_agree():
                return

    def _differs(self, place: OutputIndex, got: np.ndarray, want: np.ndarray) -> bool:
        leeway = self.leeways.get(place, Leeway())
        if want.shape != self.reference.results[place[0]][place[1]].shape:
            leeway = Leeway()
        return not _same_type(got, want) or difference(got, want, leeway).error > self.validation.tolerance

    def run(self) -> list[Values] | None:
        """The subject's results, in its runtime if possible; None if it fails."""
        results = self._run()
        if results and self.stages.options.task:  # which has its own types and ranks for the same values
            pairs = [zip(got, want) for got, want in zip(results, self.reference.results)]
            return [[np.asarray(got, want.dtype).reshape(want.shape) for got, want in each] for each in pairs]
        if results and self.stages.options.device in ("MICRO", "ETHOS_U"):
            return [list(map(_widened, got, want)) for got, want in zip(results, self.reference.results)]
        return results

    def _run(self) -> list[Values] | None:
        subject, validation = self.subject, self.validation
        runtime, note = usable_runtime(self.stages.target.runtime, subject.model)
        if note:
            self.note(note)
        try:
            if runtime:
                validation.subject = f"the file in {runtime.name}"
                try:
                    results = subject.run_file(self.calls, self.stages.file)
                    self.file_ran = True
                    return [
                        with_unused_rows_of(want, got, subject, call)
                        for want, got, call in zip(self.reference.results, results, self.calls)
                    ]
                except child_process.ChildError as error:
                    if not self._needs_own_runtime(str(error)):
                        raise
                    self.note(f"The file itself was not run: {runtime.name} lacks its custom operators.")
            validation.subject = "the final model in toco-py's interpreter"
            return subject.interpret(self.calls)
        except ConversionError as error:
            ops = (operator.op for signature in subject.model for operator in signature.graph.walk())
            if not isinstance(error, child_process.ChildError | TimedOut) and any(
                isinstance(op, Foreign) for op in ops
            ):
                raise ConversionError(f"cannot validate: {error}", error.nodes) from error  # the file may be right
            validation.failure = f"It does not run: {str(error).rstrip('.')}."
            return None

    def _needs_own_runtime(self, error: str) -> bool:
        o = self.stages.options
        asked = o.allow_custom_ops or o.enable_select_tf_ops or o.force_select_tf_ops
        return asked and ("unresolved custom op" in error or "Select TensorFlow op" in error)

    def output_series(self) -> Iterator[OutputSeries]:
        model = self.subject.model
        for at, signature in enumerate(model):
            calls = [index for index, call in enumerate(self.calls) if call.signature == at]
            for position, name in enumerate(signature.original_output_names):
                yield OutputSeries(f"{signature.key}/{name}" if len(model) > 1 else name, at, position, calls)

    def compare(self, results: Sequence[Values], expected: Sequence[Values]) -> list[tuple[int, float]]:
        """Records each output's error. Returns the calls that exceed the tolerance, with their errors."""
        self.validation.outputs, wrong = [], []
        for name, _, position, calls in self.output_series():
            check = OutputCheck(name)
            for call in calls:
                got, want = results[call][position], expected[call][position]
                if got.ndim != want.ndim or not _same_type(got, want):
                    error, text = math.inf, f"it is {_described(got)}, not {_described(want)}"
                elif (call, position) in self.skipped:
                    continue
                else:
                    error, text = difference(got, want, self.leeways.get((call, position), Leeway()))
                check.error = max(error, check.error or 0)
                if error > self.validation.tolerance:
                    check.problem = check.problem or f"{text} (sample {call + 1})"
                    wrong.append((call, error))
            self.validation.outputs.append(check)
        return wrong

    def _skip_near_ties(self, call: int, node: str) -> bool:
        calls = call_with_history(self.stages.imported, self.calls, call)

        def differs(place: OutputIndex, got: np.ndarray, want: np.ndarray) -> bool:
            return place[0] == len(calls) - 1 and self._differs((call, place[1]), got, want)

        unstable = stability.unstable_outputs(self.reference.original, calls, differs)
        places = {(call, position) for _, position in unstable} - self.skipped
        if places:
            self.skipped |= places
            self.note(
                f"On sample {call + 1}, node {node!r} meets a near tie that rounding decides, also in the original:"
                " the outputs that depend on it were not compared."
            )
        return bool(places)

    def note_missed_branches(self) -> None:
        with contextlib.suppress(ConversionError):  # the interpreter lacks an operator
            if nodes := never_taken(self.reference.original, self.stages.source, self.calls):
                self.note(
                    f"A branch of {listed(nodes)} was never taken, so it was not checked;"
                    " give --validation_data that takes it."
                )

    def note_weak_outputs(self) -> None:
        random: list[str] = []
        partly_random: list[str] = []
        empty, constant = [], []
        for name, _, position, calls in self.output_series():
            values = [self.reference.results[call][position] for call in calls]
            drawn = [(call, position) in self.reference.random for call in calls]
            if any(drawn):
                (random if all(drawn) else partly_random).append(name)
            elif not any(value.size for value in values):
                empty.append(name)
            elif _is_constant(values):
                constant.append(name)
        advice = "on these samples; give --validation_data that varies it"
        for names, why in (
            (random, "random, so only types and ranks were compared"),
            (empty, f"empty {advice}"),
            (constant, f"constant {advice}"),
        ):
            if names:
                self.note(f"The check shows little for {listed(names)}: {why}.")
        if partly_random:
            self.note(f"On some samples, the values of {listed(partly_random)} are random, and were not compared.")

    def note(self, text: str) -> None:
        if text not in self.validation.notes:
            self.validation.notes.append(text)


def _widened(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    return got.astype(want.dtype) if (want.dtype, got.dtype) in NARROWED else got


def _same_type(got: np.ndarray, want: np.ndarray) -> bool:
    return got.dtype == want.dtype or {got.dtype.kind, want.dtype.kind} <= {"O", "S"}


def _described(value: np.ndarray) -> str:
    return dtypes.name(value.dtype) + dims.show(value.shape)


def _is_constant(values: Sequence[np.ndarray]) -> bool:
    if len(values) > 1:
        return all(
            difference(a, b, Leeway(peak(b) if is_real(b) else 0)).error <= (1e-6 if is_real(b) else 0)
            for a, b in itertools.pairwise(values)
        )
    return values[0].size > 1 and bool((values[0] == values[0].flat[0]).all())
