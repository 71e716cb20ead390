#include "passes/weights/step_planner.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "passes/weights/step_plan.h"

namespace graphc {
namespace {

constexpr int kStepBytes = StepPlan::kStep * StepPlan::kColumns;
constexpr int kLanes = kStepBytes / 2;

// How far each lane can rise, and then how far it can fall, for each unit of the activations.
using Reach = std::array<int16_t, 2 * kLanes>;

Reach reach_of(const std::byte* step) {
  std::array<int16_t, kLanes> pairs{};
  std::memcpy(pairs.data(), step, kStepBytes);
  Reach reach{};
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto first = static_cast<int16_t>(static_cast<int16_t>(pairs[lane] << 8) >> 8);
    const auto second = static_cast<int16_t>(pairs[lane] >> 8);
    reach[lane] = std::max<int16_t>(first, 0) + std::max<int16_t>(second, 0);
    reach[kLanes + lane] = reach[lane] - first - second;
  }
  return reach;
}

// Adds the step to the chain, and tells whether that is still safe.
bool extend(Reach& chain, const Reach& step) {
  constexpr int kMostReach = INT16_MAX / UINT8_MAX;
  int16_t most = 0;
  for (size_t lane = 0; lane < chain.size(); ++lane)
    most = std::max(most, chain[lane] += step[lane]);
  return most <= kMostReach;
}

class Planner {
 public:
  explicit Planner(int64_t depth) : span_(StepPlan::chain_span(depth) / StepPlan::kStep) {}

  void write(const std::byte* levels, int steps, std::byte* to) {
    plan_ = {};
    for (int first = 0; first < steps;) {
      const int room = std::min({StepPlan::kLongestChain, span_ - first % span_, steps - first});
      Reach chain{};
      int length = 0;
      while (length < room && extend(chain, reach_of(levels + (first + length) * kStepBytes))) {
        ++length;
      }
      lists_[StepPlan::kCentred - length].push_back(first);
      if (length == 0) add_shortfalls(levels + first * kStepBytes);
      first += std::max(length, 1);
    }
    std::byte* list = to + sizeof(StepPlan);
    for (int kind = 0; kind < StepPlan::kKinds; ++kind) {
      const auto bytes = std::as_bytes(std::span(lists_[kind]));
      plan_.counts[kind] = lists_[kind].size();
      list = std::copy(bytes.begin(), bytes.end(), list);
      lists_[kind].clear();
    }
    std::memcpy(to, &plan_, sizeof(plan_));
  }

 private:
  void add_shortfalls(const std::byte* step) {
    for (int at = 0; at < kStepBytes; ++at) {
      plan_.first_sums[at / StepPlan::kStep] += StepPlan::shortfall(static_cast<int8_t>(step[at]));
    }
  }

  int span_;
  StepPlan plan_{};
  std::array<std::vector<uint16_t>, StepPlan::kKinds> lists_;
};

int64_t panels_of(int64_t columns) {
  return (columns + StepPlan::kColumns - 1) / StepPlan::kColumns;
}

}  // namespace

int64_t step_plan_bytes(int64_t depth, int64_t columns) {
  return panels_of(columns) * StepPlan::slices(depth) * StepPlan::bytes(depth);
}

void write_step_plans(std::span<const std::byte> levels, int64_t depth, int64_t columns,
                      std::span<std::byte> plans) {
  Planner planner(depth);
  for (int64_t panel = 0; panel < panels_of(columns); ++panel) {
    for (int64_t k = 0; k < depth; k += StepPlan::kSlice) {
      const int64_t length = std::min<int64_t>(depth - k, StepPlan::kSlice);
      const int steps = static_cast<int>((length + StepPlan::kStep - 1) / StepPlan::kStep);
      planner.write(levels.data(), steps, plans.data());
      levels = levels.subspan(steps * kStepBytes);
      plans = plans.subspan(StepPlan::bytes(depth));
    }
  }
}

}  // namespace graphc
