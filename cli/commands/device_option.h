// The --device option of the commands that run a model.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "cli/commands/command.h"
#include "runtime/model/model.h"

namespace graphc::cli {

class DeviceOption {
 public:
  void declare(Options& options) {
    options.value("--device", &device_, "", "auto takes a GPU if there is one, else the simulator")
        .one_of({"auto", "cuda", "sim"});
  }

  // Says where the model runs, unless that is what the user named.
  std::shared_ptr<const Model> load(const std::filesystem::path& folder) const {
    const DeviceChoice named = device_ == "sim" ? DeviceChoice::kSimulator : DeviceChoice::kCuda;
    auto model = Model::load(folder, {device_ == "auto" ? DeviceChoice::kAuto : named});
    const Gpu* gpu = model->gpu();
    if (gpu == nullptr && device_ != "auto") {
      notice("the artifact was compiled with --target cpu, so it runs on the CPU");
    } else if (gpu != nullptr && device_ == "auto") {
      notice(gpu->fallback_reason().empty()
                 ? "running on " + gpu->name()
                 : "no GPU is usable, so this runs on the simulator (`graphc doctor` says why)");
    }
    return model;
  }

 private:
  std::string device_ = "auto";
};

}  // namespace graphc::cli
