#include "runtime/sim/machine/race_detector.h"

namespace graphc::sim {
namespace {

int warp_of(int thread) {
  return thread / kLanes;
}

}  // namespace

void RaceDetector::configure(uint32_t bytes) {
  if (ordering_.rewind_if_late()) {
    log_.clear();
    history_.clear();
  }
  bytes_ = bytes;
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
  if (!conflict) record(access, lane, ordering_.now());
  return conflict;
}

void RaceDetector::synchronize_block() {
  log_.clear();
  ordering_.synchronize_block();
}

}  // namespace graphc::sim
