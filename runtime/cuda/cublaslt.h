// Plain matmuls by cuBLASLt, which is loaded only if tuning has asked for it.
#pragma once

#include <cuda.h>

#include <memory>
#include <span>

#include "core/artifact/tuning.h"
#include "runtime/cuda/gpu.h"
#include "runtime/execute/stage.h"

namespace graphc {

class CublasLt {
 public:
  static constexpr int64_t kWorkspaceBytes = 4 << 20;

  // $GRAPHC_CUBLASLT if that is set. Otherwise the system's, but never for the simulator, which
  // cannot run it. Gives null, and the reason in `why_not`, if there is none.
  static std::shared_ptr<const CublasLt> find(const Gpu& gpu, std::string& why_not);

  // A library handle. It and its matmuls belong to one thread at a time, and need the context.
  using Handle = std::shared_ptr<void>;
  Handle create(const Gpu& gpu) const;

  struct Matmul;
  // Throws EnvironmentError if the library has no algorithm for it.
  std::shared_ptr<Matmul> plan(const Handle& handle, const tuning::PlainMatmul& problem,
                               std::span<const MemoryRegion> buffers) const;
  void enqueue(const Matmul& matmul, std::span<const MemoryRegion> buffers, Address workspace,
               CUstream stream) const;

  explicit CublasLt(const SharedLibrary& library);
  ~CublasLt();

 private:
  struct Functions;
  std::unique_ptr<const Functions> functions_;
};

}  // namespace graphc
