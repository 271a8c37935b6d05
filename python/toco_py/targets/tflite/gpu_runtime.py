"""Runs a written file on LiteRT's GPU accelerator. It is for a child process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.targets.target import Call, SignatureNames
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.file.model_file import TFLiteFile
from toco_py.targets.tflite.subgraph import Subgraph

DTYPES = frozenset(
    [dtypes.float32, dtypes.float16, dtypes.int64, dtypes.int32, dtypes.int8, dtypes.uint8, dtypes.bool_]
)


def _compiled(path: str, may_use_cpu: bool, in_float16: bool = False) -> Any:
    from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options

    devices = HardwareAccelerator.GPU | HardwareAccelerator.CPU if may_use_cpu else HardwareAccelerator.GPU
    return CompiledModel.from_file(path, options=Options(devices, gpu_options=GpuOptions(enforce_f32=not in_float16)))


def probe() -> None:
    """Compiles one operator for the GPU alone."""
    x, y = Array(dtypes.float32, (1, 4)), Array(dtypes.float32, (1, 4))
    subgraph = Subgraph("probe", [x], [y])
    subgraph.is_signature, subgraph.input_names, subgraph.output_names = True, ["x"], ["y"]
    subgraph.add(Builtin("TANH", [x]), y)
    with open("probe.tflite", "wb") as file:  # a child starts in an empty folder of its own
        TFLiteFile([subgraph], None).write([file])
    try:
        _compiled(file.name, may_use_cpu=False)
    except (ImportError, RuntimeError):
        raise RuntimeError("it finds no GPU that it can use on this machine") from None


def run(
    path: str, names: Sequence[SignatureNames], calls: Sequence[Call], in_float16: bool = False
) -> list[list[np.ndarray]]:
    from toco_py.support.child_process import start_step  # too slow to import for every conversion

    model, results = _compiled(path, may_use_cpu=True, in_float16=in_float16), []
    for at, inputs in calls:
        start_step()
        key, input_names, output_names = names[at]
        given = {name: model.create_input_buffer_by_name(key, name) for name in input_names}
        made = {name: model.create_output_buffer_by_name(key, name) for name in output_names}
        for buffer, value in zip(given.values(), inputs):
            buffer.write(np.asarray(value))
        model.run_by_name(key, given, made)
        details = model.get_output_tensor_details(key)
        results.append([_read(made[name], details[name]["shape"], details[name]["dtype"]) for name in output_names])
    return results


def _read(buffer: Any, shape: Sequence[int], dtype: str) -> np.ndarray:
    return np.reshape(buffer.read(int(np.prod(shape)), np.dtype(dtype)), shape)
