// What the matmul templates share: the problem that they solve, and how tiles lie in shared memory.
//
// A kernel describes C[batch, m, n] = sum over k of A[batch, m, k] * B[batch, k, n] with a struct.
// A convolution is the same thing, with operand functions that do the im2col addressing.
//
//   struct Problem {
//     using Element = half;  // of both operands: float, half or bfloat16
//     using Index = int;     // or long long
//
//     // A is read in vectors of 1, 2, 4 or 8 elements, 16 bytes at most, that run along k or else
//     // along m. That axis's extent is a multiple of the width, and addresses are aligned to it.
//     static constexpr bool kAAlongK = true;
//     static constexpr int kAVector = 8;
//     static constexpr bool kAInMemory = true;  // false: computed, such as dequantized
//     // kBAlongK (else along n), kBVector and kBInMemory likewise.
//     static constexpr int kOutVector = 4;  // 1, 2 or 4, along n; it divides columns()
//     static constexpr int kMostDepth = 768;  // that depth() may be; 1 << 30 stands for any
//
//     Index rows() const, columns() const, depth() const;  // M, N and K; K may be 0
//
//     Source<Element> a_source(Index batch, Index m, Index k) const;       // if kAInMemory
//     Vec<Element, kAVector> load_a(Index batch, Index m, Index k) const;  // otherwise
//     Source<Element> b_source(Index batch, Index k, Index n) const;       // or load_b
//
//     // The fused epilogue, and the store.
//     void finish(Index batch, Index m, Index n, Vec<float, kOutVector> product) const;
//   };
//
// Operands of 8 bits have vectors of up to 16 elements, and say what their bytes are:
//
//     using Element = u8;                // as A is stored
//     using Factors = Product<u8, i8>;   // each u8 or i8, or each e4m3 or e5m2, which are stored
//     as u8
//
// The sums of integers are ints, which wrap. panels.cuh describes floats times quantized weights.
//
// load_a, load_b and finish are called only in range. a_source and b_source are pure arithmetic:
// they may be called out of range, and the result is then unused. Grid and block are
// one-dimensional, with one block for each tile of each batch, or several that share its depth
// (split.cuh). Float sums are taken in an order that depends only on the Tile and that number.
#pragma once

#include "graphc/scalar.h"
#include "graphc/vector.cuh"

namespace graphc {

template <typename A, typename B>
constexpr bool kSame = false;
template <typename T>
constexpr bool kSame<T, T> = true;

template <bool Condition, typename First, typename Second>
struct Choice {
  using Type = First;
};
template <typename First, typename Second>
struct Choice<false, First, Second> {
  using Type = Second;
};
template <bool Condition, typename First, typename Second>
using Choose = typename Choice<Condition, First, Second>::Type;

// Formats that have no type of their own. Their codes are stored in bytes.
struct u2;
struct u4;
struct e2m1;
struct e4m3;
struct e5m2;

template <typename T>
constexpr bool kIsInteger = kSame<T, u8> || kSame<T, i8> || kSame<T, u4> || kSame<T, u2>;
template <typename T>
constexpr bool kIsByteFloat = kSame<T, e4m3> || kSame<T, e5m2>;

template <typename Left, typename Right = Left>
struct Product {
  using A = Left;
  using B = Right;
  using Sum = Choose<kIsInteger<A>, int, float>;
};

template <typename Problem, typename = void>
struct FactorsOf : Product<typename Problem::Element> {};
template <typename Problem>
struct FactorsOf<Problem, Choose<true, void, typename Problem::Factors>> : Problem::Factors {};
template <typename Problem>
using SumOf = typename FactorsOf<Problem>::Sum;

// In steps of Depth, the most that a sum may drift for.
template <typename Problem, int Depth>
constexpr int kMostRoundedSteps = kSame<SumOf<Problem>, int> ? 0 : Problem::kMostDepth / Depth;

template <typename Problem, typename = void>
constexpr bool kHasPanels = false;
template <typename Problem>
constexpr bool kHasPanels<Problem, Choose<true, void, typename Problem::Weights>> = true;

// A block computes Rows x Columns results, Depth at a time, with Stages steps of both operands in
// shared memory. Its warps form a grid over the results. A small tile keeps more warps busy by
// cutting each step's depth into Slices. All but Stages are powers of two.
template <int Rows, int Columns, int Depth, int WarpsDown, int WarpsAcross, int Stages,
          int Slices = 1>
struct Tile {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kDepth = Depth;
  static constexpr int kStages = Stages;
  static constexpr int kSlices = Slices;
  static constexpr int kThreads = 32 * WarpsDown * WarpsAcross * Slices;
  static constexpr int kWarpRows = Rows / WarpsDown;
  static constexpr int kWarpColumns = Columns / WarpsAcross;
  static constexpr int kWarpDepth = Depth / Slices;
  static_assert(Stages >= 2, "one stage is filled while another is read");

  // Where this thread's warp works.
  __device__ static unsigned warp() { return threadIdx.x / 32; }
  __device__ static unsigned warp_row() { return warp() / WarpsAcross % WarpsDown * kWarpRows; }
  __device__ static unsigned warp_column() { return warp() % WarpsAcross * kWarpColumns; }
  __device__ static unsigned slice() { return warp() / (WarpsAcross * WarpsDown) % Slices; }
};

// The bytes that shared memory serves in one pass.
constexpr unsigned kBankBytes = 128;

__device__ inline char* shared_memory() {
  extern __shared__ __align__(1024) char matmul_memory[];
  return matmul_memory;
}

template <typename T>
__device__ inline T* shared_pointer(unsigned offset) {
  return reinterpret_cast<T*>(shared_memory() + offset);
}

// For inline assembly.
__device__ inline unsigned shared_address(unsigned offset) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared_memory())) + offset;
}

// Lines of LineLength elements in shared memory. Granules of GranuleBytes trade places within a
// line, so that the same granule of successive lines falls in different banks.
template <typename Element, unsigned LineLength, unsigned GranuleBytes>
struct SwizzledLines {
  static constexpr unsigned kLineBytes = LineLength * sizeof(Element);

  // In bytes.
  __device__ static constexpr unsigned offset(unsigned line, unsigned position) {
    constexpr unsigned kSpan = kLineBytes < kBankBytes ? kLineBytes : kBankBytes;
    constexpr unsigned kPeriod = kLineBytes < kBankBytes ? kBankBytes : kLineBytes;
    const unsigned plain = line * kLineBytes + position * unsigned{sizeof(Element)};
    return plain ^ (plain / kPeriod * GranuleBytes % kSpan);
  }
};

// The offset of the sum of two coordinates that have no bit in common, from the offset of each.
// That is their exclusive or. Adding the upper part lets a constant `step` become an immediate.
__device__ constexpr unsigned advance(unsigned offset, unsigned step) {
  return (offset ^ (step % kBankBytes)) + step / kBankBytes * kBankBytes;
}

// One stage of an operand, which keeps the direction that it has in global memory. `outer` is m
// for A and n for B.
template <typename Element, int Outer, int Depth, bool AlongK, unsigned GranuleBytes>
struct OperandLayout {
  static constexpr bool kAlongK = AlongK;
  static constexpr int kOuter = Outer;
  static constexpr int kDepth = Depth;
  static constexpr int kLines = AlongK ? Outer : Depth;
  static constexpr int kLineLength = AlongK ? Depth : Outer;
  static constexpr unsigned kBytes = Outer * Depth * sizeof(Element);
  static constexpr bool kHoldsCopies = true;  // else only `put` can fill it
  using Lines = SwizzledLines<Element, kLineLength, GranuleBytes>;

  __device__ static constexpr unsigned offset(unsigned outer, unsigned k) {
    return AlongK ? Lines::offset(outer, k) : Lines::offset(k, outer);
  }
  template <int Width>
  __device__ static void put(unsigned offset, const Vec<Element, Width>& vector) {
    store(shared_pointer<Element>(offset), vector);
  }
};

// The sums, on their way to the epilogue. Row m of slice s is line s * kRows + m.
template <typename Tile>
using ResultLayout = SwizzledLines<float, Tile::kColumns, 32>;

template <typename Sum, int Width>
__device__ inline void add_to(Vec<Sum, Width>& sum, const Vec<Sum, Width>& term) {
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) sum[lane] = op::add(sum[lane], term[lane]);
}

// For a thread's many sums. As plain stores they would cost a third of a kernel's compile time,
// which goes into comparing the address of each with all the others.
template <int Width>
__device__ inline void store_sums(unsigned offset, const float* sums) {
  const unsigned address = shared_address(offset);
  if constexpr (Width == 4) {
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(sums[0]),
                 "f"(sums[1]), "f"(sums[2]), "f"(sums[3]));
  } else if constexpr (Width == 2) {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(sums[0]), "f"(sums[1]));
  } else {
    asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(sums[0]));
  }
}

template <int Width>
__device__ inline void store_sums(unsigned offset, const int* sums) {
  const unsigned address = shared_address(offset);
  if constexpr (Width == 4) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(sums[0]),
                 "r"(sums[1]), "r"(sums[2]), "r"(sums[3]));
  } else {
    static_assert(Width == 2, "tensor cores give pairs");
    asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), "r"(sums[0]), "r"(sums[1]));
  }
}

}  // namespace graphc
