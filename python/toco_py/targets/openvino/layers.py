"""The last graph: the file, layer for layer. Constants are still unread."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from toco_py.ir.constants import Constant
from toco_py.ir.dims import Dim
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Signature

Attribute: TypeAlias = "str | float | DType | Sequence[Dim]"
Port: TypeAlias = "tuple[int, int]"  # a layer's position in its net, and the id of one of its ports


class Layer:
    """One OpenVINO operation on arrays. `opset` is the one that introduced its revision."""

    __slots__ = ("type", "opset", "inputs", "attributes", "bodies", "decompresses")

    def __init__(self, type: str, opset: int, inputs: Sequence[Array], /, **attributes: Attribute) -> None:
        self.type, self.opset, self.inputs, self.attributes = type, opset, inputs, attributes
        self.bodies: Sequence[Body] = ()  # one for a Loop; then and else for an If
        self.decompresses = False  # of a Convert: the runtime may keep its constant in float16


class Node(NamedTuple):
    """A layer in a net. Its input ports are numbered first, then its output ports."""

    layer: Layer
    name: str
    sources: Sequence[Port]  # where each input comes from
    outputs: Sequence[Array]  # that of a Const holds its value


class Body(NamedTuple):
    """The net inside a Loop or an If. Numbers are positions in `nodes`."""

    nodes: Sequence[Node]
    parameters: Sequence[int]  # for the layer's last inputs
    results: Sequence[int]  # for its outputs; in a Loop, each also feeds the parameter of the same index
    condition: int | None = None  # of a Loop: the Result that says whether it goes on


class LayerGraph(NamedTuple):
    signature: Signature  # its inputs and outputs are arrays of `nodes`
    nodes: Sequence[Node]
    output_names: Mapping[int, str]  # by the position of the Result
    unshared: Collection[Constant | None]  # constants that must not be stored where an equal one is


def walk(nodes: Sequence[Node]) -> Iterator[Layer]:
    """Every layer, those of bodies included."""
    for node in nodes:
        yield node.layer
        for body in node.layer.bodies:
            yield from walk(body.nodes)
