// cuBLASLt's header comes only with the library, which is half a gigabyte, so the little that
// graphc uses is declared here. The tests call it through a stand-in built on the real header.
#include "runtime/cuda/cublaslt.h"

#include <array>
#include <cstdlib>

#include "core/support/error.h"
#include "core/tensor/tensor.h"

namespace graphc {
namespace {

using Object = void*;  // a handle or a descriptor
using Status = int;

struct Heuristic {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  Status state;
  float waves;
  std::array<int, 4> reserved;
};

constexpr int kComputeF32 = 68;
constexpr int kComputeTf32 = 77;
constexpr uint32_t kEpilogueBias = 4;
// Attributes of an operation.
constexpr int kTransposeFirst = 3;
constexpr int kTransposeSecond = 4;
constexpr int kEpilogue = 7;
constexpr int kBiasPointer = 8;
// Attributes of a preference.
constexpr int kMostWorkspace = 1;
constexpr std::array kAlignments = {5, 6, 7, 8};

int data_type(DType dtype) {
  return dtype == DType::kF32 ? 0 : dtype == DType::kF16 ? 2 : 14;
}

void check(Status status, const char* function) {
  if (status != 0) throw EnvironmentError("{} failed with status {}", function, status);
}

// The library trusts these sizes, so they are checked against the buffers first.
void require_room(const tuning::PlainMatmul& problem, std::span<const MemoryRegion> buffers) {
  const auto require = [&](int parameter, DType dtype, int64_t rows, int64_t columns,
                           int64_t pitch) {
    if (parameter < 0 || parameter >= std::ssize(buffers) || rows < 1 || columns < 1 ||
        pitch < columns ||
        byte_count(dtype, std::array{rows - 1, pitch}) + byte_count(dtype, std::array{columns}) >
            buffers[parameter].bytes) {
      throw InputError("a tuned matmul does not fit its buffers; run `graphc tune` again");
    }
  };
  const auto& [m, n, k, a, b, bias, operand_type, result_type, tf32] = problem;
  require(a.parameter, operand_type, a.transposed ? k : m, a.transposed ? m : k, a.pitch);
  require(b.parameter, operand_type, b.transposed ? n : k, b.transposed ? k : n, b.pitch);
  if (bias != -1) require(bias, result_type, 1, n, n);
  require(static_cast<int>(buffers.size()) - 1, result_type, m, n, n);
}

}  // namespace

#define GRAPHC_CUBLASLT_FUNCTIONS(X)                                                            \
  X(Create, Object*)                                                                            \
  X(Destroy, Object)                                                                            \
  X(MatmulDescCreate, Object*, int, int)                                                        \
  X(MatmulDescDestroy, Object)                                                                  \
  X(MatmulDescSetAttribute, Object, int, const void*, size_t)                                   \
  X(MatrixLayoutCreate, Object*, int, uint64_t, uint64_t, int64_t)                              \
  X(MatrixLayoutDestroy, Object)                                                                \
  X(MatmulPreferenceCreate, Object*)                                                            \
  X(MatmulPreferenceDestroy, Object)                                                            \
  X(MatmulPreferenceSetAttribute, Object, int, const void*, size_t)                             \
  X(MatmulAlgoGetHeuristic, Object, Object, Object, Object, Object, Object, Object, int,        \
    Heuristic*, int*)                                                                           \
  X(Matmul, Object, Object, const void*, const void*, Object, const void*, Object, const void*, \
    const void*, Object, void*, Object, const void*, void*, size_t, CUstream)

#define GRAPHC_CUBLASLT(name, ...) check(functions_->cublasLt##name(__VA_ARGS__), "cublasLt" #name)

struct CublasLt::Functions {
#define GRAPHC_DECLARE(name, ...) Status (*cublasLt##name)(__VA_ARGS__);
  GRAPHC_CUBLASLT_FUNCTIONS(GRAPHC_DECLARE)
#undef GRAPHC_DECLARE
};

// The library is column-major, so it is asked for the transposed product: b first, and then a.
struct CublasLt::Matmul {
  tuning::PlainMatmul problem;
  Handle handle;
  std::shared_ptr<void> operation;
  std::shared_ptr<void> first;
  std::shared_ptr<void> second;
  std::shared_ptr<void> result;
  Heuristic heuristic = {};
};

CublasLt::CublasLt(const SharedLibrary& library) {
#define GRAPHC_LOAD(name, ...) library.get<Status(__VA_ARGS__)>("cublasLt" #name),
  functions_ = std::make_unique<Functions>(Functions{GRAPHC_CUBLASLT_FUNCTIONS(GRAPHC_LOAD)});
#undef GRAPHC_LOAD
}

CublasLt::~CublasLt() = default;

std::shared_ptr<const CublasLt> CublasLt::find(const Gpu& gpu, std::string& why_not) {
  constexpr auto kForever = SharedLibrary::Lifetime::kForever;
  const char* chosen = std::getenv("GRAPHC_CUBLASLT");
  if (chosen != nullptr && *chosen != '\0') {
    return std::make_shared<CublasLt>(SharedLibrary(chosen, kForever));
  }
  why_not = "the simulator cannot run it";
  if (gpu.driver().is_simulator()) return nullptr;
  // One of a newer release than the driver would load, and then fail.
  for (int release = gpu.driver().version().major; release >= kOldestDriver.major; --release) {
    const std::string name = fmt::format("libcublasLt.so.{}", release);
    if (const auto library = SharedLibrary::try_open(name, nullptr, kForever)) {
      return std::make_shared<CublasLt>(*library);
    }
  }
  why_not = "libcublasLt.so is not on the loader's path, and GRAPHC_CUBLASLT does not name it";
  return nullptr;
}

CublasLt::Handle CublasLt::create(const Gpu& gpu) const {
  Object handle = nullptr;
  GRAPHC_CUBLASLT(Create, &handle);
  return gpu.own(handle, functions_->cublasLtDestroy);
}

std::shared_ptr<CublasLt::Matmul> CublasLt::plan(const Handle& handle,
                                                 const tuning::PlainMatmul& problem,
                                                 std::span<const MemoryRegion> buffers) const {
  require_room(problem, buffers);
  const auto layout = [&](DType dtype, int64_t rows, int64_t columns,
                          const tuning::PlainMatmul::Matrix& matrix) {
    if (matrix.transposed) std::swap(rows, columns);
    Object made = nullptr;
    GRAPHC_CUBLASLT(MatrixLayoutCreate, &made, data_type(dtype), rows, columns, matrix.pitch);
    return std::shared_ptr<void>(made, functions_->cublasLtMatrixLayoutDestroy);
  };
  auto matmul = std::make_shared<Matmul>(Matmul{problem, handle});
  matmul->first = layout(problem.operand_type, problem.n, problem.k, problem.b);
  matmul->second = layout(problem.operand_type, problem.k, problem.m, problem.a);
  matmul->result = layout(problem.result_type, problem.n, problem.m, {.pitch = problem.n});

  Object operation = nullptr;
  GRAPHC_CUBLASLT(MatmulDescCreate, &operation, problem.tf32 ? kComputeTf32 : kComputeF32,
                  data_type(DType::kF32));
  matmul->operation = {operation, functions_->cublasLtMatmulDescDestroy};
  const auto describe = [&](int attribute, auto value) {
    GRAPHC_CUBLASLT(MatmulDescSetAttribute, operation, attribute, &value, sizeof(value));
  };
  describe(kTransposeFirst, int32_t{problem.b.transposed});
  describe(kTransposeSecond, int32_t{problem.a.transposed});
  if (problem.bias != -1) {
    describe(kEpilogue, kEpilogueBias);
    // The heuristic reads only its alignment, and later launches may have no better than this.
    describe(kBiasPointer, buffers[problem.bias].address | kBufferAlignment);
  }

  Object preference = nullptr;
  GRAPHC_CUBLASLT(MatmulPreferenceCreate, &preference);
  const std::shared_ptr<void> owned(preference, functions_->cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](int attribute, auto value) {
    GRAPHC_CUBLASLT(MatmulPreferenceSetAttribute, preference, attribute, &value, sizeof(value));
  };
  prefer(kMostWorkspace, uint64_t{kWorkspaceBytes});
  for (const int alignment : kAlignments) prefer(alignment, uint32_t{kBufferAlignment});
  int found = 0;
  GRAPHC_CUBLASLT(MatmulAlgoGetHeuristic, handle.get(), operation, matmul->first.get(),
                  matmul->second.get(), matmul->result.get(), matmul->result.get(), preference, 1,
                  &matmul->heuristic, &found);
  if (found == 0) throw EnvironmentError("cuBLASLt has no algorithm for this matmul");
  return matmul;
}

void CublasLt::enqueue(const Matmul& matmul, std::span<const MemoryRegion> buffers,
                       Address workspace, CUstream stream) const {
  const tuning::PlainMatmul& problem = matmul.problem;
  require_room(problem, buffers);
  if (problem.bias != -1) {
    GRAPHC_CUBLASLT(MatmulDescSetAttribute, matmul.operation.get(), kBiasPointer,
                    &buffers[problem.bias].address, sizeof(Address));
  }
  const float one = 1;
  const float zero = 0;
  void* result = to_pointer(buffers.back().address);
  GRAPHC_CUBLASLT(Matmul, matmul.handle.get(), matmul.operation.get(), &one,
                  to_pointer(buffers[problem.b.parameter].address), matmul.first.get(),
                  to_pointer(buffers[problem.a.parameter].address), matmul.second.get(), &zero,
                  result, matmul.result.get(), result, matmul.result.get(),
                  matmul.heuristic.algorithm.data(), to_pointer(workspace), kWorkspaceBytes,
                  stream);
}

}  // namespace graphc
