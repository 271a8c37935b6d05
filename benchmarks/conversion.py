"""Times toco-py beside tflite_convert and ovc: whole processes, a warm process, and the written files' latency.

With no arguments it builds a few Keras networks with random weights. Else give frozen graphs or SavedModel folders.
"""

from __future__ import annotations

import argparse
import html
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import toco_py

os.environ |= {"CI": "true", "TF_CPP_MIN_LOG_LEVEL": "3"}  # CI turns OpenVINO's usage reporting off
TOOLS = Path(sys.executable).parent
NETWORKS = ["MobileNetV2", "EfficientNetB0", "ResNet50"]


def keras_networks(folder: Path) -> Iterator[Path]:
    """Each as a frozen graph, and the last as a SavedModel too."""
    import keras
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    for name in NETWORKS:
        network = getattr(keras.applications, name)(weights=None)
        function = tf.function(network).get_concrete_function(tf.TensorSpec([None, 224, 224, 3], name="image"))
        graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
        (folder / f"{name}.pb").write_bytes(graph.SerializeToString())
        yield folder / f"{name}.pb"
    network.export(folder / f"{name}-SavedModel", verbose=False)
    yield folder / f"{name}-SavedModel"


def process(command: Sequence[object]) -> tuple[float, float]:
    """Wall seconds and peak megabytes. GNU time measures, since a child of ours would inherit our own peak."""
    started = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *map(str, command)], capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turn(tasks: Sequence[Callable[[], Any]], runs: int) -> list[Any]:
    """The median result of each task. Taking turns spreads the machine's drift evenly."""
    rounds = [[task() for task in tasks] for _ in range(runs)]
    return [sorted(results)[runs // 2] for results in zip(*rounds)]


def inference(path: Path) -> Callable[[], float]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    for detail in interpreter.get_input_details():  # an open batch is 1, and any other open size 64
        shape = [n if n >= 0 else 64 if axis else 1 for axis, n in enumerate(detail["shape_signature"])]
        interpreter.resize_tensor_input(detail["index"], shape)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    return lambda: seconds(interpreter.invoke)


def measure(model: Path, scratch: Path, runs: int) -> dict[str, Any]:
    import tensorflow as tf

    ours, peer = scratch / "ours.tflite", scratch / "peer.tflite"
    if model.is_dir():
        source: list[object] = ["--saved_model_dir", model]
        converter, arguments = tf.lite.TFLiteConverter.from_saved_model, [str(model)]
    else:
        _, _, inputs, outputs, *_ = toco_py.convert(model).model[0]
        source = ["--enable_v1_converter", "--graph_def_file", model]
        source += ["--input_arrays", ",".join(inputs), "--output_arrays", ",".join(outputs)]
        converter, arguments = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph, [str(model), inputs, outputs]
    commands = {
        "toco-py": [TOOLS / "toco-py", "--input_file", model, "--output_file", ours],
        "tflite_convert": [TOOLS / "tflite_convert", *source, "--output_file", peer],
        "toco-py (IR)": [TOOLS / "toco-py", "--input_file", model, "--output_file", scratch / "ours.xml"],
        "ovc": [TOOLS / "ovc", model, "--output_model", scratch / "peer.xml", "--compress_to_fp16", "False"],
    }
    row = dict(zip(commands, in_turn([lambda c=c: process(c) for c in commands.values()], runs)))
    warm = [lambda: toco_py.convert(model).to_bytes(), lambda: converter(*arguments).convert()]
    row["warm"] = in_turn([lambda work=work: seconds(work) for work in warm], runs)
    row["latency"] = in_turn([inference(ours), inference(peer)], 7 * runs)
    return row


def table(rows: dict[str, dict[str, Any]]) -> str:
    tools = ["toco-py", "tflite_convert", "toco-py (IR)", "ovc"]
    lines = [["Model", *tools, "Warm, ours / TensorFlow's", "Inference, ours / TensorFlow's"], ["---"] * 7]
    for name, row in rows.items():
        processes = ["{:.2f} s, {:.0f} MB".format(*row[tool]) for tool in tools]
        latency = "{:.1f} / {:.1f} ms".format(*(1e3 * each for each in row["latency"]))
        lines.append([name, *processes, "{:.3f} / {:.2f} s".format(*row["warm"]), latency])

    def mean(ratio: Callable[[dict[str, Any]], float]) -> float:
        return statistics.geometric_mean(map(ratio, rows.values()))

    ratios = [
        f"{mean(lambda row: row['tflite_convert'][0] / row['toco-py'][0]):.1f} times as long",
        f"{mean(lambda row: row['ovc'][0] / row['toco-py (IR)'][0]):.1f} times as long",
        f"1 / {mean(lambda row: row['warm'][1] / row['warm'][0]):.0f}",
        f"{mean(lambda row: row['latency'][0] / row['latency'][1]):.2f} / 1",
    ]
    lines.append(["Geometric mean", "", ratios[0], "", *ratios[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: dict[str, dict[str, Any]]) -> str:
    """Seconds for a whole conversion to TFLite, as an SVG bar chart."""
    scale, parts = 380 / max(row["tflite_convert"][0] for row in rows.values()), []
    for index, (name, row) in enumerate(rows.items()):
        top = 34 + 38 * index
        parts.append(f'<text x="170" y="{top + 18}" text-anchor="end">{html.escape(name)}</text>')
        for y, tool, colour in ((top, "toco-py", "#1769aa"), (top + 15, "tflite_convert", "#b0b7bf")):
            width = row[tool][0] * scale
            parts.append(f'<rect x="180" y="{y}" width="{width:.1f}" height="13" fill="{colour}"/>')
            parts.append(f'<text x="{185 + width:.1f}" y="{y + 11}">{row[tool][0]:.2f} s {tool * (index == 0)}</text>')
    size = f'width="700" height="{42 + 38 * len(rows)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    title = '<text x="180" y="20" font-weight="bold">Conversion to TFLite, whole process</text>'
    return "\n".join([head, f'<rect {size} fill="white"/>', title, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="also write an SVG chart here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        models = options.models or list(keras_networks(Path(folder)))
        rows = {model.stem: measure(model, Path(folder), options.runs) for model in models}
    print(table(rows))
    if options.chart:
        options.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
