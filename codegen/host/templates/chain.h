// Kernels that take turns at a band of lines, so that what one hands to the next stays in the
// cache.
#pragma once

#include "graphc/parallel.h"
#include "graphc/vector.h"

namespace graphc {

struct Stage {
  static constexpr int kMostBuffers = 32;
  static constexpr int kNone = -1;

  void (*run)(void* const* buffers, const int64_t* sizes, int* fault, Band band);
  const void* buffers[kMostBuffers];
  const int64_t* sizes;
  int from;   // the buffer that the stage before fills, unless it goes to memory
  int to;     // likewise for the next stage
  i64 lines;  // of each image
  i64 line_bytes;
  i64 granule;  // a band starts at a multiple of this
  // Those of the stage before that one of its lines needs.
  i64 (*first_line)(i64 line);
  i64 (*last_line)(i64 line);
};

struct Chain {
  static constexpr int kMostStages = 6;

  const Stage* stages;
  int count;
  i64 images;
  int* fault;
};

void run_chain(const Chain& chain);

}  // namespace graphc
