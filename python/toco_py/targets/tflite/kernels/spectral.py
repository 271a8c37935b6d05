"""Complex numbers at the ends of a graph, and Fourier transforms."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import complex_numbers
from toco_py.ops.builder import Builder
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import FLOAT, Builtin, emits, lowers

ZERO = Array(dtypes.float32, (), Constant(np.zeros((), np.float32)))

emits(complex_numbers.Real)(lambda w, op, z: Builtin("REAL", [z]))
emits(complex_numbers.Imag)(lambda w, op, z: Builtin("IMAG", [z]))


def _has_kernel(op: Op, x: Array) -> bool:
    return complex_numbers.is_long_power_of_two(x.shape[-1])


@lowers(complex_numbers.RealFft)
def as_matrices_of_one_row(b: Builder, op: Op, x: Array) -> list[Array] | None:
    if not _has_kernel(op, x) or x.shape[-2:-1] == (1,):
        return None
    return [b.squeeze(part, [-2]) for part in b.apply(op, [b.expand_dims(x, -2)])]


@emits(complex_numbers.RealFft, dtypes=FLOAT, accepts=_has_kernel)
def real_fft(w: Subgraph, op: Op, x: Array) -> None:
    real, imag = w.operator.outputs
    spectrum = w.add(Builtin("RFFT2D", [x, w.ints(x.shape[-2:])]), Array(dtypes.complex64, real.shape))
    w.add(Builtin("REAL", [spectrum]), real)
    # The kernel gives real frequencies an imaginary part of -0, whose phase is -pi where TensorFlow's is pi.
    signed = w.add(Builtin("IMAG", [spectrum]), Array(*imag.type))
    w.add(Builtin("ADD", [signed, ZERO], "AddOptions"), imag)
