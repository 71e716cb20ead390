// Runs the operators that were written for real tensors on complex ones.
#pragma once

#include <optional>
#include <string_view>

#include "ir/import/fx/operators.h"

namespace graphc::fx {

bool involves_complex(const List& arguments);

// Throws InputError for an operator that graphc has for real tensors only. For an in-place form it
// gives the new value.
Object lower_on_complex(std::string_view target, const Operator& op, Call& call);
// Stores that value in the first argument, or for a view rebinds it.
Object store_in_place(const Operator& op, Call& call, const Object& result);

// In functions.cpp: the elementwise operators that mix the two parts. None for any other name.
std::optional<Object> lower_complex_function(std::string_view name, Call& call);

}  // namespace graphc::fx
