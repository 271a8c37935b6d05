"""Every flag, in the order of --help. One whose name is an option's is handed to the API as text."""

from __future__ import annotations

from typing import NamedTuple


class Flag(NamedTuple):
    spellings: str  # the first is its name
    value: str  # what --help shows for its value; a switch has none
    help: str

    @property
    def name(self) -> str:
        return self.spellings.partition(" ")[0]


GROUPS: dict[str, list[Flag]] = {
    "What to read": [
        Flag(
            "input_file graph_def_file saved_model_dir savedmodel_directory keras_model_file",
            "PATH",
            "a GraphDef (binary or text), a SavedModel, a MetaGraph, or with TensorFlow installed a Keras file",
        ),
        Flag(
            "input_arrays input_array", "A,B", "the inputs, in order; an inner tensor cuts the graph (default: found)"
        ),
        Flag("output_arrays output_array", "C,D:1", "the outputs, in order (default: found)"),
        Flag("input_shapes input_shape", "1,224,224,3:?,8", "a shape for each input; ?, -1 or None leaves a size open"),
        Flag("input_data_types input_data_type", "FLOAT,INT32", "input types that the graph does not give"),
        Flag("freeze", "NAME=VALUE,...", "make inputs constant, such as is_training=false; may be repeated"),
        Flag("checkpoint", "PREFIX", "the variables of a graph that is not frozen"),
        Flag("saved_model_tag_set savedmodel_tagset", "TAG,...", "which graph of a SavedModel (default: serve)"),
        Flag("saved_model_signature_key", "KEY,...", "which signatures (default: serving_default, or the only one)"),
        Flag("rnn_states", "STATES", "{state_array:A,back_edge_source_array:B,size:N},... feeds B to A between calls"),
    ],
    "What to write": [
        Flag("output_file", "PATH", "the result; a name ending in .xml means OPENVINO, and .dot GRAPHVIZ_DOT"),
        Flag("output_format", "FORMAT", "TFLITE (default), OPENVINO or GRAPHVIZ_DOT"),
        Flag("layout", "NCHW", "OpenVINO: image inputs and outputs are channels first (default: NHWC)"),
        Flag("fuse_detection", "", "use the runtime's fused operator for Object Detection API post-processing"),
        Flag("float64_as_float32", "", "compute float64 in float32, also where that loses digits that matter"),
        Flag("min_runtime", "VERSION", "write only what this TensorFlow Lite release can load"),
        Flag("allow_custom_ops", "", "write unknown operators as custom operators"),
        Flag("enable_select_tf_ops", "", "write operators that have no builtin as Flex operators"),
        Flag("force_select_tf_ops", "", "write every operator as a Flex operator"),
        Flag("target_ops", "SET,...", "TFLITE_BUILTINS (default), SELECT_TF_OPS, TFLITE_BUILTINS_INT8 (integers only)"),
    ],
    "Quantisation": [
        Flag("post_training_quantize quantize_weights", "", "int8 weights, float activations"),
        Flag("quantize_to_float16", "", "float16 weights"),
        Flag("inference_type", "TYPE", "FLOAT (default), INT8 or QUANTIZED_UINT8"),
        Flag("calibration_data", "PATH", "samples that give the ranges: a .npz file, a .npy file or a folder of them"),
        Flag("inference_input_type input_type input_types", "TYPE", "FLOAT, INT8 or UINT8, for real-valued inputs"),
        Flag("inference_output_type", "TYPE", "the same for outputs"),
        Flag("mean_values mean_value", "M,...", "for each quantised input: real = (stored - mean) / std"),
        Flag("std_values std_value std_dev_values", "S,...", "see --mean_values"),
        Flag("default_ranges_min", "NUMBER", "the range of tensors that have none; for speed trials"),
        Flag("default_ranges_max", "NUMBER", "see --default_ranges_min"),
        Flag("change_concat_input_ranges", "", "give a concatenation's inputs and output one range"),
        Flag("drop_fake_quant", "", "discard FakeQuant nodes"),
        Flag("reorder_across_fake_quant", "", "let rewrites cross FakeQuant nodes"),
    ],
    "Checking and looking": [
        Flag("inspect", "", "describe the input and suggest a command; converts nothing"),
        Flag("validate", "", "compare the result with the original; on a mismatch, name the first node that differs"),
        Flag("validation_data", "PATH", "samples for --validate, stored like --calibration_data (default: generated)"),
        Flag("validation_tolerance", "SHARE", "the error allowed, as a share of each value's scale (default: 0.001)"),
        Flag("validation_timeout", "SECONDS", "how long --validate lets a model run on one sample (default: 120)"),
        Flag("report", "PATH", "write a report, as .html or .json"),
        Flag("dump_graphviz dump_graphviz_dir", "FOLDER", "draw the graph as imported, simplified and written"),
        Flag("list_ops", "", "list the TensorFlow operators that convert"),
    ],
    "General": [
        Flag("quiet", "", "print only errors"),
        Flag("verbose", "", "also print each stage's time and the operator counts"),
        Flag("version", "", "print the version"),
        Flag("help", "", "print this text"),
    ],
}


class Fixed(NamedTuple):
    """A flag of TensorFlow's converters for something that toco-py does in one way only."""

    value: str  # as in Flag
    accepted: str  # the values that ask for what toco-py does anyway
    reason: str


_ONE_CONVERTER = Fixed("", "true false", "toco-py has one converter, which takes the flags of every version")
_NO_INT16 = Fixed("NUMBER", "", "int16 tensors are not written")
_OWN_RANGES = "ranges come from FakeQuant nodes, --calibration_data or --default_ranges_min and --default_ranges_max"
_NO_HINTS = "precision hints are not written; choose the precision in the runtime's delegate"
_NO_LSTM_FUSION = "LSTM cells are written as the operators that they are made of"

FIXED: dict[str, Fixed] = {
    "input_format": Fixed("FORMAT", "tensorflow_graphdef", "only TensorFlow models are read, known by their content"),
    "enable_v1_converter": _ONE_CONVERTER,
    "experimental_new_converter": _ONE_CONVERTER,
    "experimental_new_quantizer": Fixed("", "true false", "toco-py has one quantiser"),
    "drop_control_dependency": Fixed(
        "", "true", "control edges that do not order a change of state are always dropped"
    ),
    "dump_graphviz_video": Fixed(
        "", "false", "rewrites are not applied one at a time; --dump_graphviz draws each stage"
    ),
    "allow_nonexistent_arrays": Fixed("", "false", "every name must be in the graph; --inspect lists likely ones"),
    "allow_nonascii_arrays": Fixed("", "true", "names may always hold any character"),
    "allow_dynamic_tensors": Fixed("", "true", "dynamic tensors are always allowed; --report lists them"),
    "batch_size": Fixed("N", "", "sizes are set with --input_shapes"),
    "variable_batch": Fixed("", "false", "a size is left open with ? in --input_shapes"),
    "arrays_extra_info_file": Fixed("PATH", "", _OWN_RANGES),
    "propagate_fake_quant_num_bits": Fixed("", "false", "--inference_type sets the type of every quantised tensor"),
    "model_flags_file": Fixed("PATH", "", "flags are read from the command line only"),
    "model_checks": Fixed("CHECKS", "", "operator counts are in --report report.json"),
    "conversion_summary_dir": Fixed("FOLDER", "", "the summary is written with --report"),
    "default_int16_ranges_min": _NO_INT16,
    "default_int16_ranges_max": _NO_INT16,
    "allow_nudging_weights_to_use_fast_gemm_kernel": Fixed("", "false", "weights are never nudged"),
    "dedupe_array_min_size_bytes": Fixed("N", "", "repeated constants are always shared"),
    "split_tflite_lstm_inputs": Fixed("", "true", _NO_LSTM_FUSION),
    "debug_disable_recurrent_cell_fusion": Fixed("", "true", _NO_LSTM_FUSION),
    "custom_opdefs": Fixed("TEXT", "", "--allow_custom_ops needs no definitions; see also toco_py.register_converter"),
    "experimental_select_user_tf_ops": Fixed("OP,...", "", "--enable_select_tf_ops covers every unknown operator"),
    "unfold_batchmatmul": Fixed("", "false", "BatchMatMul is written as one operator"),
    "accumulation_type": Fixed("TYPE", "", _NO_HINTS),
    "logtostderr": Fixed("", "true", "messages always go to standard error"),
    "v": Fixed("LEVEL", "0 1 2 3", "there is no log; --verbose prints more"),
    "allow_bfloat16": Fixed("", "false", _NO_HINTS),
}
