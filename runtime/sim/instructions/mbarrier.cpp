// mbarrier, and the arrival that follows a thread's cp.async copies. Operand 0 of each step, after
// any result, is the barrier's shared address.
#include "runtime/sim/instructions/addressing.h"
#include "runtime/sim/machine/warp.h"

namespace graphc::sim {
namespace {

template <void (Mbarriers::*kOperation)(uint32_t, int, uint32_t)>
void operate(Warp& warp, const Instruction& instruction, Mask active) {
  const uint32_t* addresses = warp.lanes(instruction.operands[0]);
  const uint32_t* counts = warp.lanes(instruction.operands[1]);
  for_each_lane(active, [&](int lane) {
    (warp.block->mbarriers.*kOperation)(addresses[lane], warp.thread(lane), counts[lane]);
  });
}

void test_parity(Warp& warp, const Instruction& instruction, Mask active) {
  const uint32_t* addresses = warp.lanes(instruction.operands[1]);
  const uint32_t* parities = warp.lanes(instruction.operands[2]);
  Mask ended = 0;
  for (Mask rest = active; rest != 0;) {
    const int first = first_lane(rest);
    const Mask alike =
        rest & lanes_where([&](int lane) {
          return addresses[lane] == addresses[first] && parities[lane] == parities[first];
        });
    if (warp.block->mbarriers.test(addresses[first], warp.thread(first), parities[first])) {
      ended |= alike;
    }
    rest &= ~alike;
  }
  warp.set_predicate(instruction.operands[0], ended, active);
}

// From here on, the lanes' pending copies are one operation, which a wait for their group ends too.
AsyncOperation hand_over_copies(Warp& warp, Mask active) {
  SharedMemory& shared = warp.block->shared;
  const AsyncOperation operation = shared.async().start_operation();
  ReportedCopies reported{operation};
  for (PendingCopy& copy : warp.pending_copies) {
    const Mask lanes = copy.access.lanes & active;
    if (lanes == 0) continue;
    reported.lane = first_lane(lanes);
    reported.group = copy.group[reported.lane];
    shared.hand_over_copy(copy.access, lanes, operation);
    copy.access.lanes &= ~lanes;
  }
  std::erase_if(warp.pending_copies,
                [](const PendingCopy& copy) { return copy.access.lanes == 0; });
  warp.reported_copies.push_back(reported);
  return operation;
}

// `immediate` says whether the barrier's count leaves these arrivals out.
void arrive_after_copies(Warp& warp, const Instruction& instruction, Mask active) {
  const AsyncOperation copies = hand_over_copies(warp, active);
  Mbarriers& barriers = warp.block->mbarriers;
  for_each_lane(active, [&](int lane) {
    const uint32_t address = warp.lanes(instruction.operands[0])[lane];
    if (instruction.immediate != 0) barriers.expect_arrival(address, warp.thread(lane));
    barriers.report_copy(address, warp.thread(lane), copies, 0);
    barriers.arrive(address, warp.thread(lane), 1);
  });
}

void decode_arrive(Decoder& decoder, Space space) {
  if (decoder.operand(0).name != "_") decoder.refuse("its state can only go to '_'");
  decoder.take("release");
  const Value address = shared_address(decoder, 1, space);
  Value count = decoder.constant(1);
  if (decoder.take("expect_tx")) {
    decoder.require_target(90);
    decoder.emit(operate<&Mbarriers::expect_bytes>, {}, {address, decoder.source(2, Type::kU32)});
  } else if (decoder.operand_count() > 2) {
    decoder.require_target(90);
    count = decoder.source(2, Type::kU32);
  }
  decoder.emit(operate<&Mbarriers::arrive>, {}, {address, count});
}

void decode_mbarrier(Decoder& decoder) {
  const std::string_view action = decoder.take_any({"init", "arrive", "try_wait", "test_wait"});
  if (action.empty()) decoder.refuse();
  decoder.require("b64");
  decoder.take("cta");
  const Space space = decoder.take_space();
  if (action == "arrive") return decode_arrive(decoder, space);
  if (action == "init") {
    decoder.emit(operate<&Mbarriers::initialize>, {},
                 {shared_address(decoder, 0, space), decoder.source(1, Type::kU32)});
    return;
  }
  if (action == "try_wait") decoder.require_target(90);
  decoder.require("parity");
  decoder.take("acquire");
  decoder
      .emit(test_parity, {decoder.result(0, Type::kPredicate)},
            {shared_address(decoder, 1, space), decoder.source(2, Type::kU32)})
      .instruction.flow = Flow::kPoll;
}

}  // namespace

void decode_arrive_after_copies(Decoder& decoder) {
  decoder.require("arrive");
  decoder.require("b64");
  const Value address = shared_address(decoder, 0, decoder.take_space());
  decoder.emit(arrive_after_copies, {}, {address}).instruction.immediate = !decoder.take("noinc");
}

void add_mbarrier_opcodes(OpcodeTable& table) {
  table["mbarrier"] = decode_mbarrier;
}

}  // namespace graphc::sim
