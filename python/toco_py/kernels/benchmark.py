"""Time the kernels beside NumPy, TensorFlow, PyTorch and ONNX Runtime (whichever are installed) and a plain copy."""

import argparse
import json
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from statistics import geometric_mean, median
from timeit import Timer
from typing import TypedDict

import numpy as np

from toco_py.kernels import _native
from toco_py.kernels.benchmark_cases import CASES, Case
from toco_py.kernels.benchmark_peers import Call, Peer, Unsupported, installed_peers

_SAMPLE_SECONDS = 2e-4  # long enough to hide the clock's own cost
_MIN_SAMPLES = 3
_ROUNDS = 3


class CaseFigures(TypedDict):
    case: str
    microseconds: dict[str, float]
    speedup: float


class KernelFigures(TypedDict):
    geometric_mean: float
    lowest: float
    cases: list[CaseFigures]


def wait_for_idle_threads() -> None:
    """Thread pools spin for a while after a call, which would slow whichever library is timed next."""
    pause = 0.01
    for _ in range(50):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def microseconds(call: Call, seconds: float) -> float:
    """The median time of a call, including the allocation and release of its result."""
    wait_for_idle_threads()
    timer = Timer(call)
    calls = max(1, int(_SAMPLE_SECONDS / min(timer.repeat(2, 1))))
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < _MIN_SAMPLES or time.perf_counter() < deadline:
        samples.append(timer.timeit(calls) / calls)
    return median(samples) * 1e6


def measure(kernel: str, case: Case, peers: dict[str, Peer], seconds: float) -> CaseFigures:
    ours = partial(getattr(_native, kernel), *case.arguments)
    result = ours()
    calls: dict[str, Call] = {"toco-py": ours, "copy": result.copy}
    for name, peer in peers.items():
        with suppress(Unsupported):
            calls[name] = getattr(peer, kernel)(*case.arguments)
            if not np.array_equal(peer.as_array(kernel, calls[name]()), result):
                raise SystemExit(f"{kernel} disagrees with {name} on {case.name}")
    # Each keeps its best round, so that a busy moment counts against nobody.
    rounds = [{name: microseconds(call, seconds) for name, call in calls.items()} for _ in range(_ROUNDS)]
    times = {name: min(figures[name] for figures in rounds) for name in calls}
    fastest_peer = min(times[name] for name in peers if name in times)
    return {"case": case.name, "microseconds": times, "speedup": fastest_peer / times["toco-py"]}


def measure_kernel(kernel: str, peers: dict[str, Peer], seconds: float) -> KernelFigures:
    rows = [measure(kernel, case, peers, seconds) for case in CASES[kernel](np.random.default_rng(0))]
    speedups = [row["speedup"] for row in rows]
    return {"geometric_mean": geometric_mean(speedups), "lowest": min(speedups), "cases": rows}


def table(kernel: str, figures: KernelFigures, columns: Sequence[str]) -> Iterator[str]:
    width = max(len(row["case"]) for row in figures["cases"])

    def line(label: str, cells: Sequence[str]) -> str:
        return label.ljust(width) + "".join(cell.rjust(12) for cell in cells)

    yield line(f"{kernel}, in microseconds", [*columns, "speed-up"])
    for row in figures["cases"]:
        times = row["microseconds"]
        cells = [f"{times[name]:.2f}" if name in times else "-" for name in columns]
        yield line(row["case"], [*cells, f"{row['speedup']:.2f}"])
    yield f"Against the fastest peer: geometric mean {figures['geometric_mean']:.2f}, lowest {figures['lowest']:.2f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m toco_py.kernels.benchmark", description=__doc__)
    parser.add_argument("--kernel", choices=list(CASES), action="append", help="time only this kernel; may be repeated")
    parser.add_argument("--seconds", type=float, default=0.04, help="length of each timing (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    options = parser.parse_args(arguments)

    peers = installed_peers()
    setup = {
        "machine": platform.machine(),
        "instruction_set": _native.instruction_set(),
        "threads": _native.thread_count(),
        **{name: peer.library.__version__ for name, peer in peers.items()},
    }
    figures = {kernel: measure_kernel(kernel, peers, options.seconds) for kernel in options.kernel or CASES}
    if options.json:
        print(json.dumps({"setup": setup, "kernels": figures}, indent=2))
        return
    print(", ".join(f"{name} {value}" for name, value in setup.items()))
    for kernel in figures:
        print("", *table(kernel, figures[kernel], ["toco-py", "copy", *peers]), sep="\n")


if __name__ == "__main__":
    main()
