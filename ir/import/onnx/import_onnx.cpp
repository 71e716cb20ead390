#include "ir/import/onnx/import_onnx.h"

#include <unordered_map>

#include "core/support/error.h"
#include "ir/import/onnx/expansion.h"
#include "ir/import/onnx/graph_walker.h"
#include "ir/import/onnx/merged_model.h"

namespace graphc {
namespace onnx {
namespace {

// Before this IR version every initializer had to be listed as an input, so none is meant as one.
constexpr int kFirstVersionWithDefaults = 4;

// Exporters write these for any unknown size, without meaning that two such sizes are equal.
bool is_placeholder(std::string_view name) {
  return name == "?" || name == "*" || name == "-1" || name == "None";
}

std::optional<std::vector<DeclaredSize>> declared_shape(const ValueInfo& info,
                                                        const UntiedNames& untied) {
  if (!info.shape) return std::nullopt;
  std::vector<DeclaredSize> shape;
  for (const Dimension& dimension : *info.shape) {
    DeclaredSize& size = shape.emplace_back();
    if (dimension.size) size.size = *dimension.size;
    if (is_placeholder(dimension.name)) continue;
    const auto own = untied.find({info.name, shape.size() - 1});
    size.name = own != untied.end() ? own->second : dimension.name;
  }
  return shape;
}

DType boundary_type(std::string_view role, const ValueInfo& info) {
  try {
    if (!info.is_tensor) throw InputError("only tensors can enter or leave a compiled model");
    const ElementType& type = element_type(info.element_type);
    if (type.is_narrow()) {
      throw InputError("{} is supported only inside a model; cast it there", type.name);
    }
    return type.dtype;
  } catch (Error& error) {
    error.add_context(fmt::format("{} '{}'", role, info.name));
    throw;
  }
}

// One item for each of the graph's inputs; it is empty for one that is only a weight.
Items declare_inputs(ImportContext& context, const Model& model, TensorLoader& tensors) {
  std::unordered_map<std::string_view, const StoredTensor*> initializers;
  for (const StoredTensor& tensor : model.graph.initializers) initializers[tensor.name] = &tensor;
  const UntiedNames untied = untie_dummy_inputs(model.graph);
  const auto is_weight = [&](const ValueInfo& info) {
    const auto found = initializers.find(info.name);
    return found != initializers.end() && (model.ir_version < kFirstVersionWithDefaults ||
                                           element_type(found->second->element_type).is_narrow());
  };
  for (const ValueInfo& info : model.graph.inputs) {
    if (info.shape && !is_weight(info)) {
      context.declare_input(std::string(info.name), *declared_shape(info, untied));
    }
  }
  Items arguments;
  for (const ValueInfo& info : model.graph.inputs) {
    Item& argument = arguments.emplace_back();
    if (is_weight(info)) continue;
    auto shape = declared_shape(info, untied);
    std::optional<Tensor> fallback;
    if (const auto found = initializers.find(info.name); found != initializers.end()) {
      fallback = tensors.load(*found->second);
      if (!shape) shape.emplace(fallback->shape().size());
    }
    const DType dtype = boundary_type("input", info);
    argument = context.input(std::string(info.name), dtype, shape, std::move(fallback));
  }
  return arguments;
}

void import_model(ImportContext& context, const std::filesystem::path& path) {
  const Model model = read_model(path);
  check_expansion(model);
  TensorLoader tensors(path, model.storage);
  GraphWalker walker(context, model, tensors);
  walker.survey();
  for (const ValueInfo& info : model.graph.outputs) {
    if (!info.is_tensor || info.element_type != 0) boundary_type("output", info);
  }
  const Items results = walker.run_main(declare_inputs(context, model, tensors));
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string name(model.graph.outputs[i].name);
    if (!results[i].tensor) throw InputError("output '{}' is not a tensor", name);
    context.output(name, results[i].tensor);
  }
}

}  // namespace
}  // namespace onnx

void import_onnx(ImportContext& context, const std::filesystem::path& path) {
  onnx::import_model(context, path);
}

}  // namespace graphc
