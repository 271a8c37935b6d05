"""The command line that --inspect suggests, tried before it is printed."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from toco_py.api import conversion
from toco_py.api.inspection import cuts
from toco_py.errors import ConversionError, listed
from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.graph.node import Tensor, tensor_name
from toco_py.frontend.tensorflow.graph.signatures import DEFAULT_KEY
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.frontend.tensorflow.interface import discovery, endpoints, input_types
from toco_py.frontend.tensorflow.interface.operator_counts import needed_nodes
from toco_py.frontend.tensorflow.interface.selection import resolve
from toco_py.ir import dtypes
from toco_py.options import Options
from toco_py.options.checks import make_options
from toco_py.passes.float64 import NeedsFloat64

KEEP_PROBABILITY = re.compile(r"keep[_-]?prob|keep_rate", re.IGNORECASE)
SWITCHES = ("allow_custom_ops", "float64_as_float32")
TRAINING_FLAG = re.compile(r"train|phase", re.IGNORECASE)


class Plan:
    def __init__(self, path: str, source: Source, options: Options) -> None:
        self.path, self.source, self.options = path, source, options
        self.flags: dict[str, str] = _given_flags(options)
        self.advice: list[str] = []
        self.uses_signature = bool(source.signatures) and not (options.input_arrays or options.output_arrays)
        if self.uses_signature and DEFAULT_KEY not in source.signatures and len(source.signatures) > 1:
            self.flags.setdefault("saved_model_signature_key", next(iter(source.signatures)))
        self.found_inputs, self.found_outputs = self._inputs_and_outputs()
        self.inputs, self.outputs = self.found_inputs, self.found_outputs
        self._cut()
        self._name_inputs_and_outputs()

    def _inputs_and_outputs(self) -> tuple[list[Tensor], list[Tensor]]:
        if self.source.signatures or self.options.output_arrays:
            chosen = endpoints.choose(self.source, make_options(self.flags))
            return [x for each in chosen for x in each.inputs], [y for each in chosen for y in each.outputs]
        outputs = discovery.likely_outputs(self.source)
        given = [resolve(self.source, name, {}) for name in self.options.input_arrays or ()]
        frozen = [resolve(self.source, name, {}) for name in self.options.freeze or ()]
        return given + discovery.likely_inputs(self.source, outputs, given + frozen), outputs

    def _cut(self) -> None:
        found: dict[str, list[str]] = {}
        for node in needed_nodes(self.source, self.outputs, set(self.inputs)):
            if node.op not in converter_map() and node.op not in self.source.functions:
                found.setdefault(node.op, []).append(node.name)
        if not found:
            return
        self.advice += ["\nUnsupported operators", *(f"  {op}: {listed(names, 3)}" for op, names in found.items())]
        nodes = self.source.nodes
        outer = [name for op, names in found.items() for name in names if name in nodes and nodes[name].op == op]
        whole = cuts.Cut(self.inputs, self.outputs)
        cut = cuts.suggest(self.source, whole, outer) if len(outer) == sum(map(len, found.values())) else None
        if cut is None:
            self.advice.append("  No cut removes them. Export without them, or supply them as custom operators.")
            self.flags["allow_custom_ops"] = "true"
            return
        for words, old, new in zip(("Start at", "Stop at"), whole, cut):
            if added := [tensor_name(tensor) for tensor in new if tensor not in old]:
                self.advice.append(f"  {words} {listed(added)}, and do the rest in your own code.")
        (self.inputs, self.outputs), self.uses_signature = cut, False
        for stale in ("input_shapes", "input_data_types"):
            self.flags.pop(stale, None)

    def _name_inputs_and_outputs(self) -> None:
        types = {x: input_types.describe(self.source, self.options, x) for x in self.inputs}
        if not self.uses_signature and self.outputs:
            frozen = {} if self.options.input_arrays else {x: _inference_value(x, *types[x]) for x in self.inputs}
            self.inputs = [x for x in self.inputs if not frozen.get(x)]
            freeze = [self.flags.get("freeze"), *(f"{tensor_name(x)}={value}" for x, value in frozen.items() if value)]
            self.flags["input_arrays"] = ",".join(map(tensor_name, self.inputs))
            self.flags["output_arrays"] = ",".join(map(tensor_name, self.outputs))
            self.flags["freeze"] = ",".join(filter(None, freeze))
        shapes = [types[x][1] for x in self.inputs]
        if None in shapes:
            self.flags.setdefault("input_shapes", ":".join("SHAPE" if s is None else _shape_text(s) for s in shapes))
        self.flags = {name: text for name, text in self.flags.items() if text}

    def lines(self) -> Iterator[str]:
        yield from self.advice
        yield f"\n{self._verdict()}"
        stem = os.path.splitext(os.path.basename(os.path.abspath(self.path)))[0]
        words = ["toco-py", "--input_file", self.path, "--output_file", f"{stem}.tflite"]
        for name, text in self.flags.items():
            words += [f"--{name}"] if name in SWITCHES else [f"--{name}", text]
        yield f"  {shlex.join(words if 'allow_custom_ops' in self.flags else [*words, '--validate'])}"

    def _verdict(self) -> str:
        if "SHAPE" in self.flags.get("input_shapes", ""):
            return "The graph does not give every input's rank. Put sizes such as 1,224,224,3 in place of SHAPE:"
        try:
            conversion.Conversion(self.path, make_options(self.flags))
        except NeedsFloat64 as error:
            self.flags["float64_as_float32"] = "true"
            return f"float32 may lose digits that matter in {listed(error.nodes, 3)}.\n{self._verdict()}"
        except ConversionError as error:
            return f"This command is a start, but it fails: {error}"
        return "This command converts it:"


def _inference_value(tensor: Tensor, dtype: dtypes.DType | None, shape: Sequence[int | None] | None) -> str:
    """What to freeze a training switch to."""
    if shape or dtype is None:
        return ""
    if dtype == dtypes.bool_ and TRAINING_FLAG.search(tensor[0]):
        return "false"
    return "1.0" if dtypes.is_float(dtype) and KEEP_PROBABILITY.search(tensor[0]) else ""


def _shape_text(shape: Sequence[int | None]) -> str:
    return ",".join("-1" if size is None else str(size) for size in shape)


def _given_flags(o: Options) -> dict[str, str]:
    """The options that say what to read, as text again."""
    lists = ("saved_model_tag_set", "saved_model_signature_key", "input_arrays", "output_arrays", "input_data_types")
    states = ("{" + ",".join(f"{k}:{v}" for k, v in state._asdict().items()) + "}" for state in o.rnn_states)
    shapes = o.input_shapes.values() if isinstance(o.input_shapes, Mapping) else o.input_shapes or ()
    flags = {name: ",".join(getattr(o, name) or ()) for name in lists} | {
        "input_shapes": ":".join(map(_shape_text, shapes)),
        "freeze": ",".join(f"{name}={json.dumps(value)}" for name, value in (o.freeze or {}).items()),
        "float64_as_float32": "true" if o.float64_as_float32 else "",
        "checkpoint": o.checkpoint or "",
        "rnn_states": ",".join(states),
    }
    return {name: text for name, text in flags.items() if text}
