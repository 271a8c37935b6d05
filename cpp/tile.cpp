#include "tile.h"

#include <algorithm>
#include <memory>
#include <new>

#include "collect.h"
#include "simd.h"

namespace toco {
namespace {

// The last square of a side steps back to overlap its neighbour.
template <int Width, int Lanes>
TOCO_INLINE void transpose_squares(const Tile& shared) {
  using Row = Vector<Unsigned<Width>, Lanes>;
  const Tile tile = shared;  // a copy that stores cannot alias
  constexpr int kPrefetches = ceil_div(Lanes * sizeof(Row), kCacheLineBytes);
  std::size_t turn = 0;
  for (Size next_column = 0; next_column < tile.columns; next_column += Lanes) {
    const Size column = std::min(next_column, tile.columns - Lanes);
    Byte* out = tile.out + column * Width;
    const Byte* source[Lanes];
    for (int i = 0; i < Lanes; ++i) source[i] = tile.source + tile.column_offsets[column + i];
    const Size* upcoming = tile.column_offsets + std::min(column + std::max(Lanes, 4), tile.columns - Lanes);
    for (Size next_row = 0; next_row < tile.rows; next_row += Lanes) {
      const Size row = std::min(next_row, tile.rows - Lanes);
      // The upcoming columns take turns, so that each is prefetched once a cache line.
      for (int i = 0; i < kPrefetches; ++i) {
        prefetch(tile.source + upcoming[turn++ % Lanes] + row * Width);
      }
      Row square[Lanes];
      TOCO_UNROLL(16)
      for (int i = 0; i < Lanes; ++i) square[i] = load<Row>(source[i] + row * Width);
      transpose_square(square);
      TOCO_UNROLL(16)
      for (int i = 0; i < Lanes; ++i) store(out + tile.row_offsets[row + i], square[i]);
    }
  }
}

// This thread's scratch memory, or null if there is none to be had.
Byte* scratch(Size bytes) {
  thread_local std::unique_ptr<Byte[]> memory;
  thread_local Size capacity = 0;
  if (bytes > capacity) {
    memory.reset(new (std::nothrow) Byte[bytes + kCacheLineBytes]);
    capacity = memory ? bytes : 0;
  }
  return memory.get() + -reinterpret_cast<std::uintptr_t>(memory.get()) % kCacheLineBytes;
}

// Output rows that lie a power of two apart evict each other from the cache before they are full. So a large tile goes
// through scratch rows an odd number of cache lines apart, and memory sees only long reads and long writes.
void through_scratch(CopyTile copy, const Tile& tile) {
  constexpr Size kFitsL1Cache = 20 << 10;
  const Size row_bytes = tile.columns * tile.width;
  if (tile.rows * row_bytes <= kFitsL1Cache || row_bytes < 2 * kCacheLineBytes) return copy(tile);
  const Size pitch = (ceil_div(row_bytes, kCacheLineBytes) | 1) * kCacheLineBytes;
  Tile staged = tile;
  staged.out = scratch(tile.rows * pitch);
  if (!staged.out) return copy(tile);
  Size offsets[kMaxTileSide];
  for (Size row = 0; row < tile.rows; ++row) offsets[row] = row * pitch;
  staged.row_offsets = offsets;
  copy(staged);
  for (Size row = 0; row < tile.rows; ++row) {
    std::memcpy(tile.out + tile.row_offsets[row], staged.out + offsets[row], row_bytes);
  }
}

// With the channel count fixed, compilers turn these two loops into shuffles, or ARM's interleaving loads and stores.
template <int Width, int Channels>
TOCO_INLINE void split_channels(const Tile& tile) {
  using Element = Unsigned<Width>;
  const Byte* pixels = tile.source + tile.column_offsets[0];
  Byte* planes[Channels];
  for (int k = 0; k < Channels; ++k) planes[k] = tile.out + tile.row_offsets[k];
  const Size count = tile.columns;
  TOCO_NO_OVERLAP
  for (Size i = 0; i < count; ++i) {
    for (int k = 0; k < Channels; ++k) store(planes[k] + i * Width, load<Element>(pixels + (i * Channels + k) * Width));
  }
}

template <int Width, int Channels>
TOCO_INLINE void merge_channels(const Tile& tile) {
  using Element = Unsigned<Width>;
  Byte* pixels = tile.out + tile.row_offsets[0];
  const Byte* planes[Channels];
  for (int k = 0; k < Channels; ++k) planes[k] = tile.source + tile.column_offsets[k];
  const Size count = tile.rows;
  TOCO_NO_OVERLAP
  for (Size i = 0; i < count; ++i) {
    for (int k = 0; k < Channels; ++k) store(pixels + (i * Channels + k) * Width, load<Element>(planes[k] + i * Width));
  }
}

template <typename Choose>
CopyTile for_width(Size width, Choose choose) {
  if (width != 1 && width != 2 && width != 4 && width != 8) return nullptr;
  return with_constant<1, 2, 4, 8>(width, choose);
}

template <typename Choose>
CopyTile for_channels(Size width, Size channels, Choose choose) {
  if (channels < 2 || channels > 4) return nullptr;
  return for_width(width, [&](auto Width) {
    return with_constant<2, 3, 4>(channels, [&](auto Channels) { return choose(Width, Channels); });
  });
}

template <int Width, int Lanes = kVectorBytes / Width>
CopyTile widest_transposer(Size shortest_side) {
  if (shortest_side >= Lanes) {
    return [](const Tile& tile) { through_scratch(fastest<transpose_squares<Width, Lanes>>(), tile); };
  }
  if constexpr (Lanes > 4) return widest_transposer<Width, Lanes / 2>(shortest_side);
  return nullptr;
}

}  // namespace

void copy_tile_by_element(const Tile& tile) {
  const Collect collect = collector_for(tile.width);
  for (Size row = 0; row < tile.rows; ++row) {
    collect(tile.source + row * tile.row_stride, tile.column_offsets, tile.columns, tile.width,
            tile.out + tile.row_offsets[row]);
  }
}

CopyTile square_transposer(Size width, Size shortest_side) {
  return for_width(width, [&](auto Width) { return widest_transposer<Width()>(shortest_side); });
}

CopyTile channel_splitter(Size width, Size rows) {
  return for_channels(width, rows,
                      [](auto Width, auto Channels) { return fastest<split_channels<Width(), Channels()>>(); });
}

CopyTile channel_merger(Size width, Size columns) {
  return for_channels(width, columns,
                      [](auto Width, auto Channels) { return fastest<merge_channels<Width(), Channels()>>(); });
}

}  // namespace toco
