#include "where.h"

#include <cstring>

#include "transpose.h"

namespace toco {

Where::Where(const ArrayView& mask, std::uint64_t value_bits) : mask_(mask) {
  const RowMajor elements(mask);
  for (Size i = 0, size = mask.size(); i < size; ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, elements.data() + i * mask.item_size, mask.item_size);
    if (bits & value_bits) found_.push_back(i);
  }
}

void Where::write(std::int64_t* out) const {
  for (Size position : found_) {
    for (int axis = mask_.rank - 1; axis >= 0; --axis) {
      out[axis] = position % mask_.shape[axis];
      position /= mask_.shape[axis];
    }
    out += mask_.rank;
  }
}

}  // namespace toco
