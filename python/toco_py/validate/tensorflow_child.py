"""What TensorFlow runs, in a child process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from toco_py.support.child_process import start_step

Values = list[np.ndarray]
MAX_RUNS = 64  # spent on finding which inner tensors TensorFlow gives out


class Step(NamedTuple):
    """One `Session.run`. `carried` maps a fed tensor to the one whose value it takes in the next step."""

    feeds: Mapping[str, np.ndarray | bytes]
    fetches: Sequence[str]
    carried: Mapping[str, str]


def tensorflow(graph: bytes, setup: Sequence[Step], steps: Sequence[Step], required: int) -> dict[int, Values]:
    """The results by step. A step after the `required` ones is left out if it fails, as on an Assert."""
    loaded, kept = _Graph(graph), list(range(len(steps)))
    while True:
        try:
            return dict(zip(kept, loaded.run(setup, [steps[at] for at in kept])))
        except Exception:
            if loaded.steps_done < required:
                raise
            del kept[loaded.steps_done]


def tensorflow_tensors(graph: bytes, setup: Sequence[Step], steps: Sequence[Step]) -> dict[str, np.ndarray]:
    """Those of the last step's fetches that can be had. One in a loop or in a branch not taken fails the whole run."""
    loaded = _Graph(graph)
    found: dict[str, np.ndarray] = {}
    pending = [list(steps[-1].fetches)]
    for _ in range(MAX_RUNS):
        if not pending:
            break
        names = pending.pop()
        try:
            found.update(zip(names, loaded.run(setup, [*steps[:-1], steps[-1]._replace(fetches=names)])[-1]))
        except Exception:
            if len(names) > 1:
                pending += [names[len(names) // 2 :], names[: len(names) // 2]]
    return found


def tensorflow_nodes(nodes: Sequence[tuple[bytes, Values, int]]) -> list[np.ndarray | None]:
    """For each NodeDef with its operands: one of its outputs, or None if it has state or cannot run alone."""
    import tensorflow as tf

    results: list[np.ndarray | None] = []
    for data, operands, index in nodes:
        node = tf.compat.v1.NodeDef.FromString(data)
        node.name, node.device, node.input[:] = "node", "", [f"x{at}" for at in range(len(operands))]
        for key in [key for key in node.attr if key.startswith("_")]:
            del node.attr[key]
        with tf.Graph().as_default() as graph:
            feeds = {tf.compat.v1.placeholder(x.dtype, None, name).name: x for name, x in zip(node.input, operands)}
        definition = graph.as_graph_def()
        definition.node.append(node)
        try:
            alone = _Graph(definition.SerializeToString())
            has_state = alone.graph.get_operation_by_name("node").op_def.is_stateful
            results.append(None if has_state else alone.run([], [Step(feeds, [f"node:{index}"], {})])[0][0])
        except Exception:
            results.append(None)
    return results


class _Graph:
    def __init__(self, data: bytes) -> None:
        import tensorflow as tf

        self.tf, self.steps_done = tf.compat.v1, 0
        with tf.Graph().as_default() as self.graph:
            tf.import_graph_def(self.tf.GraphDef.FromString(data), name="")

    def run(self, setup: Sequence[Step], steps: Sequence[Step]) -> list[Values]:
        config = self.tf.ConfigProto(allow_soft_placement=True)
        config.graph_options.rewrite_options.disable_meta_optimizer = True  # Grappler changes some results
        results, self.steps_done = [], 0
        state: dict[str, np.ndarray] = {}
        with self.tf.Session(graph=self.graph, config=config) as session:
            for step in setup:
                session.run(list(step.fetches), dict(step.feeds))
            for step in steps:
                start_step()
                values, state = session.run([list(step.fetches), dict(step.carried)], {**step.feeds, **state})
                results.append([_plain(value) for value in values])
                self.steps_done += 1
        return results


def _plain(value: np.ndarray | np.generic | bytes) -> np.ndarray:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array[array.dtype.names[0]] if array.dtype.names else array  # quint8 and its kin are records
