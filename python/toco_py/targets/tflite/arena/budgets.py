"""Tries ever smaller budgets for the tensors, since the strips that meet one take arena themselves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toco_py.targets.target import Strips
from toco_py.targets.tflite.arena.estimate import Plan, estimate
from toco_py.targets.tflite.arena.regions import Choice, RegionSearch, multiply_adds, work
from toco_py.targets.tflite.subgraph import Subgraph

STEP = 0.96  # from one budget to the next
MIN_BUDGET = 64
# What 1% more work costs, where a tail of 1% of the budget costs 1: first for speed, and then for the least arena.
WORK_PRICES = (2.0, 0.02)


def smaller_plans(subgraphs: list[Subgraph], room: int, offline: bool) -> Iterator[Plan]:
    """The cheapest that may have `room` for its tensors comes first.

    `room` changes only their order, so that the least of them is found again when it is given as the limit.
    """
    if offline:
        yield estimate(subgraphs, offline)
    searches = [RegionSearch(subgraph, offline) for subgraph in subgraphs]
    budgets = [max(max(search.during) for search in searches)]
    while budgets[-1] > MIN_BUDGET:
        budgets.append(int(budgets[-1] * STEP))
    total = 1 + work(operator for subgraph in subgraphs for operator in subgraph.operators)
    tried = set()
    for ladder in ([each for each in budgets[1:] if each <= room], [each for each in budgets[1:] if each > room]):
        for work_price in WORK_PRICES:
            for budget in ladder:
                found = [search.choose(budget, work_price * budget / total) for search in searches]
                choices = tuple(own for own in found if own is not None)
                if len(choices) < len(searches):
                    break
                if choices not in tried:
                    tried.add(choices)
                    yield _plan(searches, choices, offline)


def _plan(searches: Sequence[RegionSearch], choices: Sequence[Sequence[Choice]], offline: bool) -> Plan:
    plan = estimate([search.apply(own) for search, own in zip(searches, choices)], offline)
    cut = [each for search, own in zip(searches, choices) for c in own for each in search.operators[c.start : c.stop]]
    before = sum(multiply_adds(operator) for search in searches for operator in search.operators)
    after = sum(multiply_adds(operator) for subgraph in plan.subgraphs for operator in subgraph.operators)
    strips = Strips(list(dict.fromkeys(each.source for each in cut if each.source)), before, max(after - before, 0))
    return plan._replace(arena=plan.arena._replace(strips=strips))
