#include "runtime/model/host_library.h"

#include <unistd.h>

#include <mutex>

#include "core/support/error.h"

namespace graphc {
namespace {

bool cpu_has([[maybe_unused]] std::string_view feature) {
#if defined(__x86_64__)
#define GRAPHC_FEATURE(name) \
  if (feature == (name)) return __builtin_cpu_supports(name);
  GRAPHC_FEATURE("avx")
  GRAPHC_FEATURE("avx2")
  GRAPHC_FEATURE("fma")
  GRAPHC_FEATURE("avx512f")
  GRAPHC_FEATURE("avx512vl")
  GRAPHC_FEATURE("avx512bw")
  GRAPHC_FEATURE("avx512dq")
#undef GRAPHC_FEATURE
#endif
  return false;
}

SharedLibrary load(const manifest::Manifest& manifest, const Checksums& artifact) {
  for (const std::string& feature : manifest.host_cpu_features) {
    if (cpu_has(feature)) continue;
    throw EnvironmentError(
        "the host kernels in {} need a processor with {}; compile the model again on this machine",
        artifact.folder().string(), feature);
  }
  return artifact.load_library(manifest.host_library);
}

// GNU OpenMP hangs in a child that was forked after it had started threads.
bool can_start_openmp_threads() {
  static const pid_t first_user = getpid();
  return getpid() == first_user;
}

}  // namespace

HostLibrary::HostLibrary(const manifest::Manifest& manifest, const Checksums& artifact)
    : library_(load(manifest, artifact)) {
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
