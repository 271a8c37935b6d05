// A borrowed, strided array: what every kernel reads.
#pragma once

#include <cstddef>
#include <cstdint>

namespace toco {

using Byte = unsigned char;
using Size = std::ptrdiff_t;

constexpr int kMaxRank = 64;  // NumPy's limit

constexpr Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }
constexpr int floor_log2(Size n) { return n > 1 ? 1 + floor_log2(n / 2) : 0; }

struct ArrayView {
  const Byte* data;  // of any alignment
  Size item_size;
  int rank;
  const Size* shape;
  const Size* strides;  // in bytes; may be zero or negative

  Size leading_size(int axis_count) const {
    Size product = 1;
    for (int axis = 0; axis < axis_count; ++axis) product *= shape[axis];
    return product;
  }

  Size size() const { return leading_size(rank); }
  Size bytes() const { return size() * item_size; }

  bool is_contiguous() const {
    Size expected = item_size;
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (shape[axis] != 1 && strides[axis] != expected) return false;
      expected *= shape[axis];
    }
    return true;
  }

  // The sub-array at index zero of the first `count` axes.
  ArrayView without_leading_axes(int count) const {
    return {data, item_size, rank - count, shape + count, strides + count};
  }
};

}  // namespace toco
