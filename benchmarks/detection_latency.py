"""Times frozen detection graphs in TensorFlow, and converted in LiteRT. Prints a Markdown table.

    python benchmarks/detection_latency.py --model frozen_inference_graph.pb images.npz [--model ...]

A model is a graph, an .npz file, and optionally its outputs joined by commas. The .npz file holds one array for each
input, under the input's name.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import toco_py

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

OUTPUTS = "detection_boxes,detection_scores,detection_classes,num_detections"
Feed = dict[str, np.ndarray]


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def tensorflow_runner(graph: Path, feed: Feed, outputs: list[str], threads: int) -> Callable[[], object]:
    """With TensorFlow's default optimisations."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default():
        tf.import_graph_def(tf.GraphDef.FromString(graph.read_bytes()), name="")
        config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
        session = tf.Session(config=config)
    return lambda: session.run(list(map(tensor_name, outputs)), {tensor_name(k): v for k, v in feed.items()})


def litert_runner(graph: Path, feed: Feed, outputs: list[str], threads: int, fuse: bool) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    shapes = {name: value.shape for name, value in feed.items()}
    model = toco_py.convert(
        graph, input_arrays=list(feed), input_shapes=shapes, output_arrays=outputs, fuse_detection=fuse
    )
    signature = Interpreter(model_content=model.to_bytes(), num_threads=threads).get_signature_runner()
    return lambda: signature(**feed)


def milliseconds(run: Callable[[], object], runs: int) -> str:
    times = []
    for _ in range(runs + 2):  # the first two warm up
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times[2:]) * 1000:.0f} ms"


def row(options: argparse.Namespace, graph: str, sample: str, outputs: str = OUTPUTS) -> str:
    with np.load(sample) as data:
        feed = dict(data)
    model = Path(graph), feed, outputs.split(","), options.threads
    cells = [Path(graph).stem, " x ".join(map(str, next(iter(feed.values())).shape[1:3]))]
    cells.append(milliseconds(tensorflow_runner(*model), options.runs))
    cells.append(milliseconds(litert_runner(*model, fuse=False), options.runs))
    try:
        cells.append(milliseconds(litert_runner(*model, fuse=True), options.runs))
    except toco_py.ConversionError:
        cells.append("does not fuse")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", nargs="+", action="append", required=True, metavar="GRAPH NPZ [OUTPUTS]")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    if any(len(model) not in (2, 3) for model in options.model):
        parser.error("--model takes a graph, an .npz file, and optionally the outputs")
    print("| Model | Image | TensorFlow | LiteRT | LiteRT, `--fuse_detection` |\n| --- | --- | --- | --- | --- |")
    for model in options.model:
        print(row(options, *model), flush=True)


if __name__ == "__main__":
    main()
