#include "ir/import/fx/python/subscripts.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/python/literals.h"
#include "ir/import/fx/python/plain_calls.h"

namespace graphc::fx::python {
namespace {

bool is_text(const Object& object, std::string_view text) {
  return object.is<std::string>() && *object.get<std::string>() == text;
}

// Its start, stop and step follow the marker.
const List* as_slice(const Object& subscript) {
  const auto* items = subscript.get<List>();
  return items && items->size() == 4 && is_text(items->front(), kSlice) ? items : nullptr;
}

int64_t constant_or(const Object& bound, int64_t otherwise) {
  if (bound.is_none()) return otherwise;
  const std::optional<Size> integer = bound.integer();
  if (!integer || !integer->is_constant()) {
    throw InputError("a tuple or a list can only be indexed by constants");
  }
  return integer->value();
}

// A 0-d index selects as an int does, which gives a view. As a gather, it need not be waited for.
TensorId select_by_tensor(Caller& py, TensorId x, int axis, Value index) {
  if (!is_integer(index.dtype())) throw InputError("an index must be an integer");
  const auto select = [&b = py.b, axis, index](Value whole) { return b.take(whole, index, axis); };
  const auto put_back = [&b = py.b, &memory = py.memory, x, axis, index](Value part) {
    const Value whole = memory.read(x);
    const Value positions = b.iota(whole.shape(), axis);
    const Value wanted = b.cast(index, DType::kI64);
    const Value is_chosen = b.binary(Op::kOr, b.equal(positions, wanted),
                                     b.equal(positions, b.add(wanted, whole.size(axis))));
    return b.select(is_chosen, b.unsqueeze(part, axis), whole);
  };
  Strides strides = py.memory.strides(x);
  strides.erase(strides.begin() + axis);
  return py.memory.recode(x, select, put_back, std::move(strides), py.memory.offset(x));
}

// Applies the subscripts that make a view, and leaves those that gather.
class Subscripted {
 public:
  Subscripted(Caller& py, Object tensor, List subscripts, bool is_assigned)
      : view(std::move(tensor)), py_(py) {
    // As in NumPy once, a short list that cannot be a tensor of indices counts as a tuple.
    if (subscripts.size() == 1 && is_tuple_in_disguise(subscripts[0])) {
      subscripts = List(*subscripts[0].get<List>());
    }
    int64_t skipped = std::ssize(py.shape_of(view));
    for (Object& subscript : subscripts) {
      if (subscript.is<List>() && !as_slice(subscript)) subscript = index_tensor(subscript);
      skipped -= axes_taken_by(subscript);
    }
    if (skipped < 0) throw InputError("there are too many indices for the tensor");
    // Alone, such an index means the same as any other tensor, and a state is updated in place.
    gathers_scalars_ = is_assigned && std::ranges::count_if(subscripts, is_tensor) == 1;
    for (const Object& subscript : subscripts) {
      if (is_text(subscript, kEllipsis)) {
        pass_over(std::exchange(skipped, 0));
      } else {
        apply(subscript);
      }
    }
    while (!indices.empty() && indices.back().is_none()) indices.pop_back();
  }

  Object view;
  List indices;  // as aten.index takes them

 private:
  static bool is_tuple_in_disguise(const Object& subscript) {
    constexpr size_t kLongest = 31;
    const auto* items = subscript.get<List>();
    return items && !as_slice(subscript) && items->size() <= kLongest &&
           !std::ranges::all_of(*items, &Object::is_number);
  }

  Object index_tensor(const Object& list) const {
    return tensor_of(py_, list, flatten(list).empty() ? Object(DType::kI64) : Object());
  }

  bool is_mask(const Object& tensor) const {
    const Object dtype = py_.dtype_of(tensor);
    return dtype.is<DType>() &&
           (*dtype.get<DType>() == DType::kBool || *dtype.get<DType>() == DType::kU8);
  }

  int64_t axes_taken_by(const Object& subscript) const {
    if (subscript.is<Size>() || as_slice(subscript)) return 1;
    if (is_tensor(subscript)) return is_mask(subscript) ? std::ssize(py_.shape_of(subscript)) : 1;
    if (subscript.is_none() || subscript.is<Condition>() || is_text(subscript, kEllipsis)) return 0;
    throw InputError("a tensor cannot be indexed by {}", subscript.kind());
  }

  void pass_over(int64_t axes) {
    axis_ += axes;
    indices.resize(indices.size() + axes);
  }

  void apply(const Object& subscript) {
    const Size axis = axis_;
    const bool is_scalar = is_tensor(subscript) && py_.shape_of(subscript).empty();
    if (const List* slice = as_slice(subscript)) {
      const List& bounds = *slice;
      if (!std::all_of(bounds.begin() + 1, bounds.end(), std::mem_fn(&Object::is_none))) {
        const Object step = bounds[3].is_none() ? Object(Size(1)) : bounds[3];
        view = py_("aten.slice.Tensor", {view, axis, bounds[1], bounds[2], step});
      }
      pass_over(1);
    } else if (subscript.is_none()) {
      view = py_("aten.unsqueeze", {view, axis});
      pass_over(1);
    } else if (subscript.is<Condition>() || (is_scalar && is_mask(subscript))) {
      // A bool is a mask over a new axis of one element.
      view = py_("aten.unsqueeze", {view, axis});
      indices.push_back(tensor_of(py_, List{subscript}, DType::kBool));
      ++axis_;
    } else if (is_scalar && !gathers_scalars_ && view.is<TensorId>() && subscript.is<TensorId>()) {
      view = select_by_tensor(py_, *view.get<TensorId>(), static_cast<int>(axis_),
                              py_.memory.read(*subscript.get<TensorId>()));
    } else if (subscript.is<Size>() || (is_scalar && !gathers_scalars_)) {
      view = py_("aten.select.int", {view, axis, subscript});
    } else {
      indices.push_back(subscript);
      axis_ += axes_taken_by(subscript);
    }
  }

  Caller& py_;
  int64_t axis_ = 0;  // of the view, where the next subscript applies
  bool gathers_scalars_ = false;
};

}  // namespace

Object item_of_list(const List& items, const Object& subscript) {
  const int64_t count = std::ssize(items);
  const List* slice = as_slice(subscript);
  if (!slice) {
    const int64_t index = constant_or(subscript, count);
    if (index < -count || index >= count) {
      throw InputError("there is no item {} among {}", index, count);
    }
    return items[index < 0 ? index + count : index];
  }
  const int64_t step = std::clamp(constant_or((*slice)[3], 1), -count - 1, count + 1);
  if (step == 0) throw InputError("a slice's step must not be 0");
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto bound = [&](const Object& given, bool is_high) {
    if (given.is_none()) return is_high ? lowest + count : lowest;
    const int64_t index = constant_or(given, 0);
    return std::clamp(index < 0 ? index + count : index, lowest, lowest + count);
  };
  const int64_t stop = bound((*slice)[2], step > 0);
  List part;
  for (int64_t i = bound((*slice)[1], step < 0); step > 0 ? i < stop : i > stop; i += step) {
    part.push_back(items[i]);
  }
  return part;
}

Object get_item(Caller& py, const List& arguments) {
  if (arguments.empty()) throw InputError("there is nothing to index");
  if (const auto* items = arguments[0].get<List>()) {
    if (arguments.size() != 2) throw InputError("a tuple or a list takes one subscript");
    return item_of_list(*items, arguments[1]);
  }
  const Subscripted x(py, arguments[0], {arguments.begin() + 1, arguments.end()}, false);
  if (x.indices.empty()) return py("aten.alias", {x.view});
  return py("aten.index.Tensor", {x.view, x.indices});
}

Object set_item(Caller& py, const List& arguments) {
  if (arguments.size() < 2) throw InputError("there is nothing to assign");
  const Subscripted x(py, arguments[0], {arguments.begin() + 1, arguments.end() - 1}, true);
  const Object& given = arguments.back();
  const Object value = given.is<List>() ? tensor_of(py, given, py.dtype_of(x.view)) : given;
  if (x.indices.empty()) {
    py("aten.copy_", {x.view, value});
  } else {
    py("aten.index_put_", {x.view, x.indices, value});
  }
  return arguments[0];
}

}  // namespace graphc::fx::python
