// A sequence exists only while importing. It is a list of tensors or, where its length is known
// only at run time, packed into one.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/builder/builder.h"

namespace graphc::onnx {

// Up to this constant length, what makes a sequence is unrolled, so that it stays a list.
inline constexpr int64_t kLongestList = 256;

// What all the tensors of a sequence have in common.
struct Form {
  DType dtype = DType::kF32;
  // None where they differ. If that is so on several axes, it is so on all.
  std::vector<std::optional<Size>> sizes;

  // Whether it is packed in a way that also holds the tensors of `other`.
  bool holds(const Form& other) const;
  void vary(size_t axis);
  // The `axis` of a sequence that is packed in this way, if it has a table.
  std::optional<int> packing_axis() const;
};

Form common_form(Form first, const Form& second);

struct Sequence {
  static constexpr int kAllAxes = -1;

  std::vector<Value> tensors;  // unless it is packed

  // Without a table, the tensors have one shape, and are stacked along a new first axis. With one,
  // they are concatenated along `axis` or, for kAllAxes, as vectors.
  Value packed;
  // For each tensor, where it starts in `packed`, and its sizes on that axis or on all. It is i64.
  Value table;
  int axis = 0;

  Size length() const;
  // None for an empty list.
  std::optional<Form> form() const;
};

// One of two tensors, whose sizes may differ.
Value either(Builder& b, Size condition, Value if_true, Value if_false);

// The caller keeps positions within the sequence.
Value element_at(Builder& b, const Sequence& sequence, Size position);
Sequence appended(Builder& b, Sequence sequence, Value tensor);
// Replaces `removed` tensors at `position` by `inserted`, unless that is none.
Sequence spliced(Builder& b, const Sequence& sequence, Size position, int removed, Value inserted);
// `axis` counts in the result.
Value concatenated(Builder& b, const Sequence& sequence, int axis, bool is_new_axis);

// The same tensors, packed as those of `form` are, which must hold them.
Sequence packed_as(Builder& b, const Sequence& sequence, const Form& form);

}  // namespace graphc::onnx
