// Slices of an array, picked by rows of coordinates.
#pragma once

#include "array_view.h"

namespace toco {

enum class IndexType { kInt32, kInt64, kUint64 };  // in native byte order

class GatherNd {
 public:
  // Throws std::invalid_argument if the shapes do not fit together.
  GatherNd(const ArrayView& params, const ArrayView& indices, IndexType index_type);

  int rank() const { return rank_; }
  const Size* shape() const { return shape_; }
  // Throws std::out_of_range, naming the first bad index.
  void write(Byte* out) const;

 private:
  ArrayView params_;
  ArrayView indices_;
  IndexType index_type_;
  int depth_;
  int rank_;
  Size shape_[kMaxRank];
};

}  // namespace toco
