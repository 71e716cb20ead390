// Which values of a fused function share a buffer, and how long each buffer is read.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph.h"

namespace graphc {

class Lifetimes {
 public:
  static constexpr int kForever = INT32_MAX;

  explicit Lifetimes(const Function& function);

  // The value that owns the buffer: a reshape, even one inside a call, shares its operand's.
  Value owner(Value value) const;
  // The id of the last node that reads an owner's buffer, or kForever for a result.
  int last_reader(Value owner) const;
  // The operand of which a result of a kernel or a call changes only some elements. The node finds
  // that in the result's buffer.
  std::optional<int> updated_operand(Value result) const;
  // The earliest value whose buffer an owner can inherit through such updates, or else the owner.
  Value first_version(Value owner) const;

 private:
  void study_kernel(const Node& fusion);
  void study_call(const Node& call);

  std::unordered_map<Value, Value> owners_;
  std::unordered_map<Value, int> last_readers_;
  std::unordered_map<Value, int> updated_operands_;
  std::unordered_map<Value, Value> first_versions_;
};

// The operand that a result of an `append`, a loop or a branch carries on, so that it is best kept
// in that one's buffer.
std::optional<int> continued_operand(Value result);

}  // namespace graphc
