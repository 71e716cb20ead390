#include "codegen/cuda/forms/sort.h"

#include <algorithm>
#include <bit>

#include "codegen/kernel/printer.h"

namespace graphc {

constexpr int kMostRowThreads = 512;

void emit_sort(CudaKernel& cuda) {
  const Node& sort = description_of(cuda.body()).anchor();
  kernel::Signature& signature = cuda.signature();
  const std::span<const Size> shape = sort.type().shape;
  const auto length = static_cast<uint64_t>(std::max<int64_t>(typical_value(shape.back()), kWarp));
  const auto threads = static_cast<int>(std::bit_ceil(std::min<uint64_t>(length, kMostRowThreads)));
  CudaKernel::Entry& entry = cuda.add_entry("bitonic sort, a block for each row");
  kernel::SourceWriter& out = entry.code;
  cuda.include("collectives.cuh");
  cuda.distribute(entry, "row", product(shape.first(shape.size() - 1)), threads, threads);
  out.line("{}", kernel::sort_row_call(sort, signature));
}

}  // namespace graphc
