// How a processor whose only byte product saturates at 16 bits still sums an i8 weight exactly.
//
// A step is four levels of each of a panel's 16 columns, and a 16-bit lane sums two of them. While
// the positive levels that a lane has seen add up to at most 128, and the negative ones likewise,
// no activations can overflow it. So several steps make a chain that is widened only once. Integer
// sums may be taken in any order, and a plan lists a panel's steps by kind, each kind for one loop.
#pragma once

namespace graphc {

struct StepPlan {
  enum Kind {
    kChainOfFour,
    kChainOfThree,
    kChainOfTwo,
    kSingle,
    // Even one step could saturate. Its products are |level| * (x - 128), with the bits of the
    // second factor inverted if the level is negative. That always fits, and is off by a constant.
    kCentred,
    kKinds
  };
  static constexpr int kColumns = 16;
  static constexpr int kStep = 4;
  static constexpr int kLongestChain = 4;
  static constexpr int kSlice = 8192;  // a panel has a plan for each slice of this depth

  // No chain crosses a multiple of this depth, so the left operand may lie in runs of such
  // multiples. A convolution's do, if its window has an odd number of taps.
  static constexpr int chain_span(long long depth) {
    const long long power = depth & -depth;
    return power < 16 ? 16 : power > 128 ? 128 : static_cast<int>(power);
  }

  // What a centred step's product lacks.
  static constexpr int shortfall(int level) { return level < 0 ? 127 * level : 128 * level; }

  static constexpr long long slices(long long depth) { return (depth + kSlice - 1) / kSlice; }

  // Of each plan, with its list.
  static constexpr long long bytes(long long depth) {
    return sizeof(StepPlan) + ((depth < kSlice ? depth : kSlice) + 7) / 8 * 4;
  }

  int first_sums[kColumns];  // the shortfalls
  unsigned short counts[kKinds];
  // A list of unsigned shorts follows, with the first step of each chain.
};

}  // namespace graphc
