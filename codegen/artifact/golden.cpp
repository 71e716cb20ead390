#include "codegen/artifact/golden.h"

#include <set>

#include "codegen/artifact/recorded_options.h"
#include "codegen/artifact/unified_diff.h"
#include "codegen/toolchain/cache.h"
#include "codegen/toolchain/templates.h"
#include "core/artifact/manifest_json.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/json_text.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKernelsPrefix = "kernels/";
// Marks a folder as golden, and so as one that --update may rewrite.
constexpr std::string_view kHashesHeading = "# Golden files of graphc: what is compared by hash.\n";

// Names come from the model, and must not start a line of their own.
std::string on_one_line(std::string_view text) {
  const std::string quoted = json_string(text);
  return quoted.substr(1, quoted.size() - 2);
}

// One name on each line, so that a node which changes sides shows as just that.
std::string describe_partitions(const std::vector<PartitionReport>& partitions) {
  std::string text;
  for (size_t id = 0; id < partitions.size(); ++id) {
    const PartitionReport& partition = partitions[id];
    text += fmt::format("partition {} on {}\n  why: {}\n  copied in: {} B\n  launches: {}\n", id,
                        to_string(partition.device), on_one_line(partition.reason),
                        partition.bytes_in.to_string(), partition.launches);
    for (const int earlier : partition.after) text += fmt::format("  after {}\n", earlier);
    for (const std::string& name : partition.kernels) text += fmt::format("  kernel {}\n", name);
    for (const std::string& name : partition.nodes) text += "  node " + on_one_line(name) + "\n";
  }
  return text;
}

// Weights are too large to commit, and templates are the same for every model.
std::string list_hashes(const Artifact& artifact) {
  std::map<std::string, std::string> hashes;
  for (const auto& [name, tensor] : artifact.weights) {
    const Tensor loaded = tensor.loaded();
    hashes[fmt::format("weight {} {}", on_one_line(name), tensor.type_string())] =
        content_hash({reinterpret_cast<const char*>(loaded.bytes().data()), loaded.bytes().size()});
  }
  for (const Template& used : included_templates(artifact.files)) {
    hashes[fmt::format("template {}", used.name)] = content_hash(used.text);
  }
  std::string text(kHashesHeading);
  for (const auto& [what, hash] : hashes) text += fmt::format("{}  {}\n", hash, what);
  return text;
}

// Git may have checked the file out with other line ends.
std::string read_text(const fs::path& path) {
  std::string text(map_file(path).text());
  std::erase(text, '\r');
  return text;
}

}  // namespace

GoldenFiles golden_files(const Artifact& artifact) {
  GoldenFiles files;
  manifest::Manifest manifest = artifact.manifest;
  files.emplace(kPartitionsFile, describe_partitions(manifest.report.partitions));
  manifest.report.partitions.clear();
  // Like the cubins, the GPUs that they are built for are no part of the code.
  std::erase_if(manifest.targets, [](const auto& each) { return each.device == Device::kCuda; });
  files.emplace(manifest::kManifestFile, manifest::to_json(manifest));
  files.emplace(kHashesFile, list_hashes(artifact));
  for (const SourceFile& file : artifact.files) {
    if (file.path.starts_with(kKernelsPrefix)) files.emplace(file.path, file.text);
    if (file.path == record_options({}).path) files.emplace(kGoldenOptionsFile, file.text);
  }
  return files;
}

GoldenFiles read_golden_files(const fs::path& folder) try {
  GoldenFiles files;
  if (!fs::exists(folder)) return files;
  if (!fs::is_directory(folder)) {
    throw InputError("{} is a file, and golden files are a folder", folder.string());
  }
  for (const std::string_view name :
       {manifest::kManifestFile, kPartitionsFile, kHashesFile, kGoldenOptionsFile}) {
    if (fs::exists(folder / name)) files.emplace(name, read_text(folder / name));
  }
  if (fs::is_directory(folder / kKernelsPrefix)) {
    for (const fs::path& path : fs::directory_iterator(folder / kKernelsPrefix)) {
      if (path.extension() != ".cu" && path.extension() != ".cpp") continue;
      files.emplace(kKernelsPrefix / path.filename(), read_text(path));
    }
  }
  const auto hashes = files.find(std::string(kHashesFile));
  if (!files.empty() && (hashes == files.end() || !hashes->second.starts_with(kHashesHeading))) {
    throw InputError(
        "{} holds {}, but is not a folder of golden files; choose a new one, and add --update",
        folder.string(), files.begin()->first);
  }
  return files;
} catch (const fs::filesystem_error& error) {
  throw_file_error("read", folder, error.code().value());
}

std::vector<std::string> compare_golden_files(const GoldenFiles& committed,
                                              const GoldenFiles& current, const fs::path& folder) {
  const auto rank = [](const std::string& path) {
    if (path.starts_with(kKernelsPrefix)) return 3;
    if (path == manifest::kManifestFile) return 2;
    return path == kHashesFile ? 1 : 0;
  };
  std::set<std::pair<int, std::string>> paths;
  for (const GoldenFiles* files : {&committed, &current}) {
    for (const auto& [path, text] : *files) paths.emplace(rank(path), path);
  }
  const auto side = [&](const GoldenFiles& files, const std::string& path) {
    const auto found = files.find(path);
    return found == files.end() ? DiffSide{"/dev/null"} : DiffSide{folder / path, found->second};
  };
  std::vector<std::string> diffs;
  bool differs = false;
  for (const auto& [order, path] : paths) {
    std::string text = unified_diff(side(committed, path), side(current, path));
    if (text.empty()) continue;
    differs |= path != kGoldenOptionsFile;
    diffs.push_back(std::move(text));
  }
  if (!differs) diffs.clear();
  return diffs;
}

void update_golden_files(const GoldenFiles& committed, const GoldenFiles& current,
                         const fs::path& folder) try {
  const auto write = [&](const std::string& path) {
    const auto found = committed.find(path);
    if (found != committed.end() && found->second == current.at(path)) return;
    fs::create_directories((folder / path).parent_path());
    write_file_atomically(folder / path, current.at(path));
  };
  // First, so that even an interrupted update leaves a folder that is marked as golden.
  write(std::string(kHashesFile));
  for (const auto& [path, text] : current) {
    if (path != kHashesFile) write(path);
  }
  for (const auto& [path, text] : committed) {
    if (!current.contains(path)) fs::remove(folder / path);
  }
} catch (const fs::filesystem_error& error) {
  throw_file_error("write", folder, error.code().value());
}

}  // namespace graphc
