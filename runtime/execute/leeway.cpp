#include "runtime/execute/leeway.h"

#include <algorithm>

namespace graphc {

bool mentions_any(Size size, std::span<const Size> symbols) {
  return std::ranges::any_of(size.symbols(),
                             [&](Size symbol) { return std::ranges::count(symbols, symbol) > 0; });
}

bool Reach::moves(Size size) const {
  return mentions_any(size, moving);
}

bool Reach::knows(Size size) const {
  return std::ranges::all_of(size.symbols(),
                             [&](Size symbol) { return furthest.contains(symbol); });
}

int64_t Leeway::ceiling(Size size, const SizeBindings& now) const {
  return std::max(size.evaluate(now), size.evaluate(reach_->furthest));
}

void Leeway::assume(Size size, Range range, const SizeBindings& now) {
  if (!moves(size)) return;
  if (!reach_->knows(size)) {
    // A replay has no value for a loop's counter, so the size's other symbols must stay.
    for (const Size symbol : size.symbols()) value_of(symbol, now);
    return;
  }
  Range& assumed = assumed_[size];
  assumed = {std::max(assumed.min, range.min), std::min(assumed.max, range.max)};
}

int64_t Leeway::value_of(Size size, const SizeBindings& now) {
  const int64_t value = size.evaluate(now);
  assume(size, {value, value}, now);
  return value;
}

bool Leeway::holds(Size condition, const SizeBindings& now) {
  const int64_t value = condition.evaluate(now);
  assume(condition, value > 0 ? Range{1, kUnbounded} : Range{value, value}, now);
  return value != 0;
}

bool Leeway::allows(const SizeBindings& bindings) const {
  return std::ranges::all_of(assumed_, [&](const auto& entry) {
    return entry.second.contains(entry.first.evaluate(bindings));
  });
}

}  // namespace graphc
