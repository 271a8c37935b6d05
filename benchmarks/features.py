"""Times calibration, validation, inspection and text input as whole processes, on a frozen image network."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from conversion import TOOLS, in_turn, inference, process

import toco_py

PEER_CALIBRATION = """
import sys, numpy, tensorflow as tf
graph, samples, source, result, output = sys.argv[1:]
data = numpy.load(samples)
converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(graph, [source], [result], {source: data.shape[1:]})
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([sample] for sample in data)
open(output, "wb").write(converter.convert())
"""


def write_as_text(graph: Path, path: Path) -> None:
    from tensorflow.core.framework.graph_pb2 import GraphDef

    path.write_text(str(GraphDef.FromString(graph.read_bytes())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="with one float input, of which only the batch may be open")
    parser.add_argument("--samples", type=int, default=100)
    options = parser.parse_args()
    _, graph, (source,), (result,), *_ = toco_py.convert(options.graph).model[0]
    shape = [options.samples, 1, *graph.inputs[0].shape[1:]]
    with tempfile.TemporaryDirectory() as folder:
        samples, text, ours, peer, other = (
            Path(folder, name) for name in ("x.npy", "x.pbtxt", "a.bin", "b.bin", "c.bin")
        )
        np.save(samples, np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32))
        write_as_text(options.graph, text)
        toco = [TOOLS / "toco-py", "--input_file", options.graph]
        int8 = ["--inference_type", "INT8", "--inference_input_type", "FLOAT", "--inference_output_type", "FLOAT"]
        commands = {
            f"int8, {options.samples} samples": [*toco, "--output_file", ours, *int8, "--calibration_data", samples],
            "the same in TensorFlow": [
                sys.executable,
                "-c",
                PEER_CALIBRATION,
                options.graph,
                samples,
                source,
                result,
                peer,
            ],
            "int8 weights": [*toco, "--output_file", other, "--post_training_quantize"],
            "--validate": [*toco, "--output_file", other, "--validate"],
            "--inspect": [*toco, "--inspect"],
            f"as text, {text.stat().st_size >> 20} MB": [toco[0], "--input_file", text, "--output_file", other],
        }
        for name, command in commands.items():
            print("{:28} {:6.2f} s {:6.0f} MB".format(name, *process(command)), flush=True)
        latencies = in_turn([inference(ours), inference(peer)], 101)
        print("int8 inference: {:.2f} ms, against TensorFlow's {:.2f} ms".format(*(1e3 * each for each in latencies)))


if __name__ == "__main__":
    main()
