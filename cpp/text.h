// Wording shared by error messages.
#pragma once

#include <string>

#include "array_view.h"

namespace toco {

template <typename Integer>
std::string list_text(const Integer* values, Size count) {
  std::string text = "[";
  for (Size i = 0; i < count; ++i) text += (i ? ", " : "") + std::to_string(values[i]);
  return text + "]";
}

}  // namespace toco
