// Stores each matmul's weight in the layout that its kernel reads fastest. The matmul then takes a
// view of it, so the graph means what it did.
//
// For a GPU that is [columns, depth], which tensor cores load as it is, and in which each column is
// one stream. For the host it is panels, [columns / 16, depth, 16], padded with zeros: each step
// along the depth reads the next cache line.
#pragma once

#include "ir/builder/builder.h"

namespace graphc {

inline constexpr int64_t kPanelWidth = 16;

FunctionRef pack_weights(const Function& function);

// Whether the value is a view that reads f32 matrices from panels.
bool is_view_of_panels(Value matrices);

}  // namespace graphc
