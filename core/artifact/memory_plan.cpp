// Optimal placement is NP-hard. A sweep in time order is fast at any scale, and good when many
// buffers are alive at once. When few are, as in neural networks, fitting the largest first is
// better, and cheap enough to repeat with the buffers that stuck out moved to the front.
#include "core/artifact/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "core/support/error.h"
#include "core/support/range_allocator.h"

namespace graphc {
namespace {

constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;
// Bounds the search: pairs of overlapping buffers visited, over all rounds.
constexpr int64_t kSearchBudget = 20'000'000;
constexpr int kMaxRounds = 32;

struct Event {
  int time;
  bool is_death;  // lifetimes are inclusive, so births at a time come before deaths
  int buffer;
};

std::vector<Event> sorted_events(std::span<const Lifetime> buffers) {
  std::vector<Event> events;
  for (int index = 0; index < std::ssize(buffers); ++index) {
    if (buffers[index].bytes == 0) continue;
    events.push_back({buffers[index].first, false, index});
    events.push_back({buffers[index].last, true, index});
  }
  std::stable_sort(events.begin(), events.end(), [](const Event& a, const Event& b) {
    return a.time != b.time ? a.time < b.time : a.is_death < b.is_death;
  });
  return events;
}

struct Sweep {
  Placement placement;
  int64_t overlaps = 0;  // pairs of buffers that are alive together
};

Sweep place_in_time_order(std::span<const Lifetime> buffers, const std::vector<Event>& events) {
  Sweep sweep;
  ArenaSize& size = sweep.placement.size;
  sweep.placement.offsets.assign(buffers.size(), 0);
  RangeAllocator allocator(kMaxArenaBytes);
  int64_t live_bytes = 0;
  int64_t live_buffers = 0;
  for (const Event& event : events) {
    const int64_t bytes = buffers[event.buffer].bytes;
    int64_t& offset = sweep.placement.offsets[event.buffer];
    if (event.is_death) {
      allocator.release(offset, bytes);
      live_bytes -= bytes;
      --live_buffers;
      continue;
    }
    const std::optional<int64_t> found = allocator.allocate(bytes);
    if (!found) throw InputError("the model's tensors are too large for any memory at these sizes");
    offset = *found;
    size.arena_bytes = std::max(size.arena_bytes, offset + bytes);
    live_bytes += bytes;
    sweep.overlaps += live_buffers++;
    if (live_bytes > size.peak_live_bytes) {
      size.peak_live_bytes = live_bytes;
      size.peak_time = event.time;
    }
  }
  return sweep;
}

using Neighbours = std::vector<std::vector<int>>;

Neighbours find_overlaps(size_t count, const std::vector<Event>& events) {
  Neighbours neighbours(count);
  std::vector<int> live;
  for (const Event& event : events) {
    if (event.is_death) {
      std::erase(live, event.buffer);
      continue;
    }
    neighbours[event.buffer] = live;
    for (const int other : live) neighbours[other].push_back(event.buffer);
    live.push_back(event.buffer);
  }
  return neighbours;
}

// Gives each buffer in turn the lowest offset that is free throughout its life.
Placement place_in_order(std::span<const Lifetime> buffers, const Neighbours& neighbours,
                         const std::vector<int>& order) {
  Placement placement;
  placement.offsets.assign(buffers.size(), -1);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int buffer : order) {
    taken.clear();
    for (const int other : neighbours[buffer]) {
      const int64_t start = placement.offsets[other];
      if (start >= 0) taken.emplace_back(start, start + buffers[other].bytes);
    }
    std::sort(taken.begin(), taken.end());
    int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (offset + buffers[buffer].bytes <= start) break;
      offset = std::max(offset, end);
    }
    placement.offsets[buffer] = offset;
    placement.size.arena_bytes =
        std::max(placement.size.arena_bytes, offset + buffers[buffer].bytes);
  }
  return placement;
}

void improve(std::span<const Lifetime> buffers, const Neighbours& neighbours, int64_t rounds,
             Placement& best) {
  const int64_t good_enough = best.size.peak_live_bytes + best.size.peak_live_bytes / 100;
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> priority(buffers.size());
  for (const int buffer : order) priority[buffer] = static_cast<double>(buffers[buffer].bytes);

  for (; rounds > 0 && best.size.arena_bytes > good_enough; --rounds) {
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return priority[a] > priority[b]; });
    Placement attempt = place_in_order(buffers, neighbours, order);
    for (const int buffer : order) {
      if (attempt.offsets[buffer] + buffers[buffer].bytes > good_enough) priority[buffer] *= 1.5;
    }
    if (attempt.size.arena_bytes < best.size.arena_bytes) {
      best.offsets = std::move(attempt.offsets);
      best.size.arena_bytes = attempt.size.arena_bytes;
    }
  }
}

bool is_bound(Size size, const SizeBindings& bindings) {
  const auto symbols = size.symbols();
  return std::all_of(symbols.begin(), symbols.end(),
                     [&](Size symbol) { return bindings.contains(symbol); });
}

}  // namespace

Placement place_buffers(std::span<const Lifetime> unaligned) {
  std::vector<Lifetime> buffers(unaligned.begin(), unaligned.end());
  for (Lifetime& buffer : buffers) buffer.bytes = align_up(std::min(buffer.bytes, kMaxArenaBytes));
  const std::vector<Event> events = sorted_events(buffers);
  Sweep sweep = place_in_time_order(buffers, events);
  const int64_t work_per_round = 4 * sweep.overlaps + 16 * std::ssize(buffers) + 1;
  const int64_t rounds = std::min<int64_t>(kMaxRounds, kSearchBudget / work_per_round);
  if (rounds > 0 && sweep.placement.size.arena_bytes > sweep.placement.size.peak_live_bytes) {
    improve(buffers, find_overlaps(buffers.size(), events), rounds, sweep.placement);
  }
  return std::move(sweep.placement);
}

MemoryPlan plan_memory(const FlatProgram& program, const SizeBindings& bindings,
                       const SizeBindings* also) {
  MemoryPlan plan;
  plan.offsets.assign(program.slots.size(), -1);
  plan.bytes.assign(program.slots.size(), -1);
  for (const Device device : {Device::kCuda, Device::kHost}) {
    std::vector<size_t> members;
    std::vector<Lifetime> lifetimes;
    for (size_t index = 0; index < program.slots.size(); ++index) {
      const Slot& slot = program.slots[index];
      if (slot.device != device || !slot.in_arena() || slot.first < 0) continue;
      if (slot.late || !is_bound(slot.bytes, bindings)) {
        plan.complete = false;
        continue;
      }
      // A size can be negative in a branch that these sizes never take.
      plan.bytes[index] = std::max<int64_t>(slot.bytes.evaluate(bindings), 0);
      if (also != nullptr)
        plan.bytes[index] = std::max(plan.bytes[index], slot.bytes.evaluate(*also));
      members.push_back(index);
      lifetimes.push_back({plan.bytes[index], slot.first, slot.last});
    }
    const Placement placement = place_buffers(lifetimes);
    for (size_t member = 0; member < members.size(); ++member) {
      plan.offsets[members[member]] = placement.offsets[member];
    }
    (device == Device::kCuda ? plan.cuda : plan.host) = placement.size;
  }
  return plan;
}

}  // namespace graphc
