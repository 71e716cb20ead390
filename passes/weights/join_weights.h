// Joins the weights of several projections into one, whatever their encoding.
#pragma once

#include <span>

#include "ir/builder/builder.h"

namespace graphc {

// Whether a matmul's right operand is a matrix that is stored, or decoded from what is.
bool is_joinable(Value weight);
// Whether two such are encoded alike.
bool can_join(Value first, Value second);

enum class Joining : uint8_t { kSideBySide, kAlternating };
// The weights belong to another function than the builder's.
Value join_weights(Builder& builder, std::span<const Value> weights, Joining joining);

}  // namespace graphc
