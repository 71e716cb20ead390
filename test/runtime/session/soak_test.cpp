// Long use leaves no more memory taken than short use does.
#include <malloc.h>

#include <fstream>
#include <random>

#include "core/size/pool.h"
#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

// Caches that are full still differ in what they hold.
constexpr int64_t kHostSlackBytes = 16 << 10;

struct Use {
  int64_t host_bytes;
  int64_t mappings;
  uint64_t device_bytes;
  uint64_t device_objects;
};

Use use_now(const Driver& simulator) {
  int64_t mappings = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) mappings += line.find('/') != line.npos ? 1 : 0;
  const struct mallinfo2 heap = mallinfo2();
  const GraphcSimCounters counters = simulator.simulator_counters();
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), mappings, counters.live_device_bytes,
          counters.live_objects};
}

void check_flat(const Use& early, const Use& late) {
  CHECK(late.host_bytes <= early.host_bytes + kHostSlackBytes);
  CHECK(late.mappings == early.mappings);
  CHECK(late.device_bytes == early.device_bytes);
  CHECK(late.device_objects == early.device_objects);
}

// y = x + 3 on the device, and z = w + 1 on the host.
void add_both_devices(HandmadeArtifact& artifact) {
  add_chain(artifact);
  artifact.device = Device::kHost;
  artifact.steps().push_back(
      artifact.add(artifact.weight("w", {1, 2}), artifact.output("z", 2), 2, 1));
}

TEST_CASE("10,000 runs at changing sizes leave memory flat", "[simulator]") {
  HandmadeArtifact artifact;
  add_both_devices(artifact);
  Session session(artifact.load());
  const Driver& simulator = session.model().gpu()->driver();
  std::mt19937 random;
  int wrong = 0;
  const auto use_after = [&](int runs) {
    const auto run_at = [&](size_t size) {
      wrong += run(session, Ints(size, 1)) != Ints(size, 4) ? 1 : 0;
    };
    for (int count = 0; count < runs; ++count) run_at(random() % 200);
    // The same plans and graphs are then kept at each reading.
    for (size_t twice = 2 * 240; twice-- > 2 * 200;) run_at(twice / 2);
    return use_now(simulator);
  };
  const Use early = use_after(200);
  const Use late = use_after(10'000);
  check_flat(early, late);
  CHECK(wrong == 0);
}

TEST_CASE("a freed model leaves none of its sizes behind") {
  const size_t before = interned_size_count();
  for (const Device device : {Device::kCuda, Device::kHost}) {
    HandmadeArtifact artifact(device);
    {
      const SizePool written;
      const Size rows = Size::symbol("rows_of_a_freed_model", {0, 1000});
      add_chain(artifact, 2 * rows + 1);
      artifact.write();
      artifact.manifest = {};
    }
    Session session(Model::load(artifact.path(), {device_under_test()}));
    for (int turn = 0; turn < 3; ++turn) CHECK(run(session, {1, 2, 3}) == Ints{4, 5, 6});
    CHECK(interned_size_count() > before);
  }
  CHECK(interned_size_count() == before);
}

TEST_CASE("1,000 loads and unloads leave memory flat", "[simulator]") {
  HandmadeArtifact artifact;
  add_both_devices(artifact);
  artifact.write();
  const Driver simulator = Driver::load_simulator();
  int wrong = 0;
  const auto use_after = [&](int cycles) {
    for (int cycle = 0; cycle < cycles; ++cycle) {
      Session session(Model::load(artifact.path(), {DeviceChoice::kSimulator}));
      wrong += run(session, {cycle}) != Ints{cycle + 3} ? 1 : 0;
    }
    return use_now(simulator);
  };
  const Use early = use_after(100);  // by then, the allocator's own caches have filled
  const Use late = use_after(1000);
  check_flat(early, late);
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace graphc::test
