#include "ir/import/fx/python/literals.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/numbers.h"

namespace graphc::fx::python {
namespace {

std::vector<int64_t> nested_sizes(const Object& data) {
  const auto* items = data.get<List>();
  if (!items) return {};
  std::vector<int64_t> sizes = items->empty() ? std::vector<int64_t>() : nested_sizes((*items)[0]);
  for (size_t i = 1; i < items->size(); ++i) {
    if (nested_sizes((*items)[i]) != sizes) throw InputError("the lists differ in their lengths");
  }
  sizes.insert(sizes.begin(), std::ssize(*items));
  limits::kRank.check(sizes.size());
  return sizes;
}

Object part_of(const Object& data, bool imaginary) {
  if (const auto* z = data.get<ComplexNumber>()) return imaginary ? z->imaginary : z->real;
  if (!data.is<List>()) return imaginary ? Object(0.0) : data;
  List parts;
  for (const Object& item : *data.get<List>()) parts.push_back(part_of(item, imaginary));
  return parts;
}

DType inferred_type(const Caller& py, const List& items) {
  DType common = items.empty() ? DType::kF32 : DType::kBool;
  for (const Object& item : items) {
    if (const auto* tensor = item.get<TensorId>()) {
      common = promote_types(common, py.memory.type(*tensor).dtype);
    } else if (!item.is<Condition>()) {
      common = promote_types(common, item.is_float() ? DType::kF32 : DType::kI64);
    }
  }
  return common;
}

}  // namespace

Object tensor_of(Caller& py, const Object& data, const Object& dtype) {
  Builder& b = py.b;
  const std::vector<int64_t> sizes = nested_sizes(data);
  const List items = flatten(data);
  if (dtype.is<ComplexType>() || std::ranges::any_of(items, &Object::is<ComplexNumber>)) {
    const DType part = dtype.is<ComplexType>() ? dtype.get<ComplexType>()->part : DType::kF32;
    return py("aten.complex", {tensor_of(py, part_of(data, /*imaginary=*/false), part),
                               tensor_of(py, part_of(data, /*imaginary=*/true), part)});
  }
  const DType type = dtype.is<DType>() ? *dtype.get<DType>() : inferred_type(py, items);
  if (std::ranges::all_of(items, [](const Object& item) { return item.constant().has_value(); })) {
    Tensor constant = Tensor::zeros(type, sizes);
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      const std::optional<Size> integer = items[i].integer();
      constant.set(i, integer ? Scalar::from_int(type, integer->value())
                              : Scalar::from_double(type, *items[i].constant()));
    }
    return py.memory.create(b.constant(constant));
  }
  std::vector<Value> elements;
  elements.reserve(items.size());
  for (const Object& item : items) {
    const auto* tensor = item.get<TensorId>();
    const Value element =
        tensor ? b.cast(py.memory.read(*tensor), type) : number_as_tensor(b, item, type);
    elements.push_back(b.reshape(element, {1}));
  }
  return py.memory.create(b.reshape(b.concat(elements, 0), Shape(sizes.begin(), sizes.end())));
}

}  // namespace graphc::fx::python
