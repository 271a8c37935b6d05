"""Which runtime can run a file on this machine."""

from __future__ import annotations

import functools
from collections.abc import Callable

from toco_py.ir import dtypes
from toco_py.ir.model import Model
from toco_py.support import child_process
from toco_py.targets.target import Runtime


def usable_runtime(wanted: Runtime, model: Model) -> tuple[Runtime | None, str]:
    """The wanted runtime or its stand-in, if one works here, and a note for the user unless it is the wanted one."""
    problem = _problem(wanted, model)
    if not problem:
        return wanted, ""
    if wanted.stand_in and (other := usable_runtime(wanted.stand_in, model)[0]):
        return other, f"The file was not run in {wanted.name}, but in {other.name}: {problem}."
    return None, f"The file itself was not run: {problem}."


def _problem(runtime: Runtime, model: Model) -> str:
    if not child_process.installed(runtime.package):
        return f"{runtime.package.replace('_', '-')} is not installed"
    for x in (x for signature in model for x in (*signature.graph.inputs, *signature.graph.outputs)):
        if runtime.dtypes is not None and x.dtype not in runtime.dtypes:
            return f"Python cannot pass it {dtypes.name(x.dtype)} tensors"
    return _probed(runtime.probe) if runtime.probe else ""


@functools.cache
def _probed(probe: Callable[[], None]) -> str:
    try:
        child_process.call(probe, step_seconds=0)
    except child_process.ChildError as error:
        return str(error)
    return ""
