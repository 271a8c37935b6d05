"""Says how TensorFlow is to run the original model: which graph, how to restore it, and what to feed and fetch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from toco_py.frontend.tensorflow.files import tensors
from toco_py.frontend.tensorflow.graph.node import Tensor, parse_tensor, tensor_name
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.frontend.tensorflow.state import initializers
from toco_py.ops.builder import Builder
from toco_py.ops.state import ReadVariable
from toco_py.validate.graph_surgery import Surgery, Unsafe
from toco_py.validate.runtimes import Call, Step

if TYPE_CHECKING:
    from toco_py.api.conversion import Conversion

DT_STRING = 7


class Session:
    """With `probes`, the last call fetches those tensors in place of the outputs, also from inside functions."""

    def __init__(self, conversion: Conversion, calls: Sequence[Call], probes: Sequence[str] | None = None) -> None:
        self.conversion, self.source = conversion, conversion.source
        self.surgery = surgery = Surgery(self.source.graph_bytes())
        self.ends = endpoints.choose(self.source, conversion.options)
        self.steps = [self._step(call, is_first=index == 0) for index, call in enumerate(calls)]
        self.setup = list(self._setup())
        fetched = [name for step in self.steps for name in (*step.fetches, *step.carried.values())]
        nodes = surgery.needed([parse_tensor(name)[0] for name in fetched], inline=probes is not None)
        self.probes = {surgery.fetch(t): name for name in probes or () if (t := parse_tensor(name))[0] in nodes}
        if probes is not None:
            self.steps[-1] = self.steps[-1]._replace(fetches=list(self.probes), carried={})
        nodes |= surgery.needed([name for step in self.setup for name in step.fetches], inline=True)
        self.graph = surgery.serialized(nodes)

    def _step(self, call: Call, is_first: bool) -> Step:
        ends = self.ends[call.signature]
        given = {**ends.frozen, **dict(zip(ends.inputs, call.inputs))}
        feeds = {self._feed(tensor, value): value for tensor, value in given.items()}
        carried = {}
        for state, back_edge, _ in self.conversion.options.rnn_states:
            initial = self._initial_state(state)
            name = self._feed(parse_tensor(state), initial)
            carried[name] = self.surgery.fetch(parse_tensor(back_edge))
            feeds |= {name: initial} if is_first else {}
        return Step(feeds, [self.surgery.fetch(tensor) for tensor in ends.outputs], carried)

    def _initial_state(self, name: str) -> np.ndarray:
        ops = [operator.op for operator in self.conversion.imported[0].graph.walk()]
        variables = {parse_tensor(op.variable.name): op.variable for op in ops if isinstance(op, ReadVariable)}
        variable = variables.get(parse_tensor(name))
        return np.zeros((), np.float32) if variable is None else np.array(variable.initial.value)

    def _feed(self, tensor: Tensor, value: np.ndarray) -> str:
        declared = self.source.nodes[tensor[0]].output_types()[tensor[1] : tensor[1] + 1]
        return self.surgery.feed(tensor, (declared[0] if declared else 0) or _number_of(value))

    def _setup(self) -> Iterator[Step]:
        """What TensorFlow's loader does: restore the variables, then fill the tables."""
        meta, source = self.source.meta_graph, self.source
        assets = dict(self._assets())
        if source.checkpoint_prefix:
            if not source.is_checkpoint_in_place():
                raise Unsafe("the checkpoint was removed or replaced after it was read")
            saver = meta.saver_def
            self._check_shards()
            path = self._path(saver.filename_tensor_name or "save/Const", source.checkpoint_prefix, "checkpoint")
            yield Step(assets | dict([path]), [parse_tensor(saver.restore_op_name or "save/restore_all")[0]], {})
        yield Step(assets, initializers.on_load(source), {})

    def _check_shards(self) -> None:
        """TensorFlow also opens the shards that converting had no need of, and one may be a link out of the folder."""
        if (files := self.source.files) and self.source.has_own_checkpoint:
            for name in os.listdir(os.path.join(files.path, "variables")):
                if name.startswith("variables.data-"):
                    files.file("variables", name)

    def _assets(self) -> Iterator[tuple[str, bytes]]:
        if files := self.source.files:
            for tensor, name in initializers.asset_feeds(self.source, Builder()).items():
                yield self._path(tensor_name(tensor), files.file("assets", os.fsdecode(name.value.item())), "asset")

    def _path(self, tensor: str, path: str, kind: str) -> tuple[str, bytes]:
        name = self.surgery.feed(parse_tensor(tensor), DT_STRING)
        self.surgery.files[name] = kind
        return name, os.fsencode(os.path.abspath(path))


def _number_of(value: np.ndarray) -> int:
    return next((number for number, dtype in tensors.DTYPES.items() if dtype == value.dtype), tensors.BFLOAT16)
