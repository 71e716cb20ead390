// Declares a program's inputs, weights and states, and binds the symbols of their shapes.
#pragma once

#include <string>
#include <vector>

#include "ir/import/fx/interpreter.h"
#include "ir/import/fx/survey.h"

namespace graphc::fx {

struct DeclaredTensor {
  const ProgramInput* input;
  TensorId tensor;
  std::string state;  // its name as a state, if it is one
};

struct DeclaredInputs {
  Bindings values;
  std::vector<DeclaredTensor> tensors;
};

DeclaredInputs declare_inputs(ImportContext& context, Memory& memory, Symbols& symbols,
                              const Program& program, const Survey& survey);

}  // namespace graphc::fx
