// Chooses among an operator's overloads as PyTorch's Python bindings do: by the number, the
// keywords and the kinds of the arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/import/fx/operators.h"

namespace graphc::fx::python {

using Arguments = std::vector<Argument>;

List values_of(const Arguments& arguments);
Arguments by_position(const List& values);

struct Overload {
  std::string target;  // such as "aten.max.dim"
  OperatorTable::Entry entry;
};

// Those of "aten.max", or of "aten.add_".
std::vector<Overload> overloads_of(const std::string& name);

// Operator::bind, with Python's other names for keywords, such as `input` and `axis`.
List bind(const Operator& op, const Arguments& arguments);
// The same, or nothing if it would throw.
std::optional<List> try_bind(const Operator& op, const Arguments& arguments);

struct Choice {
  const Overload* overload;
  List arguments;  // one for each parameter
};

// Sizes may be spread out, as in x.view(2, 3). A Name fits any parameter. Throws InputError if no
// overload fits.
Choice choose(const std::vector<Overload>& overloads, const Arguments& arguments);

}  // namespace graphc::fx::python
