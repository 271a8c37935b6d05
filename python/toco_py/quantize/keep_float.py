"""The operators that --keep_float names."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Sequence

from toco_py.errors import UsageError, did_you_mean
from toco_py.ir.model import Array, Model, Operator
from toco_py.ops.builder_core import Fold


def _names(operator: Operator) -> Iterator[str]:
    """Its node's, its results', and those of the constants that were folded into its weights."""
    yield operator.source
    pending: list[Array] = [*operator.outputs, *(x for x in operator.inputs if x.constant and x.static_size() > 1)]
    while pending:
        x = pending.pop()
        yield x.name
        pending += x.constant.inputs if isinstance(x.constant, Fold) else ()


def _compiled(pattern: str) -> re.Pattern[str]:
    if re.fullmatch(r"[\w/:-]*([*?][\w/:-]*)+", pattern):
        return re.compile("^" + fnmatch.translate(pattern))
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--keep_float {pattern!r} is no regular expression: {error}.") from None


def kept_nodes(model: Model, patterns: Sequence[str]) -> frozenset[str]:
    """The source nodes of the operators that stay float. A pattern is a glob, or a regular expression to search for."""
    operators = (operator for signature in model for operator in signature.graph.walk()) if patterns else ()
    names = [(name, operator.source) for operator in operators for name in _names(operator) if name]
    kept: set[str] = set()
    for pattern in patterns:
        compiled = _compiled(pattern)
        if not (found := {source for name, source in names if compiled.search(name)}):
            hint = did_you_mean(pattern, dict(names)) or " The report of --report lists their nodes."
            raise UsageError(f"--keep_float {pattern!r} matches no operator.{hint}")
        kept |= found
    return frozenset(kept)
