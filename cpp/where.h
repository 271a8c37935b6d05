// Coordinates of the non-zero elements of an array.
#pragma once

#include <memory>
#include <vector>

#include "array_view.h"

namespace toco {

// The constructor reduces the mask to one bit an element and counts, so that the caller can allocate the result.
// `write` reads only those bits: it stays in bounds even if another thread changes the mask.
class Where {
 public:
  // Elements are 1, 2, 4 or 8 bytes wide. One is non-zero if it has any of `value_bits` set: all the bits of an
  // integer, all but the sign of a float.
  Where(const ArrayView& mask, std::uint64_t value_bits);

  Size count() const { return found_before_.back(); }
  void write(std::int64_t* out) const;  // [count, rank]

 private:
  ArrayView mask_;
  std::unique_ptr<std::uint64_t[]> bits_;
  std::vector<Size> found_before_;  // each block of elements, and the end
};

}  // namespace toco
