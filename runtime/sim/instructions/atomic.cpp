// atom and red. Blocks take turns at these, so the host needs no atomic operations of its own.
#include <algorithm>
#include <bit>
#include <functional>

#include "core/tensor/half.h"
#include "runtime/sim/instructions/addressing.h"
#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/machine/memory_access.h"

namespace graphc::sim {
namespace {

// Operands: the result, the generic address and two values.
template <typename T, typename Update>
void update(Warp& warp, const Instruction& instruction, Mask active) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t,
                                  std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>>;
  using Lane = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const GlobalRequest request(warp, instruction, instruction.operands[1], instruction.immediate,
                              active);
  begin_strong_access(warp, request);
  LanePointers pointers;
  const Mask shared = lanes_in_window(request, kSharedWindow);
  if (shared != 0) locate_shared_update(warp, {request, shared}, sizeof(T), pointers);
  if (shared != active)
    locate_global_update(warp, {request, active & ~shared}, sizeof(T), pointers);

  for_each_lane(active, [&](int lane) {
    const auto operand = [&](int index) {
      return std::bit_cast<T>(
          static_cast<Bits>(warp.lanes<Lane>(instruction.operands[index])[lane]));
    };
    auto* const target = reinterpret_cast<Bits*>(pointers[lane]);
    const Bits old = *target;
    *target = std::bit_cast<Bits>(
        static_cast<T>(Update{}(std::bit_cast<T>(old), operand(2), operand(3))));
    note_strong_read(warp, request, lane);
    note_strong_write(warp, request, lane, Use::kUpdate, *target != old);
    warp.lanes<Lane>(instruction.operands[0])[lane] = old;
  });
}

template <typename Update>
auto updater(Update) {
  return []<typename T>(T) -> Handler { return update<T, Update>; };
}

template <float (*kToFloat)(uint16_t), uint16_t (*kFromFloat)(float)>
struct AddHalves {
  template <typename T>
  T operator()(T old, T value, T) const {
    uint32_t sums = 0;
    for (size_t shift = 0; shift < 8 * sizeof(T); shift += 16) {
      sums |= uint32_t{kFromFloat(kToFloat(old >> shift) + kToFloat(value >> shift))} << shift;
    }
    return sums;
  }
};

Handler find_addition(Type type) {
  const auto add = updater([](auto old, auto value, auto) { return old + value; });
  const auto add_halves = updater(AddHalves<half_to_float, float_to_half>{});
  const auto add_bfloats = updater(AddHalves<bfloat_to_float, float_to_bfloat>{});
  switch (type) {
    case Type::kF16: return add_halves(uint16_t{});
    case Type::kF16x2: return add_halves(uint32_t{});
    case Type::kBf16: return add_bfloats(uint16_t{});
    case Type::kBf16x2: return add_bfloats(uint32_t{});
    default: return is_integer(type) ? for_width(width_of(type), add) : for_float(type, add);
  }
}

Handler find_update(std::string_view operation, Type type) {
  const auto swap_if_equal =
      updater([](auto old, auto expected, auto value) { return old == expected ? value : old; });
  if (operation == "cas" && type == Type::kU16) return swap_if_equal(uint16_t{});
  if (operation == "add" && (is_half(type) || byte_size(type) >= 4)) return find_addition(type);
  if (!is_integer(type) || byte_size(type) < 4) return nullptr;
  const auto on_bits = [&](auto function) { return for_width(width_of(type), updater(function)); };
  const auto on_values = [&](auto function) { return for_integer(type, updater(function)); };
  if (operation == "cas") return for_width(width_of(type), swap_if_equal);
  if (operation == "exch") return on_bits([](auto, auto value, auto) { return value; });
  if (operation == "and") return on_bits([](auto old, auto value, auto) { return old & value; });
  if (operation == "or") return on_bits([](auto old, auto value, auto) { return old | value; });
  if (operation == "xor") return on_bits([](auto old, auto value, auto) { return old ^ value; });
  if (operation == "min") return on_values([](auto old, auto b, auto) { return std::min(old, b); });
  if (operation == "max") return on_values([](auto old, auto b, auto) { return std::max(old, b); });
  if (operation == "inc") {
    return on_bits([](auto old, auto last, auto) { return old >= last ? 0 : old + 1; });
  }
  if (operation == "dec") {
    return on_bits(
        [](auto old, auto last, auto) { return old == 0 || old > last ? last : old - 1; });
  }
  return nullptr;
}

void decode_atomic(Decoder& decoder) {
  const MemoryOrder order = take_memory_order(decoder, "relaxed");
  take_cache_hints(decoder);
  decoder.take("noftz");
  const Type type = decoder.take_type();
  const std::string_view operation =
      decoder.take_any({"add", "cas", "exch", "min", "max", "and", "or", "xor", "inc", "dec"});
  const Handler handler = find_update(operation, type);
  const size_t first = decoder.opcode() == "atom" ? 1 : 0;
  Address address = decoder.address(first, decoder.take_space());
  if (handler == nullptr || !order.is_strong() || address.space == Space::kLocal ||
      address.space == Space::kParameter) {
    decoder.refuse();
  }
  address = to_generic(decoder, address);
  const Value result = first == 1 ? decoder.result(0, type) : decoder.temporary(width_of(type));
  const Value value = decoder.source(first + 1, type);
  const Value second = operation == "cas" ? decoder.source(first + 2, type) : value;
  Instruction& instruction =
      decoder.emit(handler, {result}, {address.base, value, second}).instruction;
  instruction.scalar_flops = is_integer(type) ? 0 : (is_half_pair(type) ? 2 : 1);
  set_address(decoder, instruction, address, {.order = order, .observes = true});
}

}  // namespace

void add_atomic_opcodes(OpcodeTable& table) {
  table["atom"] = table["red"] = decode_atomic;
}

}  // namespace graphc::sim
