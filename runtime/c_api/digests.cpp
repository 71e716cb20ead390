// For the Python package alone, so no header has it and no release keeps it.
#include "runtime/digest/digests.h"

#include <algorithm>

#include "runtime/c_api/handles.h"

using namespace graphc;

// `digests` gets one for each of the `count` blocks of host memory.
extern "C" GraphcStatus graphc_internal_digests(const void* const* data, const size_t* bytes,
                                                size_t count, int32_t threads,
                                                int32_t reads_everything, uint64_t* digests) {
  return c_api::guard([&] {
    std::vector<Block> blocks(count);
    for (size_t index = 0; index < count; ++index) {
      blocks[index] = {static_cast<const std::byte*>(data[index]), bytes[index]};
    }
    const std::vector<uint64_t> found = digests_of(blocks, {threads, reads_everything != 0});
    std::copy(found.begin(), found.end(), digests);
  });
}
