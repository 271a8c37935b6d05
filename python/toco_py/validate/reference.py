"""The right answers: TensorFlow's where it can give them, else those of the imported model in the interpreter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.stages import Stages
from toco_py.support import child_process
from toco_py.targets.target import Call
from toco_py.validate import stability, tensorflow_child
from toco_py.validate.graph_pruning import UnsafeGraph
from toco_py.validate.model_runner import ModelRunner
from toco_py.validate.sessions import Session
from toco_py.validate.tensorflow_child import Values
from toco_py.validate.time_limit import TimedOut, call_in_child


class Reference:
    def __init__(self, stages: Stages, calls: Sequence[Call], required: int, tolerance: float) -> None:
        """Calls after the `required` ones are dropped if TensorFlow refuses them. `tolerance` is the default."""
        self.stages, self.calls, self.tolerance = stages, calls, tolerance
        self.original = ModelRunner(stages.imported)
        self.why_not_tensorflow = ""
        self.results = self._results(required)
        self.random = stability.random_outputs(self.original, self.calls)

    @property
    def name(self) -> str:
        return "the imported graph in toco-py's interpreter" if self.why_not_tensorflow else "TensorFlow"

    def _results(self, required: int) -> list[Values]:
        try:
            if child_process.installed("tensorflow"):
                session = Session(self.stages, self.calls)
                work = session.graph, session.setup, session.steps, required
                results = call_in_child("TensorFlow", tensorflow_child.tensorflow, *work)
                self.calls = [self.calls[at] for at in results]
                return list(results.values())
            self.why_not_tensorflow = "it is not installed"
        except TimedOut as error:
            raise ConversionError(f"cannot validate: {error}") from error
        except (UnsafeGraph, ConversionError) as error:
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
            session = Session(self.stages, calls, names)
            found = call_in_child(
                "TensorFlow", tensorflow_child.tensorflow_tensors, session.graph, session.setup, session.steps
            )
        except (UnsafeGraph, ConversionError):
            return {}
        return {session.probes[name]: value for name, value in found.items()}
