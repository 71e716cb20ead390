#include "ir/import/fx/call.h"

#include <algorithm>
#include <array>

#include "core/support/error.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/vmap.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

// Bools, then integers, then floats.
int category(DType dtype) {
  return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

DType default_type(const Object& number) {
  if (number.is<Condition>()) return DType::kBool;
  return number.is_float() ? DType::kF32 : DType::kI64;
}

}  // namespace

Object only_for_training() {
  return Unusable{"only a backward pass needs this value", "trace the model under torch.no_grad()"};
}

void refuse_training_if(bool is_training) {
  if (is_training) throw InputError("it is in training mode; call model.eval() before exporting");
}

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (is_half(a) && is_half(b)) return DType::kF32;
  if (byte_width(a) < byte_width(b) || (byte_width(a) == byte_width(b) && is_signed_integer(a))) {
    std::swap(a, b);
  }
  // An unsigned type that is at least as wide as a signed one needs a wider one than both.
  if (!is_unsigned_integer(a) || !is_signed_integer(b)) return a;
  return a == DType::kU8 ? DType::kI16 : a == DType::kU16 ? DType::kI32 : DType::kI64;
}

DType float_type_for(DType dtype) {
  return is_float(dtype) ? dtype : DType::kF32;
}

Call::Call(Builder& builder, Memory& memory, const std::vector<Parameter>& parameters,
           List arguments)
    : b(builder), memory(memory), arguments(std::move(arguments)), parameters_(parameters) {}

const Object& Call::operator[](Key key) const {
  static const Object none;
  const auto found = std::ranges::find(parameters_, key, &Parameter::name);
  return found == parameters_.end() ? none : arguments[found - parameters_.begin()];
}

Call Call::with(Key key, Object value) const {
  Call changed = *this;
  const auto found = std::ranges::find(parameters_, key, &Parameter::name);
  changed.arguments.at(found - parameters_.begin()) = std::move(value);
  return changed;
}

Call::Key Call::either(Key first, Key second) const {
  return std::ranges::count(parameters_, first, &Parameter::name) > 0 ? first : second;
}

void Call::refuse(Key key, std::string_view expected) const {
  throw InputError("argument '{}' must be {}, but is {}", key, expected, (*this)[key].kind());
}

bool Call::is_tensor(Key key) const {
  return (*this)[key].is<TensorId>() || (*this)[key].is<Value>();
}

TensorId Call::id(Key key) const {
  if (const auto* tensor = (*this)[key].get<TensorId>()) return *tensor;
  return memory.create(tensor(key));
}

Value Call::value(const Object& tensor) const {
  if (const auto* id = tensor.get<TensorId>()) return memory.read(*id);
  if (const auto* value = tensor.get<Value>()) return *value;
  return number_as_tensor(b, tensor, default_type(tensor));
}

Value Call::tensor(Key key) const {
  if (!is_tensor(key) && !(*this)[key].is_number()) refuse(key, "a tensor");
  return value((*this)[key]);
}

std::vector<Value> Call::tensors(Key key) const {
  std::vector<Value> values;
  for (const Object& item : list(key)) values.push_back(value(item));
  return values;
}

Value Call::operand(Key key, DType dtype) const {
  if ((*this)[key].is_number()) return number_as_tensor(b, (*this)[key], dtype);
  return b.cast(tensor(key), dtype);
}

Size Call::to_size(Key key, const Object& object) const {
  std::optional<Size> size = object.integer();
  if (object.is<TensorId>()) size = tensor_as_number(b, value(object)).integer();
  if (!size) refuse(key, "made of integers");
  return *size;
}

int64_t Call::to_constant(Key key, Size size) const {
  if (size.is_constant()) return size.value();
  throw InputError("argument '{}' is {}, and graphc needs a constant there; fix it with --dim", key,
                   size.to_string());
}

Size Call::size(Key key) const {
  return to_size(key, (*this)[key]);
}

Shape Call::sizes(Key key, std::optional<size_t> count) const {
  Shape values;
  if (!has(key)) return values;
  for (const Object& item : flatten((*this)[key])) values.push_back(to_size(key, item));
  if (!count || values.empty()) return values;
  if (values.size() == 1) values.assign(*count, Size(values.front()));
  if (values.size() != *count) refuse(key, fmt::format("{} integers", *count));
  return values;
}

int64_t Call::integer(Key key) const {
  return to_constant(key, size(key));
}

std::vector<int64_t> Call::integers(Key key, std::optional<size_t> count) const {
  std::vector<int64_t> values;
  for (const Size size : sizes(key, count)) values.push_back(to_constant(key, size));
  return values;
}

int Call::axis(Key key, int rank) const {
  return normalize_axis(integer(key), std::max(rank, 1));
}

std::vector<int> Call::axes(Key key, int rank) const {
  std::vector<int> axes;
  for (const int64_t axis : integers(key)) {
    axes.push_back(normalize_axis(axis, std::max(rank, 1)));
    if (std::ranges::count(axes, axes.back()) > 1) refuse(key, "distinct axes");
  }
  return axes;
}

double Call::number(Key key) const {
  const std::optional<double> constant = (*this)[key].constant();
  if ((*this)[key].is<SymbolicFloat>()) {
    throw InputError(
        "argument '{}' is a float that is not known when compiling; make it a constant, or give "
        "the "
        "input that it comes from in --weights",
        key);
  }
  if (!constant) refuse(key, "a number that is known when compiling");
  return *constant;
}

std::string Call::text(Key key) const {
  if (!has(key)) return "";
  if (!(*this)[key].is<std::string>()) refuse(key, "a string");
  return *(*this)[key].get<std::string>();
}

const List& Call::list(Key key) const {
  if (!(*this)[key].is<List>()) refuse(key, "a list");
  return *(*this)[key].get<List>();
}

DType Call::dtype_or(DType otherwise, Key key) const {
  if (!has(key)) return otherwise;
  if (!(*this)[key].is<DType>()) refuse(key, "a dtype");
  return *(*this)[key].get<DType>();
}

Type Call::requested_type(DType otherwise) const {
  Type type = has("self") ? tensor("self").type() : Type{otherwise, {}};
  if (has("size")) type.shape = sizes("size");
  for (const Size size : type.shape)
    b.require(is_less_equal(0, size), "a size must not be negative");
  type.dtype = dtype_or(type.dtype);
  return type;
}

DType Call::common_type(std::initializer_list<Key> keys) const {
  // Tensors with axes, 0-d tensors, and numbers. A weaker kind counts only if its category is
  // higher.
  std::array<std::optional<DType>, 3> kinds;
  for (const Key key : keys) {
    if (!has(key)) continue;
    const Object& argument = (*this)[key];
    const Type type = argument.is_number() ? Type{default_type(argument), {}} : tensor(key).type();
    std::optional<DType>& kind = kinds[argument.is_number() ? 2 : type.rank() == 0 ? 1 : 0];
    kind = promote_types(kind.value_or(type.dtype), type.dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& kind : kinds) {
    if (kind && (!result || category(*kind) > category(*result))) result = kind;
  }
  if (!result) refuse(*keys.begin(), "a tensor or a number");
  return *result;
}

void Call::require_all(Value holds, std::string_view message) const {
  if (vmap) holds = vmap->for_all_elements(holds);
  b.require(b.read_sizes(ops::all(b, holds, ops::axes_from(0, holds.rank()), false)).front(),
            message);
}

}  // namespace graphc::fx
