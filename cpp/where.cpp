#include "where.h"

#include <algorithm>
#include <numeric>

#include "parallel.h"
#include "simd.h"
#include "strided_copy.h"

namespace toco {
namespace {

using Word = std::uint64_t;
using Position = std::uint16_t;  // within a block

constexpr Size kWordBits = 64;
constexpr Size kBlockWords = 64;
constexpr Size kBlockSize = kBlockWords * kWordBits;

template <typename Element>
TOCO_INLINE Word nonzero_bits(const Byte* elements, Element value_bits) {
  Byte is_zero[kWordBits];
  for (Size i = 0; i < kWordBits; ++i) {
    is_zero[i] = static_cast<Element>(load<Element>(elements + i * sizeof(Element)) & value_bits) == 0 ? 0xFF : 0;
  }
  return ~pack_flags(is_zero);
}

// Sets one bit for each non-zero element, and counts them.
template <typename Element>
TOCO_INLINE Size mark_block(const Byte* elements, Size size, Word value_bits, Word* words) {
  constexpr Size kBytesPerWord = kWordBits * sizeof(Element);
  Size found = 0;
  for (; size >= kWordBits; size -= kWordBits, elements += kBytesPerWord) {
    found += count_ones(*words++ = nonzero_bits(elements, static_cast<Element>(value_bits)));
  }
  if (size > 0) {
    Byte padded[kBytesPerWord] = {};
    std::memcpy(padded, elements, size * sizeof(Element));
    found += count_ones(*words = nonzero_bits(padded, static_cast<Element>(value_bits)));
  }
  return found;
}

struct SetBitsOfBytes {
  Position positions[256][8] = {};
  Byte count[256] = {};

  constexpr SetBitsOfBytes() {
    for (int byte = 0; byte < 256; ++byte) {
      for (Position bit = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) positions[byte][count[byte]++] = bit;
      }
    }
  }
};
constexpr SetBitsOfBytes kSetBits;

// Both ways to list set bits write up to this many spare positions, rather than branch on every bit.
constexpr int kSparePositions = 8;

TOCO_INLINE void list_dense_bits(const Word* words, Size word_count, Position* out) {
  using Positions = Vector<Position, 8>;
  const Byte* bytes = reinterpret_cast<const Byte*>(words);
  Positions first = {};
  TOCO_UNROLL(8)
  for (Size i = 0; i < word_count * 8; ++i, first += 8) {
    const Byte byte = bytes[i];
    store(out, first + load<Positions>(kSetBits.positions[byte]));
    out += kSetBits.count[byte];
  }
}

TOCO_INLINE void list_sparse_bits(const Word* words, Size word_count, Position* out) {
  constexpr Word kLastBit = Word{1} << 63;  // keeps the count of trailing zeros defined
  for (Size i = 0; i < word_count; ++i) {
    Word word = words[i];
    Position* next = out;
    out += count_ones(word);
    do {
      for (int turn = 0; turn < 3; ++turn, word &= word - 1) {
        *next++ = static_cast<Position>(i * kWordBits + trailing_zeros(word | kLastBit));
      }
    } while (word);
  }
}

// Division by a multiplication and a shift, exact for numbers below kLimit.
struct Divisor {
  static constexpr Size kLimit = Size{1} << 31;
  std::uint32_t value, multiplier, shift;

  static Divisor of(Size value) {
    std::uint32_t shift = 31;
    while ((Size{1} << (shift - 31)) < value) ++shift;
    const Size multiplier = ceil_div(Size{1} << shift, value);
    return {static_cast<std::uint32_t>(value), static_cast<std::uint32_t>(multiplier), shift};
  }
  TOCO_INLINE std::uint32_t quotient(std::uint32_t n) const {
    return static_cast<std::uint32_t>(std::uint64_t{n} * multiplier >> shift);
  }
};

struct Block {
  const Word* words;
  Size word_count;
  Size found;
  Size first;  // the row-major position of its first element
};

constexpr int kMaxUnrolledRank = 6;
constexpr int kAnyShape = 0;

template <int Rank>
TOCO_INLINE void write_block(Block block, const ArrayView& mask, const Divisor* __restrict divisors,
                             std::int64_t* __restrict out) {
  Position positions[kBlockSize + kSparePositions];
  if (block.found > 2 * block.word_count) {
    list_dense_bits(block.words, block.word_count, positions);
  } else {
    list_sparse_bits(block.words, block.word_count, positions);
  }
  for (Size i = 0; i < block.found; ++i) {
    if constexpr (Rank == kAnyShape) {
      Size rest = block.first + positions[i];
      for (int axis = mask.rank - 1; axis >= 0; --axis) {
        out[i * mask.rank + axis] = rest % mask.shape[axis];
        rest /= mask.shape[axis];
      }
    } else {
      std::uint32_t rest = static_cast<std::uint32_t>(block.first) + positions[i];
      for (int axis = Rank - 1; axis > 0; --axis) {
        const std::uint32_t quotient = divisors[axis].quotient(rest);
        out[i * Rank + axis] = rest - quotient * divisors[axis].value;
        rest = quotient;
      }
      out[i * Rank] = rest;
    }
  }
}

}  // namespace

Where::Where(const ArrayView& mask, std::uint64_t value_bits) : mask_(mask) {
  const Size size = mask.size(), block_count = ceil_div(size, kBlockSize);
  const RowMajor elements(mask);
  bits_.reset(new Word[ceil_div(size, kWordBits)]);
  found_before_.resize(block_count + 1);
  const auto mark =
      with_constant<1, 2, 4, 8>(mask.item_size, [](auto Width) { return fastest<mark_block<Unsigned<Width()>>>(); });
  parallel_for(block_count, mask.bytes(), [&](Size begin, Size end) {
    for (Size block = begin; block < end; ++block) {
      const Size first = block * kBlockSize;
      found_before_[block + 1] = mark(elements.data() + first * mask.item_size, std::min(kBlockSize, size - first),
                                      value_bits, &bits_[block * kBlockWords]);
    }
  });
  std::partial_sum(found_before_.begin(), found_before_.end(), found_before_.begin());
}

void Where::write(std::int64_t* out) const {
  if (count() == 0 || mask_.rank == 0) return;
  const Size size = mask_.size(), word_count = ceil_div(size, kWordBits);
  const int unrolled_rank = mask_.rank <= kMaxUnrolledRank && size < Divisor::kLimit ? mask_.rank : kAnyShape;
  Divisor divisors[kMaxUnrolledRank];
  for (int axis = 1; axis < unrolled_rank; ++axis) divisors[axis] = Divisor::of(mask_.shape[axis]);
  const auto write = with_constant<1, 2, 3, 4, 5, kMaxUnrolledRank, kAnyShape>(
      unrolled_rank, [](auto Rank) { return fastest<write_block<Rank()>>(); });
  const Size bytes = size + count() * mask_.rank * Size{sizeof *out};
  parallel_for(ceil_div(size, kBlockSize), bytes, [&](Size begin, Size end) {
    for (Size block = begin; block < end; ++block) {
      const Size found = found_before_[block + 1] - found_before_[block], first_word = block * kBlockWords;
      if (found == 0) continue;
      write({&bits_[first_word], std::min(kBlockWords, word_count - first_word), found, block * kBlockSize}, mask_,
            divisors, out + found_before_[block] * mask_.rank);
    }
  });
}

}  // namespace toco
