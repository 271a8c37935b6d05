"""The right answers: TensorFlow's where it can give them, else those of the imported model in the interpreter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toco_py.errors import ConversionError
from toco_py.support import child_process
from toco_py.validate import runtimes, stability
from toco_py.validate.graph_surgery import Unsafe
from toco_py.validate.runtimes import Call, Values
from toco_py.validate.sessions import Session
from toco_py.validate.subjects import Subject
from toco_py.validate.time_limit import TimedOut, call_in_child

if TYPE_CHECKING:
    from toco_py.api.conversion import Conversion


class Reference:
    def __init__(self, conversion: Conversion, calls: Sequence[Call], required: int, tolerance: float) -> None:
        """Calls after the `required` ones are dropped if TensorFlow refuses them. `tolerance` is the default."""
        self.conversion, self.calls, self.tolerance = conversion, calls, tolerance
        self.original = Subject(conversion.imported, conversion.options)
        self.why_not_tensorflow = ""
        self.results = self._results(required)
        self.random = stability.random_outputs(self.original, self.calls)

    @property
    def name(self) -> str:
        return "the imported graph in toco-py's interpreter" if self.why_not_tensorflow else "TensorFlow"

    def _results(self, required: int) -> list[Values]:
        try:
            if child_process.installed("tensorflow"):
                session = Session(self.conversion, self.calls)
                work = session.graph, session.setup, session.steps, required
                results = call_in_child("TensorFlow", runtimes.tensorflow, *work)
                self.calls = [self.calls[at] for at in results]
                return list(results.values())
            self.why_not_tensorflow = "it is not installed"
        except TimedOut as error:
            raise ConversionError(f"cannot validate: {error}") from error
        except (Unsafe, ConversionError) as error:
            self.why_not_tensorflow = str(error).partition(". ")[0].partition(" in binary running on")[0].rstrip(".")
        try:
            return self.original.interpret(self.calls)
        except ConversionError as error:
            message = f"cannot validate, because the original does not run on the samples: {str(error).rstrip('.')}."
            raise ConversionError(message, error.nodes) from error

    def tensors(self, calls: Sequence[Call], names: Sequence[str]) -> dict[str, np.ndarray]:
        """TensorFlow's values of inner tensors in the last call."""
        if self.why_not_tensorflow:
            return {}
        try:
            session = Session(self.conversion, calls, names)
            found = call_in_child(
                "TensorFlow", runtimes.tensorflow_tensors, session.graph, session.setup, session.steps
            )
        except (Unsafe, ConversionError):
            return {}
        return {session.probes[name]: value for name, value in found.items()}
