// Combines hashes for in-memory tables. Nothing stored may depend on these values.
#pragma once

#include <cstddef>
#include <functional>

namespace graphc {

template <typename... Values>
size_t hash_combine(size_t seed, const Values&... values) {
  ((seed = (seed ^ std::hash<Values>{}(values)) * 0x9e3779b97f4a7c15u, seed ^= seed >> 29), ...);
  return seed;
}

}  // namespace graphc
