"""Runs a written file in OpenVINO. A child process imports this module, so it imports little."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.support.child_process import start_step
from toco_py.targets.target import Call, Runtime, SignatureNames


def run(path: str, names: Sequence[SignatureNames], calls: Sequence[Call]) -> list[list[np.ndarray]]:
    import openvino as ov

    # With one stream on one core, infer() would drop errors.
    model = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 0})
    request = model.create_infer_request()
    results = []
    for _, inputs in calls:
        start_step()
        by_port = request.infer(dict(enumerate(x.astype(bytes) if x.dtype.hasobject else x for x in inputs)))
        outputs = [np.array(by_port[port]) for port in model.outputs]
        results.append([np.char.encode(y) if y.dtype.kind == "U" else y for y in outputs])
    return results


RUNTIME = Runtime("OpenVINO", "openvino", "model.xml", run)
