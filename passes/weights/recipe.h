// Work on weights that waits until the artifact is written.
#pragma once

#include <vector>

#include "core/tensor/tensor.h"
#include "ir/rewrite.h"

namespace graphc {

// The value of a node whose sizes are fixed. It is deferred if the operator is a cheap one.
Tensor evaluate_later(const Node& node, std::vector<Tensor> operands);

// Whether a few cheap nodes of fixed sizes make the value from constants.
bool is_made_of_constants(Value value);
// The data of such a value.
attr::Constant constant_of(Value work_on_weights);
// A constant with that data, which later views then do not undo.
Value stored(Builder& builder, Value work_on_weights);
// The same if the value is made of constants, and else the value itself.
Value folded(Builder& builder, Value value);

// Whether the node is a view or an index tensor that no run-time size has a say in.
bool has_fixed_map(const Node& node);

// A constant, or a view of one whose sizes are fixed.
bool is_weight(Value value);
// The same, and nothing else reads it, so that a changed copy takes its place.
bool is_own_weight(const Rewriter& rewriter, Value value);
// Whether a [depth, columns] weight is a view in which each column lies in one piece.
bool is_depth_major(Value weight);
// For work on weights that a rewriter has not reached yet.
Value copy_weight(Builder& builder, Value weight);

}  // namespace graphc
