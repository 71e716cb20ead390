#include "ir/import/fx/records.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc::fx {
namespace {

std::optional<Shape> values_of(Symbols& symbols, const std::vector<std::string>& expressions) {
  Shape values;
  for (const std::string& expression : expressions) {
    const std::optional<Size> value = symbols.value_of(expression);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

void bind_if_new(Symbols& symbols, const std::string& expression, Size value) {
  try {
    const std::optional<std::string> name = symbol_name(symbols.parse(expression));
    if (!name || symbols.is_bound(*name)) return;
    symbols.bind(*name, value, *name);
  } catch (const InputError&) {
    // SymPy prints more than Python can parse, but a bare symbol always parses.
    if (expression.find('(') == std::string::npos) throw;
  }
}

}  // namespace

Record record_of_pairs(const Record& record) {
  const auto* type = record.dtype.get<ComplexType>();
  if (!type) return {};
  Record pairs = record;
  pairs.dtype = type->part;
  pairs.sizes.emplace_back("2");
  for (std::string& stride : pairs.strides) stride = fmt::format("2*({})", stride);
  pairs.strides.emplace_back("1");
  return pairs;
}

std::optional<Type> recorded_type(Symbols& symbols, const Record& record) {
  if (record.kind != Record::Kind::kTensor || !record.dtype.is<DType>()) return std::nullopt;
  const std::optional<Shape> shape = values_of(symbols, record.sizes);
  return shape ? std::optional(Type{*record.dtype.get<DType>(), *shape}) : std::nullopt;
}

std::optional<Strides> recorded_strides(Symbols& symbols, const Record& record,
                                        const Shape& shape) {
  if (record.strides.size() != shape.size()) return std::nullopt;
  const std::optional<Strides> strides = values_of(symbols, record.strides);
  const std::optional<Shape> sizes = values_of(symbols, record.sizes);
  if (!strides || !sizes || sizes->size() != shape.size()) return std::nullopt;
  // The sizes may be spelled otherwise by now, and PyTorch writes Max(1, n) in strides for n.
  Shape nonzero;
  for (const Size size : *sizes) nonzero.push_back(max(size, 1));
  const AxisOrder order = order_of(*sizes, *strides);
  const bool dense = is_dense(*sizes, *strides, order) || is_dense(nonzero, *strides, order);
  return dense ? dense_strides(shape, order) : *strides;
}

Shape agreed_shape(Builder& b, Symbols& symbols, const Record& record, const Shape& shape) {
  if (record.kind != Record::Kind::kTensor) return shape;
  if (record.sizes.size() != shape.size()) {
    throw InputError("its result is {}, but the file records {} axes", to_string(shape),
                     record.sizes.size());
  }
  Shape agreed = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<Size> recorded = symbols.value_of(record.sizes[axis]);
    if (!recorded) {
      bind_if_new(symbols, record.sizes[axis], shape[axis]);
    } else if (*recorded != shape[axis]) {
      agreed[axis] = b.unify(shape[axis], *recorded,
                             fmt::format("axis {} of its result and what the file records", axis));
    }
  }
  return agreed;
}

bool contradicts_records(const List& results, const Node& node) {
  for (size_t i = 0; i < std::min(results.size(), node.results.size()); ++i) {
    const Record& record = node.results[i];
    const auto* result = results[i].get<Value>();
    const auto* dtype = record.dtype.get<DType>();
    if (!result || !dtype) continue;
    const bool other_integers = is_integer(*dtype) && *dtype != result->dtype();
    if (other_integers || result->rank() != std::ssize(record.sizes)) return true;
  }
  return false;
}

void bind_number(Symbols& symbols, const Record& record, const Object& number) {
  if (record.kind != Record::Kind::kNumber || !number.is<Size>()) return;
  bind_if_new(symbols, record.sizes.front(), *number.get<Size>());
}

}  // namespace graphc::fx
