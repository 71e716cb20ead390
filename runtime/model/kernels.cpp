#include "runtime/model/kernels.h"

#include <algorithm>
#include <map>

#include "core/artifact/manifest_targets.h"
#include "core/support/error.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

void require_built(const std::string& path, const fs::path& folder) {
  if (!path.empty()) return;
  throw InputError("{} holds source but no built code; compile it again without --emit-only",
                   folder.string());
}

// A driver's own word for code that is too new for it says little.
void refuse_if_too_new(const Gpu& gpu, const Checksums& files, const manifest::Kernel& kernel,
                       bool is_ptx) {
  if (kernel.ptx.empty()) return;
  const std::optional<CudaRelease> compiler = CudaRelease::of_ptx(files.map(kernel.ptx).text());
  const CudaRelease driver = gpu.driver().version();
  if (!compiler || (is_ptx ? driver.loads_ptx_of(*compiler) : driver.loads_cubins_of(*compiler))) {
    return;
  }
  const bool cubin_would_do = driver.loads_cubins_of(*compiler) && !gpu.driver().is_simulator();
  throw EnvironmentError(
      "the {} in {} is from NVRTC {}, which is too new for this driver, for CUDA {}; update the "
      "driver, or {} and compile the model again",
      is_ptx ? "PTX" : "machine code", files.folder().string(), compiler->text(), driver.text(),
      cubin_would_do ? "add --arch " + architecture_name(gpu.capability()) : nvrtc_advice(driver));
}

Gpu::Owned<CUmodule> load_module(const Gpu& gpu, const Checksums& files,
                                 const manifest::Kernel& kernel, const std::string& path,
                                 bool is_ptx) {
  SharedBytes image = files.map(path);
  // The copy adds the terminator that PTX needs.
  if (is_ptx) image = SharedBytes::from_string(std::string(image.text()));
  CUmodule module = nullptr;
  try {
    GRAPHC_CUDA(gpu.driver(), cuModuleLoadData, &module, image.bytes.data());
  } catch (Error& error) {
    refuse_if_too_new(gpu, files, kernel, is_ptx);
    error.add_context("cannot load " + (files.folder() / path).string());
    throw;
  }
  return gpu.own(module, gpu.driver().cuModuleUnload);
}

CUfunction find_function(const Driver& driver, CUmodule module, const manifest::Variant& variant) {
  CUfunction function = nullptr;
  GRAPHC_CUDA(driver, cuModuleGetFunction, &function, module, variant.entry.c_str());
  // Static shared memory counts toward the 48 KiB that need no request, so always ask.
  if (variant.shared_bytes > 0) {
    GRAPHC_CUDA(driver, cuFuncSetAttribute, function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, variant.shared_bytes);
  }
  return function;
}

const manifest::BuiltTarget& choose_level(const manifest::Manifest& manifest,
                                          const fs::path& folder) {
  if (const manifest::BuiltTarget* best = best_cpu_target(manifest)) return *best;
  const auto least =
      std::ranges::find(manifest.targets, Device::kHost, &manifest::BuiltTarget::device);
  if (least == manifest.targets.end())
    throw InputError("{} lists no target for its host kernels", folder.string());
  std::string levels = cpu_target(kNativeLevel).name;
  for (const std::string& name : target_names(manifest, Device::kHost)) levels += "," + name;
  throw EnvironmentError(
      "the host kernels in {} need a processor with {}; compile the model again with --cpu {}, "
      "which also runs on this one",
      folder.string(), *std::ranges::find_if_not(least->extensions, processor_has), levels);
}

}  // namespace

Kernels::Kernels(manifest::Manifest& manifest, const Checksums& artifact, const StandIns& stand_ins,
                 const Gpu* gpu)
    : cuda_(manifest.kernels.size()),
      host_(manifest.kernels.size()),
      starts_early_(manifest.kernels.size()) {
  if (gpu != nullptr) load_cuda(manifest, artifact, stand_ins, *gpu);
  load_host(manifest, artifact);
}

void Kernels::load_cuda(manifest::Manifest& manifest, const Checksums& artifact,
                        const StandIns& stand_ins, const Gpu& gpu) {
  const Driver& driver = gpu.driver();
  std::map<fs::path, CUmodule> loaded;
  for (int index = 0; index < std::ssize(manifest.kernels); ++index) {
    manifest::Kernel& kernel = manifest.kernels[index];
    if (kernel.device != Device::kCuda || stand_ins.library_matmul(index) != nullptr) continue;
    const Checksums& files = stand_ins.contains(index) ? stand_ins.files() : artifact;
    const std::string target = best_gpu_target(kernel, gpu.capability());
    specialize(kernel, target);
    const manifest::TargetCode code =
        target.empty() ? manifest::TargetCode{} : kernel.targets.at(target);
    starts_early_[index] = code.starts_early;
    const bool is_ptx = target.empty() || driver.is_simulator();
    const std::string& ptx = code.ptx.empty() ? kernel.ptx : code.ptx;
    const std::string& path = is_ptx ? ptx : code.cubin;
    require_built(path, files.folder());
    CUmodule& module = loaded[files.folder() / path];
    if (module == nullptr)
      module = modules_.emplace_back(load_module(gpu, files, kernel, path, is_ptx)).get();
    for (const manifest::Variant& variant : kernel.variants) {
      cuda_[index].push_back(find_function(driver, module, variant));
    }
  }
}

void Kernels::load_host(manifest::Manifest& manifest, const Checksums& artifact) {
  if (std::ranges::count(manifest.kernels, Device::kHost, &manifest::Kernel::device) == 0) return;
  const manifest::BuiltTarget& level = choose_level(manifest, artifact.folder());
  require_built(level.library, artifact.folder());
  host_library_ = std::make_unique<HostLibrary>(artifact, level.library);
  for (size_t index = 0; index < manifest.kernels.size(); ++index) {
    manifest::Kernel& kernel = manifest.kernels[index];
    if (kernel.device != Device::kHost) continue;
    specialize(kernel, level.name);
    for (const manifest::Variant& variant : kernel.variants) {
      host_[index].push_back(host_library_->kernel(variant.entry));
    }
  }
}

}  // namespace graphc
