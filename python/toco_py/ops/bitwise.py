"""Bitwise ops on integers, and the random generator that is built from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from toco_py.ir.model import Array, Size, Type
from toco_py.ir.op import Op
from toco_py.ops.elementwise import Binary

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

PHILOX_ROUNDS = 10
PHILOX_MULTIPLIERS = (0xCD9E8D57, 0xD2511F53)  # of words 2 and 0
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


class BitwiseLogic(Binary):
    """Bit by bit."""


class BitwiseXor(BitwiseLogic):
    evaluate = np.bitwise_xor


class BitwiseAnd(BitwiseLogic):
    evaluate = np.bitwise_and


class BitwiseOr(BitwiseLogic):
    evaluate = np.bitwise_or


class LeftShift(Binary):
    """By less than the width of the type."""

    evaluate = np.left_shift


class RightShift(Binary):
    """By less than the width of the type. The sign is kept."""

    evaluate = np.right_shift


def shift_right(b: Builder, x: Array, count: Size) -> Array:
    return b.emit(RightShift(), *b.alike(x, count))


class Philox(Op):
    """Philox 4x32-10, which defines TensorFlow's stateless random operators.

    Gives four random words for each row of [n, 4] counters, under a key of two words. Words are int32.
    """

    def infer(self, counters: Array, key: Array) -> Type:
        return counters.type

    def evaluate(self, counters: np.ndarray, key: np.ndarray) -> np.ndarray:
        words, key = counters.astype(np.uint32), key.astype(np.uint32)
        for _ in range(PHILOX_ROUNDS):
            products = words[:, [2, 0]] * np.array(PHILOX_MULTIPLIERS, np.uint64)
            mixed = (products >> np.uint64(32)).astype(np.uint32) ^ words[:, [1, 3]] ^ key
            words = np.stack([mixed, products.astype(np.uint32)], 2).reshape(-1, 4)
            key = key + np.array(PHILOX_KEY_STEPS, np.uint32)
        return words.view(np.int32)
