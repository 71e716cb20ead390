// The tensors of a run as the command line gives them: in files, or made up from a seed.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"
#include "core/tensor/tensor.h"

namespace graphc {

// Each argument is a file of named tensors, NAME=FILE for a file of one tensor, or just such a file
// if the model needs only one input.
std::vector<NamedTensor> read_inputs(std::span<const std::string> arguments,
                                     std::span<const manifest::TensorSpec> inputs);
// The file that one such argument names.
std::filesystem::path file_of_input(const std::string& argument,
                                    std::span<const manifest::TensorSpec> inputs);

// NumPy's own types are seldom the model's. This turns f64 into f32, and i32 and i64 into each
// other, and says whether it did. Throws InputError for a value outside the new type's range.
bool convert_for_input(NamedTensor& given, std::span<const manifest::TensorSpec> inputs);

// The same on every machine, for the inputs that have no default. Floats are in [-1, 1). Integers
// are 0 or 1, which are valid as indices and as masks. Free sizes are small.
std::vector<NamedTensor> random_inputs(std::span<const manifest::TensorSpec> inputs);

// A file that holds every one of `states`.
std::vector<NamedTensor> read_states(const std::filesystem::path& path,
                                     std::span<const manifest::TensorSpec> states);

// One tensor for each of `names`: by name if the file has them all, and otherwise by position.
std::vector<Tensor> read_expected(const std::filesystem::path& path,
                                  std::span<const std::string> names);

}  // namespace graphc
