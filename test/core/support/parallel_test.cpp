#include "core/support/parallel.h"

#include <vector>

#include "core/support/error.h"
#include "test/support/catch.h"

namespace graphc {

TEST_CASE("each job runs once, and the earliest failure is the one that is thrown") {
  for (const int threads : {0, 1, 5}) {
    std::vector<int> runs(100);
    run_in_parallel(runs.size(), threads, [&](size_t job) { ++runs[job]; });
    CHECK(runs == std::vector<int>(100, 1));

    const auto fails_late = [](size_t job) {
      if (job >= 40) throw InputError("job {}", job);
    };
    CHECK_THROWS_WITH(run_in_parallel(100, threads, fails_late), "job 40");
  }
}

}  // namespace graphc
