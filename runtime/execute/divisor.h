// Division by a size that is known only at launch, as a multiplication.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace graphc {

// As a kernel takes it: n / d == __umulhi(2 * n, multiplier) >> shift, for 0 <= n < 2^31.
struct Divisor {
  uint32_t multiplier;
  uint32_t shift;
};

// An empty tensor can make `value` 0. Nothing is divided by it then.
inline Divisor divisor_for(int32_t value) {
  const auto divisor = static_cast<uint32_t>(std::max(value, 1));
  const auto shift = static_cast<uint32_t>(std::bit_width(divisor - 1));
  return {static_cast<uint32_t>((uint64_t{1} << (31 + shift)) / divisor + 1), shift};
}

}  // namespace graphc
