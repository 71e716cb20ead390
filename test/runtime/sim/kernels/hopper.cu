// Kernels for sm_90a. `bug` plants the mistake of that name, if the kernel has it.
#include "test/runtime/sim/kernels/hopper_bugs.h"

struct alignas(64) Map {
  char bytes[128];
};

__device__ unsigned address_of(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

struct Barrier {
  __device__ void initialize(unsigned count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address_of(this)), "r"(count));
  }
  __device__ void arrive() { asm volatile("mbarrier.arrive.b64 _, [%0];" ::"l"(this) : "memory"); }
  __device__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; "
        "}" ::"r"(address_of(this)),
        "r"(parity)
        : "memory");
  }
  __device__ void copy(void* to, const Map& map, int position, int line, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address_of(this)),
                 "r"(bytes));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3}], [%4];" ::"r"(address_of(to)),
        "l"(&map), "r"(position), "r"(line), "r"(address_of(this))
        : "memory");
  }

  unsigned long long state;
};

// Returns a box of 8 lines as it lies in shared memory.
extern "C" __global__ void copy_box(const __grid_constant__ Map map, int position, int line,
                                    unsigned short* out) {
  __shared__ __align__(1024) unsigned short box[8 * 64];
  __shared__ Barrier filled;
  if (threadIdx.x == 0) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
    asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %1}];" ::"l"(&map), "r"(0));
    filled.initialize(1);
    filled.copy(box, map, position, line, sizeof box);
  }
  __syncwarp();
  filled.wait(0);
  for (int i = threadIdx.x; i < 8 * 64; i += 32) out[i] = box[i];
}

#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])

__device__ void open_products(float (&sums)[4]) {
  asm volatile("wgmma.fence.sync.aligned;" : SUMS::"memory");
}

// Takes from the sums the product of a stage of 64 lines and its first 8, as a group of its own.
__device__ void multiply(float (&sums)[4], const void* stage) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, -1, 0, 0;"
      : SUMS
      : "l"(1ull << 62 | 64ull << 32 | address_of(stage) / 16));
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPassing>
__device__ void await_products(float (&sums)[4]) {
  asm volatile("wgmma.wait_group.sync.aligned %4;" : SUMS : "n"(kPassing) : "memory");
}

__device__ void fence_proxies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// The first warpgroup fills a stage of 64 lines twice. The second multiplies it by minus its first
// 8 lines, and sums both products.
extern "C" __global__ void __launch_bounds__(384, 1)
    pipeline(const __grid_constant__ Map map, float* out, Bug bug) {
  __shared__ __align__(1024) char stage[64 * 128];
  __shared__ Barrier filled, emptied;
  if (threadIdx.x == 0) {
    filled.initialize(1);
    emptied.initialize(bug == Bug::kTooManyArrivalsExpected ? 5 : 4);
  }
  if (bug != Bug::kNoBarrierAfterInit) __syncthreads();

  if (threadIdx.x < 128) {
    if (bug != Bug::kRegistersKept) asm volatile("setmaxnreg.dec.sync.aligned.u32 104;");
    for (int lap = 0; lap < 2 && threadIdx.x == 0; ++lap) {
      emptied.wait((lap + 1) % 2);
      filled.copy(stage + (bug == Bug::kBoxOverruns ? 128 : 0), map, 0, 0,
                  sizeof stage + (bug == Bug::kTooManyBytesExpected ? 16 : 0));
    }
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  float sums[4] = {};
  for (int lap = 0; lap < 2; ++lap) {
    if (bug != Bug::kReadBeforeBarrier) filled.wait(lap);
    open_products(sums);
    multiply(sums, stage);
    if (bug == Bug::kReleasedBeforeWait && threadIdx.x % 32 == 0) emptied.arrive();
    await_products<0>(sums);
    if (bug != Bug::kReleasedBeforeWait && threadIdx.x % 32 == 0) emptied.arrive();
  }
  for (int i = 0; i < 4; ++i) out[threadIdx.x % 128 * 4 + i] = sums[i];
}

// One warpgroup fills a stage in each of three ways, and multiplies it: with stores, with cp.async,
// and with a box on top of stores.
extern "C" __global__ void proxies(const __grid_constant__ Map map, float* out, Bug bug) {
  __shared__ __align__(1024) uint4 stage[64 * 8];
  __shared__ Barrier copied, filled;
  float sums[4] = {};
  const auto use_stage = [&] {
    open_products(sums);
    multiply(sums, stage);
    await_products<0>(sums);
    __syncthreads();
  };
  const auto store_zeros = [&] {
    for (int i = threadIdx.x; i < 64 * 8; i += 128) stage[i] = {};
  };
  if (threadIdx.x >= 128) return;
  if (threadIdx.x == 0) copied.initialize(128), filled.initialize(1);

  store_zeros();
  if (bug == Bug::kFenceOnlyForGlobalMemory) {
    asm volatile("fence.proxy.async.global;" ::: "memory");
  } else if (bug != Bug::kNoFenceAfterStores &&
             (bug != Bug::kOnlyOneWriterFences || threadIdx.x == 0)) {
    fence_proxies();
  }
  __syncthreads();
  use_stage();

  for (int i = threadIdx.x; i < 64 * 8; i += 128) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address_of(stage + i)),
                 "l"(__cvta_generic_to_global(out)));
  }
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address_of(&copied))
               : "memory");
  if (bug == Bug::kFenceBeforeCopiesEnd) fence_proxies();
  copied.wait(0);
  if (bug != Bug::kFenceBeforeCopiesEnd) fence_proxies();
  use_stage();

  store_zeros();
  __syncthreads();
  if (threadIdx.x == 0) {
    if (bug != Bug::kNoFenceBeforeBox) fence_proxies();
    filled.copy(stage, map, 0, 0, sizeof stage);
  }
  filled.wait(0);
  use_stage();
  for (int i = 0; i < 4; ++i) out[threadIdx.x * 4 + i] = sums[i];
}

// Two sets of sums are under way at once. The first is then scaled and added to, as in attention.
extern "C" __global__ void rescale(const __grid_constant__ Map map, float* out, Bug bug) {
  __shared__ __align__(1024) char stage[64 * 128];
  __shared__ Barrier filled;
  if (threadIdx.x >= 128) return;
  if (threadIdx.x == 0) {
    filled.initialize(1);
    filled.copy(stage, map, 0, 0, sizeof stage);
  }
  __syncthreads();
  filled.wait(0);
  float first[4] = {}, second[4] = {};
  open_products(first);
  open_products(second);
  multiply(first, stage);
  multiply(second, stage);
  if (bug != Bug::kSumsReadBeforeWait) await_products<1>(first);
  for (float& sum : first) sum *= 3;
  if (bug == Bug::kWaitLetsGroupPass) out[threadIdx.x] = second[0];
  if (bug != Bug::kNoFenceAfterScaling) open_products(first);
  multiply(first, stage);
  await_products<0>(first);
  await_products<0>(second);
  for (int i = 0; i < 4; ++i) out[threadIdx.x * 4 + i] = first[i] + second[i];
}

// A is in registers, and holds ones and then twos.
extern "C" __global__ void held(const __grid_constant__ Map map, float* out, Bug bug) {
  __shared__ __align__(1024) char stage[64 * 128];
  __shared__ Barrier filled;
  if (threadIdx.x >= 128) return;
  if (threadIdx.x == 0) {
    filled.initialize(1);
    filled.copy(stage, map, 0, 0, sizeof stage);
  }
  __syncthreads();
  filled.wait(0);
  float sums[4] = {};
  unsigned pair = 0x38003800;
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    open_products(sums);
    asm volatile("add.u32 %0, %0, 0x04000400;" : "+r"(pair));
    if (bug != Bug::kNoFenceAfterFragment) open_products(sums);
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, "
        "1, -1, 1, 0; wgmma.commit_group.sync.aligned;"
        : SUMS
        : "r"(pair), "l"(1ull << 62 | 64ull << 32 | address_of(stage) / 16));
    if (bug != Bug::kFragmentChangedBeforeWait) await_products<0>(sums);
  }
  await_products<0>(sums);
  for (int i = 0; i < 4; ++i) out[threadIdx.x * 4 + i] = sums[i];
}

// One block copies a box, and another stores a word.
extern "C" __global__ void store_and_copy(const __grid_constant__ Map map, float* out) {
  __shared__ __align__(1024) char stage[64 * 128];
  __shared__ Barrier filled;
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 1) *out = 1;
  if (blockIdx.x != 0) return;
  filled.initialize(1);
  filled.copy(stage, map, 0, 0, sizeof stage);
  filled.wait(0);
}

// The first warp passes the second a word that it stores, and a word that it copies.
extern "C" __global__ void hand_over(const __grid_constant__ Map, float* out, Bug bug) {
  __shared__ float stored[32], copied[32];
  __shared__ Barrier filled;
  if (threadIdx.x == 0) filled.initialize(32);
  __syncthreads();
  const unsigned lane = threadIdx.x % 32;
  if (threadIdx.x < 32) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address_of(copied + lane)),
                 "l"(__cvta_generic_to_global(out + lane)));
    if (bug != Bug::kStoreAfterArrival) stored[lane] = lane;
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(address_of(&filled)) : "memory");
    filled.arrive();
    if (bug == Bug::kStoreAfterArrival) stored[lane] = lane;
    if (bug == Bug::kOwnCopyNotAwaited) out[lane] = copied[lane];
    if (bug == Bug::kPhaseNotAwaited) filled.arrive();
    if (bug == Bug::kBarrierOverwritten) filled.state = 0;
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[32 + lane] = copied[lane];
  } else if (threadIdx.x < 64) {
    filled.wait(0);
    out[64 + lane] = stored[31 - lane] + copied[31 - lane];
  }
}

extern "C" __global__ void add_one(int* to, const int* from, bool waits) {
  asm volatile("griddepcontrol.launch_dependents;");
  if (waits) asm volatile("griddepcontrol.wait;" ::: "memory");
  const long long before = clock64();
  to[threadIdx.x] = from[threadIdx.x] + (clock64() > before);
}
