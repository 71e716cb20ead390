// How the host's algorithms share their work among threads, and each thread's memory.
#pragma once

#include "graphc/parallel.h"
#include "graphc/tiles.h"

namespace graphc::host {

// A workspace for each thread of the work that the calling thread is about to start. That thread
// asks for them all, since no exception can leave another.
class Workspaces {
 public:
  static constexpr i64 kBytes = HostThreads::kWorkspaceBytes;

  // Throws std::bad_alloc, which the runtime reports.
  explicit Workspaces(int threads) : start_(graphc_host_threads->workspaces(threads)) {}

  void* of(int thread) const { return start_ + thread * kBytes; }

 private:
  char* start_;
};

// Calls `solve(workspace, task)` for each task. A thread takes `step` of them whenever it is free.
template <typename Solve>
void take_turns(int threads, i64 tasks, i64 step, const Solve& solve) {
  const Workspaces workspaces(threads);
  i64 taken = 0;
  on_threads(threads, [&](int thread, int) {
    for (i64 first; (first = __atomic_fetch_add(&taken, step, __ATOMIC_RELAXED)) < tasks;) {
      for (i64 task = first; task < op::min(first + step, tasks); ++task) {
        solve(workspaces.of(thread), task);
      }
    }
  });
}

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
  bool is_reversed = false;  // the pieces of a region are taken from the last to the first
};

// Gives each thread a region of the results, or several equal ones. A thread that finishes early
// takes pieces of its neighbours', since cores are seldom equally fast. A band is of the rows.
void share_out(const Work& work, Band band = {});

// The threads that this many multiplications are worth.
int threads_for(double products);

}  // namespace graphc::host
