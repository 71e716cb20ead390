// Random numbers as a hash of a key and each element's position. A draw is an ordinary pure
// expression, so fusion may recompute it, and no pass needs to know about randomness.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

struct RandomKey {
  Value state;          // a u64 scalar that differs in each run, and in each turn of a loop
  uint64_t stream = 0;  // differs for each node that must draw independently
};

// In [0, 1).
Value random_uniform(Builder& b, const RandomKey& key, const Shape& shape, DType dtype);
// With mean 0 and deviation 1.
Value random_normal(Builder& b, const RandomKey& key, const Shape& shape, DType dtype);

// Scrambles u64 values, one to one.
Value mix_bits(Builder& b, Value x);

}  // namespace graphc::ops
