"""Calls a function in a child process. TensorFlow and the runtimes print, take much memory, and abort on bad models."""

from __future__ import annotations

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from toco_py.errors import ConversionError

T = TypeVar("T")
ENVIRONMENT = {
    "CI": "true",  # turns OpenVINO's usage reporting off
    "CUDA_VISIBLE_DEVICES": "-1",
    "KERAS_BACKEND": "tensorflow",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # oneDNN's rewrites give wrong values for some graphs
}


class ChildError(ConversionError):
    """The function raised, or its process died."""


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def call(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, run in an empty folder: paths must be absolute."""
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with tempfile.TemporaryDirectory(prefix="toco-py-") as folder:
        done = subprocess.run(
            [sys.executable, "-m", __name__],
            input=pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL),
            capture_output=True,
            cwd=folder,
            env=environment | {"TMPDIR": folder},
        )
        if done.returncode:
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ChildError(f"its process ended with status {done.returncode} {last_words:.200}".strip())
        with open(os.path.join(folder, "reply"), "rb") as file:
            result, problem = pickle.load(file)
    if problem:
        raise ChildError(problem)
    return result


def gist(error: BaseException) -> str:
    """An error of TensorFlow's or a runtime's on one line, without the stack that they put into it."""
    lines = [line.strip() for line in str(error).partition("Original stack trace")[0].splitlines()]
    told = [line for line in lines if line and not line.startswith(("File ", "Detected at", "Exception from", "[["))]
    return " ".join(told)[:400].rstrip(".") or type(error).__name__


def _serve() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        reply = function(*arguments), ""
    except Exception as error:
        reply = None, gist(error)
    with open("reply", "wb") as file:
        pickle.dump(reply, file, pickle.HIGHEST_PROTOCOL)
    os._exit(0)  # TensorFlow takes a second to shut down


if __name__ == "__main__":
    _serve()
