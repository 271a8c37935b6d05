"""Quantises published networks, and counts the predictions that differ from those of the float model.

The first 100 samples calibrate, and the rest are compared. Needs the `benchmark` extra.
"""

from __future__ import annotations

import argparse
import re
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from pretrained import NETWORKS, Network

import toco_py

CALIBRATION_COUNT, IMAGE_SIZE, TOKEN_COUNT = 100, 224, 48
FLOAT_ENDS = {"inference_input_type": "FLOAT", "inference_output_type": "FLOAT"}
MODES = {
    "weights": {"post_training_quantize": True},
    "int8": {"inference_type": "INT8", **FLOAT_ENDS},
    "integer-only": {"inference_type": "INT8", "integer_only": True, **FLOAT_ENDS},
    "int16": {"inference_type": "INT16", **FLOAT_ENDS},
    "int4": {"post_training_quantize": True, "weight_bits": 4},
}


def read_images(folder: Path, network: Network, count: int) -> list[np.ndarray]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    images = (ImageOps.fit(Image.open(path).convert("RGB"), (IMAGE_SIZE, IMAGE_SIZE)) for path in paths[:count])
    mean, deviation = map(np.float32, network.pixels)
    return [(np.asarray(image, np.float32)[None] - mean) / deviation for image in images]


def read_sentences(path: Path, network: Network, count: int) -> list[np.ndarray]:
    pieces = Path(hf_hub_download(network.repository, "vocab.txt")).read_text("utf-8").splitlines()
    numbers, samples = {piece: number for number, piece in enumerate(pieces)}, []
    for line in path.read_text("utf-8").lower().splitlines()[:count]:
        found = [piece for word in re.findall(r"\w+|\S", line) for piece in word_pieces(word, numbers)]
        tokens = [numbers[piece] for piece in ("[CLS]", *found[: TOKEN_COUNT - 2], "[SEP]")]
        samples.append(np.int32([tokens + [0] * (TOKEN_COUNT - len(tokens))]))
    return samples


def word_pieces(word: str, vocabulary: dict[str, int], mark: str = "") -> list[str]:
    """The longest known start of the word, then the pieces of the rest."""
    for end in range(len(word), 0, -1):
        if mark + word[:end] in vocabulary:
            return [mark + word[:end], *word_pieces(word[end:], vocabulary, "##")]
    return ["[UNK]"] if word else []


def tensorflow_int8(graph: bytes, samples: list[np.ndarray]) -> bytes:
    converter = tf.compat.v1.lite.TFLiteConverter(
        tf.compat.v1.GraphDef.FromString(graph), None, None, [("input", samples[0].shape)], ["logits"]
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in samples)
    return converter.convert()


def predict(model: bytes, samples: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The logits, and the shortest run in seconds."""
    interpreter, logits, times = Interpreter(model_content=model), [], []
    interpreter.allocate_tensors()
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    for sample in samples:
        interpreter.set_tensor(x["index"], sample)
        started = time.thread_time()
        interpreter.invoke()
        times.append(time.thread_time() - started)
        logits.append(interpreter.get_tensor(y["index"])[0])
    return np.array(logits), min(times)


def compare(name: str, samples: list[np.ndarray], modes: list[str]) -> None:
    graph, calibration, tests = NETWORKS[name].frozen(samples[0]), *np.split(samples, [CALIBRATION_COUNT])
    exact = toco_py.convert(graph, output_arrays="logits").to_bytes()
    want, seconds = predict(exact, tests)
    print(f"| {name} | float | | | {len(exact) / 1e6:.1f} MB | {seconds * 1e3:.1f} ms | |", flush=True)
    for mode in modes:
        started, data = time.process_time(), None if mode == "weights" else calibration
        try:
            if mode == "tensorflow":
                model = tensorflow_int8(graph, calibration)
            else:
                model = toco_py.convert(graph, output_arrays="logits", calibration_data=data, **MODES[mode]).to_bytes()
        except toco_py.AccuracyError:
            print(f"| {name} | {mode} | refused | | | | |", flush=True)
            continue
        converting, (got, seconds) = time.process_time() - started, predict(model, tests)
        changed, snr = np.mean(got.argmax(1) != want.argmax(1)), np.sum(want**2) / np.sum((got - want) ** 2)
        costs = f"{len(model) / 1e6:.1f} MB | {seconds * 1e3:.1f} ms | {converting:.0f} s"
        print(f"| {name} | {mode} | {changed:.1%} | {10 * np.log10(snr):.1f} dB | {costs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="a folder of photographs, for the image classifiers")
    parser.add_argument("--sentences", type=Path, help="a text file with an English sentence on each line")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, help="default: all that there are samples for")
    parser.add_argument("--modes", nargs="+", choices=[*MODES, "tensorflow"], default=[*MODES, "tensorflow"])
    parser.add_argument("--samples", type=int, default=600, help="the most that are read")
    options = parser.parse_args()
    sources = {name: options.images if network.pixels else options.sentences for name, network in NETWORKS.items()}
    names = options.networks or [name for name in NETWORKS if sources[name]]
    if not names or not all(map(sources.get, names)):
        parser.error("image classifiers need --images, and DistilBERT needs --sentences")
    print("| Network | Mode | Changed | Signal to noise | Size | Running | Converting |\n" + "| --- " * 7 + "|")
    for name in names:
        read = read_images if NETWORKS[name].pixels else read_sentences
        samples = read(sources[name], NETWORKS[name], options.samples)
        if len(samples) <= CALIBRATION_COUNT:
            parser.error(f"{sources[name]} gives {len(samples)} samples, and more than {CALIBRATION_COUNT} are needed")
        compare(name, samples, options.modes)


if __name__ == "__main__":
    main()
