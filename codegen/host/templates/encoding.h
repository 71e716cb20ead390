// Weights that were packed at compile time (passes/weights/host_packing.cpp), and how they widen in
// registers.
//
// A panel holds 16 columns, one step of the depth after another. A step of floats is one row. A
// step of integers is a cache line, with 32 bits for each column: its bytes are four rows, and each
// further field of those bytes is the next four. Scales and zeros are panels of a row for each
// block.
#pragma once

#include "graphc/byte_products.h"
#include "graphc/tiles.h"

namespace graphc::host {

inline constexpr int kPanelVectors = kPanel / kLanes;
using PanelRow = Floats[kPanelVectors];
inline constexpr int kStreamLead = 2048;  // bytes

enum class Format { u2, u4, i8, e4m3fn, e5m2, f16, bf16, f32 };

// Those of one matrix.
struct Weights {
  const void* levels;
  const void* scales = nullptr;
  const void* zeros = nullptr;
  const void* plans = nullptr;  // see step_plan.h
};

using FindWeights = Weights (*)(const void* problem, i64 batch);

template <typename Problem>
Weights find_weights(const void* problem, i64 batch) {
  return static_cast<const Problem*>(problem)->b_weights(batch);
}

template <typename T>
GRAPHC_INLINE Floats load_as_floats(const T* address) {
  return __builtin_convertvector(load_widened<kLanes>(address).lanes, Floats);
}

// One byte of each lane, times 2^24. That takes one instruction, where its own value takes two.
GRAPHC_INLINE Ints top_byte(Ints words, int index) {
#ifdef __AVX2__
  if (index == 1 || index == 2) {
    Ints order;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) order[lane] = (lane % 4 * 4 + index) << 24 | 0x808080;
    asm("vpshufb %2, %1, %0" : "=v"(words) : "v"(words), "vm"(order));
    return words;
  }
#endif
  return words << (24 - 8 * index) & i32(0xff000000);
}

// The two 8-bit floats are the first bits of a half, once the narrower exponent has been moved.
template <Format kFormat>
GRAPHC_INLINE void widen_small_floats(const u8* codes, PanelRow& row) {
  using Halves = Register<i16, kPanel>::Type;
  Halves halves;
  if constexpr (kConvertsAtOnce<kLanes>) {
    GRAPHC_CONVERT("vpmovsxbw", halves, *reinterpret_cast<const Bytes<u8[kPanel]>*>(codes));
  } else {
    for (int n = 0; n < kPanel; ++n) halves[n] = i8(codes[n]);
  }
  if constexpr (kFormat == Format::e5m2) {
    halves <<= 8;
  } else {
    // This clears the sign's copy in the exponent, or sets that bit for the code that means NaN.
    halves <<= 7;
    halves ^= (halves + 0x80) & 0x4000;
  }
  if constexpr (!kConvertsAtOnce<kLanes>) {
    for (int j = 0; j < kPanelVectors; ++j) {
      row[j] = load_as_floats(reinterpret_cast<const half*>(&halves) + j * kLanes);
    }
  } else if constexpr (kLanes == kPanel) {
    asm("vcvtph2ps %1, %0" : "=v"(row[0]) : "v"(halves));
  } else {
    const auto high = __builtin_shufflevector(halves, halves, 8, 9, 10, 11, 12, 13, 14, 15);
    asm("vcvtph2ps %x1, %0" : "=x"(row[0]) : "x"(halves));
    asm("vcvtph2ps %1, %0" : "=x"(row[kPanelVectors - 1]) : "x"(high));
  }
}

// A weight is (level - zero) * scale. `Scale` and `Zero` are void if there are none in memory, and
// `Block` is 0 if one serves a whole column. The depth is padded to a multiple of `Padding`.
template <Format kFormat, int Padding = 1, typename Scale = void, int Block = 0,
          typename Zero = void, int ConstantZero = 0>
struct Encoding {
  static constexpr bool kIsInteger = kFormat <= Format::i8;
  static constexpr bool kIsPlain = kFormat == Format::f32 && kIsSame<Scale, void>;
  static constexpr int kBits = kFormat == Format::u2     ? 2
                               : kFormat == Format::u4   ? 4
                               : kFormat <= Format::e5m2 ? 8
                               : kFormat == Format::f32  ? 32
                                                         : 16;
  static constexpr int kStep = kIsInteger ? 32 / kBits : 1;
  static constexpr int kRowBytes = kPanel * kBits / 8;
  static constexpr int kPadding = Padding;
  static constexpr int kBlock = Block;
  static constexpr bool kHasScales = !kIsSame<Scale, void>;
  static constexpr bool kHasZeros = !kIsSame<Zero, void>;
  static constexpr int kConstantZero = ConstantZero;
  // `levels` gives values that must still be multiplied by this.
  static constexpr float kFactor = kIsInteger ? 0x1p-24f : kFormat == Format::e4m3fn ? 256 : 1;

  static constexpr i64 panel_bytes(i64 depth) { return round_up(depth, Padding) * kRowBytes; }

  // One panel, from one row on.
  class Cursor {
   public:
    GRAPHC_INLINE Cursor(const Weights& weights, i64 depth, i64 panel, u64 k)
        : step(static_cast<const u8*>(weights.levels) + panel * panel_bytes(depth) + k * kRowBytes),
          weights_(weights) {
      if constexpr (Block == 0) {
        at_ = panel * kPanel;
      } else {
        at_ = (panel * (u64(depth + Block - 1) / Block) + k / Block) * kPanel;
      }
    }

    // Of the block that the cursor began in.
    GRAPHC_INLINE Floats scales(int vector) const {
      if constexpr (kHasScales) {
        const auto* first = static_cast<const Scale*>(weights_.scales) + at_;
        return load_as_floats(first + vector * kLanes);
      } else {
        return Floats{} + 1;
      }
    }

    GRAPHC_INLINE auto zeros(int vector) const {
      if constexpr (kHasZeros) {
        const auto* first = static_cast<const Zero*>(weights_.zeros) + at_;
        return load_widened<kLanes>(first + vector * kLanes).lanes;
      } else {
        return Ints{} + ConstantZero;
      }
    }

    // Integer levels of four rows of this step, as bytes.
    GRAPHC_INLINE Ints field(int index, int vector) const {
      const Ints stored = load_ints(step + vector * sizeof(Ints));
      if constexpr (kBits == 8) return stored;
      return stored >> (index * kBits) & 0x01010101 * ((1 << (kBits % 8)) - 1);
    }

    // Asks for as many rows as are about to be read, from further down the stream. A core would
    // find those loads by itself only if few instructions lay between them.
    template <int Rows>
    GRAPHC_INLINE void fetch_ahead() const {
#pragma GCC unroll 16
      for (int at = 0; at < Rows * kRowBytes; at += 64) {
        __builtin_prefetch(step + kStreamLead + at, 0, 3);
      }
      if constexpr (kHasScales && Block != 0) {
        constexpr int kBlocks = divide_up(kStreamLead, Block * kRowBytes);
        __builtin_prefetch(static_cast<const Scale*>(weights_.scales) + at_ + kBlocks * kPanel);
      }
    }

    const u8* step;

   private:
    const Weights& weights_;
    i64 at_;
  };

  // Reads one block's levels as floats, less their zeros.
  class Reader : public Cursor {
   public:
    GRAPHC_INLINE Reader(const Weights& weights, i64 depth, i64 panel, i64 k)
        : Cursor(weights, depth, panel, k) {
#pragma GCC unroll 4
      for (int j = 0; j < kPanelVectors; ++j) {
        if constexpr (kSubtractsBytes) {
          zeros_[j] = Floats(this->zeros(j) * 0x01010101);
        } else {
          zeros_[j] = __builtin_convertvector(this->zeros(j), Floats) / kFactor;
        }
      }
    }

    GRAPHC_INLINE void advance() {
      this->step += kStep * kRowBytes;
    }

    // `k` counts within the step.
    GRAPHC_INLINE void levels(int k, PanelRow& row) const {
      if constexpr (!kIsInteger && kBits == 8) widen_small_floats<kFormat>(this->step, row);
#pragma GCC unroll 4
      for (int j = 0; j < kPanelVectors; ++j) {
        if constexpr (kIsInteger) {
          Ints bytes = this->field(k / 4, j);
          if constexpr (kSubtractsBytes) bytes = Ints(SignedBytes(bytes) - SignedBytes(zeros_[j]));
          row[j] = __builtin_convertvector(top_byte(bytes, k % 4), Floats);
        } else if constexpr (kFormat == Format::f16) {
          row[j] = load_as_floats(reinterpret_cast<const half*>(this->step) + j * kLanes);
        } else if constexpr (kFormat == Format::bf16) {
          row[j] = load_as_floats(reinterpret_cast<const bfloat16*>(this->step) + j * kLanes);
        } else if constexpr (kFormat == Format::f32) {
          row[j] = load_floats(reinterpret_cast<const float*>(this->step) + j * kLanes);
        }
        if constexpr (!kSubtractsBytes && (kHasZeros || ConstantZero != 0)) row[j] -= zeros_[j];
      }
    }

   private:
    // Four at once, where the differences fit.
    static constexpr bool kSubtractsBytes =
        kBits < 8 && (kHasZeros ? kIsSame<Zero, u8> : u32(ConstantZero) < 128);
    PanelRow zeros_;
  };

  // Writes rows of one panel as floats. They start at a step, and the last step is written whole.
  static void widen(const Weights& weights, i64 depth, i64 panel, Span rows, float* to) {
    for (i64 k = rows.first; k < rows.end();) {
      Reader reader(weights, depth, panel, k);
      PanelRow scales;
#pragma GCC unroll 4
      for (int j = 0; j < kPanelVectors; ++j) scales[j] = reader.scales(j);
      const i64 end = Block == 0 ? rows.end() : op::min(round_up(k + 1, Block), rows.end());
      for (; k < end; k += kStep, reader.advance()) {
#pragma GCC unroll 16
        for (int i = 0; i < kStep; ++i, to += kPanel) {
          PanelRow row;
          reader.levels(i, row);
#pragma GCC unroll 4
          for (int j = 0; j < kPanelVectors; ++j)
            store_floats(to + j * kLanes, row[j] * kFactor * scales[j]);
        }
      }
    }
  }
};

}  // namespace graphc::host
