// CUB's block primitives are known to work on hardware, so they must work here, with no check
// raising a false alarm.
#include <algorithm>
#include <numeric>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {

TEST_CASE("CUB block primitives") {
  const Context context;
  const Module module(ptx_of("kernels/cub.cu"));
  const Shape block{.threads = 128};
  std::vector<int> values;
  for (const uint64_t bits : random_bits(512, 1)) {
    values.push_back(static_cast<int>(bits % 2'000'000) - 1'000'000);
  }
  const CUdeviceptr data = upload(values);

  SECTION("reduce") {
    const char* kernel = GENERATE("reduce_by_warps", "reduce_by_raking");
    const int count = GENERATE(128, 77, 1);
    const CUdeviceptr sum = allocate(4);
    module.run(kernel, block, data, sum, count);
    CHECK(download<int>(sum, 1)[0] == std::accumulate(values.begin(), values.begin() + count, 0));
  }
  SECTION("scan") {
    using Case = std::pair<const char*, int>;
    const auto [kernel, count] = GENERATE(Case{"scan_by_warps", 512}, Case{"scan_by_raking", 512},
                                          Case{"scan_8_lanes", 8}, Case{"scan_7_lanes", 7});
    module.run(kernel, block, data);
    std::partial_sum(values.begin(), values.begin() + count, values.begin());
    CHECK(download<int>(data, values.size()) == values);
  }
  SECTION("radix sort") {
    module.run("sort", block, data);
    std::sort(values.begin(), values.end());
    CHECK(download<int>(data, values.size()) == values);
  }
  SECTION("histogram") {
    const CUdeviceptr bins = allocate(16 * 4);
    module.run("histogram", block, data, bins);
    std::vector<int> expected(16);
    for (const int value : values) ++expected[value & 15];
    CHECK(download<int>(bins, 16) == expected);
  }
}

}  // namespace graphc::sim_test
