#include "codegen/cuda/schedule.h"

#include <algorithm>

#include "core/artifact/manifest.h"
#include "core/support/error.h"

namespace graphc {

Size Splitting::parts(Size tiles, Size useful) const {
  if (most_parts == 1 || tiles.range().min > most_blocks / 2) return 1;
  return max(1, min(floor_div(most_blocks, max(tiles, 1)), min(useful, most_parts)));
}

void Splitting::apply(Schedule& schedule, Size useful, int64_t part_bytes) const {
  schedule.parts = parts(schedule.tiles, useful);
  if (schedule.parts == 1) return;
  GRAPHC_CHECK(most_blocks / 2 * int{sizeof(uint32_t)} <= manifest::kScratchCounterBytes,
               "{} blocks need too many counters", most_blocks);
  const auto blocks = schedule.blocks().constant();
  schedule.scratch_bytes =
      manifest::kScratchCounterBytes + blocks.value_or(most_blocks) * part_bytes;
  schedule.name +=
      blocks ? fmt::format(", split {} ways", schedule.parts.value())
             : fmt::format(", split up to {} ways and {} blocks", most_parts, most_blocks);
}

}  // namespace graphc
