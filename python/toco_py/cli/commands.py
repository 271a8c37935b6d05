"""Converting, with what is printed about it."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator

from toco_py.api import conversion
from toco_py.cli.request import Request
from toco_py.cli.summary import summary
from toco_py.errors import ValidationError
from toco_py.support import destinations
from toco_py.targets import target_for


def convert(request: Request, started: float) -> None:
    def say(text: object) -> None:
        if not request.quiet:
            print(text, file=sys.stderr)

    options = request.options._replace(progress=sys.stderr.isatty() and not request.quiet)
    paths = target_for(options).paths(request.output_file)
    read = [request.input_file, request.validation_data, options.calibration_data, options.labels]
    destinations.check([*paths, *filter(None, [request.report])], read, options.checkpoint)
    if request.validation_data:
        os.stat(request.validation_data)  # a missing file is an error now, not after converting
    for note in request.notes:
        say(f"toco-py: note: {note}")
    with _status("Converting", options.progress and options.calibration_data is None):
        result = conversion.Conversion(request.input_file, options)
    try:
        if request.validate:
            with _status("Validating", options.progress):
                validation = result.validate(
                    request.validation_data, request.validation_tolerance, request.validation_timeout
                )
            say(validation)
    except ValidationError:
        _report(result, request)
        raise
    _report(result, request)
    with _status("Writing", options.progress):
        result.save(request.output_file)
    if not request.quiet:
        say("\n".join(summary(result, paths, request.verbose)) + f", {time.perf_counter() - started:.2f} s")


def _report(result: conversion.Conversion, request: Request) -> None:
    if request.report:
        with _status("Making the report", result.options.progress):
            result.report.save(request.report)


@contextlib.contextmanager
def _status(doing: str, shown: bool) -> Iterator[None]:
    """On a terminal, a line that counts the seconds once the work has taken one."""
    if not shown:
        yield
        return
    import threading

    done = threading.Event()

    def count() -> None:
        seconds = 0
        while not done.wait(1):
            seconds += 1
            print(f"{doing}... {seconds} s\x1b[K", end="\r", file=sys.stderr, flush=True)
        print("\x1b[K" if seconds else "", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=count, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
