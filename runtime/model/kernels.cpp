#include "runtime/model/kernels.h"

#include <map>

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
      "the {} in {} is from NVRTC {}, which is too new for this driver, for CUDA {}. Update the "
      "driver, or {} and compile the model again",
      is_ptx ? "PTX" : "machine code", files.folder().string(), compiler->text(), driver.text(),
      cubin_would_do ? fmt::format("add --arch sm_{}", gpu.capability()) : nvrtc_advice(driver));
}

Gpu::Owned<CUmodule> load_module(const Gpu& gpu, const Checksums& files,
                                 const manifest::Kernel& kernel, const std::string& path) {
  const bool is_ptx = path == kernel.ptx || path == kernel.hopper_ptx;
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

const std::string& code_for(const Gpu& gpu, const manifest::Kernel& kernel) {
  if (!gpu.driver().is_simulator()) return choose_code(kernel, gpu.capability());
  return runs_hopper_code(gpu, kernel) ? kernel.hopper_ptx : kernel.ptx;
}

}  // namespace

const std::string& choose_code(const manifest::Kernel& kernel, int capability) {
  auto found = kernel.cubins.find(fmt::format("sm_{}a", capability));
  for (int minor = capability % 10; found == kernel.cubins.end() && minor >= 0; --minor) {
    found = kernel.cubins.find(fmt::format("sm_{}{}", capability / 10, minor));
  }
  return found != kernel.cubins.end() ? found->second : kernel.ptx;
}

bool runs_hopper_code(const Gpu& gpu, const manifest::Kernel& kernel) {
  return gpu.is_hopper() && kernel.cubins.contains(manifest::kHopperArchitecture);
}

Kernels::Kernels(const manifest::Manifest& manifest, const Checksums& artifact,
                 const StandIns& stand_ins, const Gpu* gpu)
    : cuda_(manifest.kernels.size()), host_(manifest.kernels.size()) {
  if (gpu != nullptr) load_cuda(manifest, artifact, stand_ins, *gpu);
  load_host(manifest, artifact);
}

void Kernels::load_cuda(const manifest::Manifest& manifest, const Checksums& artifact,
                        const StandIns& stand_ins, const Gpu& gpu) {
  const Driver& driver = gpu.driver();
  std::map<fs::path, CUmodule> loaded;
  for (int index = 0; index < std::ssize(manifest.kernels); ++index) {
    const manifest::Kernel& kernel = manifest.kernels[index];
    if (kernel.device != Device::kCuda || stand_ins.library_matmul(index) != nullptr) continue;
    const Checksums& files = stand_ins.contains(index) ? stand_ins.files() : artifact;
    const std::string& path = code_for(gpu, kernel);
    require_built(path, files.folder());
    CUmodule& module = loaded[files.folder() / path];
    if (module == nullptr)
      module = modules_.emplace_back(load_module(gpu, files, kernel, path)).get();
    for (const manifest::Variant& variant : kernel.variants) {
      cuda_[index].push_back(find_function(driver, module, variant));
    }
  }
}

void Kernels::load_host(const manifest::Manifest& manifest, const Checksums& artifact) {
  for (size_t index = 0; index < manifest.kernels.size(); ++index) {
    if (manifest.kernels[index].device != Device::kHost) continue;
    require_built(manifest.host_library, artifact.folder());
    if (!host_library_) host_library_ = std::make_unique<HostLibrary>(manifest, artifact);
    for (const manifest::Variant& variant : manifest.kernels[index].variants) {
      host_[index].push_back(host_library_->kernel(variant.entry));
    }
  }
}

}  // namespace graphc
