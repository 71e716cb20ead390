#include "ir/import/fx/object.h"

#include <array>

namespace graphc::fx {

Object::Object() = default;
Object::Object(Size integer) : content_(integer) {}
Object::Object(Condition condition) : content_(condition) {}
Object::Object(double number) : content_(std::in_place_type<double>, number) {}
Object::Object(SymbolicFloat number) : content_(number) {}
Object::Object(std::string text) : content_(std::move(text)) {}
Object::Object(DType dtype) : content_(dtype) {}
Object::Object(List items) : content_(std::move(items)) {}
Object::Object(Name name) : content_(std::move(name)) {}
Object::Object(const Graph* graph) : content_(graph) {}
Object::Object(TensorId tensor) : content_(tensor) {}
Object::Object(Value tensor) {
  if (tensor) content_ = tensor;
}
Object::Object(const std::vector<Value>& tensors) : Object(List(tensors.begin(), tensors.end())) {}
Object::Object(Complex tensor) : content_(tensor) {}
Object::Object(ComplexNumber number) : content_(number) {}
Object::Object(ComplexType dtype) : content_(dtype) {}
Object::Object(Unusable unusable) : content_(std::move(unusable)) {}

Object::Object(const Object& other) = default;
Object::Object(Object&& other) noexcept = default;
Object& Object::operator=(const Object& other) = default;
Object& Object::operator=(Object&& other) noexcept = default;
Object::~Object() = default;

InputError Unusable::refusal() const {
  return way_out.empty() ? InputError("{}", reason) : InputError("{}; {}", reason, way_out);
}

std::optional<Size> Object::integer() const {
  if (const auto* size = get<Size>()) return *size;
  if (const auto* condition = get<Condition>()) return condition->value;
  return std::nullopt;
}

std::optional<double> Object::constant() const {
  if (const auto* number = get<double>()) return *number;
  const std::optional<Size> size = integer();
  if (size && size->is_constant()) return static_cast<double>(size->value());
  return std::nullopt;
}

std::string_view Object::kind() const {
  static constexpr std::array<std::string_view, std::variant_size_v<decltype(content_)>> kKinds = {
      "None",      "an int",   "a bool",           "a float",          "a symbolic float",
      "a string",  "a dtype",  "a list",           "a name",           "a subgraph",
      "a tensor",  "a tensor", "a complex tensor", "a complex number", "a complex dtype",
      "an object",
  };
  return kKinds[content_.index()];
}

List flatten(const Object& object) {
  List leaves;
  std::vector<const Object*> pending = {&object};
  while (!pending.empty()) {
    const Object* next = pending.back();
    pending.pop_back();
    if (const auto* items = next->get<List>()) {
      for (auto item = items->rbegin(); item != items->rend(); ++item) pending.push_back(&*item);
    } else {
      leaves.push_back(*next);
    }
  }
  return leaves;
}

}  // namespace graphc::fx
