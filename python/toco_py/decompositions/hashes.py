"""TensorFlow's 64-bit string hashes. Each gives a column, with a row for each string."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.text import Text
from toco_py.decompositions.uint64 import UInt64
from toco_py.errors import Unsupported
from toco_py.ops.bitwise import shift_right

K0, K1, K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
MAX_FINGERPRINT_BYTES = 64
MURMUR_FACTOR, MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
SIP_STATE = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)


def _mixed(x: UInt64) -> UInt64:
    return x ^ (x >> 47)


def _combined(u: UInt64, v: UInt64, factor: UInt64) -> UInt64:
    return _mixed((v ^ _mixed((u ^ v) * factor)) * factor) * factor


def fingerprint(text: Text) -> UInt64:
    """FarmHash's Fingerprint64, which has a formula for each range of lengths. Most end by combining two words."""
    if text.width > MAX_FINGERPRINT_BYTES:
        raise Unsupported(f"it hashes strings of up to {text.width} bytes; the limit is {MAX_FINGERPRINT_BYTES}")
    b, length = text.b, text.lengths
    factor, first, last = UInt64(b, length * 2) + K2, text.read(0, 8), text.read(length - 8, 8)
    u, v = UInt64(b, first.low) * 8 + UInt64(b, length), text.read(length - 4, 4)
    if text.width >= 8:
        start = first + K2
        u = (last.rotated_right(37) * factor + start).where(length >= 8, u)
        v = ((start.rotated_right(25) + last) * factor).where(length >= 8, v)
    if text.width > 16:
        start = first * UInt64.of(b, K1).where(length <= 32, UInt64.of(b, K2))
        second, end = text.read(8, 8), last * factor
        long_u = (start + second).rotated_right(43) + end.rotated_right(30) + text.read(length - 16, 8) * K2
        long_v = start + (second + K2).rotated_right(18) + end
        u, v = long_u.where(length > 16, u), long_v.where(length > 16, v)
    result = _combined(u, v, factor)
    if text.width > 32:
        third, fourth = text.read(16, 8) * factor, text.read(24, 8)
        late, later = (u + text.read(length - 32, 8)) * factor, (result + text.read(length - 24, 8)) * factor
        u = (third + fourth).rotated_right(43) + late.rotated_right(30) + later
        v = third + (fourth + start).rotated_right(18) + late
        result = _combined(u, v, factor).where(length > 32, result)
    head, middle, tail = (text.read(at, 1).low for at in (0, shift_right(b, length, 1), length - 1))
    short = _mixed((UInt64(b, head + middle * 256) * K2) ^ (UInt64(b, length + tail * 4) * K0)) * K2
    return result.where(length >= 4, short.where(length > 0, UInt64.of(b, K2)))


def joined_fingerprints(first: UInt64, second: UInt64) -> UInt64:
    """TensorFlow's FingerprintCat64."""
    blended = first ^ MURMUR_FACTOR ^ (_mixed(second * MURMUR_FACTOR) * MURMUR_FACTOR)
    return _mixed(_mixed(blended * MURMUR_FACTOR) * MURMUR_FACTOR)


def murmur_hash(text: Text) -> UInt64:
    """MurmurHash64A."""
    state = (UInt64(text.b, text.lengths) * MURMUR_FACTOR) ^ MURMUR_SEED
    for start in range(0, text.width, 8):
        block = text.read(start, 8)
        block = (_mixed(block * MURMUR_FACTOR) * MURMUR_FACTOR).where(text.lengths >= start + 8, block)
        state = ((state ^ block) * MURMUR_FACTOR).where(text.lengths > start, state)
    return _mixed(_mixed(state) * MURMUR_FACTOR)


def _sip_rounds(count: int, v0: UInt64, v1: UInt64, v2: UInt64, v3: UInt64) -> Sequence[UInt64]:
    for left, right in [(13, 16), (17, 21)] * count:  # the second half of a round has v0 and v2 exchanged
        v0, v2 = v0 + v1, v2 + v3
        v1, v3 = v1.rotated_right(64 - left) ^ v0, v3.rotated_right(64 - right) ^ v2
        v0, v2 = v2, v0.rotated_right(32)
    return v0, v1, v2, v3


def sip_hash(text: Text, key: Sequence[int]) -> UInt64:
    """SipHash-2-4. The last block of each string ends with its length."""
    b, length = text.b, text.lengths
    state = [UInt64.of(b, word ^ key[at % 2]) for at, word in enumerate(SIP_STATE)]
    for start in range(0, text.width + 1, 8):
        block = text.read(start, 8)
        block.high += b.select(length < start + 8, length * (1 << 24), 0)
        v0, *others = _sip_rounds(2, state[0], state[1], state[2], state[3] ^ block)
        state = [new.where(length >= start, old) for new, old in zip([v0 ^ block, *others], state)]
    v0, v1, v2, v3 = _sip_rounds(4, state[0], state[1], state[2] ^ 0xFF, state[3])
    return v0 ^ v1 ^ v2 ^ v3
