#include "codegen/cuda/gpu_model.h"

#include <algorithm>
#include <charconv>

#include "core/artifact/manifest.h"

namespace graphc {
namespace {

struct Generation {
  int capability;
  GpuModel model;
};

// A common large member of each generation.
constexpr Generation kGenerations[] = {
    {80, {108, 164 * 1024, 1024, 64}},    // A100
    {86, {84, 100 * 1024, 512, 128}},     // A40
    {87, {16, 164 * 1024, 1024, 128}},    // Jetson AGX Orin
    {89, {128, 100 * 1024, 512, 128}},    // RTX 4090
    {90, {132, 228 * 1024, 1280, 128}},   // H100
    {100, {148, 228 * 1024, 1280, 128}},  // B200
    {110, {20, 228 * 1024, 1280, 128}},   // Jetson Thor
    {120, {170, 100 * 1024, 512, 128}},   // RTX 5090
    {121, {48, 100 * 1024, 512, 128}},    // DGX Spark
};

// A name that is no architecture's is refused when the kernels are built.
GpuModel model_of(const std::string& architecture) {
  int capability = 0;
  const size_t digits = std::min(architecture.find('_') + 1, architecture.size());
  std::from_chars(architecture.data() + digits, architecture.data() + architecture.size(),
                  capability);
  GpuModel model = kGenerations[0].model;
  for (const Generation& generation : kGenerations) {
    if (generation.capability <= capability) model = generation.model;
  }
  return model;
}

}  // namespace

GpuModel gpu_model(const std::vector<std::string>& architectures) {
  if (architectures.empty()) return {};
  GpuModel largest = model_of(architectures[0]);
  for (const std::string& architecture : architectures) {
    const GpuModel model = model_of(architecture);
    const int shared_bytes = std::min(largest.shared_bytes, model.shared_bytes);
    if (model.multiprocessors > largest.multiprocessors) largest = model;
    largest.shared_bytes = shared_bytes;
  }
  return largest;
}

std::optional<GpuModel> hopper_model(const std::vector<std::string>& architectures) {
  if (std::ranges::count(architectures, manifest::kHopperArchitecture) == 0) return std::nullopt;
  GpuModel model = model_of(manifest::kHopperArchitecture);
  model.is_hopper = true;
  return model;
}

}  // namespace graphc
