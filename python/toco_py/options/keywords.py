"""The types of `convert`'s keywords, for type checkers and editors."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from toco_py.options import RnnState

Path: TypeAlias = "str | os.PathLike[str]"
SampleData: TypeAlias = "Path | Iterable[Any] | Callable[[], Iterable[Any]]"
Shape: TypeAlias = "Sequence[int | None]"
InferenceType: TypeAlias = Literal["FLOAT", "INT8", "UINT8", "QUANTIZED_UINT8"]


class Keywords(TypedDict, total=False):
    input_arrays: Sequence[str] | None
    output_arrays: Sequence[str] | None
    input_shapes: Mapping[str, Shape] | Sequence[Shape] | str | None
    input_data_types: Sequence[Any] | None
    freeze: Mapping[str, Any] | str | None
    checkpoint: Path | None
    saved_model_tag_set: Iterable[str] | None
    saved_model_signature_key: Sequence[str] | None
    rnn_states: Sequence[RnnState | tuple[str, str, int] | Mapping[str, Any]] | str | None

    output_format: Literal["TFLITE", "OPENVINO", "GRAPHVIZ_DOT"]
    layout: Literal["NHWC", "NCHW"]
    fuse_detection: bool
    float64_as_float32: bool
    allow_custom_ops: bool
    enable_select_tf_ops: bool
    force_select_tf_ops: bool
    target_ops: Iterable[str] | None
    min_runtime: str | None

    post_training_quantize: bool
    quantize_to_float16: bool
    inference_type: InferenceType
    inference_input_type: InferenceType | None
    inference_output_type: InferenceType | None
    calibration_data: SampleData | None
    integer_only: bool
    mean_values: Sequence[float] | float | None
    std_values: Sequence[float] | float | None
    default_ranges_min: float | None
    default_ranges_max: float | None
    change_concat_input_ranges: bool
    drop_fake_quant: bool
    reorder_across_fake_quant: bool

    dump_graphviz: Path | None
    progress: bool
