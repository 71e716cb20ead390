// Which values of a fused function share a buffer, and how long each buffer is read.
#pragma once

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

 private:
  std::unordered_map<Value, Value> owners_;
  std::unordered_map<Value, int> last_readers_;
};

}  // namespace graphc
