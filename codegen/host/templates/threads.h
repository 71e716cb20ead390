// How the host's algorithms share their work among threads, and each thread's memory.
#pragma once

#include "graphc/tiles.h"

namespace graphc::host {

// A workspace for each thread of the parallel region that the calling thread is about to start.
// That thread allocates them all, since no exception can leave a region, and keeps them for its
// later kernels.
class Workspaces {
 public:
  static constexpr i64 kBytes = 4 << 20;

  // Throws std::bad_alloc, which the runtime reports.
  explicit Workspaces(int threads);

  void* of(int thread) const { return start_ + thread * kBytes; }

 private:
  char* start_;
};

template <typename Layout>
Layout& laid_out_as(void* workspace) {
  static_assert(sizeof(Layout) <= Workspaces::kBytes);
  return *static_cast<Layout*>(workspace);
}

struct Extent {
  i64 rows;
  i64 columns;
};

struct Work {
  const void* job;
  i64 batches, rows, columns, depth;
  // The smallest part of a region that wastes little when it is solved alone.
  Extent (*smallest_piece)(const void* job, Extent region);
  // The columns are whole groups.
  void (*solve)(const void* job, void* workspace, i64 batch, Span rows, Span columns);
};

// Gives each thread a region of the results, or several equal ones. A thread that finishes early
// takes pieces of its neighbours', since cores are seldom equally fast.
void share_out(const Work& work);

// The threads that this many multiplications are worth.
int threads_for(double products);

}  // namespace graphc::host
