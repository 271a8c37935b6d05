"""Output formats. Each implements the protocol in `target.py`."""

from __future__ import annotations

from toco_py.options import Options
from toco_py.targets.target import Target


def target_for(options: Options) -> Target:
    """Imports only the one that is asked for."""
    if options.output_format == "OPENVINO":
        from toco_py.targets.openvino.target import OpenVinoTarget

        return OpenVinoTarget(options)
    if options.output_format == "GRAPHVIZ_DOT":
        from toco_py.targets.graphviz.target import GraphvizTarget

        return GraphvizTarget(options)
    from toco_py.targets.tflite.target import TFLiteTarget

    return TFLiteTarget(options)
