// The instructions of sm_90a that the templates use: barriers in shared memory, the engine that
// copies boxes of tensors, and products by a warpgroup of four warps.
#pragma once

#include "graphc/matmul_tile.cuh"

namespace graphc {

constexpr int kWarpgroupThreads = 128;

// It passes through phases. One ends when all its arrivals, and all the bytes that they announced,
// have come.
class Barrier {
 public:
  __device__ explicit Barrier(unsigned offset) : address_(shared_address(offset)) {}

  __device__ void initialize(unsigned arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_), "r"(arrivals));
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_) : "memory");
  }
  __device__ void arrive_expecting(unsigned bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_),
                 "r"(bytes)
                 : "memory");
  }
  // Once this thread's calls of copy_async so far are complete.
  __device__ void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address_) : "memory");
  }

  // Only the phase's parity counts, so it must be the current one or the one before. Phase -1 has
  // ended from the start.
  __device__ void wait_for_end_of(unsigned phase) const {
    unsigned ended;
    do {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
          "selp.b32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(address_), "r"(phase & 1)
          : "memory");
    } while (!ended);
  }

  __device__ unsigned address() const { return address_; }

 private:
  unsigned address_;
};

// Orders ordinary accesses to shared memory before those of the copy engine and of wgmma.
__device__ inline void fence_for_engines() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A matrix and the size of its boxes, as the runtime describes them to the copy engine.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];

  __device__ void prefetch_self() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory");
  }
  __device__ void prefetch_box(int line, int position) const {
    asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(this),
                 "r"(position), "r"(line)
                 : "memory");
  }
  // It arrives as SwizzledLines of 128 bytes, with zeros past the matrix's edges.
  __device__ void copy_box(int line, int position, unsigned to, Barrier arrival) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(to)),
        "l"(this), "r"(position), "r"(line), "r"(arrival.address())
        : "memory");
  }
};

// Each warpgroup of a block calls one of these, and together they keep the block's total.
template <int Registers>
__device__ inline void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
__device__ inline void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// How wgmma finds SwizzledLines of 128 bytes, whose first starts at a multiple of 1024.
__device__ inline unsigned long long describe_lines(unsigned offset) {
  constexpr unsigned long long kSwizzle = 1ull << 62;
  constexpr unsigned long long kEightLinesApart = 8ull * kBankBytes / 16 << 32;
  return kSwizzle | kEightLinesApart | (shared_address(offset) / 16 & 0x3fff);
}

// A thread's part of 64 x Columns sums. Its warp has 16 rows, as blocks of 16 x 8 in mma's layout.
template <typename A, typename B, int Columns>
struct WarpgroupProduct;

// clang-format off
#define GRAPHC_SUMS_8(c, i) c(sums[i]), c(sums[i + 1]), c(sums[i + 2]), c(sums[i + 3]), \
  c(sums[i + 4]), c(sums[i + 5]), c(sums[i + 6]), c(sums[i + 7])
#define GRAPHC_SUMS_16(c, i) GRAPHC_SUMS_8(c, i), GRAPHC_SUMS_8(c, i + 8)
#define GRAPHC_SUMS_32(c, i) GRAPHC_SUMS_16(c, i), GRAPHC_SUMS_16(c, i + 16)
#define GRAPHC_SUMS_48(c, i) GRAPHC_SUMS_32(c, i), GRAPHC_SUMS_16(c, i + 32)
#define GRAPHC_SUMS_64(c, i) GRAPHC_SUMS_32(c, i), GRAPHC_SUMS_32(c, i + 32)
#define GRAPHC_SUMS_96(c, i) GRAPHC_SUMS_64(c, i), GRAPHC_SUMS_32(c, i + 64)
#define GRAPHC_SUMS_128(c, i) GRAPHC_SUMS_64(c, i), GRAPHC_SUMS_64(c, i + 64)

#define GRAPHC_TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define GRAPHC_NAMES_8 "%3,%4,%5,%6,%7,%8,%9,%10"
#define GRAPHC_NAMES_16 GRAPHC_NAMES_8 ",%11,%12,%13,%14,%15,%16,%17,%18"
#define GRAPHC_NAMES_32 GRAPHC_NAMES_16 ",%19" GRAPHC_TEN(2) ",%30,%31,%32,%33,%34"
#define GRAPHC_NAMES_48 GRAPHC_NAMES_32 ",%35,%36,%37,%38,%39" GRAPHC_TEN(4) ",%50"
#define GRAPHC_NAMES_64 GRAPHC_NAMES_48 ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define GRAPHC_NAMES_96 GRAPHC_NAMES_64 ",%67,%68,%69" GRAPHC_TEN(7) GRAPHC_TEN(8) ",%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define GRAPHC_NAMES_128 GRAPHC_NAMES_96 ",%99" GRAPHC_TEN(10) GRAPHC_TEN(11) GRAPHC_TEN(12) ",%130"

// The inputs pose as outputs, so that the sums have the same numbers at every width.
#define GRAPHC_DEFINE_PRODUCT(Columns, Sums, A, B, Sum, constraint, types, options)          \
  template <>                                                                                \
  struct WarpgroupProduct<A, B, Columns> {                                                   \
    Sum sums[Sums];                                                                          \
    __device__ void start(unsigned long long a, unsigned long long b, int adds) {            \
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" \
                   #Columns types " {" GRAPHC_NAMES_##Sums "}, %0, %1, p" options "; }"      \
                   : "+l"(a), "+l"(b), "+r"(adds), GRAPHC_SUMS_##Sums(constraint, 0));       \
    }                                                                                        \
  };
#define GRAPHC_FOR_NARROW_WIDTHS(DEFINE, ...)                                                \
  DEFINE(16, 8, __VA_ARGS__) DEFINE(32, 16, __VA_ARGS__) DEFINE(64, 32, __VA_ARGS__)         \
  DEFINE(96, 48, __VA_ARGS__) DEFINE(128, 64, __VA_ARGS__)
#define GRAPHC_FOR_WIDTHS(DEFINE, ...) GRAPHC_FOR_NARROW_WIDTHS(DEFINE, __VA_ARGS__)         \
  DEFINE(192, 96, __VA_ARGS__) DEFINE(256, 128, __VA_ARGS__)
#define GRAPHC_DEFINE_PRODUCTS(Half, types) \
  GRAPHC_FOR_WIDTHS(GRAPHC_DEFINE_PRODUCT, Half, Half, float, "+f", "k16.f32." types, ", 1, 1, 0, 0")
// clang-format on
GRAPHC_DEFINE_PRODUCTS(half, "f16.f16")
GRAPHC_DEFINE_PRODUCTS(bfloat16, "bf16.bf16")

// For a B whose lines are its rows, of 64 columns each.
template <typename Half>
struct AlongColumns;
GRAPHC_DEFINE_PRODUCT(64, 32, half, AlongColumns<half>, float, "+f", "k16.f32.f16.f16",
                      ", 1, 1, 0, 1")
GRAPHC_DEFINE_PRODUCT(64, 32, bfloat16, AlongColumns<bfloat16>, float, "+f", "k16.f32.bf16.bf16",
                      ", 1, 1, 0, 1")

// These enclose each group of products.
__device__ inline void open_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int GroupsInFlight>
__device__ inline void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(GroupsInFlight) : "memory");
}

}  // namespace graphc
