#include "runtime/model/model.h"

#include <algorithm>
#include <unordered_set>

#include "core/artifact/manifest_json.h"
#include "core/support/error.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

constexpr size_t kMostNamesListed = 12;

int index_by_name(const std::vector<TensorSpec>& specs, std::string_view name,
                  std::string_view kind) {
  for (size_t index = 0; index < specs.size(); ++index) {
    if (specs[index].name == name) return static_cast<int>(index);
  }
  std::string names;
  for (size_t index = 0; index < std::min(specs.size(), kMostNamesListed); ++index) {
    names += fmt::format("{}'{}'", index > 0 ? ", " : "", specs[index].name);
  }
  if (specs.size() > kMostNamesListed) {
    names += fmt::format(" and {} more", specs.size() - kMostNamesListed);
  }
  throw InputError("the model has no {} '{}'; it has {}", kind, name,
                   specs.empty() ? "none" : names);
}

std::vector<std::string> distinct_names(const std::vector<TensorSpec>& outputs) {
  std::unordered_set<std::string> taken;
  for (const TensorSpec& output : outputs) taken.insert(output.name);
  std::unordered_set<std::string_view> seen = {""};
  std::vector<std::string> names;
  for (const TensorSpec& output : outputs) {
    std::string name = output.name;
    if (!seen.insert(output.name).second) {
      for (int suffix = 1; !taken.insert(name).second; ++suffix) {
        name = fmt::format("{}_{}", output.name.empty() ? "output" : output.name, suffix);
      }
    }
    names.push_back(std::move(name));
  }
  return names;
}

}  // namespace

Model::Model(const std::filesystem::path& folder, const ModelOptions& options)
    : checksums_(folder),
      manifest_(manifest::read(folder)),
      program_(flatten(manifest_)),
      output_names_(distinct_names(manifest_.outputs)) {
  checksums_.map(manifest::kManifestFile);
  auto weights = std::make_shared<Weights>(checksums_, manifest_, program_);
  for (const std::string& plugin : manifest_.plugins) {
    plugins_.add(checksums_.load_library(plugin, PluginSet::kLifetime));
  }

  if (manifest_.target == "cuda") {
    gpu_ = Gpu::open(options.device, options.ordinal);
    const auto tuned = options.tuning.value_or(tuning::folder_for(folder, gpu_->name()));
    stand_ins_ = StandIns(manifest_, checksums_, tuned, *gpu_);
  }
  in_context(gpu(), [&] {
    kernels_ = Kernels(manifest_, checksums_, stand_ins_, gpu());
    if (gpu_) weights->upload(*gpu_, program_);
  });
  weights_ = std::move(weights);
  sizes_.close();
}

std::string_view Model::device_name() const {
  if (!gpu_) return "cpu";
  return gpu_->driver().is_simulator() ? "sim" : "cuda";
}

int Model::input_index(std::string_view name) const {
  return index_by_name(manifest_.inputs, name, "input");
}

int Model::state_index(std::string_view name) const {
  return index_by_name(manifest_.states, name, "state");
}

std::shared_ptr<const Weights> Model::weights() const {
  const std::lock_guard lock(weights_mutex_);
  return weights_;
}

void Model::replace_weights(const std::filesystem::path& folder) {
  // Small weights may be literals in the code, so an equal manifest is not enough.
  const Checksums theirs(folder);
  std::vector<std::string> files = {std::string(manifest::kManifestFile)};
  for (const manifest::BuiltTarget& target : manifest_.targets) files.push_back(target.library);
  for (const manifest::Kernel& kernel : manifest_.kernels) {
    if (!stand_ins_.contains(static_cast<int>(&kernel - manifest_.kernels.data())))
      files.push_back(kernel.ptx);
  }
  for (const std::string& file : files) {
    if (file.empty() || theirs.of(file) == checksums_.of(file)) continue;
    throw InputError(
        "the weights in {} are for another program, as its {} differs from this model's; make "
        "them with `graphc refit`, or load that artifact as a model of its own",
        folder.string(), file);
  }
  auto fresh = std::make_shared<Weights>(theirs, manifest_, program_);
  weights()->require_same_types(*fresh);
  if (gpu_) gpu_->in_context([&] { fresh->upload(*gpu_, program_); });
  std::shared_ptr<const Weights> other = std::move(fresh);  // frees the old set outside the lock
  const std::lock_guard lock(weights_mutex_);
  weights_.swap(other);
}

}  // namespace graphc
