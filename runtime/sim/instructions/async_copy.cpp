// cp.async. The destination is off limits from the copy until the wait that covers its group.
#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/addressing.h"
#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/machine/memory_access.h"

namespace graphc::sim {
namespace {

// Operands: the global address, and how many bytes to read there. The rest are zeros.
template <int kSize>
void fetch(Warp& warp, const Instruction& instruction, Mask active) {
  const uint32_t* counts = warp.lanes(instruction.operands[1]);
  const Mask whole = active & lanes_where([&](int lane) { return counts[lane] == kSize; });
  const auto request_for = [&](Mask lanes) {
    return GlobalRequest(warp, instruction, instruction.operands[0], instruction.immediate, lanes);
  };
  if (whole != active) {
    std::memset(warp.block->transfer, 0, kLanes * kSize);
    const Mask partial = active & ~whole & lanes_where([&](int lane) { return counts[lane] != 0; });
    for_each_lane(partial, [&](int lane) {
      if (counts[lane] > kSize) {
        throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                        "the source size, {}, is larger than the copy", counts[lane]);
      }
      load_global_bytes(warp, request_for(partial), lane, counts[lane], kSize);
    });
  }
  if (whole != 0) Memory<kSize>::load_global(warp, request_for(whole));
}

// Takes what fetch, the step before, left in the transfer buffer.
template <int kSize>
void deliver(Warp& warp, const Instruction& instruction, Mask active) {
  const WindowRequest request(warp, instruction, instruction.operands[0], instruction.immediate,
                              active);
  const SharedAccess access = shared_access(warp, request, kSize, true, false);
  warp.block->shared.store(access, warp.block->transfer, true);
  warp.pending_copies.push_back({access, warp.committed_groups});
}

void commit_group(Warp& warp, const Instruction&, Mask active) {
  for (int lane = 0; lane < kLanes; ++lane) warp.committed_groups[lane] += has_lane(active, lane);
}

// `immediate` is how many of the latest groups may stay pending.
void wait_group(Warp& warp, const Instruction& instruction, Mask active) {
  for (PendingCopy& copy : warp.pending_copies) {
    const Mask landed = active & copy.access.lanes & lanes_where([&](int lane) {
                          return warp.committed_groups[lane] - copy.group[lane] >
                                 static_cast<uint32_t>(instruction.immediate);
                        });
    if (landed == 0) continue;
    const Mask rest = std::exchange(copy.access.lanes, landed) & ~landed;
    warp.block->shared.finish_copy(copy.access);
    copy.access.lanes = rest;
  }
  std::erase_if(warp.pending_copies,
                [](const PendingCopy& copy) { return copy.access.lanes == 0; });
  std::erase_if(warp.reported_copies, [&](const ReportedCopies& copies) {
    const bool landed =
        has_lane(active, copies.lane) && warp.committed_groups[copies.lane] - copies.group >
                                             static_cast<uint32_t>(instruction.immediate);
    if (landed) warp.block->shared.async().see_end(copies.operation, warp.index);
    return landed;
  });
}

// The fourth operand is a source size, a predicate that says to ignore the source, or absent.
Value source_size(Decoder& decoder, uint64_t size, bool has_cache_policy) {
  if (decoder.operand_count() < 4u + has_cache_policy) return decoder.constant(size);
  const std::optional<Symbol> symbol = decoder.builder().find_symbol(decoder.operand(3).name);
  if (!symbol || symbol->value.width != Width::kPredicate) return decoder.source(3, Type::kU32);
  const Value count = decoder.temporary(Width::k32);
  emit_select(decoder, count, decoder.source(3, Type::kPredicate), decoder.constant(0),
              decoder.constant(size));
  return count;
}

template <int kSize>
void emit_copy(Decoder& decoder, bool has_cache_policy) {
  const Address to = decoder.address(0, Space::kShared);
  const Address from = decoder.address(1, Space::kGlobal);
  if (to.space != Space::kShared || from.space != Space::kGlobal) decoder.refuse();
  const Value count = source_size(decoder, kSize, has_cache_policy);
  set_address(decoder, decoder.emit(fetch<kSize>, {}, {from.base, count}).instruction, from);
  set_address(decoder, decoder.emit(deliver<kSize>, {}, {to.base}).instruction, to);
}

void decode_copy(Decoder& decoder) {
  decoder.require("async");
  if (decoder.take("bulk")) return decode_tensor_copy(decoder);
  if (decoder.take("mbarrier")) return decode_arrive_after_copies(decoder);
  const std::string_view control = decoder.take_any({"commit_group", "wait_group", "wait_all"});
  if (!control.empty()) {
    if (control != "wait_group") decoder.emit(commit_group, {}, {});
    if (control == "commit_group") return;
    const uint64_t allowed = control == "wait_group" ? decoder.literal(0) : 0;
    decoder.emit(wait_group, {}, {}).instruction.immediate = static_cast<int32_t>(allowed);
    return;
  }
  const std::string_view cache = decoder.take_any({"ca", "cg"});
  if (cache.empty() || decoder.take_any({"shared", "shared::cta"}).empty()) decoder.refuse();
  decoder.require("global");
  const bool has_cache_policy = decoder.take("L2::cache_hint");
  decoder.take_prefixed("L2::");
  const uint64_t size = decoder.literal(2);
  if (size == 16) return emit_copy<16>(decoder, has_cache_policy);
  if (size == 8 && cache == "ca") return emit_copy<8>(decoder, has_cache_policy);
  if (size == 4 && cache == "ca") return emit_copy<4>(decoder, has_cache_policy);
  decoder.refuse(fmt::format("it cannot copy {} bytes", size));
}

}  // namespace

void add_async_copy_opcodes(OpcodeTable& table) {
  table["cp"] = decode_copy;
}

}  // namespace graphc::sim
