// The swizzle, the matrix descriptors and the layouts of wgmma's registers, held to CuTe's.
#include <cutlass/float8.h>
#include <cutlass/half.h>

#include "test/runtime/sim/matrix_map.h"
#include "test/support/simulated_architecture.h"

namespace graphc::sim_test {
namespace {

// Every sum is exact, even in the 14 bits of 8-bit floats.
template <typename A, typename B, typename Sum>
void check_product(const Module& module, const char* kernel, size_t columns = 32) {
  INFO(kernel);
  constexpr size_t kDepth = 128 / sizeof(A);
  const int step = std::is_integral_v<Sum> ? 15 : 1;
  std::vector<A> a;
  std::vector<B> b;
  for (const float value : small_integers(64 * kDepth, 1)) a.push_back(A(int(value) * step));
  for (const float value : small_integers(columns * kDepth, 2)) b.push_back(B(int(value) * step));
  std::vector<Sum> expected(64 * columns);
  for (size_t i = 0; i < expected.size(); ++i) {
    for (size_t k = 0; k < kDepth; ++k) {
      expected[i] += Sum(a[i / columns * kDepth + k]) * Sum(b[i % columns * kDepth + k]);
    }
  }
  const CUdeviceptr c = allocate(expected.size() * sizeof(Sum));
  module.run(kernel, {.threads = 128}, MatrixMap{upload(a)}.encoded(), upload(b), c);
  CHECK(download<Sum>(c, expected.size()) == expected);
}

}  // namespace

TEST_CASE("CuTe's warpgroup products are exact") {
  const test::SimulatedArchitecture hopper("sm_90");
  const Context context;
  const Module module(ptx_of("cutlass/warpgroup.cu", "90a"));
  check_product<cutlass::half_t, cutlass::half_t, float>(module, "halves");
  check_product<cutlass::half_t, cutlass::half_t, float>(module, "held_halves");
  check_product<cutlass::half_t, cutlass::half_t, float>(module, "transposed_b", 64);
  check_product<uint8_t, int8_t, int32_t>(module, "u8_by_s8");
  check_product<cutlass::float_e4m3_t, cutlass::float_e5m2_t, float>(module, "e4m3_by_e5m2");
}

}  // namespace graphc::sim_test
