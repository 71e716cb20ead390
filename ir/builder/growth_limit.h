// How far a loop may grow what it carries, if it has no trip count that would end it.
#pragma once

#include <cstdint>

namespace graphc {

struct GrowthLimit {
  int64_t turns = 1'000'000;
  int64_t mebibytes = 1024;  // of all its values together

  bool operator==(const GrowthLimit&) const = default;
};

}  // namespace graphc
