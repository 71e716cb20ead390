// Races in global memory, and ordering through atomics. With `bug` at 0, every kernel is correct.
// Each runs as 8 blocks of 64 threads. `data` has 1,024 zeros, and `flags` has 16.

#define KERNEL(name) extern "C" __global__ void name(int* data, int* flags, int bug)

__device__ int self() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

// Keeps the compiler from moving or merging accesses, and orders nothing on the device.
__device__ void keep_in_place() {
  asm volatile("" ::: "memory");
}

template <typename Barrier>
__device__ void exchange(int* data, int distance, Barrier barrier) {
  data[self()] = self();
  barrier();
  keep_in_place();
  data[512 + self()] = data[self() ^ distance];
}

KERNEL(lanes_write_one_word) {
  data[self() >> bug] = self();
}

KERNEL(warps_write_one_word) {
  data[self() & ~(32 * bug)] = self();
}

KERNEL(blocks_write_one_word) {
  data[bug ? threadIdx.x : self()] = self();
}

KERNEL(blocks_write_one_value) {
  *flags = 1 + bug * (self() == 300);
}

KERNEL(byte_within_a_vector) {
  if (self() == 0) *reinterpret_cast<int4*>(data) = {1, 2, 3, 4};
  if (self() == 64) reinterpret_cast<char*>(data)[16 - bug] = 9;
}

KERNEL(read_across_lanes) {
  exchange(data, 1, [&] {
    if (!bug) __syncwarp();
  });
}

KERNEL(read_across_half_warps) {
  exchange(data, bug ? 16 : 8, [] { __syncwarp(0xffffu << (threadIdx.x & 16)); });
}

KERNEL(read_across_warps) {
  exchange(data, 32, [&] { bug ? __syncwarp() : __syncthreads(); });
}

KERNEL(read_across_blocks) {
  exchange(data, bug ? 64 : 32, [] {
    __threadfence();
    __syncthreads();
  });
}

KERNEL(read_across_mbarrier) {
  __shared__ unsigned long long barrier;
  const unsigned address = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 64;" ::"r"(address));
  __syncthreads();
  exchange(data, 32, [&] {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory");
    if (bug) return;
    asm volatile(
        "{ .reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], 0; @!p bra again; "
        "}" ::"r"(address)
        : "memory");
  });
}

KERNEL(shift_in_place) {
  const int next = data[self() ^ 32];
  if (!bug) __syncthreads();
  data[self()] = next + 1;
}

KERNEL(plain_sum) {
  if (threadIdx.x != 0) return;
  if (bug) {
    *data += 1;
  } else {
    atomicAdd(data, 1);
  }
}

KERNEL(sum_with_block_scope) {
  atomicAdd_block(data + (bug ? 0 : blockIdx.x), 1);
}

KERNEL(read_after_own_atomic) {
  atomicAdd(data + blockIdx.x, 1);
  if (!bug) __syncthreads();
  keep_in_place();
  if (threadIdx.x == 63) flags[blockIdx.x] = data[blockIdx.x];
}

KERNEL(copy_of_another_block) {
  __shared__ int tile[64];
  data[self()] = 1;
  __syncthreads();
  const unsigned address = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::"r"(address),
               "l"(data + (self() ^ (bug ? 64 : 1)))
               : "memory");
}

KERNEL(read_only_cache) {
  data[self()] = 1;
  __syncthreads();
  data[512 + self()] = bug ? __ldg(data + (self() ^ 1)) : __ldcg(data + (self() ^ 1));
}

// Block `from` leaves data and raises a flag, for which block `to` waits.
template <typename Raise, typename Test>
__device__ void send(int* data, int from, int to, Raise raise, Test is_raised) {
  if (blockIdx.x == from) {
    data[threadIdx.x] = 7;
    __syncthreads();
    if (threadIdx.x == 5) raise();
  } else if (blockIdx.x == to) {
    while (threadIdx.x == 40 && !is_raised()) continue;
    __syncthreads();
    data[64 + threadIdx.x] = data[63 - threadIdx.x];
  }
}

#define STORE(order, flag) asm volatile("st." order ".s32 [%0], 1;" ::"l"(flag) : "memory")
#define LOAD(order, flag)                                                            \
  [&] {                                                                              \
    int value;                                                                       \
    asm volatile("ld." order ".s32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory"); \
    return value;                                                                    \
  }()
#define MESSAGE(name, from, to, wrong_store, wrong_load)                              \
  KERNEL(name) {                                                                      \
    const auto raise = [&] {                                                          \
      if (bug) STORE(wrong_store, flags);                                             \
      if (!bug) STORE("release.gpu", flags);                                          \
    };                                                                                \
    send(data, from, to, raise,                                                       \
         [&] { return bug ? LOAD(wrong_load, flags) : LOAD("acquire.gpu", flags); }); \
  }

MESSAGE(relaxed_store, 1, 2, "relaxed.gpu", "acquire.gpu")
MESSAGE(relaxed_load, 1, 2, "release.gpu", "relaxed.gpu")
MESSAGE(volatile_flag, 1, 2, "volatile", "volatile")
MESSAGE(release_to_own_block, 1, 2, "release.cta", "acquire.gpu")
MESSAGE(wait_for_a_later_block, 7, 0, "relaxed.gpu", "acquire.gpu")

KERNEL(write_after_the_fence) {
  volatile int* const flag = flags;
  if (self() == 0) {
    if (!bug) *data = 1;
    __threadfence();
    if (bug) *data = 1;
    *flag = 1;
  } else if (self() == 64) {
    while (*flag == 0) continue;
    __threadfence();
    data[1] = *data;
  }
}

// An update by a third thread carries a release on, and a store does not.
KERNEL(release_sequence) {
  if (self() == 0) {
    *data = 1;
    STORE("release.gpu", flags);
  } else if (self() == 64) {
    while (LOAD("relaxed.gpu", flags) != 1) continue;
    if (bug) {
      *static_cast<volatile int*>(flags) = 2;
    } else {
      atomicAdd(flags, 1);
    }
  } else if (self() == 128) {
    while (LOAD("acquire.gpu", flags) != 2) continue;
    data[1] = *data;
  }
}

// Each block waits for the one before, and the last reads what all have written.
KERNEL(chain_of_blocks) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x > 0) {
    int* const flag = flags + blockIdx.x - 1;
    while (!(bug && blockIdx.x == 4 ? LOAD("relaxed.gpu", flag) : LOAD("acquire.gpu", flag))) {
    }
  }
  data[blockIdx.x] = 1;
  STORE("release.gpu", flags + blockIdx.x);
  for (int i = 0; blockIdx.x == 7 && i < 8; ++i) data[8] += data[i];
}

KERNEL(barrier_of_the_grid) {
  exchange(data, 448, [&] {
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(flags, 1);
      while (LOAD("volatile", flags) < gridDim.x) continue;
      bug ? __threadfence_block() : __threadfence();
    }
    __syncthreads();
  });
}

template <typename Fence>
__device__ void add_under_lock(int* lock, int* total, bool releases, Fence fence) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  fence();
  *total += 1;
  keep_in_place();
  if (releases) fence();
  atomicExch(lock, 0);
}

KERNEL(lock_in_global_memory) {
  if (threadIdx.x % 32 == 0) add_under_lock(flags, data, !bug, [] { __threadfence(); });
}

KERNEL(lock_in_shared_memory) {
  __shared__ int lock, total;
  lock = total = 0;
  __syncthreads();
  if (threadIdx.x % 32 == 0) add_under_lock(&lock, &total, !bug, [] { __threadfence_block(); });
  __syncthreads();
  data[self()] = total;
}

// For any number of blocks. Every thread counts itself, and then waits for all the others.
KERNEL(sum_and_meet) {
  atomicAdd(data, 1);
  __threadfence();
  atomicAdd(flags, 1);
  while (threadIdx.x == 0 && LOAD("acquire.gpu", flags) < gridDim.x * blockDim.x) continue;
  __syncthreads();
  if (*data != gridDim.x * blockDim.x) __trap();
}

// Only the block that has seen all the others count may reset the counter.
KERNEL(plain_reset_of_a_counter) {
  if (threadIdx.x == 0 && atomicAdd(flags, 1) == gridDim.x - 1 - bug) *flags = 0;
}
