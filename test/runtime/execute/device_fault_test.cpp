// A fault ends a process's use of a GPU, so there each of these needs a process of its own.
#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"
#include "test/support/environment.h"

namespace graphc::test {
namespace {

// The second of three launches reads far outside any allocation.
std::string message_of_a_fault() {
  HandmadeArtifact artifact;
  const int a = artifact.local(4);
  const int b = artifact.local(4);
  artifact.steps() = {artifact.add(artifact.input("x", 4), a, 4, 0), artifact.add(a, b, 4, 0),
                      artifact.add(b, artifact.output("y", 4), 4, 0)};
  manifest::Kernel& culprit = artifact.manifest.kernels[1];
  culprit.name = "culprit";
  culprit.nodes = {"/layer.3/Add", "/layer.3/Relu"};
  culprit.variants[0].entry = "read_nothing";
  Session session(artifact.load());
  try {
    run(session, {1, 2, 3, 4});
  } catch (const DeviceFault& fault) {
    const Driver& driver = session.model().gpu()->driver();
    CHECK_THROWS_AS(session.run(), DeviceFault);
    if (driver.is_simulator()) driver.library().get<void()>("graphcSimClearFault")();
    return fault.what();
  }
  return "no fault";
}

TEST_CASE("a device fault points to the mode that finds its kernel", "[fault]") {
  CHECK_THAT(message_of_a_fault(), ContainsSubstring("CUDA_ERROR_ILLEGAL_ADDRESS") &&
                                       ContainsSubstring("GRAPHC_ONE_BY_ONE=1"));
}

TEST_CASE("one by one, a device fault names its kernel and source nodes", "[fault]") {
  const EnvironmentVariable one_by_one("GRAPHC_ONE_BY_ONE", "1");
  CHECK_THAT(message_of_a_fault(),
             ContainsSubstring("in launch 2 of the run, where the kernel culprit") &&
                 ContainsSubstring("made from /layer.3/Add, /layer.3/Relu") &&
                 !ContainsSubstring("GRAPHC_ONE_BY_ONE"));
}

TEST_CASE("one by one, a sound model gives its results with no graph") {
  const EnvironmentVariable one_by_one("GRAPHC_ONE_BY_ONE", "1");
  HandmadeArtifact artifact;
  add_chain(artifact);
  Session session(artifact.load());
  CHECK(run(session, {1, 2}) == Ints{4, 5});
  CHECK(session.stats().graph_launches == 0);
}

}  // namespace
}  // namespace graphc::test
