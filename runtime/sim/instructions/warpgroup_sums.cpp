// Checks the registers in which wgmma sums, and those from which it reads A. Nothing else may touch
// them from the product to the wait that covers its group, and a wgmma.fence must lie between such
// a touch and the next product. Compilers move sums from register to register, and ptxas removes
// those moves, so a move passes a register's state on and is no touch.
#include <algorithm>
#include <unordered_map>

#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/machine/warp.h"

namespace graphc::sim {
namespace {

// In each of these steps, `immediate` numbers the register.

void touch(Warp& warp, const Instruction& instruction, Mask active) {
  SumRegister& sum = warp.products.sums[instruction.immediate];
  if (sum.group > warp.products.awaited_groups) {
    throw LaneFault(first_lane(active), CUDA_ERROR_LAUNCH_FAILED,
                    "race: the instruction uses a register that the wgmma of line {} may still "
                    "use; a wgmma.wait_group is missing or lets too many groups pass",
                    sum.line);
  }
  sum = {.fences = warp.products.fences, .line = instruction.line};
}

// `site` numbers the source.
void pass_on(Warp& warp, const Instruction& instruction, Mask) {
  warp.products.sums[instruction.immediate] = warp.products.sums[instruction.site];
}

// `site` is the product's columns.
void take(Warp& warp, const Instruction& instruction, Mask) {
  ProductGroups& products = warp.products;
  SumRegister& sum = products.sums[instruction.immediate];
  if (sum.fences == products.fences && sum.columns != instruction.site) {
    throw LaneFault(0, CUDA_ERROR_LAUNCH_FAILED,
                    "race: no wgmma.fence lies between the product and the {} of line {}, which "
                    "uses one of its registers",
                    sum.columns == 0 ? "instruction" : "wgmma with another shape", sum.line);
  }
  const auto open_group =
      static_cast<uint32_t>(products.awaited_groups + products.committed.size() + 1);
  sum = {open_group, products.fences, instruction.site, instruction.line};
}

bool is_product(const DraftInstruction& step) {
  return step.opcode() == "wgmma" && step.result_count > 0;
}

// Those that a step of a wgmma takes from the other instructions until its group ends.
std::span<const uint32_t> registers_taken(const DraftInstruction& step) {
  if (reads_held_fragment(step)) return step.sources();
  return is_product(step) ? step.results() : std::span<const uint32_t>();
}

bool is_move(const Draft& draft, const DraftInstruction& step) {
  return step.opcode() == "mov" && step.result_count == 1 && step.sources().size() == 1 &&
         !draft.is_preset(step.sources()[0]);
}

// The registers of products, and all that moves connect with those.
std::unordered_map<uint32_t, uint32_t> number_sums(Draft& draft) {
  std::unordered_map<uint32_t, uint32_t> numbers;
  std::vector<uint32_t> pending;
  const auto add = [&](uint32_t id) {
    if (numbers.emplace(id, numbers.size()).second) pending.push_back(id);
  };
  std::unordered_multimap<uint32_t, uint32_t> moves;
  for (const DraftInstruction& step : draft.code()) {
    std::ranges::for_each(registers_taken(step), add);
    if (!is_move(draft, step)) continue;
    moves.emplace(step.results()[0], step.sources()[0]);
    moves.emplace(step.sources()[0], step.results()[0]);
  }
  while (!pending.empty()) {
    auto [move, end] = moves.equal_range(pending.back());
    pending.pop_back();
    for (; move != end; ++move) add(move->second);
  }
  return numbers;
}

}  // namespace

uint32_t watch_warpgroup_sums(Draft& draft) {
  if (std::ranges::none_of(draft.code(), is_product)) return 0;
  const std::unordered_map<uint32_t, uint32_t> numbers = number_sums(draft);
  draft.insert_checks([&](const DraftInstruction& step) {
    std::vector<Instruction> checks;
    const auto check = [&](Handler handler, uint32_t id, uint32_t site) {
      checks.push_back(
          {.execute = handler, .site = site, .immediate = static_cast<int32_t>(numbers.at(id))});
    };
    if (const auto taken = registers_taken(step); !taken.empty()) {
      for (const uint32_t id : taken) check(take, id, step.instruction.site);
    } else if (is_move(draft, step) && numbers.contains(step.results()[0])) {
      check(pass_on, step.results()[0], numbers.at(step.sources()[0]));
    } else {
      for (const uint32_t id : std::span(step.operands).first(step.operand_count)) {
        if (numbers.contains(id)) check(touch, id, 0);
      }
    }
    return checks;
  });
  return numbers.size();
}

}  // namespace graphc::sim
