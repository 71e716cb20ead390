#include "codegen/artifact/refit.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "codegen/artifact/code_comparison.h"
#include "codegen/toolchain/templates.h"
#include "core/artifact/flat_program.h"
#include "core/artifact/manifest_json.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/error.h"
#include "core/tensor/tensor_files.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;
using manifest::Kernel;
using manifest::Manifest;
using manifest::TensorSpec;

[[noreturn]] void refuse(const std::string& difference) {
  throw InputError(
      "{}. A refit needs the version of graphc that made the artifact, and the same model with "
      "other values in its weights. It cannot change what the compile took from the old values: "
      "scalars are literals in kernels, equal weights are stored once, and work with weights of "
      "all 0 or all 1 is left out; compile the new model instead",
      difference);
}

std::string describe(const Kernel& kernel) {
  if (kernel.nodes.empty()) return kernel.name;
  return fmt::format("{} (with the node {})", kernel.name, kernel.nodes[0]);
}

void require_same_code(const fs::path& folder, const std::string& path, std::string_view fresh) {
  if (const auto lines = first_difference_in_code(map_file(folder / path).text(), fresh)) {
    refuse(fmt::format("{} has `{}` where the new model needs `{}`", path, lines->first,
                       lines->second));
  }
}

bool same_launch(const Kernel& a, const Kernel& b) {
  const auto same_variant = [](const manifest::Variant& x, const manifest::Variant& y) {
    return std::tie(x.entry, x.condition, x.blocks, x.threads, x.shared_bytes, x.tensor_maps) ==
           std::tie(y.entry, y.condition, y.blocks, y.threads, y.shared_bytes, y.tensor_maps);
  };
  const auto same_for_target = [&](const auto& code) {
    return std::ranges::equal(variants_for(a, code.first), variants_for(b, code.first),
                              same_variant);
  };
  return std::tie(a.source, a.sizes, a.divisors, a.scratch_bytes) ==
             std::tie(b.source, b.sizes, b.divisors, b.scratch_bytes) &&
         std::ranges::equal(a.variants, b.variants, same_variant) &&
         std::ranges::all_of(a.targets, same_for_target) &&
         std::ranges::all_of(b.targets, same_for_target);
}

// Walks two programs in step, and pairs their buffers as it meets them.
class Matcher {
 public:
  Matcher(const Manifest& old, const Manifest& fresh)
      : old_(old), fresh_(fresh), old_program_(flatten(old)), fresh_program_(flatten(fresh)) {}

  // For each stored weight, the new ones that are read where it is.
  std::map<std::string, std::set<std::string>> run() && {
    match_specs("inputs", old_.inputs, fresh_.inputs);
    match_specs("outputs", old_.outputs, fresh_.outputs);
    match_specs("states", old_.states, fresh_.states);
    const std::vector<Instruction>& before = old_program_.instructions;
    const std::vector<Instruction>& after = fresh_program_.instructions;
    for (size_t step = 0; step < std::min(before.size(), after.size()); ++step) {
      const auto matches = [&]<typename Step>(const Step& old) {
        const auto* fresh = std::get_if<Step>(&after[step]);
        return fresh != nullptr && match(old, *fresh);
      };
      if (std::visit(matches, before[step])) continue;
      const std::string was = describe_step(old_, before[step]);
      const std::string is = describe_step(fresh_, after[step]);
      refuse(fmt::format("step {} of the artifact is {}, but the new model needs {}", step, was,
                         is != was ? is : "it with other buffers or sizes"));
    }
    if (before.size() != after.size()) {
      refuse(fmt::format("the artifact has {} steps, but the new model needs {}", before.size(),
                         after.size()));
    }
    return std::move(weights_);
  }

 private:
  static std::string describe_step(const Manifest& manifest, const Instruction& step) {
    if (const auto* launch = std::get_if<manifest::Launch>(&step)) {
      return "the kernel " + describe(manifest.kernels[launch->kernel]);
    }
    if (const auto* check = std::get_if<manifest::Require>(&step)) {
      return fmt::format("the check `{}`", check->message);
    }
    return std::holds_alternative<manifest::Copy>(step) ? "a copy" : "a step other than a kernel";
  }

  void match_specs(std::string_view role, const std::vector<TensorSpec>& old,
                   const std::vector<TensorSpec>& fresh) {
    const auto same = [](const TensorSpec& a, const TensorSpec& b) {
      return std::tie(a.name, a.dtype, a.shape) == std::tie(b.name, b.dtype, b.shape) &&
             a.initial.empty() == b.initial.empty();
    };
    const auto [before, after] = std::ranges::mismatch(old, fresh, same);
    const auto text = [](auto spec, const std::vector<TensorSpec>& list) -> std::string {
      if (spec == list.end()) return "no more";
      return fmt::format("'{}' ({}{})", spec->name, to_string(spec->dtype), to_string(spec->shape));
    };
    if (before != old.end() || after != fresh.end()) {
      throw InputError("this is another model: among its {} the artifact has {}, where it has {}",
                       role, text(before, old), text(after, fresh));
    }
    for (size_t index = 0; index < old.size(); ++index) {
      if (!old[index].initial.empty()) weights_[old[index].initial].insert(fresh[index].initial);
    }
  }

  bool match_slot(int old_slot, int fresh_slot) {
    const Slot& a = old_program_.slots[old_slot];
    const Slot& b = fresh_program_.slots[fresh_slot];
    if (std::tie(a.storage, a.index, a.device, a.bytes, a.port) !=
        std::tie(b.storage, b.index, b.device, b.bytes, b.port)) {
      return false;
    }
    if (a.storage == manifest::Storage::kWeight) {
      weights_[a.name].insert(b.name);
      return true;
    }
    return to_fresh_.try_emplace(old_slot, fresh_slot).first->second == fresh_slot &&
           to_old_.try_emplace(fresh_slot, old_slot).first->second == old_slot;
  }

  bool match(const manifest::Launch& a, const manifest::Launch& b) {
    return same_launch(old_.kernels[a.kernel], fresh_.kernels[b.kernel]) &&
           std::ranges::equal(a.buffers, b.buffers, [&](int x, int y) { return match_slot(x, y); });
  }
  bool match(const manifest::Copy& a, const manifest::Copy& b) {
    return a.bytes == b.bytes && a.to_offset == b.to_offset && match_slot(a.from, b.from) &&
           match_slot(a.to, b.to);
  }
  bool match(const manifest::ReadSize& a, const manifest::ReadSize& b) {
    return std::tie(a.dtype, a.position, a.symbol) == std::tie(b.dtype, b.position, b.symbol) &&
           match_slot(a.buffer, b.buffer);
  }
  bool match(const manifest::PluginCall& a, const manifest::PluginCall& b) {
    const auto same = [&](const manifest::PluginTensor& x, const manifest::PluginTensor& y) {
      return x.dtype == y.dtype && x.shape == y.shape && match_slot(x.buffer, y.buffer);
    };
    return a.op == b.op && a.attributes == b.attributes &&
           std::ranges::equal(a.inputs, b.inputs, same) &&
           std::ranges::equal(a.outputs, b.outputs, same);
  }
  static bool match(const manifest::Bind& a, const manifest::Bind& b) {
    return a.symbols == b.symbols && a.sizes == b.sizes;
  }
  static bool match(const manifest::Require& a, const manifest::Require& b) {
    return a.condition == b.condition;
  }
  static bool match(const JumpUnless& a, const JumpUnless& b) {
    return a.condition == b.condition && a.target == b.target;
  }
  static bool match(const BeginFor& a, const BeginFor& b) {
    return std::tie(a.counter, a.count, a.exit) == std::tie(b.counter, b.count, b.exit);
  }
  static bool match(const EndFor& a, const EndFor& b) { return a.body == b.body; }

  const Manifest& old_;
  const Manifest& fresh_;
  FlatProgram old_program_;
  FlatProgram fresh_program_;
  std::map<int, int> to_fresh_;
  std::map<int, int> to_old_;
  std::map<std::string, std::set<std::string>> weights_;
};

void require_same_sources(const fs::path& folder, const Artifact& fresh) {
  std::set<std::string> sources;
  for (const Kernel& kernel : fresh.manifest.kernels) {
    for (std::string& path : sources_of(kernel)) sources.insert(std::move(path));
  }
  for (const SourceFile& file : fresh.files) {
    if (sources.contains(file.path)) require_same_code(folder, file.path, file.text);
  }
  for (const auto& [name, text] : included_templates(fresh.files)) {
    if (map_file(folder / "kernels" / name).text() == text) continue;
    throw InputError("{} is from another version of graphc; compile the new model instead",
                     folder.string());
  }
}

}  // namespace

std::vector<NamedTensor> refit_weights(const fs::path& folder, const Artifact& fresh) {
  const Manifest old = manifest::read(folder);
  // Through the text, which gives both manifests the same symbols.
  const Manifest written = manifest::from_json(manifest::to_json(fresh.manifest));
  const auto replacements = Matcher(old, written).run();
  require_same_sources(folder, fresh);

  std::map<std::string_view, const Tensor*> by_name;
  for (const NamedTensor& weight : fresh.weights) by_name[weight.name] = &weight.tensor;
  std::vector<NamedTensor> weights = read_safetensors(folder / manifest::kWeightsFile);
  for (auto& [name, stored] : weights) {
    const auto found = replacements.find(name);
    if (found == replacements.end()) continue;  // no step reads it
    const std::string& first = *found->second.begin();
    const Tensor& tensor = *by_name.at(first);
    for (const std::string& other : found->second) {
      if (other == first ||
          std::ranges::equal(by_name.at(other)->loaded().bytes(), tensor.loaded().bytes()))
        continue;
      refuse(
          fmt::format("the artifact stores '{}' once for weights that were equal, but '{}' and "
                      "'{}' now differ",
                      name, first, other));
    }
    if (tensor.dtype() != stored.dtype() || tensor.byte_size() != stored.byte_size()) {
      refuse(fmt::format("the weight '{}' was {}, and is now {}", name, stored.type_string(),
                         tensor.type_string()));
    }
    stored = tensor.reshaped(stored.shape());
  }
  return weights;
}

}  // namespace graphc
