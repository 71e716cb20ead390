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
  const unsigned long long lines = 1ull << 62 | 64ull << 32 | address_of(stage) / 16;
  float sums[4] = {};
  for (int lap = 0; lap < 2; ++lap) {
    if (bug != Bug::kReadBeforeBarrier) filled.wait(lap);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, -1, 0, "
        "0;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "l"(lines));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    if (bug == Bug::kReleasedBeforeWait && threadIdx.x % 32 == 0) emptied.arrive();
    asm volatile("wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])::"memory");
    if (bug != Bug::kReleasedBeforeWait && threadIdx.x % 32 == 0) emptied.arrive();
  }
  for (int i = 0; i < 4; ++i) out[threadIdx.x % 128 * 4 + i] = sums[i];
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
