#include "runtime/model/host_library.h"

#include <unistd.h>

#include <mutex>

namespace graphc {
namespace {

// GNU OpenMP hangs in a child that was forked after it had started threads.
bool can_start_openmp_threads() {
  static const pid_t first_user = getpid();
  return getpid() == first_user;
}

}  // namespace

HostLibrary::HostLibrary(const Checksums& artifact, const std::string& path)
    : library_(artifact.load_library(path)) {
  // Other models may be running the same library, so it is written only once.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  auto* lent = library_.variable<const HostThreads*>(kHostThreadsSymbol);
  if (lent != nullptr && *lent == nullptr) *lent = &ThreadPool::kFunctions;
}

HostLibrary::Threads::Threads(const HostLibrary& library, int threads)
    : library_(library), loan_(library.pool_, threads) {
  if (library.set_openmp_threads_ == nullptr) return;
  if (!can_start_openmp_threads()) threads = 1;
  if (threads == 0) return;
  // Other users of OpenMP in the thread share the setting.
  openmp_threads_before_ = library.get_openmp_threads_();
  library.set_openmp_threads_(threads);
}

HostLibrary::Threads::~Threads() {
  if (openmp_threads_before_ != 0) library_.set_openmp_threads_(openmp_threads_before_);
}

}  // namespace graphc
