// Solves the model's symbols from the shapes of its inputs, and explains a shape that does not fit.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"

namespace graphc {

struct GivenShape {
  const manifest::TensorSpec* spec;
  std::span<const int64_t> shape;
};

// Throws InputError, naming the input, for a wrong rank or size or a symbol outside its range.
SizeBindings bind_symbols(std::span<const GivenShape> inputs);

// Throws InputError, with the values of its symbols, if the check fails.
void enforce(const manifest::Require& require, const SizeBindings& bindings);

// Such as "f32[n, 4]".
std::string type_string(const manifest::TensorSpec& spec);

// Such as " (batch = 2, seq = 7)". Empty for a constant.
std::string describe_symbols(Size size, const SizeBindings& bindings);

}  // namespace graphc
