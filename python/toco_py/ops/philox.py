"""The Philox 4x32-10 generator, which TensorFlow's stateless random operators are defined by."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops.bitwise import BitwiseXor, shift_right
from toco_py.ops.control import while_loop

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

ROUNDS = 10
MULTIPLIERS = (0xCD9E8D57, 0xD2511F53)  # of words 2 and 0
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def low_bits(b: Builder, x: Array, count: int) -> Array:
    return x - shift_right(b, x, count) * (1 << count)


def high_half(b: Builder, x: Array) -> Array:
    return low_bits(b, shift_right(b, x, 16), 16)


class Philox(Op):
    """Four random words for each row of [n, 4] counters, under a key of two words. Words are int32."""

    def infer(self, counters: Array, key: Array) -> Type:
        return counters.type

    def evaluate(self, counters: np.ndarray, key: np.ndarray) -> np.ndarray:
        words, key = counters.astype(np.uint32), key.astype(np.uint32)
        for _ in range(ROUNDS):
            products = words[:, [2, 0]] * np.array(MULTIPLIERS, np.uint64)
            mixed = (products >> np.uint64(32)).astype(np.uint32) ^ words[:, [1, 3]] ^ key
            words = np.stack([mixed, products.astype(np.uint32)], 2).reshape(-1, 4)
            key = key + np.array(KEY_STEPS, np.uint32)
        return words.view(np.int32)

    def expand(self, b: Builder, counters: Array, key: Array) -> Array:
        whole, steps = (np.array(words, np.uint32).view(np.int32) for words in (MULTIPLIERS, KEY_STEPS))
        high, low = np.divmod(MULTIPLIERS, 1 << 16)

        def one_round(done: Array, words: Array, key: Array) -> list[Array]:
            factors = b.gather(words, [2, 0], 1)
            upper, lower = high_half(b, factors), low_bits(b, factors, 16)
            middle = upper * low + high_half(b, lower * low)
            carried = upper * high + high_half(b, middle) + high_half(b, lower * high + low_bits(b, middle, 16))
            mixed = b.emit(BitwiseXor(), b.emit(BitwiseXor(), carried, b.gather(words, [1, 3], 1)), key)
            return [done + 1, b.reshape(b.stack([mixed, factors * whole], 2), [-1, 4]), key + steps]

        initial = [b.constant(0, int32), counters, key]
        return while_loop(b, lambda done, *_: done < ROUNDS, one_round, initial, [x.shape for x in initial])[1]
