"""Runs a written file in LiteRT. Its kernels abort on some models, so this is for a child process."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.targets.target import Call, SignatureNames


def run(path: str, names: Sequence[SignatureNames], calls: Sequence[Call]) -> list[list[np.ndarray]]:
    from ai_edge_litert.interpreter import Interpreter

    from toco_py.support.child_process import start_step  # too slow to import for every conversion

    interpreter = Interpreter(model_path=path)
    runners = [interpreter.get_signature_runner(signature.key) for signature in names]
    results = []
    for at, inputs in calls:
        start_step()
        named = runners[at](**dict(zip(names[at].inputs, inputs)))
        results.append([named[name] for name in names[at].outputs])
    return results
