#include "runtime/sim/machine/memory_access.h"

#include "runtime/sim/failure.h"
#include "runtime/sim/machine/fault_text.h"

namespace graphc::sim {
namespace {

[[noreturn]] void report_stray_access(const Launch& launch, int lane, Use use, uint64_t address,
                                      uint32_t size) {
  constexpr uint64_t kNear = 1 << 24;
  const Region* nearest = nullptr;
  uint64_t least = kNear;
  for (const Region& region : launch.regions) {
    if (region.holds(address, size)) {
      throw LaneFault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, "{}, which is read-only",
                      describe_access(use, address, size, &region));
    }
    const uint64_t end = region.address + region.bytes;
    const uint64_t distance =
        address < region.address ? region.address - address : address - std::min(address, end);
    if (distance < least) {
      least = distance;
      nearest = &region;
    }
  }
  throw LaneFault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds {}{}",
                  describe_access(use, address, size, nearest),
                  nearest == nullptr ? ", far from any memory that the kernel may touch" : "");
}

const Region& find_region(const Warp& warp, uint32_t site, int lane, Use use, uint64_t address,
                          uint32_t size) {
  const Region*& last = warp.block->last_regions[site];
  if (last != nullptr && last->holds(address, size)) return *last;
  for (const Region& region : warp.block->launch->regions) {
    if (region.holds(address, size) && (region.writable || use == Use::kRead)) {
      last = &region;
      return region;
    }
  }
  report_stray_access(*warp.block->launch, lane, use, address, size);
}

void check_aligned(const Region& region, int lane, Use use, uint64_t address, uint32_t size) {
  if (address % size != 0) {
    throw LaneFault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned {}",
                    describe_access(use, address, size, &region));
  }
}

void check_written(const Region& region, int lane, Use use, uint64_t address, uint32_t size) {
  const uint8_t* shadow = region.unwritten + (address - region.address);
  if (std::any_of(shadow, shadow + size, [](uint8_t unwritten) { return unwritten != 0; })) {
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED, "uninitialized {}",
                    describe_access(use, address, size, &region));
  }
}

// For a lane that may be running beside the kernel before.
void check_uncontested(const Warp& warp, const Region& region, int lane, Use use, uint64_t address,
                       uint32_t size) {
  for (const TouchedRange& range : warp.block->launch->contested) {
    const bool overlaps =
        std::max(address, range.address) < std::min(address + size, range.address + range.bytes);
    if (!overlaps || (!range.written && use == Use::kRead)) continue;
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    "race: {}, which the kernel before may still {}; no griddepcontrol.wait came "
                    "first",
                    describe_access(use, address, size, &region), range.written ? "write" : "read");
  }
}

const Region& find_readable(const Warp& warp, uint32_t site, int lane, uint64_t address,
                            uint32_t count, uint32_t alignment) {
  const Region& region = find_region(warp, site, lane, Use::kRead, address, count);
  check_aligned(region, lane, Use::kRead, address, alignment);
  if (has_lane(warp.early, lane)) check_uncontested(warp, region, lane, Use::kRead, address, count);
  GlobalLog& log = warp.block->global_log;
  if (log.watches(region)) log.add_read(site, warp.thread(lane), address, count);
  check_written(region, lane, Use::kRead, address, count);
  return region;
}

// Calls `visit(region, lanes)` for each region that the request touches: nearly always one.
template <typename Visit>
void for_each_region(Warp& warp, const GlobalRequest& request, Use use, uint32_t size,
                     Visit visit) {
  for (Mask remaining = request.lanes; remaining != 0;) {
    const int first = first_lane(remaining);
    const Region& region =
        find_region(warp, request.site, first, use, request.addresses[first], size);
    const uint64_t last_offset = region.bytes - size;
    // Regions are far smaller than 2^63 bytes, so a sign bit shows any lane that is outside.
    uint64_t signs = 0;
    uint64_t address_bits = 0;
    for (const uint64_t address : request.addresses) {
      const uint64_t offset = address - region.address;
      signs |= offset | (last_offset - offset);
      address_bits |= address;
    }
    Mask inside = remaining;
    if (signs >> 63 != 0 || (address_bits & (size - 1)) != 0) [[unlikely]] {
      inside &= lanes_where([&](int lane) { return region.holds(request.addresses[lane], size); });
      for_each_lane(inside, [&](int lane) {
        check_aligned(region, lane, use, request.addresses[lane], size);
      });
    }
    for_each_lane(inside & warp.early, [&](int lane) {
      check_uncontested(warp, region, lane, use, request.addresses[lane], size);
    });
    if (GlobalLog& log = warp.block->global_log; log.watches(region)) {
      log.add(use, request.site, warp.index, inside, request.addresses, size, warp.block->transfer);
    }
    visit(region, inside);
    remaining &= ~inside;
  }
  GraphcSimCounters& counters = warp.block->counters;
  const auto [sectors, bytes] = warp.block->footprints.of_global(request.addresses, size);
  counters.global_sectors += sectors;
  counters.global_ideal_sectors += round_up(bytes, kSectorBytes) / kSectorBytes;
  if (use != Use::kWrite) counters.global_load_bytes += bytes;
  if (use != Use::kRead) counters.global_store_bytes += bytes;
}

void check_window(const WindowRequest& request, uint32_t size, uint32_t limit,
                  std::string_view space) {
  const Mask stray = lanes_where([&](int lane) {
    const uint32_t address = request.addresses[lane];
    return (address >= limit) | (address + size > limit) | ((address & (size - 1)) != 0);
  });
  if ((stray & request.lanes) == 0) return;
  const int lane = first_lane(stray & request.lanes);
  const bool aligned = request.addresses[lane] % size == 0;
  throw LaneFault(lane, aligned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS,
                  "{} access of {} bytes at offset {} of the {} bytes of {}",
                  aligned ? "out-of-bounds" : "misaligned", size,
                  static_cast<int32_t>(request.addresses[lane]), limit, space);
}

// Calls `visit(bytes in local memory, bytes in the transfer buffer)` for each lane.
template <int kSize, typename Visit>
void for_each_local(Warp& warp, const WindowRequest& request, Visit visit) {
  const size_t frame = warp.block->launch->kernel->local_bytes;
  check_window(request, kSize, frame, "local memory");
  uint8_t* const frames = warp.block->local.data() + frame * kLanes * warp.index;
  uint8_t* const transfer = warp.block->transfer;
  for_each_lane_unrolled(request.lanes, [&](int lane) {
    visit(frames + frame * lane + request.addresses[lane], transfer + lane * kSize);
  });
}

template <int kSize>
void gather(Warp& warp, const WindowRequest& request, const uint8_t* memory) {
  uint8_t* const transfer = warp.block->transfer;
  for_each_lane_unrolled(request.lanes, [&](int lane) {
    std::memcpy(transfer + lane * kSize, memory + request.addresses[lane], kSize);
  });
}

bool is_global(uint64_t address) {
  return address < kSharedWindow;
}

// Null for memory that no other thread can reach.
ReleasedAt* released_near(BlockState& block, uint64_t address) {
  if (is_global(address)) return &block.grid->released;
  return in_window(address, kSharedWindow) ? &block.releases.in_shared_memory() : nullptr;
}

}  // namespace

template <int kSize>
void Memory<kSize>::load_global(Warp& warp, const GlobalRequest& request) {
  uint8_t* const transfer = warp.block->transfer;
  for_each_region(warp, request, Use::kRead, kSize, [&](const Region& region, Mask lanes) {
    const uint8_t* const data = region.data;
    const uint8_t* const shadow = region.unwritten;
    const uint64_t base = region.address;
    uint64_t unwritten = 0;
    for_each_lane_unrolled(lanes, [&](int lane) {
      const uint64_t offset = request.addresses[lane] - base;
      uint64_t flags[2] = {};
      std::memcpy(flags, shadow + offset, kSize);
      unwritten |= flags[0] | flags[1];
      std::memcpy(transfer + lane * kSize, data + offset, kSize);
    });
    if (unwritten == 0) return;
    for_each_lane(lanes, [&](int lane) {
      check_written(region, lane, Use::kRead, request.addresses[lane], kSize);
    });
  });
}

template <int kSize>
void Memory<kSize>::store_global(Warp& warp, const GlobalRequest& request) {
  const uint8_t* const transfer = warp.block->transfer;
  for_each_region(warp, request, Use::kWrite, kSize, [&](const Region& region, Mask lanes) {
    uint8_t* const data = region.data;
    uint8_t* const shadow = region.unwritten;
    const uint64_t base = region.address;
    for_each_lane_unrolled(lanes, [&](int lane) {
      const uint64_t offset = request.addresses[lane] - base;
      std::memset(shadow + offset, 0, kSize);
      std::memcpy(data + offset, transfer + lane * kSize, kSize);
    });
  });
}

template <int kSize>
void Memory<kSize>::load_shared(Warp& warp, const WindowRequest& request, bool is_volatile) {
  SharedMemory& shared = warp.block->shared;
  shared.check_load(shared_access(warp, request, kSize, false, is_volatile));
  gather<kSize>(warp, request, shared.data());
}

template <int kSize>
void Memory<kSize>::store_shared(Warp& warp, const WindowRequest& request, bool is_volatile) {
  warp.block->shared.store(shared_access(warp, request, kSize, true, is_volatile),
                           warp.block->transfer);
}

template <int kSize>
void Memory<kSize>::load_local(Warp& warp, const WindowRequest& request) {
  for_each_local<kSize>(warp, request,
                        [](uint8_t* local, uint8_t* value) { std::memcpy(value, local, kSize); });
}

template <int kSize>
void Memory<kSize>::store_local(Warp& warp, const WindowRequest& request) {
  for_each_local<kSize>(warp, request,
                        [](uint8_t* local, uint8_t* value) { std::memcpy(local, value, kSize); });
}

template <int kSize>
void Memory<kSize>::load_parameter(Warp& warp, const WindowRequest& request) {
  const std::vector<uint8_t>& parameters = warp.block->launch->parameters;
  check_window(request, kSize, parameters.size(), "parameters");
  gather<kSize>(warp, request, parameters.data());
}

template struct Memory<1>;
template struct Memory<2>;
template struct Memory<4>;
template struct Memory<8>;
template struct Memory<16>;

void load_global_bytes(Warp& warp, const GlobalRequest& request, int lane, uint32_t count,
                       uint32_t alignment) {
  const uint64_t address = request.addresses[lane];
  const Region& region = find_readable(warp, request.site, lane, address, count, alignment);
  std::memcpy(warp.block->transfer + lane * alignment, region.data + (address - region.address),
              count);
  GraphcSimCounters& counters = warp.block->counters;
  counters.global_load_bytes += count;
  ++counters.global_sectors;
  ++counters.global_ideal_sectors;
}

const uint8_t* read_global(Warp& warp, uint32_t site, int lane, uint64_t address, uint32_t count) {
  const Region& region = find_readable(warp, site, lane, address, count, 1);
  return region.data + (address - region.address);
}

void begin_strong_access(Warp& warp, const GlobalRequest& request) {
  BlockState& block = *warp.block;
  if (std::ranges::none_of(request.addresses, is_global)) return;
  ++block.idle_reads;
  if (block.has_turn) return;
  block.global_log.set_lap(block.grid->queue.take_turn(block.shared.ordering().block()));
  block.has_turn = true;
}

void note_strong_read(Warp& warp, const GlobalRequest& request, int lane) {
  BlockState& block = *warp.block;
  const Site& site = block.launch->kernel->sites[request.site];
  const ReleasedAt* released = released_near(block, request.addresses[lane]);
  if (released == nullptr || !(site.observes || site.order.acquires)) return;
  block.releases.read(*released, request.addresses[lane], warp.thread(lane), site.order);
}

void note_strong_write(Warp& warp, const GlobalRequest& request, int lane, Use use, bool changes) {
  BlockState& block = *warp.block;
  const uint64_t address = request.addresses[lane];
  if (changes && is_global(address)) block.idle_reads = 0;
  if (ReleasedAt* released = released_near(block, address)) {
    block.releases.write(*released, address, warp.thread(lane),
                         block.launch->kernel->sites[request.site].order, use == Use::kUpdate);
  }
}

void locate_global_update(Warp& warp, const GlobalRequest& request, int size,
                          LanePointers& pointers) {
  for_each_region(warp, request, Use::kUpdate, size, [&](const Region& region, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      check_written(region, lane, Use::kUpdate, request.addresses[lane], size);
      pointers[lane] = region.data + (request.addresses[lane] - region.address);
    });
  });
}

void locate_shared_update(Warp& warp, const WindowRequest& request, int size,
                          LanePointers& pointers) {
  SharedMemory& shared = warp.block->shared;
  shared.check_update(shared_access(warp, request, size, true, true));
  for_each_lane(request.lanes,
                [&](int lane) { pointers[lane] = shared.data() + request.addresses[lane]; });
}

}  // namespace graphc::sim
