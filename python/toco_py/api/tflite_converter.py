"""`TFLiteConverter`, for pipelines written against TensorFlow's class."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Iterable, Mapping, Sequence

from toco_py.api import conversion
from toco_py.errors import UsageError, did_you_mean, listed, only_conversion_errors
from toco_py.frontend.tensorflow.graph import source
from toco_py.frontend.tensorflow.graph.signatures import DEFAULT_KEY
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.frontend.tensorflow.interface.operator_counts import every_operator
from toco_py.frontend.tensorflow.tf_export import readable
from toco_py.frontend.tensorflow.tf_export.tracing import Functions
from toco_py.options import Options, values
from toco_py.options.checks import make_options
from toco_py.options.table import read
from toco_py.options.values import UserValue

Optimize = enum.Enum("Optimize", "DEFAULT OPTIMIZE_FOR_SIZE OPTIMIZE_FOR_LATENCY")
OpsSet = enum.Enum(
    "OpsSet",
    "TFLITE_BUILTINS SELECT_TF_OPS TFLITE_BUILTINS_INT8 EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8",
)

TRAINED_RANGES = ("FakeQuant", "QuantizeAndDequantize")

# Attributes for what toco-py does in one way only: the value that asks for something else, and why it cannot be had.
_REFUSED = {
    "drop_control_dependency": (False, "control edges that do not order a change of state are always dropped"),
    "experimental_enable_resource_variables": (False, "variables that the model assigns to are always kept"),
    "unfold_batchmatmul": (True, "BatchMatMul is written as one operator"),
    "canonicalizing_inf_as_min_max_float": (True, "infinite constants stay infinite"),
    "_experimental_disable_per_channel_quantization_for_dense_layers": (True, "set min_runtime = '2.16' for that"),
}


class _Strict:
    """Only the attributes that the class declares can be set."""

    def __setattr__(self, name: str, value: UserValue) -> None:
        known = [field for cls in type(self).__mro__ for field in inspect.get_annotations(cls)]
        if name not in known:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.{did_you_mean(name, known)}")
        object.__setattr__(self, name, value)


class TargetSpec(_Strict):
    supported_ops: Iterable[UserValue]
    supported_types: Iterable[UserValue]

    def __init__(
        self, supported_ops: Iterable[UserValue] | None = None, supported_types: Iterable[UserValue] = ()
    ) -> None:
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = list(supported_types)


class RepresentativeDataset:
    def __init__(self, input_gen: UserValue) -> None:
        self.input_gen = input_gen


class TFLiteConverter(_Strict):
    """Takes TensorFlow's enumerations and types as well as those of toco-py and NumPy."""

    optimizations: UserValue
    representative_dataset: UserValue = None
    target_spec: TargetSpec
    target_ops: Iterable[UserValue] | None = None
    inference_type: UserValue = None
    inference_input_type: UserValue = None
    inference_output_type: UserValue = None
    quantized_input_stats: Mapping[str, tuple[float, float]] | None = None
    default_ranges_stats: tuple[float, float] | None = None
    allow_custom_ops: bool = False
    post_training_quantize: bool = False
    change_concat_input_ranges: bool = False
    reorder_across_fake_quant: bool = False
    dump_graphviz_dir: str | None = None
    min_runtime: str | None = None
    float64_as_float32: bool = False
    min_snr: float | None = None
    keep_float: Iterable[str] | None = None
    weight_bits: int | None = None
    _experimental_disable_per_channel: bool = False

    # These choose between two ways in TensorFlow to reach the same results.
    experimental_new_converter: bool = True
    experimental_new_quantizer: bool = True
    _experimental_lower_tensor_list_ops: bool = True

    drop_control_dependency: bool = True
    experimental_enable_resource_variables: bool = True
    unfold_batchmatmul: bool = False
    canonicalizing_inf_as_min_max_float: bool = False
    _experimental_disable_per_channel_quantization_for_dense_layers: bool = False

    _model: UserValue
    _keywords: dict[str, UserValue]

    def __init__(self, model: UserValue, **keywords: UserValue) -> None:
        self._model, self._keywords = model, keywords
        self.optimizations, self.target_spec = [], TargetSpec()

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: UserValue,
        signature_keys: Sequence[str] | None = None,
        tags: Iterable[str] | None = None,
        *,
        tag_set: Iterable[str] | None = None,
        signature_key: str | None = None,
        **endpoint_options: UserValue,
    ) -> TFLiteConverter:
        """Version 1's `input_arrays`, `input_shapes` and `output_arrays` are taken as keywords."""
        keys = signature_keys or signature_key
        return cls(
            saved_model_dir, saved_model_signature_key=keys, saved_model_tag_set=tags or tag_set, **endpoint_options
        )

    @classmethod
    def from_keras_model(cls, model: UserValue) -> TFLiteConverter:
        return cls(model)

    @classmethod
    def from_concrete_functions(cls, funcs: Sequence[UserValue], trackable_obj: UserValue = None) -> TFLiteConverter:
        return cls(Functions(funcs, trackable_obj))

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: UserValue,
        input_arrays: UserValue = None,
        output_arrays: UserValue = None,
        input_shapes: UserValue = None,
    ) -> TFLiteConverter:
        return cls(graph_def_file, input_arrays=input_arrays, output_arrays=output_arrays, input_shapes=input_shapes)

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: UserValue,
        input_arrays: UserValue = None,
        input_shapes: UserValue = None,
        output_arrays: UserValue = None,
    ) -> TFLiteConverter:
        return cls.from_frozen_graph(model_file, input_arrays, output_arrays, input_shapes)

    @classmethod
    def from_session(
        cls, sess: UserValue, input_tensors: Sequence[UserValue], output_tensors: Sequence[UserValue]
    ) -> TFLiteConverter:
        import tensorflow as tf

        graph = tf.compat.v1.graph_util.convert_variables_to_constants(
            sess, sess.graph.as_graph_def(add_shapes=True), [y.op.name for y in output_tensors]
        )
        inputs, outputs = ([x.name.removesuffix(":0") for x in side] for side in (input_tensors, output_tensors))
        return cls.from_frozen_graph(graph, inputs, outputs)

    def get_input_arrays(self) -> list[str]:
        _, options, loaded = self._load()
        return _input_names(loaded, options)

    def _load(self) -> tuple[str | bytes, Options, source.Source]:
        """As in TensorFlow, all signatures are converted unless the caller has chosen."""
        with only_conversion_errors():
            model, options = readable(self._model, make_options(self._keywords), self)
            loaded = source.load(model, options)
        if not (options.saved_model_signature_key or options.input_arrays or options.output_arrays):
            keys = sorted(loaded.signatures, key=lambda key: key != DEFAULT_KEY)
            runs_one = options.device in ("MICRO", "ETHOS_U")
            options = options._replace(saved_model_signature_key=None if runs_one else keys or None)
        return model, options, loaded

    def convert(self) -> bytes:
        for name, (value, reason) in _REFUSED.items():
            if getattr(self, name) == value:
                raise UsageError(f"{name} = {value} is not supported: {reason}.")
        model, chosen, loaded = self._load()
        low, high = self.default_ranges_stats or (None, None)
        keywords = {
            "target_ops": list(self.target_ops or self.target_spec.supported_ops) or None,
            "inference_input_type": self.inference_input_type,
            "inference_output_type": self.inference_output_type,
            "default_ranges_min": low,
            "default_ranges_max": high,
            "allow_custom_ops": self.allow_custom_ops,
            "change_concat_input_ranges": self.change_concat_input_ranges,
            "reorder_across_fake_quant": self.reorder_across_fake_quant,
            "dump_graphviz": self.dump_graphviz_dir,
            "min_runtime": self.min_runtime,
            "float64_as_float32": self.float64_as_float32,
            "min_snr": self.min_snr,
            "keep_float": self.keep_float,
            "weight_bits": self.weight_bits,
            "per_tensor": self._experimental_disable_per_channel,
        }
        keywords |= self._quantization(is_trained=any(op.startswith(TRAINED_RANGES) for op in every_operator(loaded)))
        if self.quantized_input_stats:
            keywords |= _input_statistics(self.quantized_input_stats, _input_names(loaded, chosen))
        resolved = ("input_arrays", "output_arrays", "saved_model_signature_key")
        options = make_options(self._keywords | {name: getattr(chosen, name) or None for name in resolved} | keywords)
        if options.inference_type != "FLOAT" and self.inference_type is None:  # version 2 keeps float inputs, outputs
            options = options._replace(
                inference_input_type=options.inference_input_type or "FLOAT",
                inference_output_type=options.inference_output_type or "FLOAT",
            )
        return conversion.Conversion(model, options).to_bytes()

    def _quantization(self, is_trained: bool) -> dict[str, UserValue]:
        if self.optimizations:
            read("optimizations", values.each(values.choice(" ".join(Optimize.__members__))), self.optimizations)
        types = {
            read("supported_types", values.choice("FLOAT FLOAT16 INT8 INT16"), t)
            for t in self.target_spec.supported_types
        }
        data = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        if not (self.optimizations or self.post_training_quantize):
            if data is not None or types - {"FLOAT"}:
                what = "representative_dataset" if data is not None else "target_spec.supported_types"
                raise UsageError(f"{what} does nothing without optimizations = [Optimize.DEFAULT]. Set that too.")
            return {"inference_type": self.inference_type}
        if "FLOAT16" in types:
            return {"quantize_to_float16": True, "inference_type": self.inference_type, "calibration_data": data}
        requested = [
            read("inference_type", values.inference_type, t or "FLOAT")
            for t in (self.inference_type, self.inference_output_type)
        ]
        if self._asks_for_int16():
            return {"inference_type": "INT16", "calibration_data": data}
        if data is None and set(requested) == {"FLOAT"} and not is_trained:
            return {"post_training_quantize": True}
        return {"inference_type": "INT8" if requested[0] == "FLOAT" else requested[0], "calibration_data": data}

    def _asks_for_int16(self) -> bool:
        sets = list(self.target_ops or self.target_spec.supported_ops)
        return bool(sets) and values.INT16_OPERATORS in read("target_ops", values.operator_sets, sets)


def _input_names(loaded: source.Source, options: Options) -> list[str]:
    return list(options.input_arrays or endpoints.choose(loaded, options)[0].input_names)


def _input_statistics(stats: Mapping[str, tuple[float, float]], inputs: Sequence[str]) -> dict[str, UserValue]:
    names = [name.removesuffix(":0") for name in inputs]
    given = {name.removesuffix(":0"): pair for name, pair in stats.items()}
    if set(given) != set(names):
        raise UsageError(f"quantized_input_stats names {listed(given)}, but the inputs are {listed(names)}.")
    return {"mean_values": [given[name][0] for name in names], "std_values": [given[name][1] for name in names]}
