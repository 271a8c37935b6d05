// Splits a loop among threads when it is long enough to repay waking them.
#pragma once

#include "array_view.h"

namespace toco {

// The processors this process may use, at most 8, unless TOCO_PY_KERNEL_THREADS says otherwise.
int thread_count();

using RangeFunction = void (*)(const void* context, Size begin, Size end);
void run_on_pool(Size count, Size bytes, RangeFunction function, const void* context);

constexpr Size kParallelBytes = 256 << 10;

// Calls `body(begin, end)`, which must not throw, on ranges that cover [0, count) once.
// `bytes` estimates the memory traffic of the whole loop.
template <typename Body>
void parallel_for(Size count, Size bytes, const Body& body) {
  if (bytes < kParallelBytes || count < 2) return body(0, count);
  run_on_pool(
      count, bytes, [](const void* context, Size begin, Size end) { (*static_cast<const Body*>(context))(begin, end); },
      &body);
}

}  // namespace toco
