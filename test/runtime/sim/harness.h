// Compiles CUDA with NVRTC and runs it through the driver's entry points.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/sim/sim_api.h"
#include "test/support/catch.h"

namespace graphc::sim_test {

// Fails the test, with the simulator's message, unless the call succeeded.
void ok(CUresult result);

// Makes the primary context current, and gives the next test a fresh one.
class Context {
 public:
  Context();
  ~Context();
};

std::string compile(const std::string& source, const std::string& file,
                    const std::string& target = "80");
// The PTX of a file under test/runtime/sim. Each file is compiled once.
const std::string& ptx_of(const std::string& file, const std::string& target = "80");

GraphcSimCounters counters();

// Device memory that lasts as long as the context.
CUdeviceptr allocate(size_t bytes);
CUdeviceptr upload(const void* data, size_t bytes);

template <typename T>
CUdeviceptr upload(const std::vector<T>& values) {
  return upload(values.data(), values.size() * sizeof(T));
}

template <typename T>
std::vector<T> download(CUdeviceptr address, size_t count) {
  std::vector<T> values(count);
  ok(cuMemcpyDtoH(values.data(), address, count * sizeof(T)));
  return values;
}

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 0;
  CUstream stream = nullptr;
  unsigned blocks_y = 1;
};

CUresult launch_with(CUfunction function, const Shape& shape, void** arguments);

template <typename... Arguments>
CUresult launch(CUfunction function, const Shape& shape, Arguments... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  return launch_with(function, shape, pointers);
}

class Module {
 public:
  explicit Module(const std::string& ptx);

  CUmodule handle() const { return handle_; }
  CUfunction operator[](const char* kernel) const;

  // Launches a kernel and waits. Returns its fault, which is then forgotten.
  template <typename... Arguments>
  CUresult attempt(const char* kernel, const Shape& shape, Arguments... arguments) const {
    ok(launch((*this)[kernel], shape, arguments...));
    const CUresult result = cuCtxSynchronize();
    graphcSimClearFault();
    return result;
  }

  // The code and the message of its fault.
  template <typename... Arguments>
  std::string fault(const char* kernel, const Shape& shape, Arguments... arguments) const {
    const CUresult result = attempt(kernel, shape, arguments...);
    return result == CUDA_SUCCESS ? "none" : std::to_string(result) + " " + graphcSimLastError();
  }

  template <typename... Arguments>
  void run(const char* kernel, const Shape& shape, Arguments... arguments) const {
    ok(attempt(kernel, shape, arguments...));
  }

 private:
  CUmodule handle_ = nullptr;
};

// Seeded, and the same on every platform.
std::vector<uint64_t> random_bits(size_t count, uint64_t seed);
// Whole numbers from -8 to 7, whose products and sums every float type holds exactly.
std::vector<float> small_integers(size_t count, uint64_t seed);

}  // namespace graphc::sim_test
