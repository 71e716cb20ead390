// A warp's 32 lanes, and sets of them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace graphc::sim {

constexpr int kLanes = 32;

// Bit i stands for lane i.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

// Loops that test or build a mask through this table vectorize; shifts by the lane do not always.
alignas(32) inline constexpr std::array<Mask, kLanes> kLaneBit = [] {
  std::array<Mask, kLanes> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline bool has_lane(Mask lanes, int lane) {
  return (lanes & kLaneBit[lane]) != 0;
}

inline int first_lane(Mask lanes) {
  return std::countr_zero(lanes);
}

template <typename Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

// The same, for hot loops that mostly have all lanes.
template <typename Visit>
void for_each_lane_unrolled(Mask lanes, Visit visit) {
  if (lanes != kAllLanes) return for_each_lane(lanes, visit);
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) visit(lane);
}

// Asks `holds` of all 32 lanes.
template <typename Predicate>
Mask lanes_where(Predicate holds) {
  Mask lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    lanes |= kLaneBit[lane] & -static_cast<Mask>(holds(lane));
  return lanes;
}

// Copies the chosen lanes.
template <typename T>
void blend(T* __restrict to, const T* __restrict from, Mask lanes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const T chosen = -T{has_lane(lanes, lane)};
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

}  // namespace graphc::sim
