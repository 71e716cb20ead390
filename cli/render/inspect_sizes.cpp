// `inspect DIR --dim ... --shape ...`: values for the symbols of a compiled model.
#include <algorithm>

#include "cli/render/inspection.h"
#include "core/size/binding.h"
#include "core/support/error.h"
#include "ir/import/option_syntax.h"

namespace graphc::cli {
namespace {

void bind_dim(const manifest::Manifest& manifest, const DimOption& dim, SizeBindings& sizes) {
  if (dim.range.min != dim.range.max) {
    throw InputError("--dim {}: an artifact's ranges are settled, so give one size", dim.text);
  }
  std::vector<std::string> names;
  for (const manifest::TensorSpec& input : given_tensors(manifest)) {
    for (const Size size : input.shape) {
      for (const Size symbol : size.symbols()) {
        if (symbol.name() == dim.name) return bind_symbol(symbol, dim.range.min, dim.name, sizes);
        if (std::count(names.begin(), names.end(), symbol.name()) == 0)
          names.push_back(symbol.name());
      }
    }
  }
  throw InputError("--dim {}: the artifact has no such dimension{}", dim.text,
                   names.empty() ? "" : ", only " + list_names(names));
}

void bind_shape(const manifest::Manifest& manifest, const ShapeOption& shape, SizeBindings& sizes) {
  const auto input = std::find_if(manifest.inputs.begin(), manifest.inputs.end(),
                                  [&](const auto& spec) { return spec.name == shape.input; });
  if (input == manifest.inputs.end()) {
    throw InputError("--shape {}: the artifact has no such input", shape.text);
  }
  bool fits = input->shape.size() == shape.sizes.size();
  for (size_t axis = 0; fits && axis < shape.sizes.size(); ++axis) {
    const std::optional<int64_t> given = parse_count(shape.sizes[axis]);
    if (given) solve_for_symbol(input->shape[axis], *given, sizes);
    const Size bound = input->shape[axis].substitute({sizes.begin(), sizes.end()});
    fits = given && bound.constant().value_or(*given) == *given;
  }
  if (!fits) {
    throw InputError("--shape {}: give numbers that fit {}", shape.text, to_string(input->shape));
  }
}

}  // namespace

std::vector<manifest::TensorSpec> given_tensors(const manifest::Manifest& manifest) {
  std::vector<manifest::TensorSpec> tensors = manifest.inputs;
  tensors.insert(tensors.end(), manifest.states.begin(), manifest.states.end());
  return tensors;
}

SizeBindings bind_sizes(const manifest::Manifest& manifest, const std::vector<std::string>& dims,
                        const std::vector<std::string>& shapes) {
  SizeBindings sizes;
  for (const std::string& dim : dims) bind_dim(manifest, parse_dim_option(dim), sizes);
  for (const std::string& shape : shapes) bind_shape(manifest, parse_shape_option(shape), sizes);
  return sizes;
}

}  // namespace graphc::cli
