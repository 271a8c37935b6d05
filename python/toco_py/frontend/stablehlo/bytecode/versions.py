"""The versions of each VHLO op that are read, and the attributes that they store.

From StableHLO 0.15 an op stores its attributes without their names, in alphabetical order.
"""

from __future__ import annotations

from typing import NamedTuple


class OpKind(NamedTuple):
    name: str  # as StableHLO calls it; an op of another dialect, or of an unknown version, keeps its whole name
    properties: list[str]


_CONVOLUTION = (
    "batch_group_count feature_group_count input_batch_dimension input_feature_dimension input_spatial_dimensions"
    " kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation"
    " output_batch_dimension output_feature_dimension output_spatial_dimensions precision_config rhs_dilation"
    " window_reversal window_strides"
)
_DOT = (
    "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions"
    " rhs_contracting_dimensions"
)
_DOT_ALGORITHM = (
    " accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type num_primitive_operations"
    " rhs_component_count rhs_precision_type"
)
_GATHER = "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"
_GATHER_BATCHING = " operand_batching_dims start_indices_batching_dims"
_SCATTER = (
    "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices"
    " update_window_dims"
)
_COMPOSITE = "composite_attributes decomposition name version"
_WITH_ACCURACY = "cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh"

# A first version that is not listed stores nothing that is read.
PROPERTIES = {f"{name}_v2": "result_accuracy" for name in _WITH_ACCURACY.split()} | {
    **dict.fromkeys(["all_gather_v2", "all_reduce_v2", "all_to_all_v2", "recv_v2", "send_v2"], ""),  # refused
    "batch_norm_inference_v1": "epsilon feature_index",
    "broadcast_v1": "broadcast_sizes",
    "broadcast_in_dim_v1": "broadcast_dimensions",
    "call_v1": "callee",
    "cholesky_v1": "lower",
    "compare_v1": "compare_type comparison_direction",
    "composite_v1": _COMPOSITE,
    "composite_v2": _COMPOSITE,
    "concatenate_v1": "dimension",
    "constant_v1": "value",
    "convolution_v1": _CONVOLUTION + " padding",
    "custom_call_v1": "api_version backend_config call_target_name called_computations has_side_effect"
    " operand_layouts output_operand_aliases result_layouts",
    "dot_general_v1": _DOT,
    "dot_general_v2": _DOT + _DOT_ALGORITHM,
    "dynamic_broadcast_in_dim_v1": "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions",
    "dynamic_conv_v1": _CONVOLUTION + " padding",
    "dynamic_conv_v2": _CONVOLUTION,
    "dynamic_gather_v1": _GATHER,
    "dynamic_gather_v2": _GATHER + _GATHER_BATCHING,
    "dynamic_iota_v1": "iota_dimension",
    "dynamic_slice_v1": "slice_sizes",
    "fft_v1": "fft_length fft_type",
    "func_v1": "arg_attrs function_type res_attrs sym_name sym_visibility",
    "gather_v1": _GATHER + " slice_sizes",
    "gather_v2": _GATHER + _GATHER_BATCHING + " slice_sizes",
    "get_dimension_size_v1": "dimension",
    "iota_v1": "iota_dimension",
    "pad_v1": "edge_padding_high edge_padding_low interior_padding",
    "reduce_v1": "dimensions",
    "reduce_precision_v1": "exponent_bits mantissa_bits",
    "reduce_window_v1": "base_dilations padding window_dilations window_dimensions window_strides",
    "reverse_v1": "dimensions",
    "scatter_v1": _SCATTER,
    "scatter_v2": _SCATTER + " input_batching_dims scatter_indices_batching_dims",
    "select_and_scatter_v1": "padding window_dimensions window_strides",
    "slice_v1": "limit_indices start_indices strides",
    "sort_v1": "dimension is_stable",
    "transpose_v1": "permutation",
    "triangular_solve_v1": "left_side lower transpose_a unit_diagonal",
}


def op_kind(dialect: str, name: str) -> OpKind:
    if dialect == "vhlo" and (name in PROPERTIES or name.endswith("_v1")):
        return OpKind(name.rpartition("_")[0], sorted(PROPERTIES.get(name, "").split()))
    return OpKind(f"{dialect:.40}.{name:.80}", [])
