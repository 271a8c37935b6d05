// Packs scattered runs of bytes side by side: the inner loop of gathers and of copies that no vector tile fits.
#pragma once

#include "array_view.h"

namespace toco {

// Copies `width` bytes from each `source + offsets[i]` to `out + i * width`.
using Collect = void (*)(const Byte* source, const Size* offsets, Size count, Size width, Byte* out);

Collect collector_for(Size width);

}  // namespace toco
