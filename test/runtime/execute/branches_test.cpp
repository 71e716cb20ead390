#include "runtime/execute/branches.h"

#include <random>
#include <set>

#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

Operation copy(Address from, Address to, int64_t bytes = 1) {
  return {.kind = Operation::Kind::kCopy,
          .regions = {{from, bytes}, {to, bytes, Device::kCuda, true}}};
}

// For each operation, all that must have finished before it starts.
std::vector<std::set<int>> ancestors_of(const std::vector<LanePlace>& places) {
  std::vector<std::set<int>> ancestors(places.size());
  std::vector<int> tails(kMaxLanes, -1);
  for (int index = 0; index < std::ssize(places); ++index) {
    std::vector<int> parents = places[index].waits;
    parents.push_back(std::exchange(tails[places[index].lane], index));
    for (const int parent : parents) {
      if (parent < 0) continue;
      ancestors[index].insert(parent);
      ancestors[index].insert(ancestors[parent].begin(), ancestors[parent].end());
    }
  }
  return ancestors;
}

TEST_CASE("a chain stays in one lane, and the sides of a diamond run side by side") {
  for (const LanePlace& place : assign_lanes(Operations{copy(0, 1), copy(1, 2), copy(2, 3)})) {
    CHECK((place.lane == 0 && place.waits.empty()));
  }
  const auto ancestors =
      ancestors_of(assign_lanes(Operations{copy(0, 1), copy(1, 2), copy(1, 3), copy(2, 4, 2)}));
  CHECK(ancestors[2] == std::set{0});
  CHECK(ancestors[3] == std::set{0, 1, 2});
}

TEST_CASE("operations whose bytes conflict are always ordered") {
  std::mt19937 random;
  for (int round = 0; round < 100; ++round) {
    Operations operations(40);
    for (Operation& operation : operations) {
      operation = copy(random() % 200, random() % 200, static_cast<int64_t>(random() % 12));
    }
    const auto ancestors = ancestors_of(assign_lanes(operations, 1 + round % kMaxLanes));
    int missing = 0;
    for (int later = 0; later < std::ssize(operations); ++later) {
      for (int earlier = 0; earlier < later; ++earlier) {
        for (const MemoryRegion& a : operations[earlier].regions) {
          for (const MemoryRegion& b : operations[later].regions) {
            if (conflict(a, b) && !ancestors[later].contains(earlier)) ++missing;
          }
        }
      }
    }
    REQUIRE(missing == 0);
  }
}

TEST_CASE("branches that reuse the arena and need scratch give what one chain gives") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", 64);
  for (int branch = 0; branch < 7; ++branch) {
    const int shifted = artifact.local(64);
    artifact.steps().push_back(artifact.add(x, shifted, 64, branch));
    artifact.steps().push_back(artifact.sum_quotients(x, artifact.output("whole", 1), 64, 1));
    artifact.steps().push_back(artifact.sum_quotients(shifted, artifact.output("sum", 1), 64, 1));
  }
  Session session(artifact.load(), {.parallel_branches = GENERATE(true, false)});
  for (const int value : {1, 5}) {
    run(session, Ints(64, value));
    CHECK(session.stats().graph_launches == 1);
    for (int branch = 0; branch < 7; ++branch) {
      CHECK(values_of(session.output_view(2 * branch)) == Ints{64 * value});
      CHECK(values_of(session.output_view(2 * branch + 1)) == Ints{64 * (value + branch)});
    }
  }
}

}  // namespace
}  // namespace graphc::test
