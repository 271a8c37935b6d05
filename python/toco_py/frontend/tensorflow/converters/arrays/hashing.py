"""Hashed and crossed features. TensorFlow hashes an integer as its decimal string, which is never built here."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from toco_py.decompositions import hashes
from toco_py.decompositions.ragged import row_lengths, row_splits, rows_and_columns
from toco_py.decompositions.segments import count_segments
from toco_py.decompositions.text import text_of
from toco_py.decompositions.uint64 import UInt64
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.dtypes import int32, int64
from toco_py.ir.model import Array, Size
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require
from toco_py.ops.text import AsString, JoinStrings

CROSS_SEPARATOR = b"_X_"


@converts("AsString")
def ConvertAsStringOperator(b: Builder, node: Node, x: Array) -> Array:
    if x.dtype == dtypes.string and node.attr("width") < 0:
        return x
    if not dtypes.is_integer(x.dtype) or x.dtype == dtypes.uint64 or node.attr("width") >= 0 or node.attr("fill"):
        raise Unsupported("only signed integers can be written as strings, with no width; format in the application")
    return b.emit(AsString(), x)


@converts("StringJoin")
def ConvertStringJoinOperator(b: Builder, node: Node, *parts: Array) -> Array:
    return b.emit(JoinStrings(node.attr_value("separator").s), *parts)


@converts("StringToHashBucketFast", "StringToHashBucketStrong", "StringToHashBucket")
def ConvertHashBucketOperator(b: Builder, node: Node, strings: Array) -> Array:
    text, count = text_of(b, strings), node.int_attr("num_buckets")
    require(count > 0, "num_buckets must be positive")
    if node.op.endswith("Strong"):
        hashed = hashes.sip_hash(text, node.attr("key"))
    else:
        hashed = hashes.fingerprint(text) if node.op.endswith("Fast") else hashes.murmur_hash(text)
    return b.reshape(hashed.remainder(count), b.shape(strings))


class Feature(NamedTuple):
    values: Array  # a vector
    lengths: Array  # of each row


def _dense_feature(b: Builder, x: Array) -> Feature:
    require(x.rank == 2, f"a dense feature must be a matrix, not {x}")
    return Feature(b.reshape(x, [-1]), b.full([b.dim(x, 0)], b.dim(x, 1), int32))


def _sparse_feature(b: Builder, indices: Array, values: Array, shape: Array) -> Feature:
    return Feature(values, count_segments(b, b.pick(indices, 0, 1), b.pick(shape, 0)))


class Cross:
    """Each row's combinations of one value from every feature. The last feature changes fastest."""

    def __init__(self, b: Builder, features: Sequence[Feature], dense: Sequence[Array]) -> None:
        require(features, "there is nothing to cross")
        self.b, self.lengths = b, functools.reduce(b.mul, (feature.lengths for feature in features))
        if len(dense) == len(features):  # then no size depends on values
            self.longest: Size = math.prod(b.dim(x, 1) for x in dense)
            places = b.range(0, b.dim(dense[0], 0) * self.longest)
            self.rows, self.columns = places // b.maximum(self.longest, 1), places % b.maximum(self.longest, 1)
        else:
            self.longest = b.max(b.pad(self.lengths, [(1, 0)]))
            self.rows, self.columns = rows_and_columns(b, row_splits(b, self.lengths))
        self.parts: list[Array] = []
        rest = self.columns
        for values, lengths in reversed(features):
            length = b.gather(lengths, self.rows)
            self.parts.insert(0, b.gather(values, b.gather(row_splits(b, lengths), self.rows) + rest % length))
            rest //= length

    def joined(self, separator: bytes) -> Array:
        b = self.b
        strings = [x if x.dtype == dtypes.string else b.emit(AsString(), x) for x in self.parts]
        return b.emit(JoinStrings(separator), *strings)

    def hashed(self, node: Node) -> Array:
        b = self.b
        words: Iterable[UInt64] = (
            hashes.fingerprint(text_of(b, x)) if x.dtype == dtypes.string else UInt64.of(b, b.expand_dims(x, 1))
            for x in self.parts
        )
        hashed = functools.reduce(hashes.joined_fingerprints, words, UInt64.of(b, node.attr("hash_key")))
        return b.reshape(hashed.remainder(node.attr("num_buckets") or (1 << 63) - 1), b.shape(self.rows))

    def values(self, node: Node) -> Array:
        return self.hashed(node) if node.attr("hashed_output") else self.joined(CROSS_SEPARATOR)


@converts("SparseCross", "SparseCrossV2")
def ConvertSparseCrossOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    count, has_separator = node.int_attr("N"), node.op.endswith("V2")
    dense = inputs[3 * count : len(inputs) - has_separator]
    sparse = [_sparse_feature(b, *inputs[at : 3 * count : count]) for at in range(count)]
    cross = Cross(b, [*sparse, *(_dense_feature(b, x) for x in dense)], dense)
    if has_separator and not inputs[-1].constant:
        raise Unsupported("the separator must be a constant; fix it with --freeze")
    values = cross.joined(inputs[-1].value.item()) if has_separator else cross.values(node)
    shape = b.vector([b.dim(cross.lengths, 0), cross.longest])
    return b.cast(b.stack([cross.rows, cross.columns], 1), int64), values, b.cast(shape, int64)


@converts("RaggedCross")
def ConvertRaggedCrossOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    order = node.str_attr("input_order")
    ragged_count, sparse_count = order.count("R"), order.count("S")
    ragged, rest = inputs[: 2 * ragged_count], inputs[2 * ragged_count :]
    sparse, dense = rest[: 3 * sparse_count], rest[3 * sparse_count :]
    features = {
        "R": [Feature(x, row_lengths(b, b.vector(splits))) for x, splits in zip(ragged, ragged[ragged_count:])],
        "S": [_sparse_feature(b, *sparse[at::sparse_count]) for at in range(sparse_count)],
        "D": [_dense_feature(b, x) for x in dense],
    }
    cross = Cross(b, [features[kind].pop(0) for kind in order], dense)
    return cross.values(node), b.cast(row_splits(b, cross.lengths), node.dtype("out_row_splits_type"))
