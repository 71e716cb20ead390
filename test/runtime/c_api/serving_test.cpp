// What the C API has for servers: batches, defaults, bounds on memory, and several GPUs.
#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"
#include "test/support/environment.h"
// Last, since its Model and Session make the names of the runtime's own ambiguous.
#include "runtime/include/graphc.hpp"

namespace graphc::test {
namespace {

constexpr GraphcMemory kDevice = GRAPHC_MEMORY_DEVICE;

api::Model load(const HandmadeArtifact& artifact) {
  return api::Model(artifact.write(), static_cast<GraphcDevice>(device_under_test()));
}

Ints run_with(api::Session& session, const Ints& x) {
  if (!x.empty()) session.set_input("x", GRAPHC_I32, {std::ssize(x)}, x.data());
  session.run();
  const GraphcTensor y = session.output(0);
  const auto* const first = static_cast<const int32_t*>(y.data);
  return {first, first + y.shape[0]};
}

TEST_CASE("a batch is the first axis of every input and output, and no other") {
  const Size n = Size::symbol("n", {1, 64});
  const Size m = Size::symbol("m", {0, 32});
  const auto batch_of = [](const std::vector<Shape>& inputs, const Shape& output) {
    HandmadeArtifact artifact(Device::kHost);
    for (const Shape& shape : inputs) {
      artifact.input("x" + to_string(shape), 1);
      artifact.manifest.inputs.back().shape = shape;
    }
    artifact.output("y", 1);
    artifact.manifest.outputs[0].shape = output;
    const GraphcRange range = load(artifact).batch_range();
    return std::pair(range.least, range.most);
  };
  using Bounds = std::pair<int64_t, int64_t>;
  CHECK(batch_of({{n, m}}, {n, 2 * m}) == Bounds(1, 64));
  CHECK(batch_of({{n, 4}, {m}}, {max(n, m)}) == Bounds(1, 32));
  CHECK(batch_of({{1, m}}, {1}) == Bounds(1, 1));
  CHECK_THROWS_WITH(batch_of({{n}, {}}, {n}), ContainsSubstring("no first axis"));
  CHECK_THROWS_WITH(batch_of({{n}}, {n, n}),
                    ContainsSubstring("'y' has shape [n, n], whose axis 1"));
  for (const Size first : {Size(1), 2 * n, m, n * m}) {
    CHECK_THROWS_WITH(batch_of({{n, m}}, {first}), ContainsSubstring("not that of the inputs"));
  }
}

TEST_CASE("cleared inputs are missing, or take their defaults again") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  const bool has_default = GENERATE(false, true);
  if (has_default) {
    artifact.weights.push_back({"usual", ints({10})});
    artifact.manifest.inputs[0].initial = "usual";
  }
  const api::Model model = load(artifact);
  CHECK(model.axis_range(GRAPHC_INPUT, 0, 0).most == 1000);
  api::Session session(model);
  CHECK(run_with(session, {1, 2}) == Ints{4, 5});
  session.clear_inputs();
  if (has_default) {
    CHECK(run_with(session, {}) == Ints{13});
  } else {
    CHECK_THROWS_WITH(session.run(), ContainsSubstring("no value is given for the input 'x'"));
  }
}

TEST_CASE("a session stays within its limit on memory, and goes on after a refusal") {
  const Device target = GENERATE(Device::kCuda, Device::kHost);
  HandmadeArtifact artifact(target);
  add_chain(artifact);
  const api::Model model = load(artifact);
  api::Session session(model);
  const auto held = [&] { return session.memory(GRAPHC_MEMORY_HOST) + session.memory(kDevice); };
  CHECK(run_with(session, {1}) == Ints{4});
  const int64_t small = held();
  CHECK((session.memory(kDevice) > 0) == (target == Device::kCuda));
  CHECK_THROWS_WITH(session.set_memory_limit(small - 1), ContainsSubstring("more than the limit"));

  session.set_memory_limit(small + 1000);
  CHECK_THROWS_WITH(run_with(session, Ints(1000, 1)), ContainsSubstring("its limit is"));
  CHECK(run_with(session, {2}) == Ints{5});
  CHECK(held() == small);
  session.set_memory_limit(INT64_MAX);
  CHECK(run_with(session, Ints(1000, 1)) == Ints(1000, 4));
  CHECK(held() >= small + 4000);
}

TEST_CASE("models on two GPUs have their own memory, and a copier joins them", "[simulator]") {
  const EnvironmentVariable two("GRAPHC_SIM_DEVICES", "2");
  HandmadeArtifact artifact;
  add_chain(artifact);
  const api::Model first(artifact.write(), GRAPHC_DEVICE_SIMULATOR, 0);
  const api::Model second(artifact.write(), GRAPHC_DEVICE_SIMULATOR, 1);
  CHECK_THROWS_WITH(api::Model(artifact.write(), GRAPHC_DEVICE_SIMULATOR, 2),
                    ContainsSubstring("there is no GPU 2"));
  api::Session before(first);
  api::Session after(second);
  Ints values = {1, 2};
  before.bind_output(0, kDevice);
  after.bind_output(0, kDevice);
  before.set_input("x", GRAPHC_I32, {2}, values.data());
  before.run();
  CHECK_THROWS_WITH(after.set_input("x", before.output(0)),
                    ContainsSubstring("not in the memory of GPU 1"));

  const api::Buffer x(second, kDevice, 8);
  api::Copier copier(GRAPHC_DEVICE_SIMULATOR);
  CHECK_THROWS_WITH(copier.start(x.data(), 0, before.output(0).data, 0, 8),
                    ContainsSubstring("`to` is not in the memory of GPU 0"));
  copier.start(x.data(), 1, before.output(0).data, 0, 8);
  copier.wait();
  after.set_input("x", GRAPHC_I32, {2}, x.data(), kDevice);
  after.run();
  copier.start(values.data(), GRAPHC_HOST, after.output(0).data, 1, 8);
  copier.wait();
  CHECK(values == Ints{7, 8});
}

}  // namespace
}  // namespace graphc::test
