"""The report on a conversion."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from toco_py.errors import ConversionError, UsageError
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.frontend.tensorflow.interface.operator_counts import count_operators
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op_names import kind_of
from toco_py.reports import delegates, written
from toco_py.reports.page import page
from toco_py.support import atomic_write, destinations
from toco_py.validate.calls import choose_calls
from toco_py.validate.layers import layer_errors

if TYPE_CHECKING:
    from toco_py.api.conversion import Conversion


class Report(dict[str, Any]):
    """Plain data, as JSON holds it."""

    def to_json(self) -> str:
        return json.dumps(self, indent=1, allow_nan=False) + "\n"

    def to_html(self) -> str:
        return page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        name = os.fspath(path)
        if not name.lower().endswith((".json", ".html", ".htm")):
            raise UsageError(f"a report's name must end in .html or .json, not {name!r}.")
        text = self.to_json() if name.lower().endswith(".json") else self.to_html()
        destinations.check([name], [self["source"]])
        with atomic_write.replacing([name]) as (file,):
            file.write(text.encode(errors="replace"))


def make_report(conversion: Conversion) -> Report:
    file = written.describe(conversion)
    validation = conversion.validation
    checked = None if validation is None else {"passed": validation.passed, **dataclasses.asdict(validation)}
    return Report(
        source=conversion.label,
        format=conversion.options.output_format,
        bytes=file.size,
        oldest_runtime=file.oldest_runtime,
        signatures=[
            {"key": key, "inputs": _ends(inputs, graph.inputs), "outputs": _ends(outputs, graph.outputs)}
            for key, graph, inputs, outputs, *_ in conversion.model
        ],
        operators={
            "before": dict(_operators_before(conversion).most_common()),
            "after": dict(file.operators.most_common()),
        },
        layer_sizes=_layer_sizes(conversion),
        layer_errors=_layer_errors(conversion),
        dynamic_tensors=delegates.dynamic_tensors(conversion.model),
        not_in_xnnpack=delegates.not_in_xnnpack(file.fallbacks) if file.fallbacks is not None else None,
        validation=checked and _finite({key: value for key, value in checked.items() if key != "layers"}),
    )


def _operators_before(conversion: Conversion) -> collections.Counter[str]:
    ends = endpoints.choose(conversion.source, conversion.options)
    fed = {tensor for end in ends for tensor in (*end.inputs, *end.frozen)}
    return count_operators(conversion.source, [tensor for end in ends for tensor in end.outputs], fed)


def _ends(names: Sequence[str], arrays: Sequence[Array]) -> list[dict[str, Any]]:
    ends = []
    for name, x in zip(names, arrays):
        end = {"name": name, "type": dtypes.name(x.dtype), "shape": [n if type(n) is int else None for n in x.shape]}
        if q := x.quantization:
            end |= {"scale": q.scale.ravel()[0].item(), "zero_point": q.zero_point.ravel()[0].item()}
        ends.append(end)
    return ends


def _layer_sizes(conversion: Conversion) -> list[dict[str, Any]]:
    """The bytes of each node's constants, largest first. A shared constant counts for its first reader."""
    halved = conversion.options.quantize_to_float16 and conversion.options.output_format == "OPENVINO"
    sizes: dict[str, dict[str, Any]] = {}
    seen = set()
    for operator in (operator for signature in conversion.model for operator in signature.graph.walk()):
        for x in operator.inputs:
            if x.constant and x.constant not in seen:
                seen.add(x.constant)
                kind = kind_of(operator)
                layer = sizes.setdefault(operator.source, {"node": operator.source, "operator": kind, "bytes": 0})
                width = 2 if halved and x.dtype == dtypes.float32 else x.dtype.itemsize
                size = sum(map(len, x.value.flat)) if x.dtype.hasobject else x.static_size() * width
                layer.update(operator=kind if size > layer["bytes"] else layer["operator"], bytes=layer["bytes"] + size)
    return sorted(sizes.values(), key=lambda layer: -layer["bytes"])


def _layer_errors(conversion: Conversion) -> list[dict[str, Any]]:
    """Running the model takes time, so an exact conversion has these only once it has been validated."""
    layers = conversion.validation.layers if conversion.validation else []
    if not layers and (conversion.validation or conversion.options.quantizes):
        with contextlib.suppress(ConversionError):  # no inputs can be made up
            layers = layer_errors(conversion, choose_calls(conversion, None)[0])
    return [dataclasses.asdict(layer) for layer in layers]


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
