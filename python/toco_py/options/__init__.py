"""What a user can ask of a conversion. The names are the command line's flags."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from toco_py.options import values
from toco_py.options.table import CHECKING, INPUT, OUTPUT, QUANTIZATION, Option, Table
from toco_py.options.values import Path, RnnState, SampleData, Shapes, UserValue

__all__ = ["C_ENDINGS", "FORMATS_BY_ENDING", "Options", "RnnState", "flag", "values"]

if TYPE_CHECKING:
    Switch = Option[bool, bool]
    Names = Option[Iterable[str], Sequence[str] | None]
    Numbers = Option[Sequence[float] | float, Sequence[float] | None]
    InferenceType = Literal["FLOAT", "INT8", "UINT8", "QUANTIZED_UINT8", "INT16"]


def _switch(section: str, help: str, aliases: str = "") -> Switch:
    return Option(values.boolean, False, section, "", help, aliases)


class Options(Table):
    """Each entry is a keyword of `convert`, a flag with its help, and a typed attribute. See also `make_options`."""

    input_arrays: Names = Option(
        values.each(values.name),
        None,
        INPUT,
        "A,B",
        "the inputs, in order; an inner tensor cuts the graph (default: found)",
        aliases="input_array",
    )
    output_arrays: Names = Option(
        values.each(values.name), None, INPUT, "C,D:1", "the outputs, in order (default: found)", aliases="output_array"
    )
    input_shapes: Option[Shapes | str, Shapes | None] = Option(
        values.shapes,
        None,
        INPUT,
        "1,224,224,3:?,8",
        "a shape for each input; ?, -1 or None leaves a size open",
        aliases="input_shape",
    )
    input_data_types: Option[Sequence[object], Sequence[str] | None] = Option(
        values.each(values.data_type),
        None,
        INPUT,
        "FLOAT,INT32",
        "input types that the graph does not give",
        aliases="input_data_type",
    )
    freeze: Option[Mapping[str, object] | str, Mapping[str, UserValue] | None] = Option(
        values.assignments,
        None,
        INPUT,
        "NAME=VALUE,...",
        "make inputs constant, such as is_training=false; may be repeated",
    )
    checkpoint: Option[Path, str | None] = Option(
        values.path, None, INPUT, "PREFIX", "the variables of a graph that is not frozen"
    )
    saved_model_tag_set: Names = Option(
        values.each(values.name),
        None,
        INPUT,
        "TAG,...",
        "which graph of a SavedModel (default: serve)",
        aliases="savedmodel_tagset",
    )
    saved_model_signature_key: Names = Option(
        values.each(values.name), None, INPUT, "KEY,...", "which signatures (default: serving_default, or the only one)"
    )
    all_signatures: Switch = _switch(INPUT, "")  # --saved_model_dir
    rnn_states: Option[Sequence[tuple[str, str, int] | Mapping[str, object]] | str, Sequence[RnnState]] = Option(
        values.rnn_states,
        (),
        INPUT,
        "STATES",
        "{state_array:A,back_edge_source_array:B,size:N},... feeds B to A between calls",
    )

    output_format: Option[Literal["TFLITE", "OPENVINO", "GRAPHVIZ_DOT"], str] = Option(
        values.output_format, "TFLITE", OUTPUT, "FORMAT", "TFLITE (default), OPENVINO or GRAPHVIZ_DOT"
    )
    device: Option[Literal["CPU", "GPU", "MICRO", "ETHOS_U"], str] = Option(
        values.choice("CPU GPU MICRO ETHOS_U"),
        "CPU",
        OUTPUT,
        "DEVICE",
        "what the TFLite file is made for: CPU (default), GPU, MICRO (TensorFlow Lite Micro) or ETHOS_U",
    )
    arena_limit: Option[int, int | None] = Option(
        values.byte_count,
        None,
        OUTPUT,
        "BYTES",
        "MICRO and ETHOS_U: run the widest layers in strips until the arena is at most this size",
    )
    layout: Option[Literal["NHWC", "NCHW"], str] = Option(
        values.choice("NHWC NCHW"),
        "NHWC",
        OUTPUT,
        "NCHW",
        "OpenVINO: image inputs and outputs are channels first (default: NHWC)",
    )
    fuse_detection: Switch = _switch(
        OUTPUT, "use the runtime's fused operator for Object Detection API post-processing"
    )
    task: Option[Literal["CLASSIFIER", "DETECTOR", "SEGMENTER"], values.Task | None] = Option(
        values.task, None, OUTPUT, "TASK", "write metadata for MediaPipe Tasks: CLASSIFIER, DETECTOR or SEGMENTER"
    )
    labels: Option[Path | Sequence[str], str | Sequence[str] | None] = Option(
        values.labels, None, OUTPUT, "PATH", "the task's class names: one on each line, or a label map"
    )
    float64_as_float32: Switch = _switch(OUTPUT, "compute float64 in float32, also where that loses digits that matter")
    min_runtime: Option[str, str | None] = Option(
        values.version, None, OUTPUT, "VERSION", "write only what this TensorFlow Lite release can load"
    )
    allow_custom_ops: Switch = _switch(OUTPUT, "write unknown operators as custom operators")
    enable_select_tf_ops: Switch = _switch(OUTPUT, "write operators that have no builtin as Flex operators")
    force_select_tf_ops: Switch = _switch(OUTPUT, "write every operator as a Flex operator")
    target_ops: Option[Iterable[object], Sequence[str] | None] = Option(
        values.operator_sets,
        None,
        OUTPUT,
        "SET,...",
        "TFLITE_BUILTINS (default), SELECT_TF_OPS, TFLITE_BUILTINS_INT8 (integers only)",
    )

    post_training_quantize: Switch = _switch(
        QUANTIZATION, "int8 weights, float activations", aliases="quantize_weights"
    )
    weight_bits: Option[Literal[4, 8], int] = Option(
        values.weight_bits, 8, QUANTIZATION, "4", "the bits of integer weights: 8 (default) or 4"
    )
    weight_block_size: Option[int, int | None] = Option(
        values.block_size, None, QUANTIZATION, "N", "how many 4-bit weights share a scale; 0 for a whole channel"
    )
    quantize_to_float16: Switch = _switch(QUANTIZATION, "float16 weights")
    inference_type: Option[InferenceType, str] = Option(
        values.inference_type, "FLOAT", QUANTIZATION, "TYPE", "FLOAT (default), INT8, INT16 or QUANTIZED_UINT8"
    )
    calibration_data: Option[SampleData, SampleData | None] = Option(
        values.samples,
        None,
        QUANTIZATION,
        "PATH",
        "samples that give the ranges: a .npz file, a .npy file, or a folder of them or of images",
    )
    min_snr: Option[float, float | None] = Option(
        values.number, None, QUANTIZATION, "DB", "refuse a lower signal-to-noise ratio on those samples (default: 10)"
    )
    keep_float: Names = Option(
        values.each(values.name), None, QUANTIZATION, "PATTERN,...", "nodes not to quantise; may be repeated"
    )
    per_tensor: Switch = _switch(QUANTIZATION, "one scale for a layer's weights, not one for each channel")
    per_tensor_dense: Switch = _switch(QUANTIZATION, "")  # the same, for dense layers alone
    integer_only: Switch = _switch(QUANTIZATION, "")  # --target_ops TFLITE_BUILTINS_INT8
    inference_input_type: Option[InferenceType, str | None] = Option(
        values.inference_type,
        None,
        QUANTIZATION,
        "TYPE",
        "FLOAT, INT8, UINT8 or INT16, for real-valued inputs",
        aliases="input_type input_types",
    )
    inference_output_type: Option[InferenceType, str | None] = Option(
        values.inference_type, None, QUANTIZATION, "TYPE", "the same for outputs"
    )
    mean_values: Numbers = Option(
        values.each(values.number),
        None,
        QUANTIZATION,
        "M,...",
        "for each quantised input, or each channel of sample images: real = (stored - mean) / std",
        aliases="mean_value",
    )
    std_values: Numbers = Option(
        values.each(values.positive),
        None,
        QUANTIZATION,
        "S,...",
        "see --mean_values",
        aliases="std_value std_dev_values",
    )
    default_ranges_min: Option[float, float | None] = Option(
        values.number, None, QUANTIZATION, "NUMBER", "the range of tensors that have none; for speed trials"
    )
    default_ranges_max: Option[float, float | None] = Option(
        values.number, None, QUANTIZATION, "NUMBER", "see --default_ranges_min"
    )
    change_concat_input_ranges: Switch = _switch(QUANTIZATION, "give a concatenation's inputs and output one range")
    drop_fake_quant: Switch = _switch(QUANTIZATION, "discard FakeQuant nodes")
    reorder_across_fake_quant: Switch = _switch(QUANTIZATION, "let rewrites cross FakeQuant nodes")

    dump_graphviz: Option[Path, str | None] = Option(
        values.path,
        None,
        CHECKING,
        "FOLDER",
        "draw the graph as imported, simplified and written",
        aliases="dump_graphviz_dir",
    )
    progress: Switch = _switch(CHECKING, "")  # show long work on standard error

    @property
    def quantizes(self) -> bool:
        """Whether the result is meant to round more coarsely than the graph does."""
        types = {self.inference_type, self.inference_input_type or "FLOAT", self.inference_output_type or "FLOAT"}
        return self.post_training_quantize or self.quantize_to_float16 or types != {"FLOAT"}

    @property
    def needs_static_inputs(self) -> str:
        """The flag for whose sake every input size must be known, if there is one."""
        return f"--device {self.device}" if self.device != "CPU" else "--task" if self.task else ""

    @property
    def writes_all_signatures(self) -> bool:
        """Unless the caller has described one signature, or the file can hold only one."""
        described = self.input_arrays or self.output_arrays or self.input_shapes or self.input_data_types
        holds_one = self.device in ("MICRO", "ETHOS_U") or self.output_format == "OPENVINO" or self.task
        return self.all_signatures and not (described or self.rnn_states or holds_one)

    def exact(self) -> Options:
        """Without quantisation; these options themselves if they ask for none."""
        if not (self.quantizes or self.drop_fake_quant or self.reorder_across_fake_quant):
            return self
        entries = self.entries.items()
        defaults = {name: e.default for name, e in entries if e.flag.section in (QUANTIZATION, CHECKING)}
        return self._replace(**defaults, arena_limit=None)  # the limit is for the quantised model


C_ENDINGS = (".c", ".cc", ".cpp", ".cxx")  # of a TFLite file that is written as an array
FORMATS_BY_ENDING = {".xml": "OPENVINO", ".dot": "GRAPHVIZ_DOT"} | dict.fromkeys(C_ENDINGS, "TFLITE")


def flag(keyword: str) -> str:
    return "--target_ops TFLITE_BUILTINS_INT8" if keyword == "integer_only" else f"--{keyword}"
