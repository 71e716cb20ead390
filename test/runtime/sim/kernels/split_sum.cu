// Follows the text of split.cuh. Each tile's blocks add up their numbers.

extern "C" __global__ void split_sum(unsigned parts, void* scratch, unsigned* out) {
  const graphc::Split split(parts, scratch);
  unsigned(*const stored)[64] = split.storage<unsigned[64]>();
  stored[split.part()][threadIdx.x] = blockIdx.x;
  if (!split.arrives_last()) return;
  unsigned sum = 0;
  for (unsigned part = 0; part < parts; ++part) sum += stored[part][threadIdx.x];
  out[split.tile() * 64 + threadIdx.x] = sum;
}
