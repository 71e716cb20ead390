// Solves the model's symbols from the shapes of its inputs, and explains a shape that does not fit.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"

namespace graphc {

struct GivenShape {
  static constexpr int64_t kAnySize = -1;

  const manifest::TensorSpec* spec;
  std::span<const int64_t> shape;
  std::string_view role = "input";
};

// Throws InputError, naming the input, for a wrong rank or size or a symbol outside its range.
SizeBindings bind_symbols(std::span<const GivenShape> inputs);

// Throws InputError, with the values of its symbols, if the check fails.
void enforce(const manifest::Require& require, const SizeBindings& bindings);

// Binds the read's symbol to the value at `data`. Throws InputError if that is out of its range.
void bind_read(const manifest::ReadSize& read, const std::byte* data, SizeBindings& bindings);

// Such as "f32[n, 4]".
std::string type_string(const manifest::TensorSpec& spec);

// Such as " (batch = 2, seq = 7)". Empty for a constant.
std::string describe_symbols(Size size, const SizeBindings& bindings);

}  // namespace graphc
