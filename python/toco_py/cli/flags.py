"""The flags: those of the options, which are handed to the API as text, and the command line's own."""

from __future__ import annotations

from typing import NamedTuple

from toco_py.options import Options
from toco_py.options.table import CHECKING, GENERAL, INPUT, OUTPUT, Flag

_OWN = {
    "input_file": Flag(
        INPUT,
        "PATH",
        "a GraphDef (binary or text), a SavedModel, a MetaGraph, or with TensorFlow installed a Keras file",
        aliases="graph_def_file saved_model_dir savedmodel_directory keras_model_file",
    ),
    "output_file": Flag(OUTPUT, "PATH", "the result; .xml means OPENVINO, .dot GRAPHVIZ_DOT, and .cc a C array"),
    "inspect": Flag(CHECKING, "", "describe the input and suggest a command; converts nothing"),
    "validate": Flag(
        CHECKING, "", "compare the result with the original; on a mismatch, name the first node that differs"
    ),
    "validation_data": Flag(
        CHECKING, "PATH", "samples for --validate, stored like --calibration_data (default: generated)"
    ),
    "validation_tolerance": Flag(
        CHECKING, "SHARE", "the error allowed, as a share of each value's scale (default: 0.001)"
    ),
    "validation_timeout": Flag(
        CHECKING, "SECONDS", "how long --validate lets a model run on one sample (default: 120)"
    ),
    "report": Flag(CHECKING, "PATH", "write a report, as .html or .json"),
    "list_ops": Flag(CHECKING, "", "list the TensorFlow operators that convert"),
    "quiet": Flag(GENERAL, "", "print only errors"),
    "verbose": Flag(GENERAL, "", "also print each stage's time and the operator counts"),
    "version": Flag(GENERAL, "", "print the version"),
    "help": Flag(GENERAL, "", "print this text"),
}
FLAGS = _OWN | {name: option.flag for name, option in Options.entries.items() if option.flag.help}


class Fixed(NamedTuple):
    """A flag of TensorFlow's converters for something that toco-py does in one way only."""

    metavar: str  # as in Flag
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
