// The operators on sequences and optionals, which exist only while importing.
#include <algorithm>

#include "ir/builder/shape_error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/import/onnx/passage.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

const Sequence& sequence_of(const Item& item) {
  if (!item.sequence) throw InputError("a sequence is needed");
  return *item.sequence;
}

// Input i as a position from the front, below `limit`.
Size position_of(Builder& b, const Call& n, size_t i, Size length, Size limit) {
  Size position = limit - 1;
  if (n.optional(i)) position = n.size(i) + is_less(n.size(i), 0) * length;
  b.require(is_less_equal(0, position) * is_less(position, limit),
            "the position must lie within the sequence");
  return position;
}

Items sequence_empty(Builder&, const Call& n) {
  n.ignore({"dtype"});  // each tensor brings its own
  return {Sequence()};
}

Items sequence_construct(Builder&, const Call& n) {
  return {Sequence{n.inputs()}};
}

Value sequence_length(Builder& b, const Call& n) {
  return b.size_scalar(sequence_of(n.item(0)).length());
}

Value sequence_at(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  const Size length = sequence.length();
  return element_at(b, sequence, position_of(b, n, 1, length, length));
}

Items sequence_insert(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  const Size length = sequence.length();
  const Size position = position_of(b, n, 2, length, length + 1);
  if (position == length) return {appended(b, sequence, n.input(1))};
  return {spliced(b, sequence, position, 0, n.input(1))};
}

Items sequence_erase(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  const Size length = sequence.length();
  return {spliced(b, sequence, position_of(b, n, 1, length, length), 1, {})};
}

Sequence equal_pieces(Builder& b, Value x, int axis, Size count, std::optional<Size> length) {
  b.require(is_equal(count * length.value_or(1), x.size(axis)),
            "the lengths of the pieces must add up to the axis");
  Shape shape = x.shape();
  shape[axis] = count;
  if (length) shape.insert(shape.begin() + axis + 1, *length);
  return {.packed = b.move_axis(ops::reinterpret(b, x, shape), axis, 0)};
}

// For a vector of lengths that has no constant size.
Sequence pieces_of_lengths(Builder& b, Value x, int axis, Value lengths) {
  ops::expect_rank(lengths, 1, "the lengths");
  if (lengths.is(Op::kFill)) {
    const int64_t length = lengths.node->get<attr::Fill>().value.as_int();
    b.require(length >= 0 ? 1 : 0, "a piece cannot have a negative length");
    return equal_pieces(b, x, axis, lengths.size(0), length);
  }
  lengths = b.cast(lengths, DType::kI64);
  b.require(is_equal(b.read_sizes(b.reduce(Op::kAdd, lengths, {0})).front(), x.size(axis)),
            "the lengths of the pieces must add up to the axis");
  const Value starts = b.sub(b.scan(Op::kAdd, lengths, 0), lengths);
  return {.packed = x, .table = ops::stack(b, {starts, lengths}, 1), .axis = axis};
}

Items split_to_sequence(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int axis = n.axis("axis", 0, x.rank());
  const bool keeps_axis = n.flag("keepdims", true) || n.optional(1);
  const auto is_short = [](Size count) {
    return count.is_constant() && count.value() <= kLongestList;
  };
  if (n.optional(1) && n.input(1).rank() > 0) {
    if (!n.input(1).size(0).is_constant()) return {pieces_of_lengths(b, x, axis, n.input(1))};
    return {Sequence{ops::split(b, x, axis, n.sizes(1, kNotNegative))}};
  }
  const Size size = x.size(axis);
  const Size length = n.optional(1) ? n.size(1, {1, kUnbounded}) : 1;
  const Size count = ceil_div(size, length);
  if (is_short(count)) {
    Sequence sequence;
    for (int64_t i = 0; i < count.value(); ++i) {
      const Value piece = b.slice(x, axis, i * length, (i + 1) * length);
      sequence.tensors.push_back(keeps_axis ? piece : b.squeeze(piece, axis));
    }
    return {std::move(sequence)};
  }
  if (count * length == size) {
    return {equal_pieces(b, x, axis, count, keeps_axis ? std::optional(length) : std::nullopt)};
  }
  // The last piece may be shorter. This table is a formula, so that reading it waits for nothing.
  const Value table = b.index_tensor({count, 2}, [&](const Shape& at) {
    const Size start = at[0] * length;
    return select(at[1], max(min(length, size - start), 0), start);
  });
  return {Sequence{.packed = x, .table = table, .axis = axis}};
}

Value concat_from_sequence(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  if (!sequence.packed && sequence.tensors.empty()) throw ShapeError("the sequence is empty");
  const auto rank = sequence.packed ? static_cast<int>(sequence.form()->sizes.size())
                                    : sequence.tensors[0].rank();
  const bool new_axis = n.flag("new_axis");
  return concatenated(b, sequence, n.axis("axis", 0, rank + new_axis), new_axis);
}

Items sequence_map(Builder& b, const Call& n) {
  const Graph& body = n.graph("body");
  const Items& inputs = n.items();
  const Size length = sequence_of(n.item(0)).length();
  const auto is_list = [](const Item& item) { return item.sequence && !item.sequence->packed; };
  const int64_t copies = is_list(n.item(0)) ? length.value() : 1;
  const auto results_at = [&](Size position) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (!argument.sequence) continue;
      b.unify(argument.sequence->length(), length, "the lengths of the sequences");
      argument = element_at(b, *argument.sequence, position);
    }
    return n.walker().run(body, arguments, b.size_scalar(position), copies);
  };
  if (!is_list(n.item(0))) {
    const Items none(body.outputs.size(), Sequence());
    return counted_loop(b, n.walker(), length, none, [&](Size position, Items mapped) {
      const Items results = results_at(position);
      for (size_t i = 0; i < results.size(); ++i) {
        mapped[i] = appended(b, *mapped[i].sequence, results[i].as_tensor());
      }
      return mapped;
    });
  }
  std::vector<Sequence> lists(body.outputs.size());
  for (int64_t position = 0; position < copies; ++position) {
    const Items results = results_at(position);
    for (size_t i = 0; i < results.size(); ++i) lists[i].tensors.push_back(results[i].as_tensor());
  }
  return {lists.begin(), lists.end()};
}

// A present optional is its element, so wrapping and unwrapping change nothing.
Items identity(Builder&, const Call& n) {
  return {n.item(0)};
}

Items optional(Builder& b, const Call& n) {
  n.ignore({"type"});  // of an empty one, whose element nothing can read
  return identity(b, n);
}

Items optional_get_element(Builder&, const Call& n) {
  if (n.item(0).is_empty()) throw InputError("the optional is empty");
  return {n.item(0)};
}

Value optional_has_element(Builder& b, const Call& n) {
  return b.fill(DType::kBool, !n.item(0).is_empty());
}

constexpr Operator kSequencesOperators[] = {
    {"ConcatFromSequence", 11, concat_from_sequence},
    {"Identity", 1, identity},
    {"Optional", 15, optional},
    {"OptionalGetElement", 15, optional_get_element},
    {"OptionalHasElement", 15, optional_has_element},
    {"SequenceAt", 11, sequence_at},
    {"SequenceConstruct", 11, sequence_construct},
    {"SequenceEmpty", 11, sequence_empty},
    {"SequenceErase", 11, sequence_erase},
    {"SequenceInsert", 11, sequence_insert},
    {"SequenceLength", 11, sequence_length},
    {"SequenceMap", 17, sequence_map},
    {"SplitToSequence", 11, split_to_sequence},
};

}  // namespace

Operators sequence_operators() {
  return kSequencesOperators;
}

}  // namespace graphc::onnx
