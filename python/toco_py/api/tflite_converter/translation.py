"""From the converter's attributes to the options of a conversion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toco_py.api.tflite_converter.attributes import Attributes, Optimize, given_options
from toco_py.api.tflite_converter.messages import warn
from toco_py.errors import UsageError, listed
from toco_py.frontend.tensorflow.graph.source import Source, every_operator
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.options import Options, values
from toco_py.options.checks import make_options
from toco_py.options.table import INPUT, read
from toco_py.options.values import UserValue

TRAINED_RANGES = ("FakeQuant", "QuantizeAndDequantize")
INTEGER_SETS = {"TFLITE_BUILTINS_INT8", values.INT16_OPERATORS}
ENDS = ("inference_input_type", "inference_output_type")
Keywords = dict[str, UserValue]


def reading_options(attributes: Attributes) -> Options:
    given = given_options(attributes)
    keywords = {name: value for name, value in given.items() if Options.entries[name].flag.section == INPUT}
    return make_options({"all_signatures": True} | keywords, warn)


def input_names(source: Source, options: Options) -> list[str]:
    return list(options.input_arrays or endpoints.choose(source, options)[0].input_names)


def conversion_options(attributes: Attributes, source: Source, reading: Options) -> Options:
    """`reading` has what an export has added to the options that say what to read."""
    chosen = ("input_arrays", "output_arrays", "saved_model_signature_key", "all_signatures")
    keywords = given_options(attributes) | {name: getattr(reading, name) or None for name in chosen}
    keywords["target_ops"] = keywords.get("target_ops") or attributes.target_spec.supported_ops or None
    if attributes.default_ranges_stats:
        keywords["default_ranges_min"], keywords["default_ranges_max"] = attributes.default_ranges_stats
    if attributes.quantized_input_stats:
        keywords |= _input_statistics(attributes.quantized_input_stats, input_names(source, reading))
    is_trained = any(op.startswith(TRAINED_RANGES) for op in every_operator(source))
    keywords |= _quantization(attributes, keywords, is_trained)
    has_integer_weights = keywords.get("post_training_quantize") or _type(keywords, "inference_type") != "FLOAT"
    if not has_integer_weights or keywords.get("quantize_to_float16"):
        keywords["per_tensor"] = None  # scripts set it once for all their modes
    options = make_options(keywords, warn)
    if options.inference_type != "FLOAT" and "inference_type" not in given_options(attributes):
        return options._replace(**{name: getattr(options, name) or "FLOAT" for name in ENDS})  # as in version 2
    return options


def _type(keywords: Keywords, name: str) -> str:
    return read(name, values.inference_type, keywords.get(name) or "FLOAT")


def _quantizes(optimizations: UserValue) -> bool:
    reader = values.each(values.choice(" ".join(Optimize.__members__)))
    names = set(read("optimizations", reader, optimizations) if optimizations else ())
    if "EXPERIMENTAL_SPARSITY" in names:
        warn("Optimize.EXPERIMENTAL_SPARSITY: pruned weights keep their zeros, but are stored as dense tensors.")
    return bool(names - {"EXPERIMENTAL_SPARSITY"})


def _quantization(attributes: Attributes, keywords: Keywords, is_trained: bool) -> Keywords:
    data = getattr(attributes.representative_dataset, "input_gen", attributes.representative_dataset)
    data = keywords.get("calibration_data") if data is None else data
    reader = values.choice("FLOAT FLOAT16 INT8 INT16")
    types = {read("supported_types", reader, each) for each in attributes.target_spec.supported_types or ()}
    sets = set(read("target_ops", values.operator_sets, keywords["target_ops"]) if keywords["target_ops"] else ())
    optimizes = _quantizes(attributes.optimizations) or keywords.get("post_training_quantize")
    has_ranges = data is not None or is_trained or "default_ranges_min" in keywords
    if _type(keywords, "inference_type") != "FLOAT":  # version 1 names the type itself
        return {"calibration_data": data, "post_training_quantize": None}
    if optimizes and "FLOAT16" in types:
        _check_float_ends(keywords)
        return {"quantize_to_float16": True, "calibration_data": None}
    if sets & INTEGER_SETS and not has_ranges:
        raise UsageError(f"{min(sets & INTEGER_SETS)} in target_spec.supported_ops needs a representative_dataset.")
    if optimizes and (data is not None or is_trained or sets & INTEGER_SETS):
        kind = "INT16" if values.INT16_OPERATORS in sets else "INT8"
        return {"inference_type": kind, "calibration_data": data, "post_training_quantize": None}
    _check_float_ends(keywords)
    if optimizes:
        return {"post_training_quantize": True}
    asked = {
        "representative_dataset": attributes.representative_dataset is not None,
        "target_spec.supported_types": types - {"FLOAT"},
        "target_spec.supported_ops": sets & INTEGER_SETS,
    }
    if unused := [name for name, is_set in asked.items() if is_set]:
        warn(f"{unused[0]} does nothing without optimizations = [Optimize.DEFAULT], so the model stays float32.")
    return {"target_ops": sets - INTEGER_SETS | {"TFLITE_BUILTINS"}} if sets & INTEGER_SETS else {}


def _check_float_ends(keywords: Keywords) -> None:
    """A float model can take integers only if something gives their scale."""
    has_scale = any(name in keywords for name in ("mean_values", "std_values", "task"))
    for name in ENDS[has_scale:]:
        if _type(keywords, name) != "FLOAT":
            raise UsageError(
                f"{name} must be tf.float32, because the model computes in float. For an integer model, set"
                " optimizations = [Optimize.DEFAULT] and a representative_dataset, and no float16 type."
            )


def _input_statistics(stats: Mapping[str, tuple[float, float]], inputs: Sequence[str]) -> Keywords:
    names = [name.removesuffix(":0") for name in inputs]
    given = {name.removesuffix(":0"): pair for name, pair in stats.items()}
    if set(given) != set(names):
        raise UsageError(f"quantized_input_stats names {listed(given)}, but the inputs are {listed(names)}.")
    return {"mean_values": [given[name][0] for name in names], "std_values": [given[name][1] for name in names]}
