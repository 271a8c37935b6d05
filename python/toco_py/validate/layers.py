"""The error of each layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from toco_py.frontend.tensorflow.graph.node import parse_tensor
from toco_py.ir.model import Array
from toco_py.ops.quantization import Requantize
from toco_py.stages import Stages
from toco_py.targets.target import Call
from toco_py.validate.calls import call_with_history
from toco_py.validate.metrics import Noise, ScaledNoise, is_real
from toco_py.validate.model_runner import ModelRunner, Trace
from toco_py.validate.nodes import operator_of
from toco_py.validate.results import LayerError

MAX_CALLS = 8


def layer_errors(stages: Stages, calls: Sequence[Call]) -> list[LayerError]:
    """The final model's arrays against the imported model's, worst first. Each includes the error of those before."""
    original, final = ModelRunner(stages.imported), ModelRunner(stages.model)
    noises: dict[str, tuple[Noise, list[int]]] = {}
    for index in range(min(len(calls), MAX_CALLS)):
        some = call_with_history(stages.imported, calls, index)
        expected = {x.name: value for x, value in original.trace(some).items() if is_real(value)}
        for name, (x, value) in _counterparts(final.trace(some), expected).items():
            noise = Noise() if x.name else ScaledNoise()  # the quantiser scaled its channels, so it lost its name
            noises.setdefault(name, (noise, list(value.shape)))[0].add(value, expected[name])
    layers = [
        LayerError(name, operator_of(stages.source, parse_tensor(name)[0]), shape, noise.snr_db, position)
        for position, (name, (noise, shape)) in enumerate(noises.items())
        if noise.snr_db is not None
    ]
    return sorted(layers, key=lambda layer: layer.snr_db)


def _counterparts(trace: Trace, expected: Mapping[str, np.ndarray]) -> dict[str, tuple[Array, np.ndarray]]:
    named = {x.name for x in trace}
    found = {}
    for x, value in trace.items():
        if x.producer is None:
            continue
        node, want = x.producer.source, expected.get(x.producer.source)
        if x.name and x.name in expected:
            found[x.name] = x, value
        elif x.producer.op.moves or x.made_by(Requantize):  # it may hold the node's operand, not its result
            continue
        elif x.quantization and node not in named and want is not None and want.shape == value.shape:
            found[node] = x, value
    return found
