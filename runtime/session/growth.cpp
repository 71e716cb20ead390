#include "runtime/session/growth.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace graphc {

int64_t horizon_of(int64_t length) {
  constexpr int64_t kFirstHorizon = 256;
  constexpr int64_t kLastHorizon = int64_t{1} << 62;
  const auto clamped = static_cast<uint64_t>(std::clamp(length, kFirstHorizon, kLastHorizon));
  return std::max(static_cast<int64_t>(std::bit_ceil(clamped)), length);
}

Growth::Growth(const manifest::Manifest& manifest) : growing_(manifest.growing) {
  for (const Size symbol : growing_) {
    const auto is_its_length = [&](const manifest::TensorSpec& state) {
      return std::ranges::any_of(state.growing_axes,
                                 [&](int axis) { return state.shape[axis].mentions(symbol); });
    };
    if (std::ranges::any_of(manifest.states, is_its_length)) moving_.push_back(symbol);
  }
}

bool Growth::observe(const SizeBindings& bindings, int64_t longest) {
  constexpr int kRisesToMove = 2;
  if (key_.empty()) {
    for (const auto& entry : bindings) {
      if (!mentions_any(entry.first, moving_)) resting_.push_back({entry.first, entry.second});
    }
  }
  for (Resting& each : resting_) {
    const int64_t before = std::exchange(each.value, bindings.at(each.symbol));
    if (each.value == before || !mentions_any(each.symbol, growing_)) continue;
    each.rises = each.value > before ? each.rises + 1 : 0;
    if (each.rises == kRisesToMove) moving_.push_back(each.symbol);
  }
  const size_t started =
      std::erase_if(resting_, [](const Resting& each) { return each.rises == kRisesToMove; });

  key_.clear();
  for (const Resting& each : resting_) key_.push_back(each.value);
  longest = std::max<int64_t>(longest, 0);
  for (const Size symbol : moving_) longest = std::max(longest, symbol.evaluate(bindings));
  key_.push_back(moving_.empty() ? 0 : horizon_of(longest));
  steps_left_ = horizon_of(longest) - longest;
  return started > 0;
}

Reach Growth::reach(const SizeBindings& bindings) const {
  Reach reach{moving_, bindings};
  for (const Size symbol : moving_) {
    int64_t& value = reach.furthest[symbol];
    value = std::min(value + steps_left_, symbol.range().max);
  }
  return reach;
}

}  // namespace graphc
