"""From a user's keywords to Options: every combination is checked here and nowhere else."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping

from toco_py.errors import UsageError
from toco_py.options import Options, flag
from toco_py.options.image_folder import ImageFolder, as_images
from toco_py.options.tasks import for_task, task_problems
from toco_py.options.values import INT16_OPERATORS, UserValue

FOR_INTEGER_MODELS = ("calibration_data", "integer_only", "inference_output_type")
FOR_INTEGER_WEIGHTS = ("weight_bits", "weight_block_size", "per_tensor")
FOR_RANGES = ("default_ranges_min", "default_ranges_max", "change_concat_input_ranges")
FOR_TFLITE = (
    *FOR_INTEGER_MODELS,
    *FOR_RANGES,
    *FOR_INTEGER_WEIGHTS,
    *("inference_type", "inference_input_type", "mean_values", "std_values"),
    *("enable_select_tf_ops", "force_select_tf_ops", "min_runtime", "task"),
)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=5)  # the caller of `convert`


def make_options(keywords: Mapping[str, UserValue], note: Callable[[str], None] = _warn) -> Options:
    """None stands for an option's default. `note` is told of options that have no effect."""
    options = _with_quantized_inputs(_with_operator_sets(Options(**keywords)))
    if images := as_images(options.calibration_data, options.mean_values, options.std_values):
        options = options._replace(calibration_data=images)
    if options.task:
        options = for_task(options.task, options)
    elif images:
        options = _scaled_as(images, options)
    if options.output_format != "OPENVINO":  # whose own converter does apply means to float inputs
        options = _without_flags_that_toco_ignored(options, note)
    for problem in _problems(options):
        raise UsageError(problem)
    return options


def _scaled_as(images: ImageFolder, options: Options) -> Options:
    """The means of images fix a quantised input's scale too, so that it takes pixels, unless channels differ."""
    is_uniform = len({*images.means}) == len({*images.deviations}) == 1 and 0 <= images.means[0] <= 255
    if images.is_scaled and is_uniform and options.inference_type in ("INT8", "UINT8"):
        return options._replace(mean_values=images.means[:1], std_values=images.deviations[:1])
    return options._replace(mean_values=None, std_values=None)


def _with_operator_sets(options: Options) -> Options:
    """--target_ops is another way to turn three switches on."""
    sets = set(options.target_ops or ())
    if INT16_OPERATORS in sets:
        if options.inference_type not in ("FLOAT", "INT16"):
            raise UsageError(f"--target_ops {INT16_OPERATORS} needs --inference_type INT16. Leave one out.")
        options, sets = options._replace(inference_type="INT16"), sets | {"TFLITE_BUILTINS_INT8"}
    allows_float = options.enable_select_tf_ops or not sets.isdisjoint(["TFLITE_BUILTINS", "SELECT_TF_OPS"])
    meaning = {
        "enable_select_tf_ops": "SELECT_TF_OPS" in sets,
        "force_select_tf_ops": sets == {"SELECT_TF_OPS"},
        "integer_only": "TFLITE_BUILTINS_INT8" in sets and not allows_float,
    }
    return options._replace(target_ops=None, **{keyword: True for keyword, chosen in meaning.items() if chosen})


def _with_quantized_inputs(options: Options) -> Options:
    """Old scripts ask for a quantised input with --input_data_type QUANTIZED_UINT8 beside another such flag."""
    types = (options.inference_type, options.inference_input_type)
    scaled = options.mean_values or options.std_values or "UINT8" in types
    if scaled and set(options.input_data_types or ()) == {"uint8"} and options.inference_input_type in (None, "UINT8"):
        return options._replace(input_data_types=None, inference_input_type="UINT8")
    return options


def _without_flags_that_toco_ignored(o: Options, note: Callable[[str], None]) -> Options:
    """Old scripts are full of flags that TOCO ignored, and their applications expect the file that it wrote."""
    if o.post_training_quantize and o.inference_type != "FLOAT" and not _chosen(o, *FOR_INTEGER_MODELS):
        note(
            f"--inference_type {o.inference_type} does not apply: as in TOCO, --post_training_quantize keeps"
            " activations float. For an integer model, leave that flag out or add --calibration_data."
        )
        o = o._replace(inference_type="FLOAT")
    if o.inference_type != "FLOAT":
        return o
    if ignored := _chosen(o, *FOR_RANGES):
        note(f"{' and '.join(ignored)}: no effect on a float model. For an integer one, use --inference_type INT8.")
        o = o._replace(default_ranges_min=None, default_ranges_max=None, change_concat_input_ranges=False)
    if o.inference_input_type in (None, "FLOAT") and (ignored := _chosen(o, "mean_values", "std_values")):
        note(
            f"{' and '.join(ignored)}: no effect on float inputs, which the model does not normalise."
            " For one that takes bytes and scales them, use --inference_input_type UINT8."
        )
        o = o._replace(mean_values=None, std_values=None)
    return o


def _chosen(options: Options, *keywords: str) -> list[str]:
    """The flags, among these, that ask for something other than a plain float model."""
    chosen = {keyword: getattr(options, keyword) for keyword in keywords}
    return [
        flag(keyword)
        for keyword, value in chosen.items()
        if value is not Options.entries[keyword].default and not (isinstance(value, str) and value == "FLOAT")
    ]


def _problems(options: Options) -> Iterator[str]:
    yield from _format_problems(options)
    yield from _input_problems(options)
    yield from _quantization_problems(options)
    yield from _precision_problems(options)
    yield from task_problems(options)


def _format_problems(o: Options) -> Iterator[str]:
    if o.output_format == "OPENVINO":
        for name in _chosen(o, *FOR_TFLITE):
            yield f"{name} applies to TFLite files, not to OpenVINO IR. Leave it out."
        if o.device != "CPU":
            yield f"--device {o.device} applies to TFLite files; OpenVINO chooses its device at run time. Leave it out."
        if o.post_training_quantize and not o.quantize_to_float16:
            yield "OpenVINO IR is not written with int8 weights. Use --quantize_to_float16, or NNCF on the float model."
    elif o.layout != "NHWC":
        yield "--layout NCHW applies to OpenVINO IR; TFLite's operators are channels last. Leave it out."
    if o.device in ("MICRO", "ETHOS_U"):
        yield from _microcontroller_problems(o)
    if o.device == "GPU" and o.inference_type == "INT16":
        yield "The GPU has no 16-bit integer kernels. Use --quantize_to_float16, or --inference_type INT8."
    if o.arena_limit and o.device not in ("MICRO", "ETHOS_U"):
        yield "--arena_limit is for a microcontroller's RAM. Add --device MICRO or ETHOS_U, or leave it out."
    elif o.arena_limit and o.output_format == "GRAPHVIZ_DOT":
        yield "--arena_limit applies to TFLite files; a GRAPHVIZ_DOT drawing shows no strips. Leave it out."
    if o.force_select_tf_ops and (o.quantizes or o.fuse_detection):
        yield "--force_select_tf_ops writes only TensorFlow's operators, which cannot be quantised or fused."


def _microcontroller_problems(o: Options) -> Iterator[str]:
    device, integers = f"--device {o.device}", "Use --inference_type INT8 or INT16, with --calibration_data."
    for name in _chosen(o, "enable_select_tf_ops", "force_select_tf_ops"):
        yield f"{name} writes Flex operators, which {device} cannot run. Leave one out."
    if o.quantize_to_float16:
        yield f"{device} cannot read float16 weights. {integers}"
    if o.post_training_quantize and o.inference_type == "FLOAT":
        yield f"--post_training_quantize gives integer weights float activations, which {device} cannot run. {integers}"
    if o.inference_type == "UINT8":
        yield f"{device} has no uint8 kernels. Use --inference_type INT8; --inference_input_type may still be UINT8."
    if o.weight_bits == 4:
        yield f"{device} takes only 8-bit weights. Leave --weight_bits out."
    if o.inference_type == "FLOAT" and o.device == "ETHOS_U":
        yield f"the Ethos-U computes only in integers. {integers}"
    if o.min_runtime:
        yield f"--min_runtime names a release of TFLite, not of the interpreter that {device} uses. Leave it out."
    if len(o.saved_model_signature_key or ()) > 1:
        yield f"{device} runs one signature. Give one --saved_model_signature_key at a time."


def _input_problems(o: Options) -> Iterator[str]:
    inputs = [name.removesuffix(":0") for name in o.input_arrays or ()]
    if len(set(inputs)) != len(inputs):
        yield f"--input_arrays names {next(name for name in inputs if inputs.count(name) > 1)!r} twice."
    for name in o.freeze or ():
        if name.removesuffix(":0") in inputs:
            yield f"{name!r} is in both --freeze and --input_arrays. A frozen input is a constant: leave it out of one."
    keys = o.saved_model_signature_key or ()
    if len(set(keys)) != len(keys):
        yield "--saved_model_signature_key names a signature twice."
    if len(keys) > 1 and o.output_format == "OPENVINO":
        yield "OpenVINO IR holds one signature. Give one --saved_model_signature_key at a time."


def _quantization_problems(o: Options) -> Iterator[str]:
    if o.inference_type == "FLOAT":
        for name in _chosen(o, *FOR_INTEGER_MODELS):
            if name != "--calibration_data" or not o.post_training_quantize or o.quantize_to_float16:
                yield f"{name} has no meaning for a float model. Add --inference_type INT8, or leave it out."
    elif o.quantize_to_float16:
        yield f"--quantize_to_float16 and --inference_type {o.inference_type} contradict each other. Choose one."
    elif o.post_training_quantize and o.calibration_data is None:
        yield (
            f"--post_training_quantize keeps activations float, which contradicts --inference_type {o.inference_type}."
            " Leave one out, or add --calibration_data."
        )
    if o.mean_values and o.std_values and len(o.mean_values) != len(o.std_values):
        yield f"--mean_values has {len(o.mean_values)} numbers and --std_values {len(o.std_values)}. Give one an input."
    low, high = o.default_ranges_min, o.default_ranges_max
    if (low is None) != (high is None):
        yield "--default_ranges_min and --default_ranges_max go together. Give both."
    elif low is not None and high is not None and low >= high:
        yield "--default_ranges_min must be below --default_ranges_max."


def _precision_problems(o: Options) -> Iterator[str]:
    has_integer_weights = o.inference_type != "FLOAT" or (o.post_training_quantize and not o.quantize_to_float16)
    for name in () if has_integer_weights else _chosen(o, *FOR_INTEGER_WEIGHTS):
        yield f"{name} applies to integer weights. Use --post_training_quantize or --inference_type INT8 with it."
    if o.keep_float and not (has_integer_weights or o.quantize_to_float16):
        yield "--keep_float has no meaning for a float model. Add --inference_type INT8, or leave it out."
    if o.keep_float and o.integer_only:
        yield f"--keep_float contradicts {flag('integer_only')}. Add TFLITE_BUILTINS to --target_ops."
    if o.min_snr is not None and o.calibration_data is None:
        yield "--min_snr is measured on the samples of --calibration_data. Give those, or leave it out."
    if o.weight_bits == 4 and o.inference_type == "UINT8":
        yield "uint8 kernels do not take --weight_bits 4. Use --inference_type INT8."
    if o.weight_block_size is not None and o.weight_bits != 4:
        yield "--weight_block_size applies to --weight_bits 4. Add that, or leave it out."
    if o.weight_block_size and (o.per_tensor or o.inference_type != "FLOAT"):
        other = "--per_tensor" if o.per_tensor else f"--inference_type {o.inference_type}"
        yield f"--weight_block_size {o.weight_block_size} contradicts {other}, which has no blocks. Leave one out."
