#pragma once

#include <cstdint>
#include <cstdlib>

namespace graphc {

// Going from `passing` towards `failing`, the last value that passes the test. Neither end is
// tested.
template <typename Test>
int64_t last_passing(int64_t passing, int64_t failing, const Test& test) {
  while (std::abs(failing - passing) > 1) {
    const int64_t middle = passing + (failing - passing) / 2;
    (test(middle) ? passing : failing) = middle;
  }
  return passing;
}

}  // namespace graphc
