"""Runs a written file in TensorFlow Lite Micro. Its kernels abort on some models, so this is for a child process."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.targets.target import Call, SignatureNames

ARENA_BYTES = 1 << 30  # only the pages that are used take memory


def run(path: str, names: Sequence[SignatureNames], calls: Sequence[Call]) -> list[list[np.ndarray]]:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    from toco_py.support.child_process import start_step  # too slow to import for every conversion

    interpreter = Interpreter.from_file(path, arena_size=ARENA_BYTES)
    results = []
    for _, inputs in calls:
        start_step()
        for at, value in enumerate(inputs):
            interpreter.set_input(np.array(value, order="C"), at)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(at)) for at in range(len(names[0].outputs))])
    return results
