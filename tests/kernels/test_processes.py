"""What only a fresh process shows: the other dispatch path, the start of the threads, and fork."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")

PRELUDE = """
import os
import numpy as np

def count_threads():
    return len(os.listdir("/proc/self/task"))

def new_threads_for_a_large_call():
    before = count_threads()
    x = np.arange(1 << 18).reshape(512, 512)
    assert np.array_equal(kernels.transpose(x, (1, 0)), x.T)
    return count_threads() - before
"""


def python(*arguments: str, **environment: str) -> str:
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_baseline_path_passes_the_same_tests() -> None:
    settings = {"TOCO_PY_KERNEL_ISA": "baseline", "TOCO_PY_KERNEL_THREADS": "3"}
    report = "from toco_py.kernels import _native; print(_native.instruction_set(), _native.thread_count())"
    assert python("-c", report, **settings) == "baseline 3"
    tests = Path(__file__).with_name("test_kernels.py")
    assert " passed" in python("-m", "pytest", "-q", "--noconftest", "-pno:cacheprovider", str(tests), **settings)


@linux_only
@pytest.mark.parametrize("threads", [1, 3])
def test_threads_start_at_the_first_large_call(threads: int) -> None:
    script = """
at_start = count_threads()
from toco_py import kernels
kernels.where([1, 0])
print(count_threads() - at_start, new_threads_for_a_large_call(), new_threads_for_a_large_call())
"""
    assert python("-c", PRELUDE + script, TOCO_PY_KERNEL_THREADS=str(threads)) == f"0 {threads - 1} 0"


@linux_only
def test_a_forked_child_starts_threads_of_its_own() -> None:
    script = """
from toco_py import kernels
new_threads_for_a_large_call()
if os.fork() == 0:
    os._exit(new_threads_for_a_large_call())
print(os.waitstatus_to_exitcode(os.wait()[1]), new_threads_for_a_large_call())
"""
    assert python("-c", PRELUDE + script, TOCO_PY_KERNEL_THREADS="3") == "2 0"
