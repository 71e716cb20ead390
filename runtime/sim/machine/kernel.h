// A kernel as the interpreter runs it: calls are inlined, each instruction is a function pointer,
// and each operand, literals included, is a slot of the warp's register file.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/sim/machine/lanes.h"

namespace graphc::sim {

struct Warp;
struct Instruction;

// Executes one instruction for the given lanes, of which there is at least one.
using Handler = void (*)(Warp&, const Instruction&, Mask);

// A slot has 32 bits for each lane. A 64-bit register takes two adjacent slots, and a predicate is
// a Mask at the start of one. The bits above a narrower value mean nothing.
using Slot = uint16_t;
enum class Width : uint8_t { kPredicate, k32, k64 };

enum class Flow : uint8_t {
  kNext,
  kBranch,  // to instruction `immediate`
  kExit,
  kPoll,          // lanes whose result, a predicate, is false let the other warps run
  kCollective,    // waits for the `members` that have not exited
  kWarpBarrier,   // the same, but they may wait at different instructions
  kBlockBarrier,  // operands: result, barrier, thread count or 0, vote
};

constexpr int kMaxOperands = 14;

struct alignas(64) Instruction {
  Handler execute = nullptr;
  Slot guard = 0;
  int8_t guard_flip = 0;  // -1 for @!p
  Flow flow = Flow::kNext;
  uint8_t scalar_flops = 0;                   // for each lane
  bool counted = false;                       // a PTX instruction may take several of these
  std::array<Slot, kMaxOperands> operands{};  // results first
  Slot members = 0;
  uint32_t site = 0;        // indexes the kernel's sites
  Handler inner = nullptr;  // a second step that `execute` calls
  int32_t immediate = 0;
  int32_t line = 0;
};

// A slot that the launch fills and no instruction writes.
struct Preset {
  enum class Source : uint8_t {
    kConstant,
    kParameter,  // `value` is the offset
    kDynamicSharedAddress,
    kDynamicSharedBytes,
    kThreadIndex,  // `value` is the axis, here and for the next three
    kBlockSize,
    kBlockIndex,
    kGridSize,
    kLane,
    kWarp,
    kLaneMask,  // `value` has bit 0 for lower lanes, 1 for the lane itself, 2 for higher lanes
  };

  Source source = Source::kConstant;
  Width width = Width::k32;
  uint64_t value = 0;
  Slot slot = 0;
};

struct ByteRange {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

// The threads with which an access or a fence is strong, in PTX's word: none, for a plain access.
enum class Reach : uint8_t { kNone, kBlock, kDevice };

struct MemoryOrder {
  Reach reach = Reach::kNone;
  bool acquires = false;
  bool releases = false;

  bool is_strong() const { return reach != Reach::kNone; }
};

// An instruction that accesses memory, or a fence.
struct Site {
  int32_t line = 0;
  MemoryOrder order;
  bool observes = false;         // a strong read on whose value the thread can act
  bool is_non_coherent = false;  // ld.global.nc
};

struct Kernel {
  std::string name;
  std::string_view ptx;  // the module's text, for messages
  std::vector<Instruction> code;
  std::vector<Preset> presets;
  uint32_t slot_count = 0;
  std::vector<Site> sites;
  uint32_t sum_registers = 0;    // see ProductGroups
  bool has_async_proxy = false;  // it has tensor copies or wgmma
  bool is_contractible = false;  // see ptx/contraction.h

  std::vector<ByteRange> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t local_bytes = 0;

  // Shared variables lie apart, so that running off the end of one is out of bounds.
  std::vector<ByteRange> shared_variables;
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_address = 0;

  uint64_t max_threads = 0;                  // 0 if the kernel names no bound
  std::array<uint32_t, 3> required_block{};  // likewise
  int register_count = 0;                    // that each thread starts with; likewise
};

// Generic addresses: device memory and the windows onto the other spaces. None of them is a valid
// host address, so the host faults if it follows a device pointer.
constexpr uint64_t kDeviceMemoryBase = 0x00d0'0000'0000'0000;
constexpr uint64_t kSharedWindow = 0x00f1'0000'0000'0000;
constexpr uint64_t kLocalWindow = 0x00f2'0000'0000'0000;
constexpr uint64_t kParameterWindow = 0x00f3'0000'0000'0000;

inline bool in_window(uint64_t address, uint64_t window) {
  return address >> 32 == window >> 32;
}

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace graphc::sim
