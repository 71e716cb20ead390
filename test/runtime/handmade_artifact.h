// Artifacts written by hand around kernels.ptx and host_kernels.cpp. Every tensor is a list of i32.
#pragma once

#include <string>
#include <vector>

#include "core/artifact/manifest_json.h"
#include "core/tensor/tensor_files.h"
#include "runtime/session/session.h"
#include "test/support/device.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {

using Ints = std::vector<int32_t>;

inline Tensor ints(const Ints& values) {
  return Tensor::from_vector(DType::kI32, {std::ssize(values)}, values);
}

inline Ints values_of(const Tensor& tensor) {
  return {tensor.data<int32_t>(), tensor.data<int32_t>() + tensor.element_count()};
}

// Runs with `x` as the input of that name, and gives the first output.
inline Ints run(Session& session, const Ints& x) {
  session.set_input("x", ints(x));
  session.run();
  return values_of(session.output_view(0));
}

class HandmadeArtifact {
 public:
  using Storage = manifest::Storage;

  // New buffers and kernels go on `device`, which a test may change as it goes.
  explicit HandmadeArtifact(Device first_device = Device::kCuda) : device(first_device) {
    manifest.target = device == Device::kCuda ? "cuda" : "cpu";
    manifest.precision = "fp32";
    manifest.targets = {{.name = "portable", .device = Device::kHost, .library = "host.so"}};
    manifest.functions.push_back({"main"});
  }

  int input(const std::string& name, Size count) {
    return declare(manifest.inputs, Storage::kInput, name, count);
  }
  int output(const std::string& name, Size count) {
    return declare(manifest.outputs, Storage::kOutput, name, count);
  }
  int local(Size count) { return buffer({"t", Storage::kLocal, 0, device, 4 * count}); }

  int weight(const std::string& name, const Ints& values) {
    weights.push_back({name, ints(values)});
    return buffer({name, Storage::kWeight, 0, device, 4 * std::ssize(values)});
  }

  int state(const std::string& name, const Ints& first) {
    weights.push_back({name, ints(first)});
    const int position = declare(manifest.states, Storage::kState, name, std::ssize(first));
    manifest.states.back().initial = name;
    return position;
  }

  // to[i] = from[i] + amount, for i < count.
  manifest::Step add(int from, int to, Size count, Size amount) {
    manifest.kernels.push_back({.name = "add",
                                .device = device,
                                .parameters = {{"in"}, {"out", true}},
                                .sizes = {count, amount},
                                .variants = {{"add", 1, ceil_div(count, 32), 32}},
                                .ptx = "kernels.ptx"});
    return {manifest::Launch{static_cast<int>(manifest.kernels.size()) - 1, {from, to}}};
  }

  manifest::Step add_unless_negative(int from, int to, Size count, Size amount) {
    manifest::Step step = add(from, to, count, amount);
    manifest.kernels.back().name = "refuse_negative";
    manifest.kernels.back().variants[0].entry = "refuse_negative";
    manifest.kernels.back().wide_index = true;
    manifest.kernels.back().fault_message = "an element is negative";
    return step;
  }

  // to[0] = the sum of from[i] / divisor, by a block for each element. A negative one is a fault.
  manifest::Step sum_quotients(int from, int to, Size count, Size divisor) {
    manifest.kernels.push_back({.name = "sum_quotients",
                                .parameters = {{"in"}, {"out", true}},
                                .divisors = {divisor},
                                .fault_message = "an element is negative",
                                .scratch_bytes = manifest::kScratchCounterBytes + 4000,
                                .variants = {{"sum_quotients", 1, count, 1}},
                                .ptx = "kernels.ptx"});
    return {manifest::Launch{static_cast<int>(manifest.kernels.size()) - 1, {from, to}}};
  }

  static manifest::Step copy(int from, int to, Size count, Size at = 0) {
    return {manifest::Copy{from, to, 4 * count, 4 * at}};
  }

  static manifest::Step read(int from, Size symbol) {
    return {manifest::ReadSize{from, DType::kI32, 0, symbol, "the first element"}};
  }

  manifest::Steps& steps() { return manifest.functions[0].steps; }

  const std::filesystem::path& path() const { return folder_.path(); }

  const std::filesystem::path& write() const {
    const auto replace = std::filesystem::copy_options::overwrite_existing;
    const std::filesystem::path& path = folder_.path();
    std::filesystem::copy_file("test/runtime/kernels.ptx", path / "kernels.ptx", replace);
    std::filesystem::copy_file(binary_folder() / "../lib/libruntime_test_host.so", path / "host.so",
                               replace);
    write_file_atomically(path / manifest::kManifestFile, manifest::to_json(manifest));
    write_safetensors(path / manifest::kWeightsFile, weights);
    Checksums::write(path);
    return path;
  }

  std::shared_ptr<Model> load() const { return Model::load(write(), {device_under_test()}); }

  manifest::Manifest manifest;
  std::vector<NamedTensor> weights;
  Device device;

 private:
  int buffer(manifest::Buffer added) {
    manifest.functions[0].buffers.push_back(std::move(added));
    return static_cast<int>(manifest.functions[0].buffers.size()) - 1;
  }

  int declare(std::vector<manifest::TensorSpec>& specs, Storage storage, const std::string& name,
              Size count) {
    specs.push_back({name, DType::kI32, {count}});
    return buffer({name, storage, static_cast<int>(specs.size()) - 1, device, 4 * count});
  }

  TemporaryFolder folder_;
};

// y = x + 3, in three launches.
inline void add_chain(HandmadeArtifact& artifact, Size n = Size::symbol("n", {0, 1000})) {
  const int x = artifact.input("x", n);
  const int a = artifact.local(n);
  const int b = artifact.local(n);
  const int y = artifact.output("y", n);
  artifact.steps() = {artifact.add(x, a, n, 1), artifact.add(a, b, n, 1), artifact.add(b, y, n, 1)};
}

}  // namespace graphc::test
