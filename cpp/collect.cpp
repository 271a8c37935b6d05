#include "collect.h"

#include <algorithm>

#include "simd.h"

namespace toco {
namespace {

template <int Width>
void collect_exact(const Byte* source, const Size* offsets, Size count, Size, Byte* out) {
#pragma GCC unroll 4
  for (Size i = 0; i < count; ++i) std::memcpy(out + i * Width, source + offsets[i], Width);
}

// For Part < width <= 2 * Part: two moves that overlap.
template <int Part>
void collect_in_two(const Byte* source, const Size* offsets, Size count, Size width, Byte* out) {
  for (Size i = 0; i < count; ++i, out += width) {
    const Byte* from = source + offsets[i];
    std::memcpy(out, from, Part);
    std::memcpy(out + width - Part, from + width - Part, Part);
  }
}

// These runs are too short for the hardware prefetcher, so each is prefetched a few iterations ahead.
TOCO_INLINE void collect_lines(const Byte* source, const Size* offsets, Size count, Size width, Byte* out) {
  using Half = Vector<Byte, kCacheLineBytes / 2>;
  const Size lead = 1 + 2048 / width;
  for (Size i = 0; i < count; ++i, out += width) {
    const Byte* from = source + offsets[i];
    const Byte* ahead = source + offsets[std::min(i + lead, count - 1)];
    const auto copy_line = [&](Size at) __attribute__((always_inline)) {
      __builtin_prefetch(ahead + at);
      for (Size part : {at, at + Size{sizeof(Half)}}) {
        Half half;
        std::memcpy(&half, from + part, sizeof half);
        std::memcpy(out + part, &half, sizeof half);
      }
    };
    for (Size at = 0; at < width - kCacheLineBytes; at += kCacheLineBytes) copy_line(at);
    copy_line(width - kCacheLineBytes);
  }
}

void collect_long(const Byte* source, const Size* offsets, Size count, Size width, Byte* out) {
  for (Size i = 0; i < count; ++i) std::memcpy(out + i * width, source + offsets[i], width);
}

}  // namespace

Collect collector_for(Size width) {
  if (width > 4096) return collect_long;
  if (width >= kCacheLineBytes) return fastest<collect_lines>();
  const int part = 1 << (31 - __builtin_clz(static_cast<unsigned>(width)));
  return with_constant<1, 2, 4, 8, 16, 32>(
      part, [&](auto Part) -> Collect { return width == Part ? collect_exact<Part()> : collect_in_two<Part()>; });
}

}  // namespace toco
