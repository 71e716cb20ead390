// How far the sizes of a growing cache may move before a recorded run stops being right. The
// interpreter notes here what each of its decisions assumed of them.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "core/size/size.h"

namespace graphc {

// The symbols that change from step to step, and how far one plan follows them.
struct Reach {
  std::vector<Size> moving;
  SizeBindings furthest;  // of every symbol that is bound before a run

  bool moves(Size size) const;
  // Whether it has a value before the run.
  bool knows(Size size) const;
};

bool mentions_any(Size size, std::span<const Size> symbols);

class Leeway {
 public:
  // Without a reach, nothing moves.
  Leeway() = default;
  explicit Leeway(const Reach* reach) : reach_(reach) {}

  bool has_reach() const { return reach_ != nullptr; }
  bool knows(Size size) const { return reach_->knows(size); }
  // Whether the size moves, and a replay can work it out again.
  bool follows(Size size) const { return moves(size) && reach_->knows(size); }
  // For such a size: the most that it is now or at the furthest step.
  int64_t ceiling(Size size, const SizeBindings& now) const;

  void assume(Size size, Range range, const SizeBindings& now);
  // These evaluate a size, and assume that it stays so.
  int64_t value_of(Size size, const SizeBindings& now);
  bool holds(Size condition, const SizeBindings& now);

  bool allows(const SizeBindings& bindings) const;

 private:
  bool moves(Size size) const { return reach_ != nullptr && reach_->moves(size); }

  const Reach* reach_ = nullptr;
  std::unordered_map<Size, Range> assumed_;
};

}  // namespace graphc
