// What the runtime lends to an artifact's host kernels, which own no thread and no memory. So their
// library can be unloaded, and the runtime can see to forks and to threads that the system refuses.
#pragma once

namespace graphc {

struct HostThreads {
  static constexpr long long kWorkspaceBytes = 4 << 20;
  using Work = void (*)(const void* job, int thread, int threads);

  // How many threads the present run has, the calling one included.
  int (*count)();
  // Calls `work` once for each of the first `threads`, and waits. One thread may make several of
  // the calls, so none may wait for another. It must not throw.
  void (*run)(int threads, Work work, const void* job);
  // A workspace for each of the first `threads`, one after the other. Throws std::bad_alloc.
  char* (*workspaces)(int threads);
};

// The library's pointer to them, which the runtime sets as it loads it.
inline constexpr const char* kHostThreadsSymbol = "graphc_host_threads";

}  // namespace graphc
