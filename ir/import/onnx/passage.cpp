#include "ir/import/onnx/passage.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc::onnx {
namespace {

using Values = std::vector<Value>;

std::string_view kind_of(const Item& item) {
  if (item.is_empty()) return "an empty optional";
  return item.sequence ? "a sequence" : "a tensor";
}

}  // namespace

bool Passage::admit(const Builder& b, const Items& items) {
  if (!lanes_) {
    lanes_.emplace();
    for (const Item& item : items) {
      const bool is_packed = item.sequence && item.sequence->packed;
      lanes_->push_back({item, is_packed ? item.sequence->form() : std::nullopt});
    }
  }
  if (items.size() != lanes_->size()) {
    throw InputError("the branches give {} and {} results", lanes_->size(), items.size());
  }
  bool holds = true;
  for (size_t which = 0; which < items.size(); ++which) {
    Lane& lane = (*lanes_)[which];
    if (kind_of(items[which]) != kind_of(lane.first)) {
      throw InputError("value {} is {} on one path and {} on another; make it the same on both",
                       which, kind_of(lane.first), kind_of(items[which]));
    }
    if (items[which].sequence) holds &= admit(b, *items[which].sequence, lane);
  }
  return holds;
}

bool Passage::admit(const Builder& b, const Sequence& sequence, Lane& lane) {
  const Sequence& first = *lane.first.sequence;
  if (!lane.form && !sequence.packed && sequence.length() == first.length()) return true;
  const std::optional<Form> before = lane.form;
  if (!lane.form) lane.form = first.form();
  if (const std::optional<Form> own = sequence.form()) {
    if (before && before->holds(*own)) return true;
    lane.form = lane.form ? common_form(*lane.form, *own) : own;
    return false;
  }
  // An empty list is packed with the others' sizes, so those must be known where it is.
  for (size_t axis = 0; axis < lane.form->sizes.size(); ++axis) {
    if (!b.is_in_scope(lane.form->sizes[axis].value_or(0))) lane.form->vary(axis);
  }
  return before && before->holds(*lane.form);
}

Values Passage::pack(Builder& b, const Items& items) const {
  Values values;
  for (size_t which = 0; which < items.size(); ++which) {
    const Item& item = items[which];
    if (item.tensor) values.push_back(item.tensor);
    if (!item.sequence) continue;
    const std::optional<Form>& form = (*lanes_)[which].form;
    const Sequence sequence = form ? packed_as(b, *item.sequence, *form) : *item.sequence;
    values.insert(values.end(), sequence.tensors.begin(), sequence.tensors.end());
    if (sequence.packed) values.push_back(sequence.packed);
    if (sequence.table) values.push_back(sequence.table);
  }
  return values;
}

Items Passage::unpack(const Values& values) const {
  Items items;
  auto next = values.begin();
  for (const Lane& lane : *lanes_) {
    if (!lane.first.sequence) {
      items.push_back(lane.first);
      if (lane.first.tensor) items.back().tensor = *next++;
      continue;
    }
    Sequence sequence;
    if (!lane.form) {
      sequence.tensors.resize(lane.first.sequence->tensors.size());
      for (Value& tensor : sequence.tensors) tensor = *next++;
    } else {
      sequence.packed = *next++;
      if (const std::optional<int> axis = lane.form->packing_axis()) {
        sequence.table = *next++;
        sequence.axis = *axis;
      }
    }
    items.emplace_back(std::move(sequence));
  }
  items.insert(items.end(), next, values.end());
  return items;
}

Items carry_items(Builder& b, Walker& walker, const Items& first, const Turn& turn,
                  const LoopMaker& make_loop) {
  const std::function<void()> rewind = walker.checkpoint();
  Passage passage;
  const Builder::CountedBody body = [&](Size counter, const Values& carried) {
    rewind();
    const Items results = turn(counter, passage.unpack(carried));
    const Items next(results.begin(), results.begin() + std::ssize(first));
    if (!passage.admit(b, next)) throw Passage::Widened();
    Values values = passage.pack(b, next);
    for (size_t i = first.size(); i < results.size(); ++i) values.push_back(results[i].as_tensor());
    return values;
  };
  while (true) {
    passage.admit(b, first);
    try {
      return passage.unpack(make_loop(passage.pack(b, first), body));
    } catch (const Passage::Widened&) {
      continue;
    }
  }
}

Items counted_loop(Builder& b, Walker& walker, Size count, const Items& first, const Turn& turn) {
  return carry_items(b, walker, first, turn,
                     [&](const Values& start, const Builder::CountedBody& body) {
                       return b.for_loop(count, start, body, /*may_resize=*/true);
                     });
}

}  // namespace graphc::onnx
