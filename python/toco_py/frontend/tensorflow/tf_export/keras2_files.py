"""Files that Keras 2 saved: what is safe in them, and what Keras 3 needs changed to load them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.graph.effects import EFFECTS, FILE_READS, FILE_WRITES
from toco_py.frontend.tensorflow.tf_export.tracing import TFObject

FUNCTION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
OPERATOR_LAYER = "TensorFlowOpLayer"
PURE_FUNCTIONS = (
    r"(compat\.v1\.)?((__operators__|math|nn|linalg|signal)\.\w+|image\.resize\w*|cast|clip_by_value|concat|einsum"
    r"|expand_dims|fill|gather(_nd)?|identity|one_hot|(ones|zeros)(_like)?|pad|range|repeat|reshape|reverse|shape|slice"
    r"|split|squeeze|(un)?stack|stop_gradient|strided_slice|tile|transpose|where|broadcast_to|convert_to_tensor)"
)
_KERNEL = ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint")
# Arguments that Keras 2 saved but did not use, by the layer's class.
UNUSED_ARGUMENTS = {r"(Depthwise|Separable)Conv\dD": _KERNEL, r"Conv\dDTranspose": ("groups",)}


def check_layer(kind: str, config: TFObject) -> None:
    """A layer that wraps a TensorFlow function may name any, such as one that writes a file."""
    if kind in FUNCTION_LAYERS and not re.fullmatch(PURE_FUNCTIONS, str(config["function"])):
        raise ValueError(f"it would call tf.{config['function']}")
    if kind == OPERATOR_LAYER:
        op = config["node_def"]["op"]
        if op not in converter_map() or op in EFFECTS | FILE_READS | FILE_WRITES or re.match("Print|Debug", op):
            raise ValueError(f"it would run the operator {op}")


def upgrade(entries: Iterable[dict[str, TFObject]]) -> None:
    """Edits each dict of a model's configuration in place."""
    for entry in entries:
        kind, config = entry.get("class_name"), entry.get("config")
        if not (isinstance(kind, str) and isinstance(config, dict)):
            continue
        if kind in (*FUNCTION_LAYERS, OPERATOR_LAYER) or config.pop("time_major", False):
            raise ValueError(f"only Keras 2 has its {kind} layer; install tf-keras")
        for pattern, arguments in UNUSED_ARGUMENTS.items():
            for argument in arguments if re.fullmatch(pattern, kind) else ():
                config.pop(argument, None)
        for key in ("activation", "recurrent_activation"):
            if config.get(key) == "hard_sigmoid":
                config[key] = hard_sigmoid_v2.__name__


def hard_sigmoid_v2(x: TFObject) -> TFObject:
    """Keras 3 changed the slope to 1/6."""
    import keras

    return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)
