// Works out from the formula of attention's scores which keys cannot count, so that the kernel need
// not read them.
//
// A key is hidden if its score is -inf whatever its product, or so low that it has no weight beside
// a key that is not: the lowest float, as a rule. Products and biases are taken to be less than
// half as large as such a mask.
#pragma once

#include <optional>
#include <vector>

#include "codegen/kernel/program.h"

namespace graphc::kernel {

// A key's number, as a sum of a size and of integers that the program computes for a query.
struct KeyBound {
  struct Term {
    VariableId variable;
    int sign;
  };
  Size size;
  std::vector<Term> terms;
};

// The keys at one end are hidden as far as all the bounds of any one list agree.
using HiddenEnd = std::vector<std::vector<KeyBound>>;

struct KeyMask {
  // The score's, but for a product of 0. `result` is at most `hidden_score` for a hidden key.
  Program program;
  VariableId result = kNone;
  float hidden_score = 0;

  HiddenEnd before;  // the keys below the bounds
  HiddenEnd after;   // those from the bounds on
  // Whether more may be hidden by what the formula loads for each key, such as a padding mask.
  bool is_loaded = false;
  // Unless every hidden score is -inf: a row with no score above this attends to them too.
  std::optional<float> least_seen_score;

  bool has_bounds() const { return !before.empty() || !after.empty(); }
};

KeyMask find_key_mask(const Program& score, VariableId logit, Size key);

// The variables that must be computed for `results`, in their order.
std::vector<VariableId> statements_behind(const Program& program, std::vector<VariableId> results);

// The index expressions in a variable's definition.
std::vector<Size> expressions_in(const Variable& variable);

}  // namespace graphc::kernel
