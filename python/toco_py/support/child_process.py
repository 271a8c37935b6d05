"""Calls a function in a child process. TensorFlow and the runtimes print, take much memory, and abort on bad models."""

from __future__ import annotations

import contextlib
import errno
import faulthandler
import importlib.util
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

from toco_py.errors import ConversionError

T = TypeVar("T")
ENVIRONMENT = {
    "CI": "true",  # turns OpenVINO's usage reporting off
    "CUDA_VISIBLE_DEVICES": "-1",
    "KERAS_BACKEND": "tensorflow",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # oneDNN's rewrites give wrong values for some graphs
}
LOADING_SECONDS = 60  # on top of the first step's, to import a library and load a model
MAX_SECONDS = 1e7  # the watchdog's clock overflows
_step_seconds: float | None = None


class ChildError(ConversionError):
    """The function raised, or its process died."""


class ChildTimeout(ChildError):
    pass


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def call(function: Callable[..., T], *arguments: object, step_seconds: float | None = None) -> T:
    """`function(*arguments)`, run in an empty folder: paths must be absolute.

    With `step_seconds`, the function may take that long after each `start_step`. A full disk or memory is no
    ChildError, since it says nothing about the function.
    """
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    request = pickle.dumps((function, arguments, step_seconds), pickle.HIGHEST_PROTOCOL)
    with tempfile.TemporaryDirectory(prefix="toco-py-") as folder, _pipe_from(request) as stdin:
        done = subprocess.run(
            [sys.executable, "-c", f"import {__name__} as child; child._serve()"],
            stdin=stdin,
            capture_output=True,
            cwd=folder,
            env=environment | {"TMPDIR": folder},
        )
    if done.returncode:
        stderr = done.stderr.decode(errors="replace").strip()
        if re.search(r"Timeout \([^)]+\)!$", stderr, re.MULTILINE):  # faulthandler's words
            raise ChildTimeout("it took too long")
        last_line = stderr.rpartition("\n")[2]
        result, problem = None, f"its process ended with status {done.returncode} {last_line:.200}".strip()
    else:
        result, problem = pickle.loads(done.stdout)
    for number in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(number) in problem:
            raise OSError(number, os.strerror(number), tempfile.gettempdir())
    if problem.startswith(("MemoryError", "Unable to allocate")):
        raise MemoryError
    if problem:
        raise ChildError(problem)
    return cast(T, result)


@contextlib.contextmanager
def _pipe_from(data: bytes) -> Iterator[int]:
    """A descriptor to read `data` from. subprocess's own `input` writes 4 kB at a time, which is slow for a model."""
    reader, writer = os.pipe()

    def fill() -> None:
        with contextlib.suppress(OSError), open(writer, "wb") as file:  # the child may die before it has read all
            file.write(data)

    threading.Thread(target=fill, daemon=True).start()
    try:
        yield reader
    finally:
        os.close(reader)


def start_step(extra_seconds: float = 0) -> None:
    """In the child: restarts the clock. The watchdog is a C thread, so it also ends a loop inside a runtime."""
    if _step_seconds is not None:
        faulthandler.dump_traceback_later(min(_step_seconds, MAX_SECONDS) + extra_seconds, exit=True)


def gist(error: BaseException) -> str:
    """An error of TensorFlow's or a runtime's on one line, without the stack that they put into it."""
    lines = [line.strip() for line in str(error).partition("Original stack trace")[0].splitlines()]
    told = [line for line in lines if line and not line.startswith(("File ", "Detected at", "Exception from", "[["))]
    return " ".join(told)[:400].rstrip(".") or type(error).__name__


def _serve() -> None:
    global _step_seconds
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # libraries print
        function, arguments, _step_seconds = pickle.load(sys.stdin.buffer)
        start_step(LOADING_SECONDS)
        try:
            reply = function(*arguments), ""
        except Exception as error:
            reply = None, gist(error)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
    os._exit(0)  # TensorFlow takes a second to shut down
