"""The report on a conversion."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import io
import json
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from toco_py.errors import ConversionError, UsageError
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.frontend.tensorflow.interface.operator_counts import count_operators
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Signature
from toco_py.ir.op_names import kind_of
from toco_py.quantize.schemes import operators_by_scheme
from toco_py.reports import delegates
from toco_py.reports.page import page
from toco_py.stages import Stages
from toco_py.support import atomic_write, destinations
from toco_py.support.formatting import Json
from toco_py.targets.target import Arena, ModelFile
from toco_py.validate.calls import choose_calls
from toco_py.validate.layers import layer_errors
from toco_py.validate.results import Validation

if TYPE_CHECKING:
    from typing_extensions import Buffer


class Report(dict[str, Json]):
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


def make_report(stages: Stages, validation: Validation | None) -> Report:
    file = stages.file
    device, fallbacks = stages.options.device, file.fallbacks()
    left = None if fallbacks is None else delegates.grouped(fallbacks)
    checked = None if validation is None else {"passed": validation.passed, **dataclasses.asdict(validation)}
    return Report(
        source=stages.source.label,
        format=stages.options.output_format,
        device=device,
        bytes=_byte_count(file, len(stages.target.paths(stages.target.runtime.file_name))),
        oldest_runtime=file.oldest_runtime(),
        signatures=list(map(_signature, stages.model)),
        operators={
            "before": dict(_operators_before(stages).most_common()),
            "after": dict(file.operator_counts().most_common()),
        },
        quantization=_quantization(stages) if stages.options.quantizes else None,
        layer_sizes=_layer_sizes(stages),
        layer_errors=_layer_errors(stages, validation),
        dynamic_tensors=delegates.dynamic_tensors(stages.model),
        not_in_xnnpack=left if device == "CPU" else None,
        left_on_cpu=None if device == "CPU" else left,
        arena=_arena(file.arena),
        validation=checked and _finite({key: value for key, value in checked.items() if key != "layers"}),
    )


def _arena(arena: Arena | None) -> Json:
    return arena and arena._asdict() | {"strips": arena.strips and arena.strips._asdict()}


class _ByteCounter(io.BytesIO):
    """A file that keeps nothing but its size."""

    size = 0

    def write(self, data: Buffer, /) -> int:
        count = memoryview(data).nbytes
        self.size += count
        return count


def _byte_count(file: ModelFile, parts: int) -> int:
    counter = _ByteCounter()
    file.write([counter] * parts)
    return counter.size


def _operators_before(stages: Stages) -> collections.Counter[str]:
    chosen = endpoints.choose(stages.source, stages.options)
    fed = {tensor for each in chosen for tensor in (*each.inputs, *each.frozen)}
    return count_operators(stages.source, [tensor for each in chosen for tensor in each.outputs], fed)


def _signature(signature: Signature) -> dict[str, Json]:
    graph, names = signature.graph, signature.output_names
    outputs = _tensors(names, graph.outputs)
    for position, axes, count_position in signature.padded_outputs:
        outputs[position] |= {"padded_axes": list(axes), "count": names[count_position]}
    return {"key": signature.key, "inputs": _tensors(signature.input_names, graph.inputs), "outputs": outputs}


def _tensors(names: Sequence[str], arrays: Sequence[Array]) -> list[dict[str, Json]]:
    tensors = []
    for name, x in zip(names, arrays):
        tensor: dict[str, Json] = {
            "name": name,
            "type": dtypes.name(x.dtype),
            "shape": [n if type(n) is int else None for n in x.shape],
        }
        if q := x.quantization:
            tensor |= {"scale": q.scale.ravel()[0].item(), "zero_point": q.zero_point.ravel()[0].item()}
        tensors.append(tensor)
    return tensors


def _quantization(stages: Stages) -> dict[str, Json]:
    operators = [
        {"node": operator.source, "operator": kind_of(operator), "scheme": label}
        for label, group in operators_by_scheme(stages.model).items()
        for operator in group
    ]
    return {"snr_db": stages.snr_db, "operators": operators}


def _layer_sizes(stages: Stages) -> list[dict[str, Json]]:
    """The bytes of each node's constants, largest first. A shared constant counts for its first reader."""
    sizes: dict[str, dict[str, Json]] = {}
    seen = set()
    for operator in (operator for signature in stages.model for operator in signature.graph.walk()):
        for x in operator.inputs:
            if x.constant and x.constant not in seen:
                seen.add(x.constant)
                kind = kind_of(operator)
                layer = sizes.setdefault(operator.source, {"node": operator.source, "operator": kind, "bytes": 0})
                size = sum(map(len, x.value.flat)) if x.dtype.hasobject else x.static_size() * x.dtype.itemsize
                size //= 1 + x.is_int4
                layer.update(operator=kind if size > layer["bytes"] else layer["operator"], bytes=layer["bytes"] + size)
    return sorted(sizes.values(), key=lambda layer: -layer["bytes"])


def _layer_errors(stages: Stages, validation: Validation | None) -> list[dict[str, Json]]:
    """Running the model takes time, so an exact conversion has these only once it has been validated."""
    layers = validation.layers if validation else []
    if not layers and (validation or stages.options.quantizes):
        with contextlib.suppress(ConversionError):  # no inputs can be made up
            layers = layer_errors(stages, choose_calls(stages, None)[0])
    return [dataclasses.asdict(layer) for layer in layers]


def _finite(value: Json) -> Json:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
