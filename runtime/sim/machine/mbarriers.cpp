#include "runtime/sim/machine/mbarriers.h"

#include <cstdlib>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;

void check_count(int thread, int64_t arrivals) {
  if (arrivals < 1 || arrivals > kMaxCount) {
    throw LaneFault(thread % kLanes, CUDA_ERROR_LAUNCH_FAILED,
                    "a count of {} arrivals is outside 1 to {}", arrivals, kMaxCount);
  }
}

}  // namespace

Mbarriers::Barrier& Mbarriers::find(uint32_t address, int thread) {
  const auto found = barriers_.find(address);
  if (found == barriers_.end()) {
    throw LaneFault(thread % kLanes, CUDA_ERROR_LAUNCH_FAILED,
                    "uninitialized mbarrier at shared address {}: no mbarrier.init came first",
                    address);
  }
  shared_.check_mbarrier_use(address, thread);
  return found->second;
}

void Mbarriers::initialize(uint32_t address, int thread, uint32_t arrivals) {
  check_count(thread, arrivals);
  if (barriers_.contains(address)) {
    throw LaneFault(thread % kLanes, CUDA_ERROR_LAUNCH_FAILED,
                    "shared address {} already holds an mbarrier", address);
  }
  shared_.place_mbarrier(address, thread);
  barriers_[address] = {.arrivals_per_phase = arrivals, .missing_arrivals = arrivals};
}

void Mbarriers::update(Barrier& barrier, int thread, int64_t arrivals, int64_t bytes) {
  ++changes_;
  barrier.missing_arrivals += arrivals;
  barrier.missing_bytes += bytes;
  if (barrier.missing_arrivals < 0 || barrier.missing_arrivals > kMaxCount ||
      std::abs(barrier.missing_bytes) > kMaxCount) {
    throw LaneFault(thread % kLanes, CUDA_ERROR_LAUNCH_FAILED,
                    "the mbarrier's counts leave their range: phase {} would lack {} arrivals and "
                    "{} bytes",
                    barrier.phase, barrier.missing_arrivals, barrier.missing_bytes);
  }
  if (barrier.missing_arrivals != 0 || barrier.missing_bytes != 0) return;
  ++barrier.phase;
  barrier.missing_arrivals = barrier.arrivals_per_phase;
  barrier.is_awaited = false;
  barrier.last_end_was_seen = false;
  barrier.ended = barrier.arrived;
  barrier.ended_copies = barrier.copies.size();
}

void Mbarriers::expect_arrival(uint32_t address, int thread) {
  update(find(address, thread), thread, 1, 0);
}

void Mbarriers::expect_bytes(uint32_t address, int thread, uint32_t bytes) {
  update(find(address, thread), thread, 0, bytes);
}

void Mbarriers::arrive(uint32_t address, int thread, uint32_t count) {
  check_count(thread, count);
  Barrier& barrier = find(address, thread);
  if (!barrier.last_end_was_seen) {
    throw LaneFault(thread % kLanes, CUDA_ERROR_LAUNCH_FAILED,
                    "race: an arrival in phase {} of the mbarrier at shared address {}, before any "
                    "wait has seen the phase before it end",
                    barrier.phase, address);
  }
  shared_.ordering().release(thread / kLanes, barrier.arrived);
  update(barrier, thread, -int64_t{count}, 0);
}

void Mbarriers::report_copy(uint32_t address, int thread, AsyncOperation copy, uint32_t bytes) {
  Barrier& barrier = find(address, thread);
  if (barrier.copies.size() == barrier.ended_copies || barrier.copies.back() != copy) {
    barrier.copies.push_back(copy);
  }
  update(barrier, thread, 0, -int64_t{bytes});
}

bool Mbarriers::test(uint32_t address, int thread, uint32_t parity) {
  if (parity > 1) {
    throw LaneFault(thread % kLanes, CUDA_ERROR_LAUNCH_FAILED, "the parity is {}, not 0 or 1",
                    parity);
  }
  Barrier& barrier = find(address, thread);
  if (barrier.phase % 2 == parity) {
    barrier.is_awaited = true;
    return false;
  }
  const int warp = thread / kLanes;
  barrier.last_end_was_seen = true;
  shared_.ordering().acquire(warp, barrier.ended);
  for (size_t& seen = barrier.seen_copies[warp]; seen < barrier.ended_copies; ++seen) {
    shared_.async().see_end(barrier.copies[seen], warp);
  }
  return true;
}

std::string Mbarriers::describe_awaited() const {
  std::string text;
  for (const auto& [address, barrier] : barriers_) {
    if (!barrier.is_awaited) continue;
    text += fmt::format(
        "; phase {} of the mbarrier at shared address {} lacks {} arrivals and {} bytes",
        barrier.phase, address, barrier.missing_arrivals, barrier.missing_bytes);
  }
  return text;
}

}  // namespace graphc::sim
