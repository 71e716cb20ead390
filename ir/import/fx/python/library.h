// The functions that PyTorch writes in Python, or whose arguments are not their operator's. Each is
// defined, in a small part of Python, by the ATen operators that it comes down to.
//
// A body is lines of `NAME = VALUE`, `return VALUE` and `if TEST: ` followed by either. Tests are
// decided when compiling, and a symbolic size is no `int`. `@view`, `@random` and `@statistics`
// give a function the traits kView, kRandom and kUpdatesStatistics. A true `inplace` argument
// writes the result to the first one. Keywords that only place a tensor, such as `device`, need not
// be listed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/import/fx/operators.h"
#include "ir/import/fx/text/python_syntax.h"

namespace graphc::fx::python {

struct Statement {
  std::optional<Expression> test;
  std::string variable;  // none for `return`
  Expression value;
};

struct Definition {
  Operator signature;                   // has no lowering
  std::optional<size_t> rest_position;  // of `*args`
  std::vector<Statement> body;
};

// By a name such as "F.normalize", "torch.split" or "Tensor.to". Helpers start with "_".
const Definition* find_definition(const std::string& name);

extern const std::string_view kFunctionalSource;  // torch.nn.functional
extern const std::string_view kTorchSource;       // torch, and the methods of tensors

}  // namespace graphc::fx::python
