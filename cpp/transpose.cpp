#include "transpose.h"

#include <bitset>
#include <stdexcept>

#include "strided_copy.h"
#include "text.h"

namespace toco {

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

void Transpose::write(Byte* out) const {
  StridedCopy({x_.data, x_.item_size, x_.rank, shape_, strides_}).run(x_.data, out);
}

}  // namespace toco
