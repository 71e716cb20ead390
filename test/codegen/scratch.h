// A kernel's scratch memory on the simulator, as the runtime provides it.
#pragma once

#include <cuda.h>

#include <vector>

#include "core/artifact/manifest.h"
#include "test/support/catch.h"

namespace graphc::test {

// Only the counters are initialized, so the simulator reports a read of a part that nobody wrote.
class Scratch {
 public:
  explicit Scratch(int64_t bytes_of_parts) {
    REQUIRE(cuMemAlloc(&address_, kCounterBytes + bytes_of_parts) == CUDA_SUCCESS);
    REQUIRE(cuMemsetD8(address_, 0, kCounterBytes) == CUDA_SUCCESS);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { cuMemFree(address_); }

  CUdeviceptr address() const { return address_; }

  bool counters_are_zero() const {
    std::vector<char> counters(kCounterBytes, 1);
    cuMemcpyDtoH(counters.data(), address_, kCounterBytes);
    return counters == std::vector<char>(kCounterBytes);
  }

 private:
  static constexpr size_t kCounterBytes = manifest::kScratchCounterBytes;

  CUdeviceptr address_ = 0;
};

}  // namespace graphc::test
