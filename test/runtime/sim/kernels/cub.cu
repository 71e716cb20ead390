#include <cub/block/block_histogram.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_scan.cuh>

constexpr int kThreads = 128;
constexpr int kItems = 4;

template <typename T>
struct Items {
  T values[kItems];
};

template <typename T, cub::BlockReduceAlgorithm kAlgorithm>
__device__ void reduce(const T* in, T* out, int count) {
  using Reduce = cub::BlockReduce<T, kThreads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum = Reduce(storage).Sum(in[threadIdx.x], count);
  if (threadIdx.x == 0) *out = sum;
}

extern "C" __global__ void reduce_by_warps(const int* in, int* out, int count) {
  reduce<int, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out, count);
}

extern "C" __global__ void reduce_by_raking(const int* in, int* out, int count) {
  reduce<int, cub::BLOCK_REDUCE_RAKING>(in, out, count);
}

template <cub::BlockScanAlgorithm kAlgorithm>
__device__ void scan(Items<int>* data) {
  using Scan = cub::BlockScan<int, kThreads, kAlgorithm>;
  __shared__ typename Scan::TempStorage storage;
  Items<int> items = data[threadIdx.x];
  Scan(storage).InclusiveSum(items.values, items.values);
  data[threadIdx.x] = items;
}

extern "C" __global__ void scan_by_warps(Items<int>* data) {
  scan<cub::BLOCK_SCAN_WARP_SCANS>(data);
}

extern "C" __global__ void scan_by_raking(Items<int>* data) {
  scan<cub::BLOCK_SCAN_RAKING>(data);
}

// Eight lanes scan by shuffles with partial member masks, and seven through shared memory.
template <int kLanes>
__device__ void scan_lanes(int* data) {
  using Scan = cub::WarpScan<int, kLanes>;
  __shared__ typename Scan::TempStorage storage;
  if (threadIdx.x < kLanes) Scan(storage).InclusiveSum(data[threadIdx.x], data[threadIdx.x]);
}

extern "C" __global__ void scan_8_lanes(int* data) {
  scan_lanes<8>(data);
}

extern "C" __global__ void scan_7_lanes(int* data) {
  scan_lanes<7>(data);
}

extern "C" __global__ void sort(Items<int>* data) {
  using Sort = cub::BlockRadixSort<int, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  Items<int> items = data[threadIdx.x];
  Sort(storage).Sort(items.values);
  data[threadIdx.x] = items;
}

extern "C" __global__ void histogram(const Items<int>* data, int* out) {
  using Histogram = cub::BlockHistogram<int, kThreads, kItems, 16, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ int bins[16];
  Items<int> items = data[threadIdx.x];
  for (int& value : items.values) value &= 15;
  Histogram(storage).Histogram(items.values, bins);
  __syncthreads();
  if (threadIdx.x < 16) out[threadIdx.x] = bins[threadIdx.x];
}
