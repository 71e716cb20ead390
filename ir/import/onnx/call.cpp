#include "ir/import/onnx/call.h"

#include "core/error.h"

namespace graphc::onnx {

Value Item::as_tensor() const {
  if (tensor) return tensor;
  throw InputError("a tensor is needed, not {}", sequence ? "a sequence" : "an empty optional");
}

const Item& Call::item(size_t i) const {
  static const Item omitted;
  return i < inputs_.size() ? inputs_[i] : omitted;
}

Value Call::input(size_t i) const {
  if (item(i).is_empty()) throw InputError("input {} is missing", i);
  return item(i).as_tensor();
}

Value Call::optional(size_t i) const {
  return item(i).is_empty() ? Value{} : input(i);
}

std::vector<Value> Call::inputs(size_t first) const {
  std::vector<Value> values = {input(first)};
  for (size_t i = first + 1; i < inputs_.size(); ++i) values.push_back(input(i));
  return values;
}

const ElementType& Call::input_type(size_t i) const {
  return item(i).narrow ? *item(i).narrow : element_type(input(i).dtype());
}

Shape Call::sizes(size_t i, Range range) const {
  return b_.read_sizes(input(i), range);
}

Size Call::size(size_t i, Range range) const {
  Value scalar = b_.reshape(input(i), {});
  if (is_float(scalar.dtype())) scalar = b_.cast(scalar, DType::kI64);
  return b_.read_sizes(scalar, range).front();
}

std::optional<Shape> Call::list(std::string_view name, size_t i, Range range) const {
  if (optional(i)) return sizes(i, range);
  if (find(name)) return shape(name);
  return std::nullopt;
}

const Attribute* Call::find(std::string_view name) const {
  for (const auto& [bound_name, attribute] : bound_) {
    if (bound_name == name) return attribute;
  }
  return nullptr;
}

template <typename T>
T Call::get(std::string_view name, std::optional<T> fallback) const {
  const Attribute* attribute = find(name);
  if (!attribute && fallback) return *fallback;
  if (!attribute) throw InputError("attribute '{}' is missing", name);
  if (const T* value = std::get_if<T>(&attribute->value)) return *value;
  throw InputError("attribute '{}' has the wrong type", name);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return get(name, fallback);
}

double Call::real(std::string_view name, std::optional<double> fallback) const {
  return get(name, fallback);
}

std::optional<double> Call::optional_real(std::string_view name) const {
  return find(name) ? std::optional(real(name)) : std::nullopt;
}

std::string_view Call::text(std::string_view name, std::optional<std::string_view> fallback) const {
  return get(name, fallback);
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  return get(name, std::optional(std::vector<int64_t>()));
}

Shape Call::shape(std::string_view name) const {
  const std::vector<int64_t> values = integers(name);
  return {values.begin(), values.end()};
}

std::vector<double> Call::reals(std::string_view name) const {
  return get(name, std::optional(std::vector<double>()));
}

Names Call::texts(std::string_view name) const {
  return get(name, std::optional(Names()));
}

Item Call::tensor(std::string_view name) const {
  return walker_.constant(*get<std::shared_ptr<StoredTensor>>(name, {}), node_.name);
}

const Graph& Call::graph(std::string_view name) const {
  return *get<std::shared_ptr<Graph>>(name, {});
}

DType Call::dtype(std::string_view name, DType fallback) const {
  const int64_t code = integer(name, 0);
  return code == 0 ? fallback : element_type(code).dtype;
}

void Call::refuse_input(size_t i, std::string_view name) const {
  if (optional(i)) throw InputError("input '{}' is not supported; export without it", name);
}

void Call::refuse_flag(std::string_view name) const {
  if (flag(name)) throw InputError("attribute '{}' is not supported; export without it", name);
}

void Call::refuse_value(std::string_view name, std::string_view value) {
  throw InputError("attribute '{}' cannot be '{}'", name, value);
}

}  // namespace graphc::onnx
