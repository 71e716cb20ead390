// Python's operators and built-in functions on tensors, lists and other objects, and the calls that
// switch PyTorch's modes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "ir/import/fx/python/overloads.h"

namespace graphc::fx::python {

class Caller;

struct Builtin {
  // What it may do with its first argument.
  enum Use : uint8_t { kReads, kAliases, kWrites };

  Use use;
  // The last argument is Caller::call's `is_result`.
  std::function<Object(Caller&, const Arguments&, bool)> run;
};

const Builtin* find_builtin(const std::string& name);

}  // namespace graphc::fx::python
