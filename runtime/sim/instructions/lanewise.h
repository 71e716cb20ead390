// Makes a handler from a function of one lane's values. It runs on all 32 lanes, so that the
// loop vectorizes, and must therefore be harmless on whatever the idle lanes hold.
#pragma once

#include <type_traits>
#include <utility>

#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/machine/warp.h"

namespace graphc::sim {

namespace detail {

template <typename T>
struct Source {
  Source(const Warp& warp, Slot slot) : lanes(warp.lanes<T>(slot)) {}
  T operator[](int lane) const { return lanes[lane]; }
  const T* lanes;
};

template <>
struct Source<bool> {
  Source(const Warp& warp, Slot slot) : mask(warp.predicate(slot)) {}
  bool operator[](int lane) const { return has_lane(mask, lane); }
  Mask mask;
};

template <typename Bits>
[[gnu::noinline]] void blend_transfer(Warp& warp, Slot slot, Mask active) {
  blend(warp.lanes<Bits>(slot), reinterpret_cast<const Bits*>(warp.block->transfer), active);
}

template <typename Function, typename Result, typename... Sources>
void apply(Warp& warp, Slot slot, Mask active, Sources... sources) {
  if constexpr (std::is_same_v<Result, bool>) {
    warp.set_predicate(slot, lanes_where([&](int lane) { return Function{}(sources[lane]...); }),
                       active);
  } else {
    Result* results = __builtin_expect(active == kAllLanes, 1)
                          ? warp.lanes<Result>(slot)
                          : reinterpret_cast<Result*>(warp.block->transfer);
    // The result is either apart from a source or the very same register.
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int lane = 0; lane < kLanes; ++lane) {
      results[lane] = static_cast<Result>(Function{}(sources[lane]...));
    }
    if (active != kAllLanes) {
      blend_transfer<std::conditional_t<sizeof(Result) == 8, uint64_t, uint32_t>>(warp, slot,
                                                                                  active);
    }
  }
}

template <typename Function, typename Result, typename... Arguments, size_t... kIndex>
Handler make_handler(std::index_sequence<kIndex...>) {
  return [](Warp& warp, const Instruction& instruction, Mask active) {
    apply<Function, Result>(warp, instruction.operands[0], active,
                            Source<Arguments>(warp, instruction.operands[kIndex + 1])...);
  };
}

}  // namespace detail

// The types are those of 32 or 64 bits, and bool for predicates.
template <typename Result, typename... Arguments, typename Function>
Handler lanewise(Function) {
  return detail::make_handler<Function, Result, Arguments...>(
      std::index_sequence_for<Arguments...>{});
}

// Each of these calls `choose(T{})` with the C++ type that stands for a PTX one.

template <typename Choose>
Handler for_width(Width width, Choose choose) {
  return width == Width::k64 ? choose(uint64_t{}) : choose(uint32_t{});
}

// Narrow types are taken to have been extended.
template <typename Choose>
Handler for_integer(Type type, Choose choose) {
  if (!is_signed(type)) return for_width(width_of(type), choose);
  return type == Type::kS64 ? choose(int64_t{}) : choose(int32_t{});
}

// 16-bit floats are taken to have been converted.
template <typename Choose>
Handler for_float(Type type, Choose choose) {
  return type == Type::kF64 ? choose(double{}) : choose(float{});
}

// Choosers for a function whose arguments and result have one type.

template <typename Function>
auto unary(Function) {
  return []<typename T>(T) { return lanewise<T, T>(Function{}); };
}

template <typename Function>
auto binary(Function) {
  return []<typename T>(T) { return lanewise<T, T, T>(Function{}); };
}

template <typename Function>
auto ternary(Function) {
  return []<typename T>(T) { return lanewise<T, T, T, T>(Function{}); };
}

}  // namespace graphc::sim
