"""Complex inputs and outputs, and Fourier transforms."""

from __future__ import annotations

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import complex_numbers
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.emit.registry import FLOAT, emits
from toco_py.targets.tflite.emit.selection import Selection

emits(complex_numbers.Real)(lambda w, op, z: Builtin("REAL", [z]))
emits(complex_numbers.Imag)(lambda w, op, z: Builtin("IMAG", [z]))


def has_fft_kernel(op: Op, x: Array) -> bool:
    return complex_numbers.is_long_power_of_two(x.shape[-1])


@emits(complex_numbers.RealFft, dtypes=FLOAT, accepts=has_fft_kernel)
def real_fft(w: Selection, op: Op, x: Array) -> None:
    real, imag = w.operator.outputs
    lengths = dims.static(x.shape[-2:])
    assert lengths, "the lowering makes matrices of one row"
    spectrum = w.add(Builtin("RFFT2D", [x, w.ints(lengths)]), Array(dtypes.complex64, real.shape))
    w.add(Builtin("REAL", [spectrum]), real)
    w.add(Builtin("IMAG", [spectrum]), imag)
