"""Which releases of the runtime can load a prepared model."""

from __future__ import annotations

from toco_py.errors import ConversionError
from toco_py.ir.model import Model
from toco_py.options import Options
from toco_py.targets.tflite import versions
from toco_py.targets.tflite.writer import ModelWriter


def _needs(model: Model) -> dict[tuple[versions.Release, str], str]:
    """The first runtime for each feature of the file, with a node that has it."""
    needs: dict[tuple[versions.Release, str], str] = {}
    writer = ModelWriter(model)
    for subgraph in writer.subgraphs:
        for builtin, outputs in subgraph.steps:
            version = versions.operator_version(builtin, outputs)
            key = (versions.first_correct_runtime(builtin, version), f"{builtin.code} version {version}")
            needs[key] = needs.get(key) or next((y.producer.source for y in outputs if y.producer), "")
    if writer.uses_offsets:
        needs[versions.FIRST_WITH_BUFFER_OFFSETS, "a file whose weights come near 2 GB or more"] = ""
    return needs


def _shown(release: versions.Release) -> str:
    return ".".join(map(str, release)).removesuffix(".0")


def oldest_runtime(model: Model) -> str:
    """Such as "2.14": the first TensorFlow Lite release that runs the model correctly."""
    return _shown(max((release for release, _ in _needs(model)), default=versions.OLDEST_RUNTIME))


def is_older(options: Options, release: versions.Release) -> bool:
    """Whether --min_runtime asks for a runtime from before `release`."""
    return options.min_runtime is not None and versions.parse_release(options.min_runtime) < release


def check_min_runtime(model: Model, options: Options) -> None:
    if options.min_runtime is None:
        return
    newer = {need: node for need, node in _needs(model).items() if is_older(options, need[0])}
    if newer:
        named = "; ".join(
            f"{feature}{f' (node {node!r})' if node else ''} needs {_shown(release)}"
            for (release, feature), node in newer.items()
        )
        advice = f"Use --min_runtime {_shown(max(newer)[0])}, or cut the graph with --input_arrays or --output_arrays."
        raise ConversionError(
            f"TFLite {options.min_runtime} cannot run: {named}. {advice}", filter(None, newer.values())
        )
