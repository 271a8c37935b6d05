"""The command line. Nothing heavy is imported until the flags are known to be right."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence

from toco_py.cli.request import Request, read_request
from toco_py.errors import ConversionError, UsageError, ValidationError, unexpected

DONE, CANNOT_CONVERT, BAD_COMMAND_LINE, VALIDATION_FAILED, INTERRUPTED = 0, 1, 2, 3, 130


def main(arguments: Sequence[str], prepare: Callable[[Request], None] | None = None) -> int:
    """Run a command line and return its exit status. `prepare` is called before NumPy is imported."""
    started = time.perf_counter()
    try:
        request = read_request(arguments)
        if prepare:
            prepare(request)
        _run(request, started)
        sys.stdout.flush()
    except ValidationError as error:
        return _fail(str(error), VALIDATION_FAILED)
    except ConversionError as error:
        return _fail(str(error), BAD_COMMAND_LINE if isinstance(error, UsageError) else CANNOT_CONVERT)
    except KeyboardInterrupt:
        return _fail("interrupted.", INTERRUPTED)
    except BrokenPipeError:  # as in `toco-py --list_ops | head`
        return CANNOT_CONVERT
    except Exception as error:
        return _fail(str(unexpected(error)), CANNOT_CONVERT)
    return DONE


def _fail(message: str, status: int) -> int:
    cause = sys.exc_info()[1]
    if cause and os.environ.get("TOCO_PY_TRACEBACK"):
        sys.excepthook(type(cause), cause, cause.__traceback__)
    print(f"toco-py: error: {message}", file=sys.stderr)
    return status


def _run(request: Request, started: float) -> None:
    if request.action == "help":
        from toco_py.cli.help import help_text

        print(help_text())
    elif request.action == "version":
        from importlib.metadata import version

        print(f"toco-py {version('toco-py')}")
    elif request.action == "list_ops":
        from toco_py.frontend.tensorflow.converter_map import converter_map

        print("\n".join(sorted(converter_map())))
    elif request.action == "inspect":
        from toco_py.api.inspection import Inspection

        print("\n".join(Inspection(request.input_file, request.options, request.verbose).lines()))
    else:
        from toco_py.cli import commands

        commands.convert(request, started)
