// The Python values that an FX graph passes around: literals in the file, and what nodes compute.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/support/error.h"
#include "ir/graph.h"

namespace graphc::fx {

struct Graph;

// Refers to an input or to an earlier node's result.
struct Name {
  std::string text;
};

// A bool or SymBool: 1 or 0.
struct Condition {
  Size value;
};

// A SymFloat.
struct SymbolicFloat {
  struct Ratio {
    Size numerator;
    Size denominator;
  };

  Value value;                 // an f64 scalar
  std::optional<Ratio> ratio;  // if it is a quotient of sizes, so that rounding it gives a size
  std::optional<std::pair<Size, double>> product =
      {};  // likewise, if it is a size times a constant
};

// A tensor in Memory, where it may share its elements with others.
struct TensorId {
  int index = 0;
};

// A complex tensor: a real one with a last axis of 2.
struct Complex {
  TensorId pairs;
};

struct ComplexNumber {
  double real;
  double imaginary;
};

// torch.complex64 and its kin.
struct ComplexType {
  DType part;
};

// Something that graphc cannot represent. It is an error only if a node uses it.
struct Unusable {
  std::string reason;
  std::string way_out;

  InputError refusal() const;
};

class Object;
using List = std::vector<Object>;

// None by default. An int or SymInt is a Size; a device, layout or memory format is a string. A
// Value is a new tensor that a lowering returns, before Memory has it.
class Object {
 public:
  Object();
  Object(Size integer);
  Object(Condition condition);
  Object(double number);
  Object(SymbolicFloat number);
  Object(std::string text);
  Object(DType dtype);
  Object(List items);
  Object(Name name);
  Object(const Graph* graph);
  Object(TensorId tensor);
  Object(Value tensor);
  Object(const std::vector<Value>& tensors);
  Object(Complex tensor);
  Object(ComplexNumber number);
  Object(ComplexType dtype);
  Object(Unusable unusable);
  // These would silently become floats.
  Object(int) = delete;
  Object(int64_t) = delete;
  Object(bool) = delete;

  // Out of line, since hundreds of lowerings would each inline the variant's.
  Object(const Object& other);
  Object(Object&& other) noexcept;
  Object& operator=(const Object& other);
  Object& operator=(Object&& other) noexcept;
  ~Object();

  template <typename T>
  const T* get() const {
    return std::get_if<T>(&content_);
  }
  template <typename T>
  bool is() const {
    return get<T>() != nullptr;
  }
  bool is_none() const { return is<std::monostate>(); }
  bool is_float() const { return is<double>() || is<SymbolicFloat>(); }
  bool is_number() const { return is<Size>() || is<Condition>() || is_float(); }

  // An int, or a bool as one.
  std::optional<Size> integer() const;
  // Any number that is known now.
  std::optional<double> constant() const;
  // "an int", "a list" and so on, for messages.
  std::string_view kind() const;

 private:
  std::variant<std::monostate, Size, Condition, double, SymbolicFloat, std::string, DType, List,
               Name, const Graph*, TensorId, Value, Complex, ComplexNumber, ComplexType, Unusable>
      content_;
};

// The items of nested lists in order, or the object itself.
List flatten(const Object& object);

}  // namespace graphc::fx
