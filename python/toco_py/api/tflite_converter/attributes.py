"""The converter's attributes: TensorFlow's own, and every option of toco-py."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from toco_py.errors import UsageError, did_you_mean
from toco_py.options import Options
from toco_py.options.values import UserValue

Optimize = enum.Enum("Optimize", "DEFAULT OPTIMIZE_FOR_SIZE OPTIMIZE_FOR_LATENCY EXPERIMENTAL_SPARSITY")
OpsSet = enum.Enum(
    "OpsSet",
    "TFLITE_BUILTINS SELECT_TF_OPS TFLITE_BUILTINS_INT8 EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8",
)

# These choose between two ways in TensorFlow to reach the same results. Each has its default.
IMPLEMENTATION_SWITCHES = {
    "experimental_new_converter": True,
    "experimental_new_quantizer": True,
    "experimental_new_dynamic_range_quantizer": True,
    "experimental_lower_to_saved_model": True,
    "experimental_enable_resource_variables": True,
    "exclude_conversion_metadata": False,
    "legalize_custom_tensor_list_ops": False,
    "_experimental_new_quantizer": None,
    "_experimental_lower_tensor_list_ops": True,
    "_experimental_default_to_single_batch_in_tensor_list_ops": False,
    "_experimental_use_buffer_offset": False,
    "_experimental_low_bit_qat": False,
    "_experimental_variable_quantization": False,
}


class Fixed(NamedTuple):
    """An attribute for what toco-py does in one way only."""

    value: object
    reason: str


_ONE_MATMUL = "BatchMatMul is written as one operator"
FIXED = {
    "drop_control_dependency": Fixed(True, "control edges that do not order a change of state are always dropped"),
    "unfold_batchmatmul": Fixed(False, _ONE_MATMUL),
    "_experimental_disable_batchmatmul_unfold": Fixed(True, _ONE_MATMUL),
    "canonicalizing_inf_as_min_max_float": Fixed(False, "infinite constants stay infinite"),
    "experimental_use_stablehlo_quantizer": Fixed(False, "toco-py's own quantiser takes StableHLO programs too"),
    "serialize_debug_metadata": Fixed(False, "the report of toco_py.convert names the node behind each operator"),
    "conversion_summary_dir": Fixed(None, "the summary is the report of toco_py.convert"),
    "dump_graphviz_video": Fixed(False, "rewrites are not applied one at a time; dump_graphviz_dir draws each stage"),
    "_experimental_calibrate_only": Fixed(False, "the report of toco_py.convert has each layer's error"),
    "_experimental_preserve_assert_op": Fixed(False, "assertions are always dropped"),
    "_experimental_unfold_large_splat_constant": Fixed(False, "toco-py chooses how to store a repeated value"),
    "_experimental_qdq_conversion_mode": Fixed("NONE", "optimizations makes integers of what FakeQuant nodes mark"),
    "_experimental_full_integer_quantization_bias_type": Fixed(None, "a bias has the type that its kernel takes"),
}
# TensorFlow's names for options.
OPTION_NAMES = {
    "dump_graphviz_dir": "dump_graphviz",
    "_experimental_disable_per_channel": "per_tensor",
    "_experimental_disable_per_channel_quantization_for_dense_layers": "per_tensor_dense",
}


def _unknown(owner: object, name: str, others: Iterable[str] = ()) -> AttributeError:
    known = [*_declared(owner), *others]
    return AttributeError(f"{type(owner).__name__} has no attribute {name!r}.{did_you_mean(name, known)}")


def _declared(owner: object) -> list[str]:
    return [field for cls in type(owner).__mro__ for field in inspect.get_annotations(cls)]


class TargetSpec:
    supported_ops: UserValue
    supported_types: UserValue
    experimental_select_user_tf_ops: UserValue  # SELECT_TF_OPS alone covers every unknown operator

    def __init__(
        self,
        supported_ops: Iterable[UserValue] | None = None,
        supported_types: Iterable[UserValue] | None = None,
        experimental_select_user_tf_ops: Iterable[str] | None = None,
    ) -> None:
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = set(supported_types or ())
        self.experimental_select_user_tf_ops = set(experimental_select_user_tf_ops or ())

    def __setattr__(self, name: str, value: UserValue) -> None:
        if name not in _declared(self):
            raise _unknown(self, name)
        object.__setattr__(self, name, value)


class RepresentativeDataset:
    def __init__(self, input_gen: UserValue) -> None:
        self.input_gen = input_gen


class Attributes:
    """A misspelt attribute is an error. Those that are not declared here come from the tables."""

    optimizations: UserValue
    representative_dataset: UserValue = None
    target_spec: TargetSpec
    quantized_input_stats: Mapping[str, tuple[float, float]] | None = None
    default_ranges_stats: tuple[float, float] | None = None

    def __init__(self) -> None:
        self.optimizations, self.target_spec = set(), TargetSpec()

    def __getattr__(self, name: str) -> UserValue:
        if name in OPTION_NAMES:
            return getattr(self, OPTION_NAMES[name])
        if name not in _DEFAULTS:
            raise _unknown(self, name, _DEFAULTS)
        return _DEFAULTS[name]

    def __setattr__(self, name: str, value: UserValue) -> None:
        name = OPTION_NAMES.get(name, name)
        if name not in _DEFAULTS and name not in _declared(self):
            raise _unknown(self, name, _DEFAULTS)
        object.__setattr__(self, name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_DEFAULTS, *OPTION_NAMES]


_DEFAULTS = {name: option.default for name, option in Options.entries.items()}
_DEFAULTS |= IMPLEMENTATION_SWITCHES | {name: fixed.value for name, fixed in FIXED.items()}


def given_options(attributes: Attributes) -> dict[str, UserValue]:
    """The options that were set, as keywords of `convert`."""
    given = vars(attributes)
    for name, (value, reason) in FIXED.items():
        if given.get(name) not in (None, value):
            raise UsageError(f"{name} = {given[name]!r} is not supported: {reason}.")
    return {
        name: value
        for name, value in given.items()
        if name in Options.entries and value is not None and value is not _DEFAULTS[name]
    }
