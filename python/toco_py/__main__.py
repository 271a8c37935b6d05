"""The `toco-py` process."""

from __future__ import annotations

import gc
import sys


def run() -> None:
    gc.disable()  # the model is full of cycles that live to the end, so collecting finds nothing
    from toco_py.cli import main

    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    run()
