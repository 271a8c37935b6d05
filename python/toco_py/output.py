"""Writing files so that a failed run leaves the earlier ones untouched."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from toco_py.errors import ConversionError


def _is_stream(path: str) -> bool:
    """A pipe or a device, which is written in place."""
    return path.startswith(("/dev/fd/", "/dev/std", "/proc/")) or (os.path.exists(path) and not os.path.isfile(path))


@contextlib.contextmanager
def replacing(paths: Sequence[str]) -> Iterator[list[BinaryIO]]:
    """Files to write, which take the place of `paths` only when all are complete."""
    renames = []
    try:
        with contextlib.ExitStack() as stack:
            files: list[BinaryIO] = []
            for path in paths:
                if _is_stream(path):
                    files.append(stack.enter_context(open(path, "wb")))
                    continue
                final = os.path.realpath(path)
                temporary = os.path.join(os.path.dirname(final), f".toco-py-{os.urandom(8).hex()}.tmp")
                renames.append((temporary, final))
                files.append(stack.enter_context(open(temporary, "xb")))
                if os.path.exists(final):
                    os.chmod(temporary, os.stat(final).st_mode)
            yield files
        for temporary, final in reversed(renames):
            os.replace(temporary, final)
    except OSError as error:
        raise ConversionError(
            f"cannot write {paths[0]}: {error.strerror}. Check the folder and its free space."
        ) from error
    finally:
        for temporary, _ in renames:
            with contextlib.suppress(OSError):
                os.remove(temporary)
