"""Static shapes from bounds: each size that depends on data becomes its upper bound and a count of valid rows."""

from __future__ import annotations

from toco_py.analysis.dynamic_sizes import first_open_size
from toco_py.ir.model import Model


def pad_to_bounds(model: Model) -> Model:
    """For signatures whose inputs are static. An output whose size depends on data gains an output NAME_count."""
    if not any(first_open_size(signature.graph) for signature in model):
        return model
    from toco_py.passes.batching import batch_lanes
    from toco_py.passes.static_shapes.signatures import padded_signature

    return batch_lanes([padded_signature(each) if first_open_size(each.graph) else each for each in model])
