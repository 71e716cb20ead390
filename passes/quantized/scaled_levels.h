// Recognizes a quantized tensor by its arithmetic, (levels - zero point) * scale, with casts and
// views anywhere. Every importer's operators come down to that, and so does a model that spells it
// out by hand.
#pragma once

#include <optional>

#include "passes/analysis/placed.h"

namespace graphc {

struct ScaledLevels {
  Placed levels;  // integers of up to 16 bits, or an `unpack` of small floats
  std::optional<Placed> zero;
  std::optional<Placed> scale;
  Origins origins;  // of the arithmetic

  bool has_small_floats() const { return is_float(levels.source.dtype()); }
  // Whether the scale or the zero point does.
  bool varies_along(int axis) const;
};

// Whether the function, or one that it calls, has any value that may be levels.
bool has_levels(const Function& function);

// The arithmetic must all be on `device`.
std::optional<ScaledLevels> as_scaled_levels(Value value, Device device);

// Whether it is known when compiling, and repeats no element of its source.
bool is_stored_once(const Placed& levels);

// The numbers of a value that is made of constants.
std::vector<double> numbers_of(Value value);

}  // namespace graphc
