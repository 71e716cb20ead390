// PyTorch's aliasing, on top of an IR that has only values. A tensor is a base or a view of another
// tensor. Writing to it gives the base a new value, and every other view is derived from that again
// when it is next read.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/import/fx/object.h"
#include "ir/import/fx/strides.h"

namespace graphc::fx {

class Memory {
 public:
  explicit Memory(Builder& b) : b_(b) {}

  // A base. A partial write to a state is a scatter, which the compiler does in place; to any other
  // tensor it is a select, which fuses.
  TensorId create(Value value, Strides strides, bool is_state = false);
  TensorId create(Value value) { return create(value, row_major_strides(value.shape())); }

  // `source` must be affine, and must own what it captures.
  TensorId view(TensorId parent, Shape shape, CoordinateMap source);
  TensorId reshape(TensorId parent, const Shape& shape);
  // The same bytes as another type. A change of width changes the size of the last axis.
  TensorId reinterpret(TensorId parent, DType dtype);
  // An alias that is computed from the whole of its parent, and the parent from it by `undo`.
  using Recoding = std::function<Value(Value)>;
  TensorId recode(TensorId parent, Recoding apply, Recoding undo, Strides strides, Size offset);
  // The views that lead from `model` to `viewed`, made of a parent that has one more axis at its
  // end. None if `viewed` is no view of the base `model`.
  std::optional<TensorId> view_alike(TensorId parent, TensorId model, TensorId viewed);
  // Places a window anywhere in the storage of `parent`.
  TensorId as_strided(TensorId parent, Shape shape, const Strides& strides, Size offset);

  Value read(TensorId tensor);
  // `value` has the tensor's type.
  void write(TensorId tensor, Value value);
  // For in-place operators that change only the shape: `tensor` becomes what `other` is.
  void rebind(TensorId tensor, TensorId other) { slots_[tensor.index] = slots_[other.index]; }

  const Type& type(TensorId tensor) const { return alias(tensor).value.type(); }
  const Strides& strides(TensorId tensor) const { return alias(tensor).strides; }
  Size offset(TensorId tensor) const { return alias(tensor).offset; }
  bool is_state(TensorId tensor) const { return alias(tensor).base->is_state; }
  bool is_recoded(TensorId tensor) const { return alias(tensor).is_recoded; }
  bool was_written(TensorId tensor) const { return alias(tensor).base->version > 0; }

 private:
  enum class Relation : uint8_t { kBase, kAffine, kReshape, kOtherType, kArbitrary, kRecoded };

  struct Alias {
    Relation relation = Relation::kBase;
    Alias* parent = nullptr;
    Alias* base = nullptr;
    CoordinateMap source;  // to the parent's coordinates
    Strides strides;
    Size offset;
    Value value;
    int version = 0;  // `value` is current while this equals the base's
    bool is_state = false;
    bool is_recoded = false;  // it, or an alias on its way to the base
    Recoding apply;           // of kRecoded, which has no `source`
    Recoding undo;
  };

  Alias& alias(TensorId tensor) const { return *slots_[tensor.index]; }
  TensorId add(Alias alias);
  TensorId resized_elements(TensorId parent, DType dtype);
  Alias& storage_of(TensorId tensor);
  Value current(Alias& alias);
  Value derived(const Alias& view);
  Value written_into_parent(const Alias& alias, Value value);

  Builder& b_;
  std::deque<Alias> aliases_;
  std::vector<Alias*> slots_;  // by TensorId
};

}  // namespace graphc::fx
