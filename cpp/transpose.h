// An array with its axes permuted.
#pragma once

#include "array_view.h"

namespace toco {

class Transpose {
 public:
  // Throws std::invalid_argument unless `perm` holds each axis of `x` once.
  Transpose(const ArrayView& x, const Size* perm, Size perm_size);

  const Size* shape() const { return shape_; }
  void write(Byte* out) const;

 private:
  ArrayView x_;
  Size shape_[kMaxRank];
  Size strides_[kMaxRank];
};

}  // namespace toco
