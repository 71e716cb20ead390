// Sequences and optionals. They exist only while importing: a sequence is a list of tensors, or one
// tensor with a further first axis when its length is known only at run time.
#include <algorithm>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

// One of two tensors, whose sizes may differ.
Value either(Builder& b, Size condition, Value if_true, Value if_false) {
  if (condition.is_constant()) return condition == 0 ? if_false : if_true;
  if (if_true.type() == if_false.type()) {
    return b.select(b.size_scalar(condition, DType::kBool), if_true, if_false);
  }
  const auto giving = [](Value value) { return [value] { return std::vector{value}; }; };
  return b.if_else(condition, giving(if_true), giving(if_false)).front();
}

const Sequence& any_sequence(const Item& item) {
  if (!item.sequence) throw InputError("a sequence is needed");
  return *item.sequence;
}

const Sequence& sequence_of(const Item& item) {
  if (any_sequence(item).is_tail) {
    throw InputError(
        "a loop of unknown length can only append to the sequence that it carries; give the loop a "
        "constant trip count");
  }
  return *item.sequence;
}

Size length_of(const Sequence& sequence) {
  return std::ssize(sequence.tensors) + (sequence.stacked ? sequence.stacked.size(0) : 0);
}

// The whole sequence along a new first axis. Its tensors must have one shape.
Value stacked(Builder& b, const Sequence& sequence) {
  std::vector<Value> pieces;
  pieces.reserve(sequence.tensors.size() + 1);
  for (const Value tensor : sequence.tensors) pieces.push_back(b.unsqueeze(tensor, 0));
  if (sequence.stacked) pieces.push_back(sequence.stacked);
  return b.concat(pieces, 0);
}

// Input i as a position from the front, below `limit`.
Size position_of(Builder& b, const Call& n, size_t i, Size length, Size limit) {
  Size position = n.optional(i) ? n.size(i) : limit - 1;
  position += is_less(position, 0) * length;
  b.require(is_less_equal(0, position) * is_less(position, limit),
            "the position must lie within the sequence");
  return position;
}

Value element_at(Builder& b, const Sequence& sequence, Size position) {
  const std::vector<Value>& tensors = sequence.tensors;
  if (position.is_constant() && position.value() < std::ssize(tensors)) {
    return tensors[position.value()];
  }
  const auto like_first = [&](Value tensor) { return tensor.type() == tensors.front().type(); };
  if (sequence.stacked || std::all_of(tensors.begin(), tensors.end(), like_first)) {
    return ops::pick(b, stacked(b, sequence), 0, position);
  }
  Value result = tensors.front();
  for (int64_t i = 1; i < std::ssize(tensors); ++i) {
    result = either(b, is_equal(position, i), tensors[i], result);
  }
  return result;
}

Items sequence_empty(Builder&, const Call& n) {
  n.ignore({"dtype"});  // each tensor brings its own
  return {Sequence()};
}

Items sequence_construct(Builder&, const Call& n) {
  return {Sequence{n.inputs()}};
}

Value sequence_length(Builder& b, const Call& n) {
  return b.size_scalar(length_of(sequence_of(n.item(0))));
}

Value sequence_at(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  const Size length = length_of(sequence);
  return element_at(b, sequence, position_of(b, n, 1, length, length));
}

// Replaces `removed` tensors at `position` by `inserted`, unless that is none.
Sequence spliced(Builder& b, const Sequence& sequence, Size position, int removed, Value inserted) {
  if (sequence.stacked) {
    const Value all = stacked(b, sequence);
    std::vector<Value> pieces = {b.narrow(all, 0, 0, position)};
    if (inserted) pieces.push_back(b.unsqueeze(inserted, 0));
    pieces.push_back(b.slice(all, 0, position + removed, all.size(0)));
    return {{}, b.concat(pieces, 0)};
  }
  const std::vector<Value>& old = sequence.tensors;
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

Items sequence_insert(Builder& b, const Call& n) {
  if (!n.optional(2) && !any_sequence(n.item(0)).stacked) {
    Sequence longer = any_sequence(n.item(0));
    longer.tensors.push_back(n.input(1));
    return {std::move(longer)};
  }
  const Sequence& sequence = sequence_of(n.item(0));
  const Size length = length_of(sequence);
  return {spliced(b, sequence, position_of(b, n, 2, length, length + 1), 0, n.input(1))};
}

Items sequence_erase(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  const Size length = length_of(sequence);
  return {spliced(b, sequence, position_of(b, n, 1, length, length), 1, {})};
}

Items split_to_sequence(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int axis = n.axis("axis", 0, x.rank());
  const bool keeps_axis = n.flag("keepdims", true) || n.optional(1);
  if (n.optional(1) && n.input(1).rank() > 0) {
    return {Sequence{ops::split(b, x, axis, n.sizes(1, kNotNegative))}};
  }
  const Size length = n.optional(1) ? n.size(1, {1, kUnbounded}) : 1;
  const Size count = ceil_div(x.size(axis), length);
  Sequence sequence;
  if (count.is_constant()) {
    limits::kListItems.check(count.value());
    for (int64_t i = 0; i < count.value(); ++i) {
      const Value piece = b.slice(x, axis, i * length, (i + 1) * length);
      sequence.tensors.push_back(keeps_axis ? piece : b.squeeze(piece, axis));
    }
    return {std::move(sequence)};
  }
  b.require(is_equal(count * length, x.size(axis)), "a dynamic axis must split into equal pieces");
  Shape shape = x.shape();
  shape[axis] = count;
  if (keeps_axis) shape.insert(shape.begin() + axis + 1, length);
  sequence.stacked = b.move_axis(ops::reinterpret(b, x, shape), axis, 0);
  return {std::move(sequence)};
}

Value concat_from_sequence(Builder& b, const Call& n) {
  const Sequence& sequence = sequence_of(n.item(0));
  if (length_of(sequence) == 0) throw InputError("the sequence is empty");
  const int rank = sequence.stacked ? sequence.stacked.rank() - 1 : sequence.tensors[0].rank();
  const bool new_axis = n.flag("new_axis");
  const int axis = n.axis("axis", 0, rank + new_axis);
  std::vector<Value> pieces;
  pieces.reserve(sequence.tensors.size() + 1);
  for (const Value tensor : sequence.tensors) {
    pieces.push_back(new_axis ? b.unsqueeze(tensor, axis) : tensor);
  }
  if (sequence.stacked) {
    const Value moved = b.move_axis(sequence.stacked, 0, axis);
    pieces.push_back(new_axis ? moved : ops::flatten(b, moved, axis, axis + 1));
  }
  return b.concat(pieces, axis);
}

Items sequence_map(Builder& b, const Call& n) {
  const Graph& body = n.graph("body");
  const Items& inputs = n.items();
  const Size length = length_of(sequence_of(n.item(0)));
  const auto turn = [&](Size position, const std::vector<Value>&) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (!argument.sequence) continue;
      b.unify(length_of(sequence_of(argument)), length, "the lengths of the sequences");
      argument = element_at(b, sequence_of(argument), position);
    }
    std::vector<Value> results;
    const int64_t copies = length.constant().value_or(1);
    for (const Item& result : n.walker().run(body, arguments, b.size_scalar(position), copies)) {
      results.push_back(result.as_tensor());
    }
    return results;
  };
  std::vector<Sequence> sequences(body.outputs.size());
  if (length.is_constant()) {
    limits::kListItems.check(length.value());
    for (int64_t position = 0; position < length.value(); ++position) {
      const std::vector<Value> results = turn(position, {});
      for (size_t i = 0; i < results.size(); ++i) sequences[i].tensors.push_back(results[i]);
    }
  } else {
    const std::vector<Value> results = b.for_loop(length, {}, turn);
    for (size_t i = 0; i < results.size(); ++i) sequences[i].stacked = results[i];
  }
  return {sequences.begin(), sequences.end()};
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

constexpr Operator kOperators[] = {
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
    {"SplitToSequence", 11, split_to_sequence, "a dynamic axis must split into equal pieces"},
};

}  // namespace

Operators sequence_operators() {
  return kOperators;
}

}  // namespace graphc::onnx
