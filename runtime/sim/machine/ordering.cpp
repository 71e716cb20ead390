#include "runtime/sim/machine/ordering.h"

#include <algorithm>

namespace graphc::sim {
namespace {

void join(Ordering::Clock& clock, const Ordering::Clock& other) {
  for (int i = 0; i < kLanes; ++i) clock[i] = std::max(clock[i], other[i]);
}

}  // namespace

bool Ordering::rewind_if_late() {
  if (now_ <= INT32_MAX) return false;
  *this = Ordering(std::move(before_change_));
  return true;
}

void Ordering::start_block(uint64_t block) {
  synchronize_block();
  block_ = block;
  heard_by_all_ = {};
  barrier_in_heard_by_all_ = block_barrier_;
}

Knowledge Ordering::heard_by(int warp, Mask lanes) const {
  Knowledge all;
  if (!has_lane(warps_that_heard_, warp)) return all;
  for (Mask rest = lanes; rest != 0; rest &= ~lanes_alike(warp, rest)) {
    all.join(heard_[warp * kLanes + first_lane(rest)]);
  }
  return all;
}

void Ordering::tell(int warp, Mask lanes, const Knowledge& knowledge) {
  if (knowledge.empty()) return;
  warps_that_heard_ |= kLaneBit[warp];
  while (lanes != 0) {
    const Mask alike = lanes_alike(warp, lanes);
    Knowledge joined = heard_[warp * kLanes + first_lane(alike)];
    joined.join(knowledge);
    for_each_lane(alike, [&](int lane) { heard_[warp * kLanes + lane] = joined; });
    lanes &= ~alike;
  }
}

void Ordering::synchronize_block() {
  for_each_lane(warps_that_heard_, [&](int warp) {
    heard_by_all_.join(heard_by(warp, kAllLanes));
    std::fill_n(&heard_[warp * kLanes], kLanes, Knowledge{});
  });
  warps_that_heard_ = fresh_views_ = 0;
  block_barrier_ = tick();
}

void Ordering::synchronize_warps(Mask warps) {
  Handover handover;
  for_each_lane(warps, [&](int warp) { release(warp, handover); });
  for_each_lane(warps, [&](int warp) { acquire(warp, handover); });
}

void Ordering::synchronize_lanes(int warp, Mask lanes) {
  Knowledge shared = heard_by(warp, lanes);
  tick();
  if (lanes == kAllLanes) {
    warp_clocks_[warp][warp] = now_;
    fresh_views_ &= ~kLaneBit[warp];
  } else {
    for_each_lane(lanes, [&](int lane) {
      shared.join(Knowledge::of_thread(block_, warp * kLanes + lane, now_));
    });
  }
  if (shared.empty()) return;
  before_change_();
  warps_that_heard_ |= kLaneBit[warp];
  for_each_lane(lanes, [&](int lane) { heard_[warp * kLanes + lane] = shared; });
}

void Ordering::release(int warp, Handover& handover) {
  join(handover.warps, warp_clocks_[warp]);
  handover.warps[warp] = tick();
  handover.heard.join(heard_by(warp, kAllLanes));
}

void Ordering::acquire(int warp, const Handover& handover) {
  before_change_();
  join(warp_clocks_[warp], handover.warps);
  fresh_views_ &= ~kLaneBit[warp];
  tell(warp, kAllLanes, handover.heard);
}

Knowledge Ordering::publish(int thread) {
  Knowledge knowledge = known_to(thread);
  knowledge.join(Knowledge::of_thread(block_, thread, tick()));
  return knowledge;
}

void Ordering::learn(int thread, const Knowledge& knowledge) {
  if (knowledge.empty()) return;
  before_change_();
  tell(thread / kLanes, kLaneBit[thread % kLanes], knowledge);
}

Ordering::Clock Ordering::clock_of(int warp) const {
  Clock clock;
  clock.fill(block_barrier_);
  join(clock, warp_clocks_[warp]);
  return clock;
}

Mask Ordering::lanes_alike(int warp, Mask lanes) const {
  if (!has_lane(warps_that_heard_, warp)) return lanes;
  const Knowledge* const heard = &heard_[warp * kLanes];
  return lanes & lanes_where([&](int lane) { return heard[lane] == heard[first_lane(lanes)]; });
}

const Knowledge& Ordering::known_to_warp(int warp) {
  Knowledge& view = warp_views_[warp];
  if (has_lane(fresh_views_, warp)) return view;
  fresh_views_ |= kLaneBit[warp];
  if (barrier_in_heard_by_all_ != block_barrier_) {
    heard_by_all_.join(Knowledge::of_block(block_, block_barrier_));
    barrier_in_heard_by_all_ = block_barrier_;
  }
  view = heard_by_all_;
  const Clock& clock = warp_clocks_[warp];
  for_each_lane(lanes_where([&](int other) { return clock[other] > block_barrier_; }),
                [&](int other) { view.join(Knowledge::of_warp(block_, other, clock[other])); });
  return view;
}

Knowledge Ordering::known_to(int thread) {
  Knowledge knowledge = known_to_warp(thread / kLanes);
  if (!heard_[thread].empty()) knowledge.join(heard_[thread]);
  return knowledge;
}

}  // namespace graphc::sim
