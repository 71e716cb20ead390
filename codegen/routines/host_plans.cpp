// The workspace of each routine on the host. A template uses as many threads as it finds room for.
#include "codegen/routines/routine.h"
#include "core/support/error.h"

namespace graphc::kernel {
namespace {

constexpr int kMostThreads = 64;

// Two arrays of entries for each thread. A selection needs only twice what it keeps, and two
// chunks.
Size sort_bytes(const Node& sort) {
  constexpr int kTwoChunks = 512;
  const Value keys = sort.operands[0];
  const Size length = keys.size(-1);
  const Size entries = min(min(rows_of(keys, 1), kMostThreads) * length + kMostThreads,
                           kMostThreads * (2 * sort.type().shape.back() + kTwoChunks));
  const Size is_wide = byte_width(keys.dtype()) > 4 ? 1 : is_less_equal(int64_t{1} << 32, length);
  return 2 * entries * 8 * (1 + is_wide);
}

// For each thread, the kept boxes and an entry for every box.
Size suppression_bytes(const Node& suppress) {
  const Value scores = suppress.operands[1];
  return min(rows_of(scores, 1), kMostThreads) *
         (16 * suppress.type().shape[2] + 8 * scores.size(2) + 16);
}

// The tables; and for each thread one row of samples, and two complex arrays of interleaved rows.
Size fourier_bytes(const Node& fourier) {
  constexpr int kLongestInterleaved = 4096;
  constexpr int kLargestRadix = 7;
  constexpr int kMostLanes = 16;
  constexpr int kGaps = 256;
  const Size rows = rows_of(fourier.value(), 2);
  const Size length = fourier.get<attr::Fourier>().length;
  const Size padded = small_factors(length, kLargestRadix) ? length : 4 * length;
  const Size is_short = is_less_equal(length, kLongestInterleaved);
  const Size each = 4 * (padded + 1) * select(is_short, kMostLanes, 1) + 2 * length + kGaps;
  const Size threads = min(ceil_div(rows, select(is_short, kMostLanes / 2, 1)), kMostThreads / 2);
  return (4 * padded + 3 * length + kGaps + threads * each) * byte_width(fourier.type().dtype);
}

}  // namespace

RoutinePlan plan_host_routine(const Node& routine) {
  switch (routine.op) {
    case Op::kSort: return {"selection and radix sort", "sort.h", "sort_rows", sort_bytes(routine)};
    case Op::kFind: return {"find", "find.h", "find_chosen"};
    case Op::kSuppress:
      return {"suppression", "suppress.h", "suppress", suppression_bytes(routine)};
    case Op::kFourier: return {"Fourier transform", "fourier.h", "fourier", fourier_bytes(routine)};
    case Op::kPoolRegions: return {"regions", "regions.h", "pool_regions"};
    default: throw InternalError("{} is not a routine", info(routine.op).name);
  }
}

}  // namespace graphc::kernel
