// Brings Python's syntax down to the four things that a node holds: literals, names, lists and
// calls of named functions.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ir/import/fx/program.h"
#include "ir/import/fx/text/python_syntax.h"

namespace graphc::fx::python {

// `x.relu()` calls torch.Tensor.relu with x first.
inline constexpr std::string_view kMethod = "torch.Tensor.";
// (x, subscripts..., value). Like operator.getitem, it has a tuple's subscripts one by one.
inline constexpr std::string_view kSetItem = "operator.setitem";
// No subscript is a string, so `...` is this one, and a slice is [kSlice, start, stop, step].
inline constexpr std::string_view kEllipsis = "...";
inline constexpr std::string_view kSlice = "slice";

// `is_variable` tells `x.sum` from `torch.sum`.
void to_plain_calls(Expression& expression,
                    const std::function<bool(const std::string&)>& is_variable);

// What a dump's name for a function stands for: "math_sqrt" is "math.sqrt".
std::string target_of(std::string_view callee);

// Makes a plain call of its subgraph of a node that only matters to training, such as an activation
// checkpoint or a custom autograd function. Gives the position of the result in what the subgraph
// returns, if it returns more.
std::optional<int> unwrap_subgraph_call(Node& node);

}  // namespace graphc::fx::python
