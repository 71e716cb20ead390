#include "ir/import/onnx/attribute_json.h"

#include <nlohmann/json.hpp>

namespace graphc::onnx {
namespace {

using Json = nlohmann::json;

struct ToJson {
  TensorLoader& tensors;

  Json operator()(std::monostate) const { return nullptr; }
  Json operator()(const std::shared_ptr<Graph>&) const { return nullptr; }
  Json operator()(const std::shared_ptr<StoredTensor>& stored) const {
    const Tensor tensor = tensors.load(*stored);
    Json elements = Json::array();
    for (int64_t i = 0; i < tensor.element_count(); ++i) {
      const Scalar element = tensor.at(i);
      elements.push_back(is_float(tensor.dtype()) ? Json(element.as_double())
                                                  : Json(element.as_int()));
    }
    return elements;
  }
  template <typename Plain>
  Json operator()(const Plain& value) const {
    return value;
  }
};

}  // namespace

std::string attributes_as_json(const BoundAttributes& attributes, TensorLoader& tensors) {
  Json object = Json::object();
  for (const auto& [name, attribute] : attributes) {
    object.emplace(std::string(name), std::visit(ToJson{tensors}, attribute->value));
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace graphc::onnx
