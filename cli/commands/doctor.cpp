// graphc doctor: what this machine has, what that allows, and how to get the rest.
#include <functional>

#include "cli/commands/command.h"
#include "cli/render/table.h"
#include "codegen/toolchain/cache.h"
#include "codegen/toolchain/kernel_builds.h"
#include "codegen/toolchain/nvrtc.h"
#include "core/target/target.h"
#include "runtime/cuda/gpu.h"

namespace graphc::cli {
namespace {

std::string find_driver() {
  return "supports CUDA " + Driver::load_cuda().version().text();
}

std::string find_gpu() {
  const auto gpu = std::make_shared<Gpu>(Driver::load_cuda(), 0);
  return fmt::format(
      "{}, {}, {}{}", gpu->name(), architecture_name(gpu->capability()),
      format_bytes(gpu->memory_bytes()),
      gpu->device_count() > 1 ? fmt::format(" (the first of {})", gpu->device_count()) : "");
}

std::string find_simulator() {
  return Gpu::open(DeviceChoice::kSimulator)->driver().library().path();
}

std::string find_nvrtc() {
  return fmt::format("{}, {}", Nvrtc::instance().version().text(), Nvrtc::instance().path());
}

std::string find_cache() {
  const std::filesystem::path folder = BuildCache::default_folder();
  if (folder.empty()) throw EnvironmentError("there is no home folder");
  return folder.string();
}

class Doctor : public Command {
 public:
  void declare(Options& /*options*/) override {}

  ExitStatus run() override {
    const bool has_driver =
        check("driver", find_driver,
              fmt::format("to run on a GPU, install NVIDIA's driver for CUDA {} or newer",
                          kOldestDriver.text()));
    const bool has_gpu = has_driver && check("GPU", find_gpu, "see what nvidia-smi says");
    const bool has_simulator =
        check("simulator", find_simulator, "to run CUDA artifacts with no GPU, reinstall graphc");
    const bool has_nvrtc =
        check("NVRTC", find_nvrtc, "to compile for CUDA, install the CUDA Toolkit");
    const bool gpu_runs_it = has_gpu && has_nvrtc && check_fit("on the GPU", Driver::load_cuda());
    const bool simulator_runs_it =
        has_simulator && has_nvrtc && check_fit("on the simulator", Driver::load_simulator());
    const bool has_compiler =
        check("host compiler", host_compiler_version, "host partitions and --target cpu need it");
    check("cache", find_cache, "to compile faster, set GRAPHC_CACHE_DIR");

    Table abilities({"", ""});
    const auto can = [&](const char* what, bool yes) {
      abilities.add_row({what, yes ? "yes" : "no"});
    };
    can("compile for CUDA", has_nvrtc);
    can("compile for the CPU", has_compiler);
    can("run on a GPU", has_gpu);
    can("run on a GPU what is compiled here", gpu_runs_it);
    can("run on the simulator", has_simulator);
    print_text(parts_.render() + "\n" + abilities.render());
    const bool works = has_compiler || gpu_runs_it || simulator_runs_it;
    return works ? ExitStatus::kSuccess : ExitStatus::kEnvironment;
  }

 private:
  bool check(const char* part, const std::function<std::string()>& find,
             const std::string& advice) {
    try {
      parts_.add_row({part, "ok", find()});
      return true;
    } catch (const Error& error) {
      parts_.add_row({part, "missing", error.what()});
      parts_.add_row({"", "", advice});
      return false;
    }
  }

  // Whether the driver loads some of what NVRTC builds. It is remarked on unless it loads all.
  bool check_fit(const char* where, const Driver& driver) {
    const CudaRelease nvrtc = Nvrtc::instance().version();
    const CudaRelease release = driver.version();
    if (release.loads_ptx_of(nvrtc)) return true;
    const bool loads_cubins = release.loads_cubins_of(nvrtc) && !driver.is_simulator();
    parts_.add_row({"", loads_cubins ? "note" : "too new",
                    fmt::format("{}, whose driver is for CUDA {}, {}", where, release.text(),
                                loads_cubins ? "its cubins load and its PTX does not"
                                             : "none of its code loads")});
    parts_.add_row({"", "",
                    loads_cubins ? "leave --arch out, or name this GPU in it"
                                 : "update the driver, or " + nvrtc_advice(release)});
    return loads_cubins;
  }

  Table parts_{{"", "", ""}};
};

const Registration<Doctor> kDoctor({
    .name = "doctor",
    .summary = "Check this machine's driver, GPU, NVRTC and host compiler",
    .example = "graphc doctor",
});

}  // namespace
}  // namespace graphc::cli
