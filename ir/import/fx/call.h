// One call of an ATen operator, as its lowering sees it: arguments by their schema names, with the
// defaults filled in. An argument of the wrong kind throws InputError.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/import/fx/memory.h"
#include "ir/import/fx/object.h"
#include "ir/ops/random.h"

namespace graphc::fx {

class Vmap;

struct Parameter {
  std::string name;
  std::optional<Object> default_value;
};

class Call {
 public:
  using Key = std::string_view;

  Call(Builder& builder, Memory& memory, const std::vector<Parameter>& parameters, List arguments);

  Builder& b;
  Memory& memory;
  List arguments;                  // one for each parameter
  Range result_range;              // what the program says of an integer result
  size_t result_count = 0;         // how many items the program takes from a list
  ops::RandomKey random_key = {};  // for an operator with the trait kRandom
  Vmap* vmap = nullptr;            // the batches that are open around the call

  // None if this overload has no such parameter.
  const Object& operator[](Key key) const;
  bool has(Key key) const { return !(*this)[key].is_none(); }
  // The same call, with another value for an argument that it has.
  Call with(Key key, Object value) const;
  const std::vector<Parameter>& parameters() const { return parameters_; }
  // The first of the names that this overload has, for lowerings that serve several.
  Key either(Key first, Key second) const;

  // The first argument, which schemas call `self` or `input`.
  Value self() const { return value(arguments.front()); }
  TensorId self_id() const { return id(parameters_.front().name); }
  TensorId id(Key key) const;
  Value tensor(Key key) const;
  Value optional_tensor(Key key) const { return has(key) ? tensor(key) : Value{}; }
  std::vector<Value> tensors(Key key) const;
  // A tensor, or a number as a 0-d tensor, converted to `dtype`.
  Value operand(Key key, DType dtype) const;
  Value value(const Object& tensor) const;
  bool is_tensor(Key key) const;

  Size size(Key key) const;
  Size size_or(Key key, Size otherwise) const { return has(key) ? size(key) : otherwise; }
  // None gives an empty list. With a count, a single size is repeated that often.
  Shape sizes(Key key, std::optional<size_t> count = std::nullopt) const;
  int64_t integer(Key key) const;
  std::vector<int64_t> integers(Key key, std::optional<size_t> count = std::nullopt) const;
  // In [0, rank). As in PyTorch, a 0-d tensor has the axis 0.
  int axis(Key key, int rank) const;
  std::vector<int> axes(Key key, int rank) const;
  double number(Key key) const;
  double number_or(Key key, double otherwise) const { return has(key) ? number(key) : otherwise; }
  bool flag(Key key) const { return has(key) && integer(key) != 0; }
  std::string text(Key key) const;  // empty for None
  const List& list(Key key) const;
  DType dtype_or(DType otherwise, Key key = "dtype") const;

  // What a factory makes: `size` and `dtype`, or else those of `self`, or else `otherwise`.
  Type requested_type(DType otherwise) const;

  // PyTorch's type promotion over the arguments that are not None.
  DType common_type(std::initializer_list<Key> keys) const;

  // Fails the run unless every element of a bool tensor is true, which costs a wait.
  void require_all(Value holds, std::string_view message) const;

 private:
  [[noreturn]] void refuse(Key key, std::string_view expected) const;
  Size to_size(Key key, const Object& object) const;
  int64_t to_constant(Key key, Size size) const;

  const std::vector<Parameter>& parameters_;
};

// Stands for a result that only a backward graph would read.
Object only_for_training();
void refuse_training_if(bool is_training);

DType promote_types(DType a, DType b);
// The type of a function that computes in floats, such as sin, for an operand of this type.
DType float_type_for(DType dtype);

}  // namespace graphc::fx
