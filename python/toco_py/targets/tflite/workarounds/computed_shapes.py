"""Makes LiteRT notice that a RESHAPE gives another shape than in the last call.

LiteRT prepares the remaining operators again only after a dynamic tensor has changed its shape. The result of a RESHAPE
that shares its input's memory is not dynamic, so its readers would keep their old sizes. An unused FILL before it makes
a dynamic tensor that has no elements, and whose other sizes follow the new shape.
"""

from __future__ import annotations

from toco_py.ir import dims
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import Subgraph


def announce_computed_shapes(subgraph: Subgraph) -> Subgraph:
    if all(each.code != "RESHAPE" or each.operands[-1].constant for each in subgraph.operators):
        return subgraph
    w, measured = subgraph.emptied(), set[Array]()
    noticed = {unknown for x in subgraph.inputs for unknown in dims.data_dependent_unknowns(x.shape)}
    for builtin in w.following(subgraph):
        unknowns = {unknown for y in builtin.outputs for unknown in dims.data_dependent_unknowns(y.shape)}
        if builtin.code == "SHAPE":
            measured.update(builtin.outputs)
        elif builtin.code == "RESHAPE" and not unknowns <= noticed:
            shape = builtin.operands[-1]
            if not shape.constant and shape not in measured:
                _add_empty_tensor(w, shape, builtin.outputs[0].rank)
        noticed |= unknowns
        w.keep(builtin)
    return w


def _add_empty_tensor(w: Subgraph, shape: Array, rank: int) -> None:
    sizes = w.add(Builtin("ADD", [shape, w.ints(1)], "AddOptions"), Array(int32, (rank,)))  # a size may be -1
    joined = Builtin("CONCATENATION", [w.ints([0]), sizes], "ConcatenationOptions", axis=0)
    fill = Builtin("FILL", [w.add(joined, Array(int32, (rank + 1,))), w.ints(0)])
    w.add(fill, Array(int32, tuple(dims.fresh() for _ in range(rank + 1))))
