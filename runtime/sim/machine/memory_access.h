// Checked and counted accesses of a warp to each state space. Data passes through the block's
// transfer buffer, `kSize` bytes for each lane. Every function throws LaneFault.
#pragma once

#include <algorithm>

#include "runtime/sim/machine/warp.h"

namespace graphc::sim {

// A warp-level request. The addresses are final: the instruction's offset has been added.
template <typename Address>
struct Request {
  Request(const Warp& warp, const Instruction& instruction, Slot base, int32_t offset, Mask lanes)
      : lanes(lanes), site(instruction.site) {
    const Address* bases = warp.lanes<Address>(base);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = bases[lane] + offset;
    if (lanes != kAllLanes) restrict_to(lanes);
  }

  template <typename Other>
  Request(const Request<Other>& other, Mask subset) : site(other.site) {
    std::copy_n(other.addresses, kLanes, addresses);
    restrict_to(subset);
  }

  alignas(32) Address addresses[kLanes];
  Mask lanes = 0;
  uint32_t site;

 private:
  // Idle lanes repeat an active one, so that loads and checks need not look at the mask.
  void restrict_to(Mask subset) {
    lanes = subset;
    Address repeated[kLanes];
    std::fill_n(repeated, kLanes, addresses[first_lane(subset)]);
    blend(addresses, repeated, ~subset);
  }
};

using GlobalRequest = Request<uint64_t>;
// For shared, local and parameter space.
using WindowRequest = Request<uint32_t>;

// For sizes of 1, 2, 4, 8 and 16 bytes. A load leaves the idle lanes' part of the buffer alone.
template <int kSize>
struct Memory {
  static void load_global(Warp& warp, const GlobalRequest& request);
  static void store_global(Warp& warp, const GlobalRequest& request);
  static void load_shared(Warp& warp, const WindowRequest& request, bool is_volatile);
  static void store_shared(Warp& warp, const WindowRequest& request, bool is_volatile);
  static void load_local(Warp& warp, const WindowRequest& request);
  static void store_local(Warp& warp, const WindowRequest& request);
  static void load_parameter(Warp& warp, const WindowRequest& request);
};

inline SharedAccess shared_access(const Warp& warp, const WindowRequest& request, int size,
                                  bool writes, bool atomic) {
  SharedAccess access;
  for (int lane = 0; lane < kLanes; ++lane) access.offsets[lane] = request.addresses[lane];
  access.lanes = request.lanes;
  access.size = size;
  access.warp = warp.index;
  access.writes = writes;
  access.atomic = atomic;
  return access;
}

// Reads the first `count` bytes, of an access that is aligned to `alignment`, for one lane.
void load_global_bytes(Warp& warp, const GlobalRequest& request, int lane, uint32_t count,
                       uint32_t alignment);

// Where the host keeps a range that one lane reads. It is checked, but not counted.
const uint8_t* read_global(Warp& warp, uint32_t site, int lane, uint64_t address, uint32_t count);

// The part that a strong access, at a generic address, plays in ordering. All its lanes begin
// before any touches memory. Then each says what it did.
void begin_strong_access(Warp& warp, const GlobalRequest& request);
void note_strong_read(Warp& warp, const GlobalRequest& request, int lane);
void note_strong_write(Warp& warp, const GlobalRequest& request, int lane, Use use, bool changes);

// Where the host keeps each active lane's bytes, which an atomic instruction is about to update.
using LanePointers = std::array<uint8_t*, kLanes>;
void locate_global_update(Warp& warp, const GlobalRequest& request, int size,
                          LanePointers& pointers);
void locate_shared_update(Warp& warp, const WindowRequest& request, int size,
                          LanePointers& pointers);

// The active lanes whose generic address lies in a window.
inline Mask lanes_in_window(const GlobalRequest& request, uint64_t window) {
  return request.lanes &
         lanes_where([&](int lane) { return in_window(request.addresses[lane], window); });
}

}  // namespace graphc::sim
