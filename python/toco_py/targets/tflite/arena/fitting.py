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
    from toco_py.targets.tflite.arena.budgets import Fitter

    smaller = Fitter(ordered, limit, limit - (plan.arena.in_use - plan.arena.tensors), offline).best_plan()
    if _size(smaller) > limit:
        raise _too_large(min(plan, smaller, key=_size), limit)
    if smaller.metadata and _size(plain := estimate(smaller.subgraphs)) <= limit:
        return plain._replace(arena=plain.arena._replace(strips=smaller.arena.strips))
    return smaller


def _size(plan: Plan) -> int:
    return plan.arena.bytes


def _too_large(least: Plan, limit: int) -> ConversionError:
    cost = f", with {least.arena.extra_share:.1%} more multiply-adds" if least.arena.strips else ""
    is_float = not any(y.quantization for operator in least.subgraphs[0].operators for y in operator.outputs)
    advice = "quantise with --inference_type INT8" if is_float else "give smaller --input_shapes"
    return ConversionError(
        f"the model does not fit an arena of {limit:,} bytes. The least that it fits is"
        f" --arena_limit {_size(least)}{cost}. Raise the limit, or {advice}."
    )
