// What the name of a Python function or method stands for, and what a call of it may do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/import/fx/python/builtins.h"
#include "ir/import/fx/python/library.h"
#include "ir/import/fx/python/overloads.h"

namespace graphc::fx::python {

// A definition comes first, and the overloads serve the calls that do not fit it.
struct Callee {
  const Builtin* builtin = nullptr;
  const Definition* definition = nullptr;
  std::vector<Overload> overloads;

  bool is_known() const { return builtin || definition || !overloads.empty(); }
};

Callee find_callee(const std::string& target);

// The arguments in the order of the definition's parameters. Nothing if they do not fit it and the
// callee has overloads; otherwise that throws InputError.
std::optional<List> bind_to_definition(const Callee& callee, const Arguments& arguments);
// Whether such arguments have an `inplace` that is true.
bool asks_in_place(const Definition& definition, const List& bound);
// Takes the tensor that `out=` names off the arguments. None if there is none.
Object take_out_argument(Arguments& arguments);

// Known before any argument is, so it errs towards more.
struct Effects {
  List written;  // the arguments that the call may write to
  List aliased;  // those that its result may share memory with
  bool draws = false;
};

// Nothing if graphc does not know the node's target.
std::optional<Effects> effects_of(const Node& node);

}  // namespace graphc::fx::python
