// One planted bug for each check. With `bug` at 0, every kernel is correct.

#define KERNEL(name) extern "C" __global__ void name(int* data, int bug)

const unsigned kEveryLane = 0xffffffff;

// `data` has 64 elements, as a block has threads.

KERNEL(global_read_overrun) {
  data[threadIdx.x] = data[threadIdx.x + bug];
}

KERNEL(global_write_underrun) {
  data[static_cast<int>(threadIdx.x) - bug] = 1;
}

KERNEL(global_atomic_overrun) {
  atomicAdd(data + threadIdx.x + bug, 1);
}

KERNEL(global_misaligned) {
  if (threadIdx.x == 5) *reinterpret_cast<int4*>(data + 4 + bug) = {1, 2, 3, 4};
}

KERNEL(shared_overrun) {
  __shared__ int first[64];
  __shared__ int second[64];
  second[threadIdx.x] = data[threadIdx.x];
  first[threadIdx.x + bug] = data[63 - threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = first[63 - threadIdx.x] + second[63 - threadIdx.x];
}

KERNEL(dynamic_shared_overrun) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x + bug] = 1;
}

KERNEL(shared_misaligned) {
  __shared__ __align__(16) int tile[128];
  tile[threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 5) *reinterpret_cast<int4*>(data) = *reinterpret_cast<int4*>(tile + 2 * bug);
}

KERNEL(shared_uninitialized) {
  __shared__ short tile[64];
  if (threadIdx.x < 64 - bug) tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL(local_overrun) {
  int table[8];
  for (int i = 0; i < 8; ++i) table[i] = data[i];
  __syncthreads();
  data[threadIdx.x] = table[threadIdx.x % 8 + bug];
}

// Each thread leaves a value, and takes that of another.
template <typename Barrier>
__device__ void exchange(int* data, int distance, Barrier before_read, Barrier before_write) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = data[threadIdx.x] + 1;
  before_read();
  data[threadIdx.x] = tile[threadIdx.x ^ distance];
  before_write();
  tile[threadIdx.x] = data[threadIdx.x] + 2;
  __syncthreads();
  data[threadIdx.x] += tile[0];
}

struct BlockBarrier {
  bool skipped;
  __device__ void operator()() const {
    if (!skipped) __syncthreads();
    asm volatile("" ::: "memory");
  }
};

struct WarpBarrier {
  unsigned members;
  __device__ void operator()() const { __syncwarp(members); }
};

struct NamedBarrier {
  int id;
  int threads;
  __device__ void operator()() const {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
  }
};

KERNEL(read_after_write) {
  exchange(data, 32, BlockBarrier{bug != 0}, BlockBarrier{false});
}

KERNEL(write_after_read) {
  exchange(data, 32, BlockBarrier{false}, BlockBarrier{bug != 0});
}

KERNEL(warp_barrier_across_warps) {
  exchange(data, bug ? 32 : 1, WarpBarrier{kEveryLane}, WarpBarrier{kEveryLane});
}

KERNEL(warp_barrier_of_half_the_lanes) {
  const WarpBarrier half{0xffffu << (threadIdx.x & 16)};
  exchange(data, bug ? 16 : 8, half, half);
}

KERNEL(named_barrier_of_one_warp) {
  const NamedBarrier own{1 + static_cast<int>(threadIdx.x) / 32, 32};
  exchange(data, bug ? 32 : 16, own, own);
}

KERNEL(write_after_write) {
  __shared__ int flag;
  flag = 1 + bug * threadIdx.x;
  __syncthreads();
  data[threadIdx.x] = flag;
}

KERNEL(write_after_broadcast) {
  __shared__ int total;
  if (threadIdx.x == 0) total = data[0];
  __syncthreads();
  data[threadIdx.x] = total;
  __syncwarp();
  if (!bug) __syncthreads();
  if (threadIdx.x == 63) total = data[1];
  __syncthreads();
  data[threadIdx.x] += total;
}

KERNEL(read_beside_atomic) {
  __shared__ int total;
  total = 0;
  __syncthreads();
  atomicAdd(&total, 1);
  if (!bug) __syncthreads();
  data[threadIdx.x] = total;
}

__device__ void copy_async(int* to, const int* from) {
  const unsigned address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(from) : "memory");
  asm volatile("cp.async.commit_group;" ::: "memory");
}

KERNEL(copy_not_awaited) {
  __shared__ int stages[2][64];
  copy_async(&stages[0][threadIdx.x], data + threadIdx.x);
  copy_async(&stages[1][threadIdx.x], data + threadIdx.x);
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  data[threadIdx.x] = stages[bug][63 - threadIdx.x];
}

KERNEL(copy_awaited_after_barrier) {
  __shared__ int tile[64];
  copy_async(&tile[threadIdx.x], data + threadIdx.x);
  __syncthreads();
  asm volatile("cp.async.wait_all;" ::: "memory");
  data[threadIdx.x] = tile[threadIdx.x ^ bug];
}

KERNEL(copy_over_live_stage) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 1;
  __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
  if (!bug) __syncthreads();
  copy_async(&tile[threadIdx.x], data + threadIdx.x);
}

KERNEL(lanes_skip_barrier) {
  if (threadIdx.x < 64 - 8 * bug) NamedBarrier{0, 64}();
  data[threadIdx.x] = __shfl_xor_sync(kEveryLane, data[threadIdx.x], 1);
}

KERNEL(warps_at_different_barriers) {
  if (threadIdx.x < 64 - 32 * bug) __syncthreads();
  data[threadIdx.x] = 1;
  __syncthreads();
}

KERNEL(barrier_awaits_too_many) {
  NamedBarrier{1, 64 + 32 * bug}();
}

KERNEL(lane_outside_its_mask) {
  data[threadIdx.x] = __shfl_sync(kEveryLane >> bug, data[threadIdx.x], 0);
}

KERNEL(matrix_load_by_part_of_a_warp) {
  __shared__ int4 rows[64];
  rows[threadIdx.x] = {};
  __syncthreads();
  if (threadIdx.x >= 64 - bug) return;
  const unsigned address = __cvta_generic_to_shared(rows + threadIdx.x);
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(data[threadIdx.x])
               : "r"(address));
}

KERNEL(traps) {
  if (bug && threadIdx.x == 37) __trap();
}

KERNEL(late_blocks_overrun) {
  // Block 3 is slow to fail, so that on several threads a later block fails first.
  for (int i = 0; i < (blockIdx.x == 3 ? 20000 : 0); ++i) __nanosleep(1);
  if (blockIdx.x >= 3) data[64 + threadIdx.x] = bug;
}

extern "C" __global__ void copy(int* to, const int* from) {
  to[threadIdx.x] = from[threadIdx.x];
}
