#include "ir/import/onnx/call.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc::onnx {
namespace {

[[noreturn]] void refuse(const std::string& what) {
  throw InputError("{} is not supported; export the model without it", what);
}

// The first opsets' hint for sharing memory, and the names that ONNX leaves to tools' own notes.
bool is_annotation(std::string_view attribute) {
  return attribute == "consumed_inputs" || attribute.starts_with("__");
}

}  // namespace

Value Item::as_tensor() const {
  if (tensor) return tensor;
  throw InputError("a tensor is needed, not {}", sequence ? "a sequence" : "an empty optional");
}

const Items& Call::items() const {
  read_inputs_.assign(inputs_.size(), true);
  return inputs_;
}

const Item& Call::item(size_t i) const {
  static const Item omitted;
  if (i >= inputs_.size()) return omitted;
  read_inputs_[i] = true;
  return inputs_[i];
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
  if (has(name)) return shape(name);
  return std::nullopt;
}

bool Call::has(std::string_view name) const {
  return std::ranges::any_of(bound_, [&](const auto& entry) { return entry.first == name; });
}

const Attribute* Call::read(std::string_view name) const {
  for (size_t i = 0; i < bound_.size(); ++i) {
    if (bound_[i].first != name) continue;
    read_attributes_[i] = true;
    return bound_[i].second;
  }
  return nullptr;
}

template <typename T>
T Call::get(std::string_view name, std::optional<T> fallback) const {
  const Attribute* attribute = read(name);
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
  return has(name) ? std::optional(real(name)) : std::nullopt;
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

void Call::ignore(std::initializer_list<std::string_view> attributes) const {
  for (const std::string_view name : attributes) read(name);
}

void Call::refuse_input(size_t i, std::string_view name) const {
  if (optional(i)) refuse(fmt::format("input '{}'", name));
}

void Call::refuse_flag(std::string_view name) const {
  if (flag(name)) refuse(fmt::format("attribute '{}'", name));
}

void Call::refuse_unread() const {
  for (size_t i = 0; i < bound_.size(); ++i) {
    if (read_attributes_[i] || is_annotation(bound_[i].first)) continue;
    refuse(fmt::format("attribute '{}'", bound_[i].first));
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (read_inputs_[i] || inputs_[i].is_empty()) continue;
    refuse(fmt::format("input {} ('{}')", i, node_.inputs[i]));
  }
}

void Call::refuse_value(std::string_view name, std::string_view value) {
  throw InputError("attribute '{}' cannot be '{}'", name, value);
}

}  // namespace graphc::onnx
