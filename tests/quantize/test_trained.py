import subprocess
import sys
from pathlib import Path

import numpy as np

import toco_py
from oracle import run
from toco_py.ops.activations import core_op
from toco_py.ops.linear import Layer
from toco_py.ops.quantization import Requantize
from toco_py.quantize.regions import left_in_float

INT8_CHANNELS, INT8_TENSOR, INT4_CHANNELS, INT4_TENSOR = (8, True), (8, False), (4, True), (4, False)
EXPECTED = {
    "whole": [INT8_CHANNELS, INT8_CHANNELS, INT8_TENSOR],
    "four_bits": [INT4_CHANNELS, INT4_CHANNELS, INT4_TENSOR],
    "transposed": [INT8_CHANNELS, INT8_TENSOR],
    "partly": [None, INT8_CHANNELS, None, None],
    "weights_only": [None, INT8_TENSOR, None, INT4_TENSOR],
}


def stored_weights(result):
    for layer in result.model[0].graph.operators:
        if isinstance(core_op(layer), Layer):
            widening = layer.inputs[1].made_by(Requantize)
            own = (widening.inputs[0] if widening else layer.inputs[1]).quantization
            yield own and (own.bits, own.scale.size > 1)


def check_results(result, images, want):
    """Within two steps of a quantised output, or 3% of a float one's size."""
    (x,), (y,) = result.model[0].graph.inputs, result.model[0].graph.outputs
    for runtime in ("xnnpack", "plain"):
        ((got,),) = run(result, runtime, [[x.quantization.stored(images, x.dtype) if x.quantization else images]])
        tolerance = 2.01 * y.quantization.scale[0] if y.quantization else 0.03 * np.abs(want).max()
        np.testing.assert_allclose(y.quantization.real(got) if y.quantization else got, want, atol=tolerance)


def test_networks_from_the_model_optimization_toolkit(tmp_path):
    """One test, since training takes a process of its own."""
    subprocess.run([sys.executable, Path(__file__).with_name("trained_models.py"), tmp_path], check=True)
    for name, expected in EXPECTED.items():
        data, result = np.load(tmp_path / f"{name}.npz"), toco_py.convert(tmp_path / name, inference_type="INT8")
        assert list(stored_weights(result)) == expected, name
        assert bool(left_in_float(result.model)) == (None in expected), name
        check_results(result, data["x"], data["y"])
        # Samples fill in what training left out, and change nothing else.
        filled = toco_py.convert(tmp_path / name, inference_type="INT8", calibration_data=data["x"], integer_only=True)
        assert list(stored_weights(filled)) == [kind or INT8_CHANNELS for kind in expected], name
