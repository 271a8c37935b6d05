"""Orders a file's operators for the least RAM, and makes it fit --arena_limit."""

from __future__ import annotations

from toco_py.errors import ConversionError
from toco_py.targets.tflite.arena.estimate import Plan, estimate
from toco_py.targets.tflite.arena.schedule import order_for_memory
from toco_py.targets.tflite.subgraph import Subgraph


def plan_arena(subgraphs: list[Subgraph], limit: int | None, offline: bool) -> Plan:
    """With `offline`, the file may bring its own memory plan. Vela would copy that into a file that it does not fit."""
    plan = estimate(subgraphs)
    if (ordered := list(map(order_for_memory, subgraphs))) != subgraphs:
        plan = min(estimate(ordered), plan, key=_size)  # a lower peak can still leave the planner worse gaps
    if limit is None or _size(plan) <= limit:
        return plan
    from toco_py.targets.tflite.arena.budgets import smaller_plans

    least = plan
    for smaller in smaller_plans(ordered, limit - (plan.arena.in_use - plan.arena.tensors), offline):
        if _size(smaller) <= limit:
            return _without_needless_plan(smaller, limit)
        least = min(least, smaller, key=_size)
    raise _too_large(least, limit)


def _size(plan: Plan) -> int:
    return plan.arena.bytes


def _without_needless_plan(plan: Plan, limit: int) -> Plan:
    if plan.metadata and _size(plain := estimate(plan.subgraphs)) <= limit:
        return plain._replace(arena=plain.arena._replace(strips=plan.arena.strips))
    return plan


def _too_large(least: Plan, limit: int) -> ConversionError:
    strips = least.arena.strips
    cost = f", with {strips.extra_share:.0%} more multiply-adds" if strips else ""
    is_float = not any(y.quantization for operator in least.subgraphs[0].operators for y in operator.outputs)
    advice = "quantise with --inference_type INT8" if is_float else "give smaller --input_shapes"
    return ConversionError(
        f"the model does not fit an arena of {limit:,} bytes. The least that it fits is"
        f" --arena_limit {_size(least)}{cost}. Raise the limit, or {advice}."
    )
