"""The Philox 4x32-10 generator in int32 arithmetic."""

from __future__ import annotations

import numpy as np

from toco_py.decompositions import decomposes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.bitwise import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, BitwiseXor, Philox, shift_right
from toco_py.ops.builder import Builder
from toco_py.ops.control import while_loop


def low_bits(b: Builder, x: Array, count: int) -> Array:
    return x - shift_right(b, x, count) * (1 << count)


def high_half(b: Builder, x: Array) -> Array:
    return low_bits(b, shift_right(b, x, 16), 16)


@decomposes(Philox)
def philox(b: Builder, op: Philox, counters: Array, key: Array) -> Array:
    whole, steps = (np.array(words, np.uint32).view(np.int32) for words in (PHILOX_MULTIPLIERS, PHILOX_KEY_STEPS))
    high, low = np.divmod(PHILOX_MULTIPLIERS, 1 << 16)

    def one_round(done: Array, words: Array, key: Array) -> list[Array]:
        factors = b.gather(words, [2, 0], 1)
        upper, lower = high_half(b, factors), low_bits(b, factors, 16)
        middle = upper * low + high_half(b, lower * low)
        carried = upper * high + high_half(b, middle) + high_half(b, lower * high + low_bits(b, middle, 16))
        mixed = b.emit(BitwiseXor(), b.emit(BitwiseXor(), carried, b.gather(words, [1, 3], 1)), key)
        return [done + 1, b.reshape(b.stack([mixed, factors * whole], 2), [-1, 4]), key + steps]

    initial = [b.constant(0, int32), counters, key]
    return while_loop(b, lambda done, *_: done < PHILOX_ROUNDS, one_round, initial, [x.shape for x in initial])[1]
