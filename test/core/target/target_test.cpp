#include "core/target/target.h"

#include <algorithm>

#include "test/support/catch.h"

namespace graphc {
namespace {

TEST_CASE("a GPU that the table lacks is taken for the one before it") {
  const Target target = gpu_target("sm_91");
  CHECK(target.capability == 91);
  CHECK(target.has(Feature::kFp8TensorCores));
  CHECK(!target.has(Feature::kWarpgroupProducts));
  CHECK(!gpu_target("sm_88").has(Feature::kFp8TensorCores));
  for (const char* name : {"sm_75", "sm_100a", "sm_090", "sm_", "90", ""})
    CHECK(!find_gpu_target(name));
}

TEST_CASE("the tables go from the least demanding to the most") {
  CHECK(std::is_sorted(gpu_targets().begin(), gpu_targets().end(), demands_less));
  CHECK(cpu_targets().front().extensions.empty());
  const std::string last = cpu_targets().back().name;
  const std::vector<Target> levels = cpu_targets({last, kPortableLevel, last});
  CHECK(levels.size() == std::min<size_t>(cpu_targets().size(), 2));
  CHECK(levels.front().name == kPortableLevel);
}

TEST_CASE("code for several GPUs assumes only what all GPUs have") {
  const Target common = common_gpu_target({"sm_90a", "sm_89"});
  CHECK(common.multiprocessors == 132);
  CHECK(common.shared_bytes == 100 * 1024);
  CHECK(common.has(Feature::kInt8TensorCores));
  CHECK(!common.has(Feature::kFp8TensorCores));
}

}  // namespace
}  // namespace graphc
