// The swizzle, the matrix descriptors and the layout of wgmma's sums, held to CuTe's.
#include <algorithm>

#include "core/tensor/half.h"
#include "test/runtime/sim/matrix_map.h"
#include "test/support/simulated_architecture.h"

namespace graphc::sim_test {
namespace {

CUdeviceptr upload_halves(const std::vector<float>& values) {
  std::vector<uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), float_to_half);
  return upload(halves);
}

}  // namespace

TEST_CASE("CuTe's warpgroup product is exact") {
  const test::SimulatedArchitecture hopper("sm_90");
  const Context context;
  const std::vector<float> a = small_integers(64 * 64, 1);
  const std::vector<float> b = small_integers(32 * 64, 2);
  std::vector<float> expected(64 * 32);
  for (size_t i = 0; i < expected.size(); ++i) {
    for (size_t k = 0; k < 64; ++k) expected[i] += a[i / 32 * 64 + k] * b[i % 32 * 64 + k];
  }
  const CUdeviceptr c = allocate(expected.size() * sizeof(float));
  Module(ptx_of("cutlass/warpgroup.cu", "90a"))
      .run("multiply", {.threads = 128}, MatrixMap{upload_halves(a)}.encoded(), upload_halves(b),
           c);
  CHECK(download<float>(c, expected.size()) == expected);
}

}  // namespace graphc::sim_test
