#include "cli/commands/run_files.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <unordered_set>
#include <utility>

#include "core/support/error.h"
#include "core/tensor/half.h"
#include "core/tensor/tensor_files.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

template <typename List>
auto find_named(const List& list, std::string_view name) {
  return std::find_if(list.begin(), list.end(), [&](const auto& at) { return at.name == name; });
}

// NumPy has no bf16, so its files carry such tensors as f32.
void restore_bfloat(NamedTensor& named, std::span<const TensorSpec> specs) {
  const auto spec = find_named(specs, named.name);
  const Tensor& wide = named.tensor;
  if (spec == specs.end() || spec->dtype != DType::kBF16 || wide.dtype() != DType::kF32) return;
  Tensor narrow = Tensor::zeros(DType::kBF16, wide.shape());
  std::transform(wide.data<float>(), wide.data<float>() + wide.element_count(),
                 narrow.mutable_data<uint16_t>(), float_to_bfloat);
  named.tensor = std::move(narrow);
}

template <typename To>
bool fits(double value) {
  return !std::isfinite(value) || std::abs(value) <= std::numeric_limits<To>::max();
}

template <typename To>
bool fits(std::integral auto value) {
  return std::in_range<To>(value);
}

template <typename From, typename To>
void convert(NamedTensor& given, DType dtype) {
  Tensor converted = Tensor::zeros(dtype, given.tensor.shape());
  const auto* values = given.tensor.data<From>();
  std::transform(
      values, values + converted.element_count(), converted.mutable_data<To>(), [&](From value) {
        if (fits<To>(value)) return static_cast<To>(value);
        throw InputError("input '{}' is {} and holds {}, which the model's {} cannot", given.name,
                         given.tensor.type_string(), value, to_string(dtype));
      });
  given.tensor = std::move(converted);
}

const std::string& only_input(const std::string& path, std::span<const TensorSpec> inputs) {
  const auto is_needed = [&](const TensorSpec& spec) {
    return spec.initial.empty() || inputs.size() == 1;
  };
  if (std::count_if(inputs.begin(), inputs.end(), is_needed) != 1) {
    throw InputError("{0} does not say which input it is; give it as NAME={0}", path);
  }
  return std::find_if(inputs.begin(), inputs.end(), is_needed)->name;
}

// Names and paths may both hold '=', so a known name decides first, and then an existing file.
size_t find_separator(const std::string& argument, std::span<const TensorSpec> inputs) {
  for (const TensorSpec& spec : inputs) {
    if (argument.starts_with(spec.name + "=")) return spec.name.size();
  }
  std::error_code ignored;
  return std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
}

std::vector<NamedTensor> read_argument(const std::string& argument,
                                       std::span<const TensorSpec> inputs) {
  const size_t separator = find_separator(argument, inputs);
  if (separator == std::string::npos) {
    std::vector<NamedTensor> tensors = read_tensors(argument);
    if (tensors.size() == 1 && tensors[0].name.empty()) {
      tensors[0].name = only_input(argument, inputs);
    }
    return tensors;
  }
  const std::string path = argument.substr(separator + 1);
  std::vector<NamedTensor> tensors = read_tensors(path);
  if (tensors.size() != 1) {
    throw InputError("NAME=FILE takes a file of one tensor, but {} holds {}", path, tensors.size());
  }
  tensors[0].name = argument.substr(0, separator);
  return tensors;
}

// A batch of one; images large enough to survive a few strides; short sequences.
int64_t usual_size(size_t axis, size_t rank) {
  if (axis == 0 && rank > 1) return 1;
  return rank >= 4 ? 32 : 8;
}

SizeBindings choose_sizes(std::span<const TensorSpec> inputs) {
  SizeBindings bindings;
  for (const TensorSpec& spec : inputs) {
    for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
      for (const Size symbol : spec.shape[axis].symbols()) {
        const Range range = symbol.range();
        bindings.emplace(symbol,
                         std::clamp(usual_size(axis, spec.shape.size()), range.min, range.max));
      }
    }
  }
  return bindings;
}

}  // namespace

std::vector<NamedTensor> read_inputs(std::span<const std::string> arguments,
                                     std::span<const TensorSpec> inputs) {
  std::vector<NamedTensor> tensors;
  std::unordered_set<std::string> names;
  for (const std::string& argument : arguments) {
    for (NamedTensor& named : read_argument(argument, inputs)) {
      if (!names.insert(named.name).second) {
        throw InputError("the input '{}' is given twice", named.name);
      }
      restore_bfloat(named, inputs);
      tensors.push_back(std::move(named));
    }
  }
  return tensors;
}

std::filesystem::path file_of_input(const std::string& argument,
                                    std::span<const TensorSpec> inputs) {
  const size_t separator = find_separator(argument, inputs);
  return separator == std::string::npos ? argument : argument.substr(separator + 1);
}

bool convert_for_input(NamedTensor& given, std::span<const TensorSpec> inputs) {
  const auto spec = find_named(inputs, given.name);
  if (spec == inputs.end()) return false;
  const std::pair types(given.tensor.dtype(), spec->dtype);
  if (types == std::pair(DType::kF64, DType::kF32)) {
    convert<double, float>(given, spec->dtype);
  } else if (types == std::pair(DType::kI32, DType::kI64)) {
    convert<int32_t, int64_t>(given, spec->dtype);
  } else if (types == std::pair(DType::kI64, DType::kI32)) {
    convert<int64_t, int32_t>(given, spec->dtype);
  } else {
    return false;
  }
  return true;
}

std::vector<NamedTensor> random_inputs(std::span<const TensorSpec> inputs) {
  const SizeBindings bindings = choose_sizes(inputs);
  // The engine's output is fixed by the standard; that of the distributions is not.
  std::mt19937 engine;
  std::vector<NamedTensor> tensors;
  for (const TensorSpec& spec : inputs) {
    if (!spec.initial.empty()) continue;
    Tensor tensor = Tensor::zeros(spec.dtype, evaluate(spec.shape, bindings));
    for (int64_t position = 0; position < tensor.element_count(); ++position) {
      const double unit = static_cast<double>(engine()) * 0x1p-32;
      tensor.set(position, is_float(spec.dtype) ? Scalar::from_double(spec.dtype, 2 * unit - 1)
                                                : Scalar::from_int(spec.dtype, unit < 0.5 ? 0 : 1));
    }
    tensors.push_back({spec.name, std::move(tensor)});
  }
  return tensors;
}

std::vector<NamedTensor> read_states(const std::filesystem::path& path,
                                     std::span<const TensorSpec> states) {
  std::vector<NamedTensor> tensors = read_tensors(path);
  if (tensors.size() == 1 && states.size() == 1 && tensors[0].name.empty()) {
    tensors[0].name = states[0].name;
  }
  for (const TensorSpec& spec : states) {
    if (find_named(tensors, spec.name) != tensors.end()) continue;
    throw InputError("{} has no state '{}', so it may belong to another model", path.string(),
                     spec.name);
  }
  for (NamedTensor& named : tensors) restore_bfloat(named, states);
  return tensors;
}

std::vector<Tensor> read_expected(const std::filesystem::path& path,
                                  std::span<const std::string> names) {
  const std::vector<NamedTensor> tensors = read_tensors(path);
  std::vector<Tensor> expected;
  for (const std::string& name : names) {
    const auto found = find_named(tensors, name);
    if (found != tensors.end()) expected.push_back(found->tensor);
  }
  if (expected.size() == names.size()) return expected;
  if (tensors.size() != names.size()) {
    throw InputError("{} holds {} tensors, but the model has {} outputs", path.string(),
                     tensors.size(), names.size());
  }
  expected.clear();
  for (const NamedTensor& named : tensors) expected.push_back(named.tensor);
  return expected;
}

}  // namespace graphc
