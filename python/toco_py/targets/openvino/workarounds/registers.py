"""Where to cut chains of elementwise operators.

The CPU device compiles each connected chain into one loop, and fails if that needs more than its 16 registers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from toco_py.ir.model import Array, Operator
from toco_py.ops.elementwise import Elementwise

MAX_VALUES = 12  # the rest are for the operator at hand


class _Chain:
    """`kept` counts what may stay in a register throughout: values read twice, and those that broadcast."""

    __slots__ = ("merged_into", "kept", "deepest")

    def __init__(self) -> None:
        self.merged_into: _Chain | None = None
        self.kept = self.deepest = 0

    def root(self) -> _Chain:
        chain = self
        while chain.merged_into is not None:
            chain.merged_into = chain.merged_into.merged_into or chain.merged_into
            chain = chain.merged_into
        return chain


def cuts(operators: Sequence[Operator]) -> dict[Operator, list[Array]]:
    """The operands that each operator must read from memory."""
    members = [
        each for each in operators if isinstance(each.op, Elementwise) and each.inputs[-1].dtype.kind not in "iu"
    ]
    readers = Counter([x for operator in members for x in set(operator.inputs)])
    made: dict[Array, tuple[_Chain, int]] = {}  # with the number of results that wait while it is computed
    found: dict[Operator, list[Array]] = {}
    for operator in members:
        (y,) = operator.outputs
        own = int(readers[y] > 1)
        for x in operator.inputs:
            own += x.shape[-1:] != y.shape[-1:] and (x.constant is None or x.size != 1)
        joined = [x for x in operator.inputs if x in made]
        while True:
            chains = list(dict.fromkeys([made[x][0].root() for x in joined]))
            waiting = max([made[x][1] + at for at, x in enumerate(operator.inputs) if x in joined], default=0)
            kept = own + sum([chain.kept for chain in chains])
            deepest = max([waiting, *[chain.deepest for chain in chains]])
            if kept + deepest <= MAX_VALUES:
                break
            heaviest = max(joined, key=lambda x: made[x][0].root().kept + made[x][0].root().deepest)
            joined = [x for x in joined if x is not heaviest]
            found.setdefault(operator, []).append(heaviest)
        chain = chains[0] if chains else _Chain()
        for other in chains[1:]:
            other.merged_into = chain
        chain.kept, chain.deepest, made[y] = kept, deepest, (chain, waiting)
    return found
