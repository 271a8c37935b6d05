"""What a user can ask of a conversion. The names are the command line's flags."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class RnnState(NamedTuple):
    state_array: str
    back_edge_source_array: str
    size: int


class Options(NamedTuple):
    # What to read
    input_arrays: Sequence[str] | None = None
    output_arrays: Sequence[str] | None = None
    input_shapes: Mapping[str, Sequence[int | None]] | Sequence[Sequence[int | None]] | None = None
    input_data_types: Sequence[str] | None = None  # NumPy's names, one for each input
    freeze: Mapping[str, Any] | None = None
    checkpoint: str | None = None
    saved_model_tag_set: Sequence[str] | None = None
    saved_model_signature_key: Sequence[str] | None = None
    rnn_states: Sequence[RnnState] = ()

    # What to write
    output_format: str = "TFLITE"  # or OPENVINO, GRAPHVIZ_DOT
    layout: str = "NHWC"  # or NCHW
    fuse_detection: bool = False
    float64_as_float32: bool = False
    allow_custom_ops: bool = False
    enable_select_tf_ops: bool = False
    force_select_tf_ops: bool = False
    flex_nodes: frozenset[str] = frozenset()  # not the user's: nodes that imported, but that TFLite turned down
    min_runtime: str | None = None

    # Quantisation
    post_training_quantize: bool = False
    quantize_to_float16: bool = False
    inference_type: str = "FLOAT"  # or INT8, UINT8
    inference_input_type: str | None = None
    inference_output_type: str | None = None
    calibration_data: Any = None
    integer_only: bool = False  # --target_ops TFLITE_BUILTINS_INT8
    mean_values: Sequence[float] | None = None
    std_values: Sequence[float] | None = None
    default_ranges_min: float | None = None
    default_ranges_max: float | None = None
    change_concat_input_ranges: bool = False
    drop_fake_quant: bool = False
    reorder_across_fake_quant: bool = False

    dump_graphviz: str | None = None  # a folder for drawings of each stage
    progress: bool = False  # show long work on standard error

    @property
    def quantizes(self) -> bool:
        """Whether the result is meant to round more coarsely than the graph does."""
        ends = {self.inference_type, self.inference_input_type or "FLOAT", self.inference_output_type or "FLOAT"}
        return self.post_training_quantize or self.quantize_to_float16 or ends != {"FLOAT"}

    def exact(self) -> Options:
        """Without quantisation; these options themselves if they ask for none."""
        if not (self.quantizes or self.drop_fake_quant or self.reorder_across_fake_quant):
            return self
        fields = self._fields[self._fields.index("post_training_quantize") :]
        return self._replace(**{name: self._field_defaults[name] for name in fields})


FORMATS_BY_ENDING = {".xml": "OPENVINO", ".dot": "GRAPHVIZ_DOT"}


def flag(keyword: str) -> str:
    return "--target_ops TFLITE_BUILTINS_INT8" if keyword == "integer_only" else f"--{keyword}"
