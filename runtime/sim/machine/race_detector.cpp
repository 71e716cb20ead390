#include "runtime/sim/machine/race_detector.h"

#include <algorithm>

namespace graphc::sim {
namespace {

int warp_of(int thread) {
  return thread / kLanes;
}

}  // namespace

void RaceDetector::configure(uint32_t bytes) {
  // Time runs on across blocks and launches, which makes old history harmless without clearing it.
  if (now_ > INT32_MAX) *this = {};
  bytes_ = bytes;
}

bool RaceDetector::is_ordered(const Stamp& earlier, int thread) const {
  if (earlier.time < block_barrier_ || earlier.thread == thread) return true;
  const int warp = warp_of(thread);
  if (earlier.time < warp_clocks_[warp][warp_of(earlier.thread)]) return true;
  return warp_of(earlier.thread) == warp &&
         earlier.time < lane_clocks_[warp][thread % kLanes][earlier.thread % kLanes];
}

void RaceDetector::record(const SharedAccess& access, int lane, Time time) {
  const int thread = access.warp * kLanes + lane;
  const Stamp stamp{time, static_cast<uint16_t>(thread), access.atomic};
  History* const first = &history_[access.offsets[lane]];
  for (History* byte = first; byte != first + access.size; ++byte) {
    if (access.writes) {
      byte->write = stamp;
      continue;
    }
    // A reader from another warp is the better witness, since no warp barrier can excuse it.
    if (!is_ordered(byte->read, thread) &&
        (warp_of(byte->read.thread) != access.warp ||
         warp_of(byte->other_read.thread) == access.warp || is_ordered(byte->other_read, thread))) {
      byte->other_read = byte->read;
    }
    byte->read = stamp;
  }
}

void RaceDetector::replay_log() {
  if (history_.size() < bytes_) history_.resize(bytes_);
  for (const Logged& logged : log_) {
    for_each_lane(logged.access.lanes, [&](int lane) { record(logged.access, lane, logged.time); });
  }
  log_.clear();
}

std::optional<RaceDetector::Conflict> RaceDetector::find_conflict(const SharedAccess& access,
                                                                  int lane, bool same_value) {
  replay_log();
  const int thread = access.warp * kLanes + lane;
  const auto races = [&](const Stamp& earlier) {
    return !is_ordered(earlier, thread) && !(earlier.atomic && access.atomic);
  };
  const History* const first = &history_[access.offsets[lane]];
  for (const History* byte = first; byte != first + access.size; ++byte) {
    if (!same_value && races(byte->write)) return Conflict{byte->write.thread, true};
    if (!access.writes) continue;
    if (races(byte->read)) return Conflict{byte->read.thread, false};
    if (races(byte->other_read)) return Conflict{byte->other_read.thread, false};
  }
  return std::nullopt;
}

std::optional<RaceDetector::Conflict> RaceDetector::check(const SharedAccess& access, int lane,
                                                          bool same_value) {
  const std::optional<Conflict> conflict = find_conflict(access, lane, same_value);
  if (!conflict) record(access, lane, now_);
  return conflict;
}

void RaceDetector::join(Clocks& clocks, Mask members) {
  // Replaying asks what was ordered at the time, which a barrier among only some would blur.
  replay_log();
  ++now_;
  Clock joined{};
  for_each_lane(members, [&](int member) {
    for (int i = 0; i < kLanes; ++i) joined[i] = std::max(joined[i], clocks[member][i]);
  });
  for_each_lane(members, [&](int member) { joined[member] = now_; });
  for_each_lane(members, [&](int member) { clocks[member] = joined; });
}

void RaceDetector::synchronize_block() {
  log_.clear();
  block_barrier_ = ++now_;
}

void RaceDetector::synchronize_warps(Mask warps) {
  join(warp_clocks_, warps);
}

void RaceDetector::synchronize_lanes(int warp, Mask lanes) {
  if (lanes == kAllLanes) {
    warp_clocks_[warp][warp] = ++now_;
  } else {
    join(lane_clocks_[warp], lanes);
  }
}

void RaceDetector::release(int warp, Clock& clock) {
  for (int i = 0; i < kLanes; ++i) clock[i] = std::max(clock[i], warp_clocks_[warp][i]);
  clock[warp] = ++now_;
}

void RaceDetector::acquire(int warp, const Clock& clock) {
  replay_log();
  Clock& own = warp_clocks_[warp];
  for (int i = 0; i < kLanes; ++i) own[i] = std::max(own[i], clock[i]);
}

}  // namespace graphc::sim
