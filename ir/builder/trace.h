// Follows shape arithmetic: the elements of small tensors, as size expressions.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// Exporters scale sizes in floating point, so an element is a fraction. Integers have
// denominator 1.
struct Trace {
  std::vector<Size> numerators;
  int64_t denominator = 1;
};

class Traces {
 public:
  std::optional<Trace> of(Value value) const;
  // The trace of a node's result, if its operands have one and its arithmetic is exact.
  std::optional<Trace> derive(const Node& node) const;
  void record(Value value, Trace trace) { recorded_.emplace(value, std::move(trace)); }

 private:
  std::optional<Trace> derive_movement(const Node& node) const;

  std::unordered_map<Value, Trace> recorded_;
};

// Whether the node's types, operand types and attributes are free of size symbols.
bool is_static(const Node& node);

}  // namespace graphc
