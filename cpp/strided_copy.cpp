#include "strided_copy.h"

#include <algorithm>
#include <bitset>
#include <cstdlib>
#include <cstring>

#include "parallel.h"

namespace toco {
namespace {

constexpr Size kWideEnoughBytes = 256;  // columns beyond this leave further axes to the rows
constexpr Size kBatchStep = 64;         // matrices whose offsets are listed at a time

// How much a tile reads or writes in one stretch: long enough for the prefetcher, short enough for the L2 cache.
constexpr Size kSourceRunBytes = 1024;
constexpr Size kOutRunBytes = 512;
constexpr Size kPlaneRunBytes = 8192;

}  // namespace

void StridedCopy::AxisGroup::add(const Axis& axis) {
  axes[rank++] = axis;
  size *= axis.size;
}

void StridedCopy::AxisGroup::list_offsets(Size Axis::* stride, Size first, Size count, Size* offsets) const {
  if (rank == 0) {
    *offsets = 0;
    return;
  }
  Size index[kMaxRank], offset = 0;
  for (int i = 0; i < rank; ++i) {
    index[i] = first % axes[i].size;
    first /= axes[i].size;
    offset += index[i] * (axes[i].*stride);
  }
  const Size step = axes[0].*stride;
  while (count > 0) {
    const Size run = std::min(count, axes[0].size - index[0]);
    for (Size i = 0; i < run; ++i, offset += step) *offsets++ = offset;
    count -= run;
    index[0] += run;
    for (int i = 0; i + 1 < rank && index[i] == axes[i].size; ++i) {
      offset += axes[i + 1].*stride - index[i] * (axes[i].*stride);
      index[i] = 0;
      ++index[i + 1];
    }
  }
}

StridedCopy::StridedCopy(const ArrayView& layout) : bytes_(layout.bytes()), width_(layout.item_size) {
  if (bytes_ == 0) return;
  const AxisGroup merged = merge_axes(layout);
  if (merged.rank == 0) return;
  group_axes(merged);
  choose_tiles();
}

StridedCopy::AxisGroup StridedCopy::merge_axes(const ArrayView& layout) {
  AxisGroup merged;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    const Size size = layout.shape[axis], stride = layout.strides[axis];
    if (size == 1) continue;
    Axis* inner = merged.rank > 0 ? &merged.axes[merged.rank - 1] : nullptr;
    if (!inner && stride == width_) {
      width_ *= size;
    } else if (inner && stride == inner->size * inner->source_stride) {
      inner->size *= size;
      merged.size *= size;
    } else {
      merged.add({size, stride, merged.size * width_});
    }
  }
  return merged;
}

void StridedCopy::group_axes(const AxisGroup& merged) {
  const Axis* axes = merged.axes;
  int densest = 1;
  for (int i = 2; i < merged.rank; ++i) {
    if (std::abs(axes[i].source_stride) < std::abs(axes[densest].source_stride)) densest = i;
  }
  do {
    columns_.add(axes[columns_.rank]);
  } while (columns_.rank < densest && columns_.size * width_ < kWideEnoughBytes);

  std::bitset<kMaxRank> is_row;
  for (int next = densest; next < merged.rank;) {
    rows_.add(axes[next]);
    is_row[next] = true;
    const Size following_stride = axes[next].size * axes[next].source_stride;
    next = columns_.rank;
    while (next < merged.rank && (is_row[next] || axes[next].source_stride != following_stride)) ++next;
  }
  if (rows_.rank == 0) rows_.add({1, 0, 0});
  for (int i = columns_.rank; i < merged.rank; ++i) {
    if (!is_row[i]) batch_.add(axes[i]);
  }
}

void StridedCopy::choose_tiles() {
  const Axis &row = rows_.axes[0], &column = columns_.axes[0];
  const bool rows_are_dense = row.source_stride == width_;
  if (rows_are_dense && columns_.rank == 1 && column.source_stride == rows_.size * width_) {
    copy_tile_ = channel_splitter(width_, rows_.size);
    lists_columns_ = !copy_tile_;
  }
  if (!copy_tile_ && rows_are_dense && rows_.rank == 1 && row.out_stride == columns_.size * width_) {
    copy_tile_ = channel_merger(width_, columns_.size);
    lists_rows_ = !copy_tile_;
  }
  if (!copy_tile_ && rows_are_dense) copy_tile_ = square_transposer(width_, std::min(rows_.size, columns_.size));
  if (!copy_tile_) copy_tile_ = copy_tile_by_element;

  const auto side = [&](bool is_listed, Size run_bytes) {
    return is_listed ? std::clamp(run_bytes / width_, Size{16}, kMaxTileSide / 2) : kPlaneRunBytes / width_;
  };
  tile_rows_ = side(lists_rows_, kSourceRunBytes);
  tile_columns_ = side(lists_columns_, kOutRunBytes);
  // The last tile takes the remainder, so that none is thinner than a vector.
  row_tiles_ = std::max(Size{1}, (rows_.size + tile_rows_ / 2) / tile_rows_);
  column_tiles_ = std::max(Size{1}, (columns_.size + tile_columns_ / 2) / tile_columns_);
}

void StridedCopy::run(const Byte* source, Byte* out) const {
  if (bytes_ == 0) return;
  if (width_ == bytes_) {
    return parallel_for(bytes_, bytes_,
                        [&](Size begin, Size end) { std::memcpy(out + begin, source + begin, end - begin); });
  }
  parallel_for(batch_.size * row_tiles_ * column_tiles_, 2 * bytes_,
               [&](Size begin, Size end) { copy_tiles(source, out, begin, end); });
}

void StridedCopy::copy_tiles(const Byte* source, Byte* out, Size begin, Size end) const {
  Size row_offsets[kMaxTileSide], column_offsets[kMaxTileSide];
  Size source_offsets[kBatchStep], out_offsets[kBatchStep];
  Tile tile{nullptr, nullptr, 0, 0, width_, rows_.axes[0].source_stride, column_offsets, row_offsets};
  const Size tiles_per_matrix = row_tiles_ * column_tiles_;
  const Size first_matrix = begin / tiles_per_matrix;
  Size matrix = first_matrix, row_tile = begin / column_tiles_ % row_tiles_, column_tile = begin % column_tiles_;
  Size listed_matrix = -1, listed_row = -1, listed_column = -1;
  for (Size i = begin; i < end; ++i) {
    const Size slot = (matrix - first_matrix) % kBatchStep;
    if (slot == 0 && listed_matrix != matrix) {
      const Size count = std::min(kBatchStep, batch_.size - matrix);
      batch_.list_offsets(&Axis::source_stride, matrix, count, source_offsets);
      batch_.list_offsets(&Axis::out_stride, matrix, count, out_offsets);
      listed_matrix = matrix;
    }
    const Size row = row_tile * tile_rows_, column = column_tile * tile_columns_;
    if (listed_row != row) {
      tile.rows = row_tile + 1 < row_tiles_ ? tile_rows_ : rows_.size - row;
      rows_.list_offsets(&Axis::out_stride, row, lists_rows_ ? tile.rows : 1, row_offsets);
      listed_row = row;
    }
    if (listed_column != column) {
      tile.columns = column_tile + 1 < column_tiles_ ? tile_columns_ : columns_.size - column;
      columns_.list_offsets(&Axis::source_stride, column, lists_columns_ ? tile.columns : 1, column_offsets);
      listed_column = column;
    }
    tile.source = source + (source_offsets[slot] + row * tile.row_stride);
    tile.out = out + out_offsets[slot] + column * width_;
    copy_tile_(tile);
    if (++column_tile < column_tiles_) continue;
    column_tile = 0;
    if (++row_tile < row_tiles_) continue;
    row_tile = 0;
    ++matrix;
  }
}

RowMajor::RowMajor(const ArrayView& x) : data_(x.data) {
  if (x.is_contiguous()) return;
  copy_.reset(new Byte[x.bytes()]);
  StridedCopy(x).run(x.data, copy_.get());
  data_ = copy_.get();
}

}  // namespace toco
