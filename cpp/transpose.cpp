#include "transpose.h"

#include <bitset>
#include <cstring>
#include <stdexcept>

#include "text.h"

namespace toco {

void copy_row_major(const ArrayView& x, Byte* out) {
  if (x.bytes() == 0) return;
  if (x.is_contiguous()) {
    std::memcpy(out, x.data, x.bytes());
    return;
  }
  ArrayView row = x.without_leading_axes(1);
  for (Size i = 0; i < x.shape[0]; ++i) {
    row.data = x.data + i * x.strides[0];
    copy_row_major(row, out + i * row.bytes());
  }
}

RowMajor::RowMajor(const ArrayView& x) : data_(x.data) {
  if (x.is_contiguous()) return;
  copy_.reset(new Byte[x.bytes()]);
  copy_row_major(x, copy_.get());
  data_ = copy_.get();
}

Transpose::Transpose(const ArrayView& x, const Size* perm, Size perm_size) : x_(x) {
  std::bitset<kMaxRank> seen;
  for (Size i = 0; i < perm_size; ++i) {
    if (perm[i] >= 0 && perm[i] < x.rank) seen[perm[i]] = true;
  }
  if (perm_size != x.rank || static_cast<int>(seen.count()) != x.rank) {
    throw std::invalid_argument("perm " + list_text(perm, perm_size) + " is not a permutation of the " +
                                std::to_string(x.rank) + " axes of shape " + list_text(x.shape, x.rank));
  }
  for (int axis = 0; axis < x.rank; ++axis) {
    shape_[axis] = x.shape[perm[axis]];
    strides_[axis] = x.strides[perm[axis]];
  }
}

}  // namespace toco
