"""--min_runtime: refusing a file that the oldest release named cannot run."""

from __future__ import annotations

from typing import TypeAlias

from toco_py.errors import ConversionError
from toco_py.options import Options
from toco_py.targets.tflite.file.versions import Release, parse_release, release_name

# From the first release that has a feature, and the feature, to a node that uses it.
Requirements: TypeAlias = "dict[tuple[Release, str], str]"


def is_older(options: Options, release: Release) -> bool:
    """Whether --min_runtime asks for a runtime from before `release`."""
    return options.min_runtime is not None and parse_release(options.min_runtime) < release


def check_min_runtime(requirements: Requirements, min_runtime: str) -> None:
    newer = {need: node for need, node in requirements.items() if parse_release(min_runtime) < need[0]}
    if newer:
        named = "; ".join(
            f"{feature}{f' (node {node!r})' if node else ''} needs {release_name(release)}"
            for (release, feature), node in newer.items()
        )
        needed = release_name(max(newer)[0])
        advice = f"Use --min_runtime {needed}, or cut the graph with --input_arrays or --output_arrays."
        raise ConversionError(f"TFLite {min_runtime} cannot run: {named}. {advice}", filter(None, newer.values()))
