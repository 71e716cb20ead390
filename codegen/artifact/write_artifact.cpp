#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "codegen/artifact/artifact.h"
#include "codegen/artifact/staged_folder.h"
#include "codegen/toolchain/kernel_builds.h"
#include "codegen/toolchain/templates.h"
#include "core/artifact/checksums.h"
#include "core/artifact/manifest_json.h"
#include "core/artifact/manifest_targets.h"
#include "core/artifact/tuning.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/parallel.h"
#include "core/tensor/tensor_files.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKernelsFolder = "kernels";
constexpr std::string_view kPluginsFolder = "plugins";
constexpr std::array kOwnFolders = {kKernelsFolder, kBuiltFolder, kPluginsFolder, tuning::kFolder};

// Of any format version.
bool is_artifact(const fs::path& folder) {
  const fs::path path = folder / manifest::kManifestFile;
  if (!fs::is_regular_file(path)) return false;
  const SharedBytes file = map_file(path);
  return file.text().find("\"format_version\"") != std::string_view::npos &&
         file.text().find("\"kernels\"") != std::string_view::npos;
}

void require_replaceable(const fs::path& folder) {
  if (folder.empty()) throw InputError("the output folder has an empty name");
  if (!fs::exists(folder)) return;
  if (!fs::is_directory(folder)) {
    throw InputError("{} is a file, and an artifact is a folder; choose another output",
                     folder.string());
  }
  if (!fs::is_empty(folder) && !is_artifact(folder)) {
    throw InputError("{} has files in it and is not an artifact; choose a new or empty folder",
                     folder.string());
  }
  if (fs::equivalent(folder, ".")) {
    throw InputError("the output would replace the working folder; choose a folder inside it");
  }
}

// What a user has put at the top of an artifact, such as a run's results, outlives a recompile.
void keep_foreign_files(const fs::path& previous, const fs::path& next) {
  if (!fs::exists(previous)) return;
  const Checksums written(previous);
  for (const fs::directory_entry& entry : fs::directory_iterator(previous)) {
    const std::string name = entry.path().filename();
    const bool is_ours = std::ranges::count(kOwnFolders, name) != 0 || written.lists(name);
    if (is_ours || fs::exists(next / name)) continue;
    constexpr auto kTree = fs::copy_options::recursive | fs::copy_options::copy_symlinks;
    std::error_code cannot_link;
    fs::copy(entry.path(), next / name, kTree | fs::copy_options::create_hard_links, cannot_link);
    if (cannot_link) {
      fs::remove_all(next / name);
      fs::copy(entry.path(), next / name, kTree);
    }
  }
}

void write_inside(const fs::path& folder, const fs::path& path, std::string_view contents) {
  fs::create_directories((folder / path).parent_path());
  write_file_atomically(folder / path, contents);
}

// Distinct, and sorted by path.
std::vector<const SourceFile*> kernel_sources(const Artifact& artifact, Device device) {
  std::map<std::string_view, const SourceFile*> files;
  for (const SourceFile& file : artifact.files) {
    GRAPHC_CHECK(files.emplace(file.path, &file).second, "two files are named {}", file.path);
  }
  std::set<std::string> paths;
  for (const manifest::Kernel& kernel : artifact.manifest.kernels) {
    for (const std::string& path : manifest::sources_of(kernel)) {
      GRAPHC_CHECK(files.contains(path), "kernel {} has no source", kernel.name);
      if (kernel.device == device) paths.insert(path);
    }
  }
  std::vector<const SourceFile*> sources;
  sources.reserve(paths.size());
  for (const std::string& path : paths) sources.push_back(files.at(path));
  return sources;
}

void write_sources(const std::vector<SourceFile>& files, const fs::path& folder) {
  for (const SourceFile& file : files) write_inside(folder, file.path, file.text);
  for (const auto& [name, text] : included_templates(files)) {
    write_inside(folder / kKernelsFolder, name, text);
  }
}

// Named by content, as the host library is, which also keeps equal file names apart.
std::vector<std::string> copy_plugins(const std::vector<fs::path>& plugins,
                                      const fs::path& folder) {
  std::vector<std::string> paths;
  for (const fs::path& plugin : plugins) {
    const SharedBytes library = map_file(plugin);
    std::string path =
        fmt::format("{}/{}-{}", kPluginsFolder, content_hash(library.text()).substr(0, 16),
                    plugin.filename().string());
    if (std::ranges::count(paths, path) != 0) continue;
    write_inside(folder, path, library.text());
    paths.push_back(std::move(path));
  }
  return paths;
}

void build_kernels(const Artifact& artifact, const BuildOptions& options, const fs::path& folder,
                   manifest::Manifest& manifest) {
  const BuildCache cache(options.use_cache ? BuildCache::default_folder() : fs::path(),
                         BuildCache::default_limit());
  for (const Device device : {Device::kCuda, Device::kHost}) {
    const KernelBuild build = {kernel_sources(artifact, device), options, cache, folder};
    if (build.sources.empty()) continue;
    fs::create_directories(folder / kBuiltFolder);
    (device == Device::kCuda ? build_cuda_kernels : build_host_kernels)(build, manifest);
  }
  cache.trim();
}

}  // namespace

manifest::Manifest write_artifact(const Artifact& artifact, const BuildOptions& options,
                                  const fs::path& folder) try {
  require_replaceable(folder);
  StagedFolder staged(folder);
  manifest::Manifest manifest = artifact.manifest;
  write_sources(artifact.files, staged.path());
  manifest.plugins = copy_plugins(options.plugins, staged.path());
  // The weights wait for the disk while the kernels wait for the compilers.
  run_in_parallel(2, options.threads, [&](size_t job) {
    if (job == 1) {
      write_safetensors(staged.path() / manifest::kWeightsFile, artifact.weights);
    } else if (!options.emit_only) {
      build_kernels(artifact, options, staged.path(), manifest);
    }
  });
  write_file_atomically(staged.path() / manifest::kManifestFile, manifest::to_json(manifest));
  Checksums::write(staged.path());

  require_replaceable(folder);  // the build may have taken minutes
  keep_foreign_files(folder, staged.path());
  staged.commit();
  return manifest;
} catch (const fs::filesystem_error& error) {
  throw_file_error("write", folder, error.code().value());
}

void rewrite_artifact(const fs::path& from, const std::vector<NamedTensor>& weights,
                      const std::vector<SourceFile>& files, const fs::path& to) try {
  require_replaceable(to);
  Checksums(from).check_all();  // or the new list would vouch for a damaged file
  StagedFolder staged(to);
  const auto carry_over = [&](std::string_view name) {
    if (fs::exists(from / name))
      fs::copy(from / name, staged.path() / name, fs::copy_options::recursive);
  };
  for (const auto name : {manifest::kManifestFile, kKernelsFolder, kBuiltFolder, kPluginsFolder})
    carry_over(name);
  for (const SourceFile& file : files) write_inside(staged.path(), file.path, file.text);
  write_safetensors(staged.path() / manifest::kWeightsFile, weights);
  Checksums::write(staged.path());
  carry_over(tuning::kFolder);  // which has lists of its own
  keep_foreign_files(to, staged.path());
  staged.commit();
} catch (const fs::filesystem_error& error) {
  throw_file_error("write", to, error.code().value());
}

}  // namespace graphc
