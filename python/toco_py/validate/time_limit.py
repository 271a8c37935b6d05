"""How long one run of a model on one sample may take, so that an endless loop ends."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from toco_py.errors import ConversionError
from toco_py.interpreter import Interpreter
from toco_py.ir.model import Graph
from toco_py.support import child_process

T = TypeVar("T")
DEFAULT_SECONDS = 120.0
_seconds: ContextVar[float] = ContextVar("seconds", default=DEFAULT_SECONDS)


class TimedOut(ConversionError):
    def __init__(self, runner: str, nodes: Sequence[str] = ()) -> None:
        where = f" (at node {nodes[0]!r})" if nodes else ""
        super().__init__(
            f"{runner} did not finish a sample in {_seconds.get():g} s{where}, so a loop may be endless."
            " If the model is only slow, raise --validation_timeout.",
            nodes,
        )


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    token = _seconds.set(seconds or DEFAULT_SECONDS)
    try:
        yield
    finally:
        _seconds.reset(token)


def call_in_child(runner: str, function: Callable[..., T], *arguments: object) -> T:
    try:
        return child_process.call(function, *arguments, step_seconds=_seconds.get())
    except child_process.ChildTimeout:
        raise TimedOut(runner) from None


class TimedInterpreter(Interpreter):
    _deadline: float | None = None

    def run(self, graph: Graph, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        outer = self._deadline  # set while a loop or a branch runs
        if outer is None:
            self._deadline = time.monotonic() + _seconds.get()
        elif time.monotonic() > outer:
            raise TimedOut("toco-py's interpreter", [operator.source for operator in graph.operators[:1]])
        try:
            return super().run(graph, inputs)
        finally:
            self._deadline = outer
