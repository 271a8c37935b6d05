// Transposition, and the strided copy that it comes down to.
#pragma once

#include <memory>

#include "array_view.h"

namespace toco {

// Writes the elements of `x` to `out` in row-major order.
void copy_row_major(const ArrayView& x, Byte* out);

// The elements of an array in row-major order, copied only if they are not so already.
class RowMajor {
 public:
  explicit RowMajor(const ArrayView& x);
  const Byte* data() const { return data_; }

 private:
  std::unique_ptr<Byte[]> copy_;
  const Byte* data_;
};

class Transpose {
 public:
  // Throws std::invalid_argument unless `perm` holds each axis of `x` once.
  Transpose(const ArrayView& x, const Size* perm, Size perm_size);

  const Size* shape() const { return shape_; }
  void write(Byte* out) const { copy_row_major({x_.data, x_.item_size, x_.rank, shape_, strides_}, out); }

 private:
  ArrayView x_;
  Size shape_[kMaxRank];
  Size strides_[kMaxRank];
};

}  // namespace toco
