// Gives every intermediate buffer an offset in one arena for each device, so that buffers that are
// never alive together share memory and a run allocates nothing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/artifact/flat_program.h"

namespace graphc {

// Offsets are multiples of this, and sizes are counted rounded up to it.
inline constexpr int64_t kArenaAlignment = 128;

constexpr int64_t align_up(int64_t bytes, int64_t alignment = kArenaAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

struct Lifetime {
  int64_t bytes = 0;
  int first = 0;  // inclusive
  int last = 0;
};

struct ArenaSize {
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;  // no placement needs less
  int peak_time = 0;            // the instruction at which that much is alive
};

struct Placement {
  std::vector<int64_t> offsets;
  ArenaSize size;
};

Placement place_buffers(std::span<const Lifetime> buffers);

struct MemoryPlan {
  // By slot. Both are -1 for a weight, a state, an unused slot, or one whose size is not known yet.
  std::vector<int64_t> offsets;
  std::vector<int64_t> bytes;
  ArenaSize cuda;  // holds the device's inputs and outputs too
  ArenaSize host;
  // False if a slot was left out because it is late or `bindings` lacks one of its symbols.
  bool complete = true;

  const ArenaSize& of(Device device) const { return device == Device::kCuda ? cuda : host; }
};

// For a manifest with fixed sizes: plan_memory(flatten(manifest), {}). With `also`, each slot has
// room for the larger of its two sizes.
MemoryPlan plan_memory(const FlatProgram& program, const SizeBindings& bindings,
                       const SizeBindings* also = nullptr);

}  // namespace graphc
