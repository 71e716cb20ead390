// Control flow, and threads that work together. Each thread leaves one number in `out`.

#define KERNEL(name) extern "C" __global__ void name(int* out, int* scratch)

const unsigned kEveryLane = 0xffffffff;

__device__ __noinline__ int2 collatz(int start, const int* limit) {
  int steps = 0;
  for (; start != 1; ++steps) {
    if (steps == *limit) return {steps, start};
    start = start % 2 == 0 ? start / 2 : 3 * start + 1;
  }
  return {steps, 0};
}

// Lanes loop for different times in a called function, and then need one another.
KERNEL(diverge_and_meet) {
  const int limit = 20 + scratch[0];
  const int2 result = collatz(threadIdx.x + 1, &limit);
  out[threadIdx.x] = __shfl_xor_sync(kEveryLane, result.x + 100 * result.y, 1);
}

__constant__ short kPrimes[] = {2, 3, 5, 7, 11};
__device__ int launches = 40;

KERNEL(variables) {
  out[threadIdx.x] = kPrimes[threadIdx.x % 5] + launches;
  __syncthreads();
  if (threadIdx.x == 0) ++launches;
}

KERNEL(indexed_branch) {
  asm volatile(
      "{ targets: .branchtargets zero, one, two;\n"
      "  brx.idx %1, targets;\n"
      "  two: mov.u32 %0, 22; bra done;\n"
      "  one: mov.u32 %0, 11; bra done;\n"
      "  zero: mov.u32 %0, 5;\n"
      "  done: }"
      : "=r"(out[threadIdx.x])
      : "r"(threadIdx.x % 3));
}

// One load and one store that reach three spaces.
KERNEL(generic_addresses) {
  __shared__ int shared[64];
  int local = 0;
  int* const volatile choices[] = {scratch + threadIdx.x, shared + threadIdx.x, &local};
  shared[threadIdx.x] = 0;
  *choices[threadIdx.x % 3] += threadIdx.x;
  out[threadIdx.x] = scratch[threadIdx.x] + 2 * shared[threadIdx.x] + 3 * local;
}

KERNEL(shuffles) {
  const int self = threadIdx.x;
  out[self] = __shfl_up_sync(kEveryLane, self, 3, 8) + 100 * __shfl_down_sync(kEveryLane, self, 5) +
              10000 * __shfl_sync(kEveryLane, self, 18, 16);
}

// Each half of a warp is a team.
KERNEL(votes) {
  const int self = threadIdx.x;
  const unsigned team = 0xffffu << (self & 16);
  out[self] = __popc(__ballot_sync(team, self % 3 == 0)) + 10 * __any_sync(team, self == 20) +
              20 * __all_sync(team, self != 40) + 100 * __popc(__match_any_sync(team, self / 5)) +
              1000 * __reduce_max_sync(team, self - 20);
}

// Threads that have exited hold up no barrier.
KERNEL(block_votes) {
  out[threadIdx.x] = 0;
  if (threadIdx.x >= 50) return;
  out[threadIdx.x] =
      __syncthreads_count(threadIdx.x % 2) + 100 * __syncthreads_or(threadIdx.x == 3) +
      1000 * __syncthreads_and(threadIdx.x < 50) + 10000 * __syncthreads_and(threadIdx.x < 49);
}

// Threads take turns from the last to the first, against the order in which they are run.
KERNEL(spin_wait) {
  while (atomicAdd(scratch, 0) != 63 - threadIdx.x) continue;
  out[threadIdx.x] = atomicAdd(scratch, 1);
}

// Thread i copies the first i % 17 of 16 bytes. The empty copies name a wild address.
KERNEL(partial_copies) {
  __shared__ uint4 tile[64];
  reinterpret_cast<int4*>(scratch)[threadIdx.x] = {-1, -1, -1, -1};
  const int bytes = threadIdx.x % 17;
  const unsigned address = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(address),
               "l"(bytes == 0 ? nullptr : scratch + 4 * threadIdx.x), "r"(bytes)
               : "memory");
  const uint4 copied = tile[threadIdx.x];
  out[threadIdx.x] = __popc(copied.x) + __popc(copied.y) + __popc(copied.z) + __popc(copied.w);
}

// The last block to finish gathers what all have done, as a split-K matmul does.
KERNEL(atomics) {
  __shared__ int block_sum;
  __shared__ bool is_last;
  const int self = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) block_sum = 0;
  __syncthreads();
  atomicAdd(&block_sum, self);
  atomicMin(scratch + 1, 5 - self);
  atomicMax(reinterpret_cast<unsigned*>(scratch + 2), self);
  atomicAdd(reinterpret_cast<float*>(scratch + 3), 0.5f);
  atomicAdd(reinterpret_cast<unsigned long long*>(scratch + 4), 1ull << 31);
  for (int seen = 0, old; (old = atomicCAS(scratch + 6, seen, seen + 2)) != seen;) seen = old;
  atomicAdd(scratch + 7, atomicExch(scratch + 8, 1));
  __syncthreads();
  if (threadIdx.x == 0) {
    scratch[16 + blockIdx.x] = block_sum;
    __threadfence();
    is_last = atomicInc(reinterpret_cast<unsigned*>(scratch), gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last && threadIdx.x < gridDim.x) atomicAdd(out, scratch[16 + threadIdx.x]);
}

struct Arguments {
  char tag;
  double scale;
  short table[3];
};

extern "C" __global__ void indices(unsigned char flag, Arguments arguments, int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
      flag + arguments.tag + arguments.scale * arguments.table[threadIdx.y] + 1000 * threadIdx.z;
}

// For counting: every `stride`-th float goes through shared memory and one FMA.
extern "C" __global__ void strided(const float* in, float* out, int stride, int active) {
  __shared__ float tile[32 * 32];
  if (threadIdx.x >= active) return;
  tile[threadIdx.x * stride] = in[threadIdx.x * stride];
  __syncthreads();
  out[blockIdx.x * 32 + threadIdx.x] = fmaf(tile[0], 2, 3);
}
