#include "codegen/toolchain/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <utility>

#include "codegen/toolchain/architectures.h"
#include "codegen/toolchain/templates.h"
#include "core/support/error.h"
#include "core/support/shared_library.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr auto kForever = SharedLibrary::Lifetime::kForever;
constexpr const char* kLibraryNames[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};

void add_libraries_under(const fs::path& root, std::vector<std::string>& paths) {
  std::error_code ignored;
  for (const fs::path& folder : {root / "lib64", root / "lib", root}) {
    for (const char* name : kLibraryNames) {
      if (fs::exists(folder / name, ignored)) paths.push_back(folder / name);
    }
  }
}

SharedLibrary open_nvrtc() {
  const char* chosen = std::getenv("GRAPHC_NVRTC");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  std::vector<std::string> paths;
  if (is_chosen) {
    std::istringstream places(chosen);
    for (std::string place; std::getline(places, place, ':');) {
      const size_t known = paths.size();
      add_libraries_under(place, paths);
      if (paths.size() == known) paths.push_back(place);
    }
  } else {
    add_libraries_under(GRAPHC_CUDA_TOOLKIT, paths);
    if (const char* home = std::getenv("CUDA_HOME"); home != nullptr && *home != '\0') {
      add_libraries_under(home, paths);
    }
    add_libraries_under("/usr/local/cuda", paths);
    paths.insert(paths.end(), std::begin(kLibraryNames), std::end(kLibraryNames));
  }

  // A driver loads nothing of a later major release, so an NVRTC of its own comes first.
  if (const std::optional<CudaRelease> driver = local_driver_release()) {
    const std::string fitting = fmt::format(".so.{}", driver->major);
    std::stable_partition(paths.begin(), paths.end(),
                          [&](const auto& path) { return path.ends_with(fitting); });
  }

  std::string first_reason;
  for (const std::string& path : paths) {
    std::string* reason = first_reason.empty() ? &first_reason : nullptr;
    if (auto library = SharedLibrary::try_open(path, reason, kForever)) return *std::move(library);
  }
  if (is_chosen) throw EnvironmentError("cannot load NVRTC from GRAPHC_NVRTC: {}", first_reason);
  throw EnvironmentError(
      "cannot load NVRTC, which builds CUDA kernels: {}; install the CUDA toolkit or the "
      "nvidia-cuda-nvrtc wheel, and set GRAPHC_NVRTC to its folder. --emit-only and --target cpu "
      "do without it",
      first_reason);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define GRAPHC_NVRTC_FUNCTION(name) decltype(::name)* name = library.get<decltype(::name)>(#name)

struct Nvrtc::Api {
  SharedLibrary library = open_nvrtc();
  GRAPHC_NVRTC_FUNCTION(nvrtcVersion);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetErrorString);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetNumSupportedArchs);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetSupportedArchs);
  GRAPHC_NVRTC_FUNCTION(nvrtcCreateProgram);
  GRAPHC_NVRTC_FUNCTION(nvrtcDestroyProgram);
  GRAPHC_NVRTC_FUNCTION(nvrtcCompileProgram);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetProgramLogSize);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetProgramLog);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetPTXSize);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetPTX);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetCUBINSize);
  GRAPHC_NVRTC_FUNCTION(nvrtcGetCUBIN);
  CudaRelease version;
  std::string file = library.path();

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) {
      throw EnvironmentError("{} failed: {}", file, nvrtcGetErrorString(result));
    }
  }

  std::string read(nvrtcProgram program, decltype(::nvrtcGetPTXSize)* get_size,
                   decltype(::nvrtcGetPTX)* get_bytes) const {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size != 0) check(get_bytes(program, bytes.data()));
    return bytes;
  }
};

#undef GRAPHC_NVRTC_FUNCTION

Nvrtc::Nvrtc() {
  auto api = std::make_shared<Api>();
  api->check(api->nvrtcVersion(&api->version.major, &api->version.minor));
  if (Dl_info info; dladdr(reinterpret_cast<void*>(api->nvrtcVersion), &info) != 0) {
    api->file = info.dli_fname;
  }
  api_ = std::move(api);
  // NVRTC opens this by its bare name, which finds nothing in a wheel's folder unless it is loaded.
  const fs::path builtins =
      fs::path(path()).replace_filename("libnvrtc-builtins.so." + version().text());
  SharedLibrary::try_open(builtins, nullptr, kForever);
}

const Nvrtc& Nvrtc::instance() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

const std::string& Nvrtc::path() const {
  return api_->file;
}

CudaRelease Nvrtc::version() const {
  return api_->version;
}

std::string Nvrtc::fingerprint() const {
  std::error_code ignored;
  return fmt::format("NVRTC {}, {} bytes", version().text(), fs::file_size(path(), ignored));
}

std::vector<int> Nvrtc::capabilities() const {
  int count = 0;
  api_->check(api_->nvrtcGetNumSupportedArchs(&count));
  std::vector<int> capabilities(count);
  api_->check(api_->nvrtcGetSupportedArchs(capabilities.data()));
  return capabilities;
}

std::vector<std::string> Nvrtc::options_for(const std::string& architecture) const {
  // Without --fmad=false, ptxas and a driver's JIT would fuse a product for only some of its
  // readers.
  std::vector<std::string> options = {"--gpu-architecture=" + architecture, "--std=c++17",
                                      "--fmad=false", "--ptxas-options=-v"};
  // Leaves out textures and the device runtime, whose declarations take time to parse.
  if (api_->version >= CudaRelease{12, 4}) options.emplace_back("--minimal");
  // A hit in NVRTC's own cache would come without ptxas's figures.
  if (api_->version >= CudaRelease{12, 9}) options.emplace_back("--no-cache");
  return options;
}

Nvrtc::Output Nvrtc::compile(const std::string& name, const std::string& source,
                             const std::vector<std::string>& options) const {
  std::vector<const char*> header_names;
  std::vector<const char*> header_texts;
  for (const Template& header : included_templates(source)) {
    header_names.push_back(header.name.data());
    header_texts.push_back(header.text.data());
  }
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());

  const Api& api = *api_;
  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, source.c_str(), name.c_str(),
                                   static_cast<int>(header_names.size()), header_texts.data(),
                                   header_names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &program, api.nvrtcDestroyProgram);
  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());

  const auto until_nul = [](const std::string& text) { return text.substr(0, text.find('\0')); };
  Output output;
  output.log = until_nul(api.read(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (result == NVRTC_ERROR_COMPILATION) {
    throw InternalError("NVRTC rejects {}, which --emit-only writes out:\n{}", name, output.log);
  }
  if (result != NVRTC_SUCCESS) {
    throw EnvironmentError("{} cannot build {}: {}\n{}", path(), name,
                           api.nvrtcGetErrorString(result), output.log);
  }
  output.ptx = until_nul(api.read(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX));
  output.cubin = api.read(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  return output;
}

}  // namespace graphc
