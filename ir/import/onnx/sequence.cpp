#include "ir/import/onnx/sequence.h"

#include <algorithm>

#include "ir/builder/shape_error.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

constexpr int kAllAxes = Sequence::kAllAxes;

Form form_of(const Type& type) {
  return {type.dtype, {type.shape.begin(), type.shape.end()}};
}

int64_t varying_axes(const Form& form) {
  return std::ranges::count(form.sizes, std::optional<Size>());
}

Sequence empty_as(Builder& b, const Form& form) {
  Shape shape;
  for (const std::optional<Size>& size : form.sizes) shape.push_back(size.value_or(0));
  const auto nothing = [&](DType dtype, Shape sizes) { return b.fill(dtype, 0, std::move(sizes)); };
  const std::optional<int> axis = form.packing_axis();
  if (!axis) return {.packed = nothing(form.dtype, ops::joined({0}, shape))};
  return {.packed = nothing(form.dtype, axis == kAllAxes ? Shape{0} : shape),
          .table = nothing(DType::kI64, {0, 1 + varying_axes(form)}),
          .axis = *axis};
}

// Appends to a sequence that is packed in a way that holds the tensor.
Sequence pushed(Builder& b, Sequence sequence, Value tensor) {
  if (!sequence.table) {
    sequence.packed = b.concat({sequence.packed, b.unsqueeze(tensor, 0)}, 0);
    return sequence;
  }
  const bool is_flat = sequence.axis == kAllAxes;
  const int axis = is_flat ? 0 : sequence.axis;
  const Shape row = ops::joined({sequence.packed.size(axis)},
                                is_flat ? tensor.shape() : Shape{tensor.size(axis)});
  if (is_flat) tensor = ops::reinterpret(b, tensor, {tensor.type().element_count()});
  sequence.packed = b.concat({sequence.packed, tensor}, axis);
  sequence.table = b.concat({sequence.table, b.unsqueeze(b.size_vector(row), 0)}, 0);
  return sequence;
}

Sequence collected(Builder& b, const Form& form, Size count,
                   const std::function<Value(Size position)>& tensor_at) {
  Sequence sequence = empty_as(b, form);
  const auto parts_of = [](const Sequence& one) {
    return one.table ? Values{one.packed, one.table} : Values{one.packed};
  };
  const auto made_of = [&](const Values& parts) {
    return Sequence{{}, parts[0], parts.size() > 1 ? parts[1] : Value{}, sequence.axis};
  };
  const auto turn = [&](Size position, const Values& parts) {
    return parts_of(pushed(b, made_of(parts), tensor_at(position)));
  };
  return made_of(b.for_loop(count, parts_of(sequence), turn, /*may_resize=*/true));
}

Value packed_element(Builder& b, const Sequence& sequence, Size position) {
  if (!sequence.table) return ops::pick(b, sequence.packed, 0, position);
  const Shape row = b.read_sizes(ops::pick(b, sequence.table, 0, position), {0, kUnbounded});
  const Shape sizes(row.begin() + 1, row.end());
  const bool is_flat = sequence.axis == kAllAxes;
  const int axis = is_flat ? 0 : sequence.axis;
  b.require(is_less_equal(row[0] + product(sizes), sequence.packed.size(axis)),
            "the pieces must lie within the tensor that was split");
  const Value piece = b.narrow(sequence.packed, axis, row[0], product(sizes));
  return is_flat ? ops::reinterpret(b, piece, sizes) : piece;
}

Sequence spliced_list(Builder& b, const Values& old, Size position, int removed, Value inserted) {
  const int64_t growth = inserted ? 1 : -removed;
  Sequence result;
  for (int64_t i = 0; i < std::ssize(old) + growth; ++i) {
    Value tensor = i >= growth ? old[i - growth] : inserted;
    if (inserted) tensor = either(b, is_equal(i, position), inserted, tensor);
    if (i < std::ssize(old)) tensor = either(b, is_less(i, position), old[i], tensor);
    result.tensors.push_back(tensor);
  }
  return result;
}

}  // namespace

bool Form::holds(const Form& other) const {
  return dtype == other.dtype &&
         std::ranges::equal(sizes, other.sizes, [](const auto& own, const auto& wanted) {
           return !own || wanted.has_value();
         });
}

void Form::vary(size_t axis) {
  sizes[axis].reset();
  if (varying_axes(*this) > 1) sizes.assign(sizes.size(), std::nullopt);
}

std::optional<int> Form::packing_axis() const {
  const int64_t varying = varying_axes(*this);
  if (varying != 1) return varying == 0 ? std::nullopt : std::optional(kAllAxes);
  return std::ranges::find(sizes, std::optional<Size>()) - sizes.begin();
}

Form common_form(Form first, const Form& second) {
  if (first.dtype != second.dtype || first.sizes.size() != second.sizes.size()) {
    throw InputError(
        "a sequence whose length is known only at run time holds {} tensors of rank {} and {} ones "
        "of rank {}; give them one type and rank",
        to_string(first.dtype), first.sizes.size(), to_string(second.dtype), second.sizes.size());
  }
  for (size_t axis = 0; axis < first.sizes.size(); ++axis) {
    if (first.sizes[axis] != second.sizes[axis]) first.vary(axis);
  }
  return first;
}

Size Sequence::length() const {
  if (!packed) return std::ssize(tensors);
  return (table ? table : packed).size(0);
}

std::optional<Form> Sequence::form() const {
  if (!packed) {
    if (tensors.empty()) return std::nullopt;
    Form common = form_of(tensors.front().type());
    for (const Value tensor : tensors) common = common_form(common, form_of(tensor.type()));
    return common;
  }
  Form own = form_of(packed.type());
  if (!table) {
    own.sizes.erase(own.sizes.begin());
  } else if (axis == kAllAxes) {
    own.sizes.assign(table.size(1).value() - 1, std::nullopt);
  } else {
    own.vary(axis);
  }
  return own;
}

Value either(Builder& b, Size condition, Value if_true, Value if_false) {
  if (condition.is_constant()) return condition == 0 ? if_false : if_true;
  if (if_true.type() == if_false.type()) {
    return b.select(b.size_scalar(condition, DType::kBool), if_true, if_false);
  }
  const auto giving = [](Value value) { return [value] { return std::vector{value}; }; };
  return b.if_else(condition, giving(if_true), giving(if_false)).front();
}

Value element_at(Builder& b, const Sequence& sequence, Size position) {
  if (sequence.packed) return packed_element(b, sequence, position);
  const Values& tensors = sequence.tensors;
  if (tensors.empty()) throw ShapeError("the sequence is empty");
  if (position.is_constant()) return tensors[position.value()];
  const auto like_first = [&](Value tensor) { return tensor.type() == tensors.front().type(); };
  if (std::ranges::all_of(tensors, like_first)) {
    return ops::pick(b, ops::stack(b, tensors, 0), 0, position);
  }
  Value result = tensors.front();
  for (int64_t i = 1; i < std::ssize(tensors); ++i) {
    result = either(b, is_equal(position, i), tensors[i], result);
  }
  return result;
}

Sequence appended(Builder& b, Sequence sequence, Value tensor) {
  if (!sequence.packed) {
    sequence.tensors.push_back(tensor);
    return sequence;
  }
  const Form form = common_form(*sequence.form(), form_of(tensor.type()));
  return pushed(b, packed_as(b, sequence, form), tensor);
}

Sequence spliced(Builder& b, const Sequence& sequence, Size position, int removed, Value inserted) {
  if (!sequence.packed) return spliced_list(b, sequence.tensors, position, removed, inserted);
  Form form = *sequence.form();
  if (inserted) form = common_form(form, form_of(inserted.type()));
  if (varying_axes(form) == 0) {
    const Value all = sequence.packed;
    Values pieces = {b.narrow(all, 0, 0, position)};
    if (inserted) pieces.push_back(b.unsqueeze(inserted, 0));
    pieces.push_back(b.narrow(all, 0, position + removed, all.size(0) - position - removed));
    return {.packed = b.concat(pieces, 0)};
  }
  const int growth = inserted ? 1 : -removed;
  return collected(b, form, sequence.length() + growth, [&](Size at) {
    const auto old = [&] {
      return Values{element_at(b, sequence, at - growth * is_less_equal(position, at))};
    };
    const Size is_new = inserted ? is_equal(at, position) : 0;
    return b
        .if_else(
            is_new, [&] { return Values{inserted}; }, old)
        .front();
  });
}

Value concatenated(Builder& b, const Sequence& sequence, int axis, bool is_new_axis) {
  if (!sequence.packed) {
    return is_new_axis ? ops::stack(b, sequence.tensors, axis) : b.concat(sequence.tensors, axis);
  }
  if (!sequence.table) {
    const Value moved = b.move_axis(sequence.packed, 0, axis);
    return is_new_axis ? moved : ops::flatten(b, moved, axis, axis + 1);
  }
  if (!is_new_axis && axis == sequence.axis) return sequence.packed;
  // Only the run can tell whether the tensors fit together in this way.
  b.require(is_less(0, sequence.length()), "the sequence is empty");
  const auto piece_at = [&](Size position) {
    const Value tensor = element_at(b, sequence, position);
    return is_new_axis ? b.unsqueeze(tensor, axis) : tensor;
  };
  const auto turn = [&](Size done, const Values& joined) {
    return Values{b.concat({joined[0], piece_at(done + 1)}, axis)};
  };
  return b.for_loop(sequence.length() - 1, {piece_at(0)}, turn, /*may_resize=*/true).front();
}

Sequence packed_as(Builder& b, const Sequence& sequence, const Form& form) {
  Form own = sequence.form().value_or(form);
  if (sequence.packed && own.holds(form)) return sequence;
  for (size_t axis = 0; axis < form.sizes.size(); ++axis) {
    if (!form.sizes[axis]) own.vary(axis);
  }
  if (sequence.packed) {
    return collected(b, own, sequence.length(),
                     [&](Size position) { return element_at(b, sequence, position); });
  }
  if (varying_axes(own) == 0 && !sequence.tensors.empty()) {
    return {.packed = ops::stack(b, sequence.tensors, 0)};
  }
  Sequence result = empty_as(b, own);
  for (const Value tensor : sequence.tensors) result = pushed(b, result, tensor);
  return result;
}

}  // namespace graphc::onnx
