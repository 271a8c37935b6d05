// Coordinates of the non-zero elements of an array.
#pragma once

#include <vector>

#include "array_view.h"

namespace toco {

// The constructor reads the mask and counts, so that the caller can allocate the result for `write`.
class Where {
 public:
  // Elements are 1, 2, 4 or 8 bytes wide. One is non-zero if it has any of `value_bits` set: all the bits of an
  // integer, all but the sign of a float.
  Where(const ArrayView& mask, std::uint64_t value_bits);

  Size count() const { return found_.size(); }
  void write(std::int64_t* out) const;  // [count, rank]

 private:
  ArrayView mask_;
  std::vector<Size> found_;
};

}  // namespace toco
