// Instructions that lanes or warps execute together: shuffles, votes, reductions and barriers.
#include <algorithm>
#include <functional>

#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/addressing.h"

namespace graphc::sim {
namespace {

constexpr uint32_t kPoisonWord = kPoisonByte * 0x01010101u;

void emit_collective(Decoder& decoder, Handler handler, std::initializer_list<Value> results,
                     std::initializer_list<Value> sources, Flow flow = Flow::kCollective) {
  if (flow == Flow::kCollective) decoder.require("sync");
  const Value members = decoder.source(decoder.operand_count() - 1, Type::kU32);
  DraftInstruction& draft = decoder.emit(handler, results, sources);
  draft.members = members.id;
  draft.instruction.flow = flow;
}

// Calls `visit` with each set of active lanes that named the same members.
template <typename Visit>
void for_each_team(const Warp& warp, const Instruction& instruction, Mask active, Visit visit) {
  while (active != 0) {
    const Mask team = warp.lanes(instruction.members)[first_lane(active)] & active;
    visit(team);
    active &= ~team;
  }
}

enum class Shuffle : uint8_t { kUp, kDown, kButterfly, kIndex };

template <Shuffle kMode>
void shuffle(Warp& warp, const Instruction& instruction, Mask active) {
  const uint32_t* values = warp.lanes(instruction.operands[2]);
  const uint32_t* selectors = warp.lanes(instruction.operands[3]);
  const uint32_t* controls = warp.lanes(instruction.operands[4]);
  const uint32_t* members = warp.lanes(instruction.members);
  int sources[kLanes];
  const Mask in_range = lanes_where([&](int lane) {
    const int selector = static_cast<int>(selectors[lane] % kLanes);
    const int segment = static_cast<int>(controls[lane] >> 8) & (kLanes - 1);
    const int bound = (lane & segment) | (static_cast<int>(controls[lane] % kLanes) & ~segment);
    int source = (lane & segment) | (selector & ~segment);
    if (kMode == Shuffle::kUp) source = lane - selector;
    if (kMode == Shuffle::kDown) source = lane + selector;
    if (kMode == Shuffle::kButterfly) source = lane ^ selector;
    const bool valid = kMode == Shuffle::kUp ? source >= bound : source <= bound;
    sources[lane] = valid ? source : lane;
    return valid;
  });
  uint32_t results[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    // What a lane reads from one that takes no part is undefined.
    const bool present = ((members[lane] & active) >> sources[lane] & 1) != 0;
    results[lane] = values[sources[lane]] | (present ? 0 : kPoisonWord);
  }
  warp.set_lanes(instruction.operands[0], results, active);
  warp.set_predicate(instruction.operands[1], in_range, active);
}

void decode_shuffle(Decoder& decoder) {
  Handler handler = nullptr;
  if (decoder.take("up")) handler = shuffle<Shuffle::kUp>;
  if (decoder.take("down")) handler = shuffle<Shuffle::kDown>;
  if (decoder.take("bfly")) handler = shuffle<Shuffle::kButterfly>;
  if (decoder.take("idx")) handler = shuffle<Shuffle::kIndex>;
  if (handler == nullptr) decoder.refuse();
  decoder.require("b32");
  const auto results = decoder.list(0, decoder.operand(0).items.empty() ? 1 : 2);
  const Value in_range = results.size() == 2 ? decoder.result(results[1], Type::kPredicate)
                                             : decoder.temporary(Width::kPredicate);
  emit_collective(decoder, handler, {decoder.result(results[0], Type::kU32), in_range},
                  {decoder.source(1, Type::kU32), decoder.source(2, Type::kU32),
                   decoder.source(3, Type::kU32)});
}

void broadcast(const Warp& warp, Slot slot, uint32_t value, Mask lanes) {
  uint32_t values[kLanes];
  std::fill_n(values, kLanes, value);
  warp.set_lanes(slot, values, lanes);
}

void ballot(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_team(warp, instruction, active, [&](Mask team) {
    broadcast(warp, instruction.operands[0], warp.predicate(instruction.operands[1]) & team, team);
  });
}

// The vote passes if nobody, only some, or everybody is in favour, as the parameters say.
template <bool kIfNone, bool kIfSome, bool kIfAll>
void vote(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_team(warp, instruction, active, [&](Mask team) {
    const Mask in_favour = warp.predicate(instruction.operands[1]) & team;
    const bool passes = in_favour == 0 ? kIfNone : (in_favour == team ? kIfAll : kIfSome);
    warp.set_predicate(instruction.operands[0], passes ? kAllLanes : 0, team);
  });
}

void decode_vote(Decoder& decoder) {
  const Type type = decoder.take_type();
  Handler handler = nullptr;
  if (type == Type::kU32 && decoder.take("ballot")) handler = ballot;
  if (type == Type::kPredicate && decoder.take("all")) handler = vote<false, false, true>;
  if (type == Type::kPredicate && decoder.take("any")) handler = vote<false, true, true>;
  if (type == Type::kPredicate && decoder.take("uni")) handler = vote<true, false, true>;
  if (handler == nullptr) decoder.refuse();
  emit_collective(decoder, handler, {decoder.result(0, type)},
                  {decoder.source(1, Type::kPredicate)});
}

template <typename T>
void match_any(Warp& warp, const Instruction& instruction, Mask active) {
  const T* values = warp.lanes<T>(instruction.operands[1]);
  uint32_t results[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    results[lane] = warp.lanes(instruction.members)[lane] & active &
                    lanes_where([&](int other) { return values[other] == values[lane]; });
  }
  warp.set_lanes(instruction.operands[0], results, active);
}

void decode_match(Decoder& decoder) {
  decoder.require("any");
  const Type type = decoder.take_type();
  emit_collective(decoder, byte_size(type) == 8 ? match_any<uint64_t> : match_any<uint32_t>,
                  {decoder.result(0, Type::kU32)}, {decoder.source(1, type)});
}

template <typename T, typename Combine>
Handler reduction(Combine) {
  return [](Warp& warp, const Instruction& instruction, Mask active) {
    const T* values = warp.lanes<T>(instruction.operands[1]);
    for_each_team(warp, instruction, active, [&](Mask team) {
      T total = values[first_lane(team)];
      for_each_lane(team & (team - 1), [&](int lane) { total = Combine{}(total, values[lane]); });
      broadcast(warp, instruction.operands[0], total, team);
    });
  };
}

void decode_reduce(Decoder& decoder) {
  const Type type = decoder.take_type();
  const auto ordered = [&](auto combine) {
    return is_signed(type) ? reduction<int32_t>(combine) : reduction<uint32_t>(combine);
  };
  Handler handler = nullptr;
  if (decoder.take("add")) handler = reduction<uint32_t>(std::plus<>{});
  if (decoder.take("and")) handler = reduction<uint32_t>(std::bit_and<>{});
  if (decoder.take("or")) handler = reduction<uint32_t>(std::bit_or<>{});
  if (decoder.take("xor")) handler = reduction<uint32_t>(std::bit_xor<>{});
  if (decoder.take("min")) handler = ordered([](auto a, auto b) { return std::min(a, b); });
  if (decoder.take("max")) handler = ordered([](auto a, auto b) { return std::max(a, b); });
  if (handler == nullptr || !is_integer(type) || byte_size(type) != 4) decoder.refuse();
  emit_collective(decoder, handler, {decoder.result(0, type)}, {decoder.source(1, type)});
}

void decode_active_mask(Decoder& decoder) {
  decoder.require("b32");
  const Handler handler = [](Warp& warp, const Instruction& instruction, Mask active) {
    broadcast(warp, instruction.operands[0], active, active);
  };
  decoder.emit(handler, {decoder.result(0, Type::kU32)}, {});
}

void warp_barrier(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_team(warp, instruction, active, [&](Mask team) {
    const Mask members = warp.lanes(instruction.members)[first_lane(team)];
    warp.block->shared.ordering().synchronize_lanes(
        warp.index, (warp.live & ~members) == 0 ? kAllLanes : members);
  });
}

// Returns how many threads voted for, or how many against.
Value emit_block_barrier(Decoder& decoder, size_t first, size_t count, Value vote, bool against) {
  const Value barrier = decoder.source(first, Type::kU32);
  const Value threads = count > 1 ? decoder.source(first + 1, Type::kU32) : decoder.constant(0);
  const Value votes = decoder.temporary(Width::k32);
  Instruction& instruction = decoder.emit(nullptr, {votes}, {barrier, threads, vote}).instruction;
  instruction.flow = Flow::kBlockBarrier;
  instruction.immediate = against;
  return votes;
}

void decode_barrier(Decoder& decoder) {
  decoder.take("cta");
  decoder.take("aligned");
  if (!decoder.take("red")) {
    decoder.require("sync");
    if (decoder.take("warp"))
      return emit_collective(decoder, warp_barrier, {}, {}, Flow::kWarpBarrier);
    emit_block_barrier(decoder, 0, decoder.operand_count(), Draft::kAlways, false);
    return;
  }
  const std::string_view operation = decoder.take_any({"popc", "and", "or"});
  const Type type = decoder.take_type();
  if (type != (operation == "popc" ? Type::kU32 : Type::kPredicate)) decoder.refuse();
  const Value vote = decoder.source(decoder.operand_count() - 1, Type::kPredicate);
  Value value =
      emit_block_barrier(decoder, 1, decoder.operand_count() - 2, vote, operation == "and");
  if (operation != "popc") value = emit_equal(decoder, value, decoder.constant(0));
  if (operation == "or") value = emit_not(decoder, value);
  emit_move(decoder, decoder.result(0, type), value);
}

void fence(Warp& warp, const Instruction& instruction, Mask active) {
  const MemoryOrder& order = warp.block->launch->kernel->sites[instruction.site].order;
  for_each_lane(active, [&](int lane) { warp.block->releases.fence(warp.thread(lane), order); });
}

void fence_async_proxy(Warp& warp, const Instruction&, Mask active) {
  warp.block->shared.proxy_fences().fence(warp.index, active);
}

void decode_fence(Decoder& decoder) {
  if (decoder.take("proxy")) {
    decoder.require_target(90);
    decoder.require("async");
    if (decoder.take_any({"global", "shared::cta", "shared::cluster"}) != "global") {
      decoder.emit(fence_async_proxy, {}, {});
    }
    return;
  }
  const MemoryOrder order = take_memory_order(decoder, "acq_rel");
  if (!order.acquires && !order.releases) decoder.refuse();
  set_site(decoder, decoder.emit(fence, {}, {}).instruction, {.order = order});
}

}  // namespace

void emit_trap(Decoder& decoder) {
  const Handler trap = [](Warp&, const Instruction&, Mask active) {
    throw LaneFault(first_lane(active), CUDA_ERROR_LAUNCH_FAILED, "trap or failed assertion");
  };
  decoder.emit(trap, {}, {});
}

// It is no time: it counts the block's readings, so that it only goes forward.
Value emit_clock(Decoder& decoder) {
  const Handler read = [](Warp& warp, const Instruction& instruction, Mask active) {
    uint64_t values[kLanes];
    std::fill_n(values, kLanes, ++warp.block->clock);
    warp.set_lanes(instruction.operands[0], values, active);
  };
  return decoder.compute(read, Width::k64, {});
}

void add_warp_opcodes(OpcodeTable& table) {
  table["shfl"] = decode_shuffle;
  table["vote"] = decode_vote;
  table["match"] = decode_match;
  table["redux"] = decode_reduce;
  table["activemask"] = decode_active_mask;
  table["bar"] = table["barrier"] = decode_barrier;
  table["membar"] = table["fence"] = decode_fence;
  table["trap"] = table["brkpt"] = emit_trap;
  table["nanosleep"] = [](Decoder& decoder) { decoder.take("u32"); };
}

}  // namespace graphc::sim
