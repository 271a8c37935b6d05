#include "gather_nd.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "text.h"
#include "transpose.h"

namespace toco {
namespace {

template <typename Index>
void gather(const ArrayView& params, const ArrayView& indices, int depth, Byte* out) {
  const RowMajor rows(indices);
  const Size count = ArrayView{nullptr, 1, indices.rank - 1, indices.shape, nullptr}.size();
  ArrayView slice = params.without_leading_axes(depth);
  for (Size row = 0; row < count; ++row) {
    Index index[kMaxRank];
    std::memcpy(index, rows.data() + row * depth * sizeof(Index), depth * sizeof(Index));
    slice.data = params.data;
    for (int axis = 0; axis < depth; ++axis) {
      if (static_cast<std::uint64_t>(index[axis]) >= static_cast<std::uint64_t>(params.shape[axis])) {
        throw std::out_of_range("index " + list_text(index, depth) + " is outside shape " +
                                list_text(params.shape, params.rank));
      }
      slice.data += index[axis] * params.strides[axis];
    }
    copy_row_major(slice, out + row * slice.bytes());
  }
}

}  // namespace

GatherNd::GatherNd(const ArrayView& params, const ArrayView& indices, IndexType index_type)
    : params_(params), indices_(indices), index_type_(index_type) {
  if (indices.rank == 0) throw std::invalid_argument("indices must have at least one axis");
  const int batch_rank = indices.rank - 1;
  if (indices.shape[batch_rank] > params.rank) {
    throw std::invalid_argument("indices of shape " + list_text(indices.shape, indices.rank) +
                                " index more axes than params of shape " + list_text(params.shape, params.rank) +
                                " has");
  }
  depth_ = static_cast<int>(indices.shape[batch_rank]);
  rank_ = batch_rank + params.rank - depth_;
  if (rank_ > kMaxRank) throw std::invalid_argument("the result would have " + std::to_string(rank_) + " axes");
  std::copy(params.shape + depth_, params.shape + params.rank, std::copy_n(indices.shape, batch_rank, shape_));
}

void GatherNd::write(Byte* out) const {
  switch (index_type_) {
    case IndexType::kInt32:
      return gather<std::int32_t>(params_, indices_, depth_, out);
    case IndexType::kInt64:
      return gather<std::int64_t>(params_, indices_, depth_, out);
    case IndexType::kUint64:
      return gather<std::uint64_t>(params_, indices_, depth_, out);
  }
}

}  // namespace toco
