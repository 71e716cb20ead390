// An artifact's library of host kernels, loaded, and the threads that they run on.
#pragma once

#include <optional>
#include <string>

#include "core/artifact/checksums.h"
#include "core/support/shared_library.h"
#include "runtime/model/thread_pool.h"

namespace graphc {

using HostKernel = void(void* const* buffers, const int64_t* sizes, int* fault);

class HostLibrary {
 public:
  HostLibrary(const Checksums& artifact, const std::string& path);

  HostKernel* kernel(const std::string& entry) const { return library_.get<HostKernel>(entry); }

  // The calling thread may start the kernels for as long as this lives.
  class Threads {
   public:
    // 0 is one for each core.
    Threads(const HostLibrary& library, int threads);
    ~Threads();

   private:
    const HostLibrary& library_;
    ThreadPool::Loan loan_;
    int openmp_threads_before_ = 0;
  };

 private:
  SharedLibrary library_;
  ThreadPool pool_;
  // The kernels of format 1 start their own threads, with OpenMP. Otherwise these are null.
  void (*set_openmp_threads_)(int) = library_.find<void(int)>("omp_set_num_threads");
  int (*get_openmp_threads_)() = library_.find<int()>("omp_get_max_threads");
};

}  // namespace graphc
