// The state that instructions work on: a warp's registers, and what the warps of a block share.
#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "runtime/sim/machine/block_queue.h"
#include "runtime/sim/machine/global_log.h"
#include "runtime/sim/machine/launch.h"
#include "runtime/sim/machine/mbarriers.h"
#include "runtime/sim/machine/releases.h"
#include "runtime/sim/machine/shared_memory.h"

namespace graphc::sim {

struct alignas(64) RegisterSlot {
  uint32_t lanes[kLanes];
};

// A warp's operands of a wgmma, on their way between its steps.
struct alignas(64) ProductOperands {
  static constexpr int kRows = 16;
  static constexpr int kMaxDepth = 32;
  static constexpr int kMaxColumns = 256;

  float a[kMaxDepth][kRows];
  float b[kMaxColumns][kMaxDepth];
};

// What the blocks of a launch share.
struct GridState {
  BlockQueue queue;
  ReleasedAt released;  // in global memory; only the block whose turn it is may look
};

struct BlockState {
  // A request's data, lane after lane, on its way between memory and registers.
  alignas(64) uint8_t transfer[kLanes * 16];
  ProductOperands product;
  const Launch* launch = nullptr;
  GraphcSimCounters counters{};
  FootprintCache footprints;
  SharedMemory shared{footprints, counters};
  Mbarriers mbarriers{shared};
  Releases releases{shared.ordering()};
  GlobalLog global_log{shared.ordering()};
  GridState* grid = nullptr;
  bool has_turn = false;
  int idle_reads = 0;  // strong reads of global memory since the block last changed any
  uint64_t clock = 0;
  int spare_registers = 0;                  // that warps have given up, counted for one lane
  std::vector<uint8_t> local;               // thread after thread
  std::vector<const Region*> last_regions;  // where each site's last access went
};

struct PendingCopy {
  SharedAccess access;
  std::array<uint32_t, kLanes> group;  // how many groups each lane had committed before it
};

// cp.async copies that report to an mbarrier. One lane's last group stands for them all.
struct ReportedCopies {
  AsyncOperation operation;
  int lane = 0;
  uint32_t group = 0;
};

// A register in which wgmma sums, or from which it reads A, as its latest use left it.
struct SumRegister {
  uint32_t group = 0;    // of that product, counted from 1; 0 for any other use
  uint32_t fences = 0;   // how many had come before
  uint32_t columns = 0;  // of that product, or 0
  int32_t line = 0;
};

// A warp's groups of wgmma. An empty one has no operation.
struct ProductGroups {
  uint32_t fences = 0;
  uint32_t awaited_groups = 0;
  std::optional<AsyncOperation> open_group;
  std::vector<std::optional<AsyncOperation>> committed;  // and not waited for, the oldest first
  std::vector<SumRegister> sums;
};

struct Warp {
  RegisterSlot* registers = nullptr;
  BlockState* block = nullptr;
  int index = 0;  // within the block
  Mask live = 0;  // the lanes that exist and have not exited
  std::vector<PendingCopy> pending_copies;
  std::array<uint32_t, kLanes> committed_groups{};
  std::vector<ReportedCopies> reported_copies;
  ProductGroups products;
  Mask early = 0;  // the lanes that may be running beside the kernel before
  int register_count = 0;
  bool wants_registers = false;

  int thread(int lane) const { return index * kLanes + lane; }

  template <typename T = uint32_t>
  T* lanes(Slot slot) const {
    static_assert(sizeof(T) >= sizeof(uint32_t));
    return reinterpret_cast<T*>(registers + slot);
  }

  Mask predicate(Slot slot) const { return registers[slot].lanes[0]; }

  void set_predicate(Slot slot, Mask value, Mask active) const {
    registers[slot].lanes[0] = (value & active) | (predicate(slot) & ~active);
  }

  // Writes the active lanes of a register from 32 values that are not in the register file.
  template <typename T>
  void set_lanes(Slot slot, const T* values, Mask active) const {
    if (active == kAllLanes) {
      std::memcpy(lanes<T>(slot), values, kLanes * sizeof(T));
    } else {
      blend(lanes<T>(slot), values, active);
    }
  }
};

}  // namespace graphc::sim
