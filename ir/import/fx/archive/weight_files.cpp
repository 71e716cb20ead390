#include "ir/import/fx/archive/weight_files.h"

#include <algorithm>
#include <cctype>

#include "core/support/error.h"
#include "core/support/terminal.h"
#include "core/tensor/tensor_files.h"
#include "ir/import/fx/survey.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

StateDict read_weights(const std::filesystem::path& path) {
  const SharedBytes data = map_file(path);
  try {
    if (looks_like_zip(data)) {
      const ZipArchive archive(data, "the file");
      if (is_checkpoint(archive)) return read_checkpoint(archive);
    } else if (data.text().starts_with("\x80\x02\x8a\x0a")) {
      throw InputError("this is the format of PyTorch before 1.6; load it and torch.save it again");
    }
  } catch (Error& error) {
    error.add_context(path.string());
    throw;
  }
  StateDict tensors;
  for (const NamedTensor& named : read_tensors(path)) {
    tensors.emplace(named.name, StoredTensor::from(named.tensor));
  }
  return tensors;
}

// Every graph that Dynamo cuts has its own arg0_1 or primals_1.
bool is_numbered(std::string_view name) {
  return name.starts_with("primals_") || (name.starts_with("arg") && name.ends_with("_1"));
}

using Entry = StateDict::value_type;

bool are_tied(const ProgramInput& first, const ProgramInput& second) {
  return first.stored && second.stored && first.stored->storage.size() > 0 &&
         first.stored->same_window(*second.stored);
}

// A checkpoint may hold a tied weight under any one of its names, and the graph may read another.
void extend_to_ties(const std::vector<ProgramInput>& inputs, std::vector<const Entry*>& entries) {
  std::map<const std::byte*, std::vector<size_t>> sharers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].stored) sharers[inputs[i].stored->storage.bytes.data()].push_back(i);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (entries[i] == nullptr || !inputs[i].stored) continue;
    const std::vector<size_t>& others = sharers[inputs[i].stored->storage.bytes.data()];
    for (const size_t other : others) {
      if (entries[other] == entries[i] || !are_tied(inputs[i], inputs[other])) continue;
      if (entries[other] != nullptr && entries[other]->second.load() != entries[i]->second.load()) {
        throw InputError(
            "--weights: '{}' and '{}' differ, but the graph was exported with the two tied; export "
            "the model that they come from",
            entries[i]->first, entries[other]->first);
      }
      entries[other] = entries[i];
    }
  }
}

// Such as a buffer that is the transpose of a parameter.
void refuse_stale_view(const ProgramInput& kept, const std::vector<ProgramInput>& inputs,
                       const std::vector<const Entry*>& entries) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (entries[i] == nullptr || !inputs[i].stored || !kept.stored->may_overlap(*inputs[i].stored))
      continue;
    if (!entries[i]->second.problem.empty()) continue;  // which loading it reports
    throw InputError("--weights replaces '{}' and not '{}', which shares its memory; give both",
                     inputs[i].model_name(), kept.model_name());
  }
}

std::vector<int64_t> sorted_extents(std::vector<int64_t> sizes) {
  std::erase(sizes, 1);
  std::ranges::sort(sizes);
  return sizes;
}

// "layers.0.attention.*.weight" for "layers.0.attention.query.weight", or else nothing.
std::string family_of(const std::string& name) {
  const size_t last = name.rfind('.');
  const size_t before = last == std::string::npos ? last : name.substr(0, last).rfind('.');
  return before == std::string::npos ? "" : name.substr(0, before) + ".*" + name.substr(last);
}

// It has the weight's shape, perhaps transposed; or its name, under another prefix; or it stands
// beside it in one module, as a joined projection does beside its parts.
bool seems_meant_for(const Entry& given, const std::string& name,
                     const std::vector<int64_t>& sizes) {
  const auto& [key, tensor] = given;
  if (sorted_extents(tensor.sizes) == sorted_extents(sizes)) return true;
  if (key.ends_with("." + name) || name.ends_with("." + key)) return true;
  return !family_of(key).empty() && family_of(key) == family_of(name);
}

}  // namespace

std::string placeholder_name(std::string_view name) {
  std::string identifier;
  for (const unsigned char c : name) {
    identifier += std::isalnum(c) ? static_cast<char>(std::tolower(c)) : '_';
  }
  return identifier;
}

WeightFiles::WeightFiles(const std::vector<std::filesystem::path>& paths) : given_(!paths.empty()) {
  for (const std::filesystem::path& path : paths) {
    for (auto& [key, tensor] : read_weights(path)) tensors_[key] = std::move(tensor);
  }
  for (const auto& entry : tensors_) {
    const auto [slot, is_new] =
        keys_by_identifier_.emplace(placeholder_name(entry.first), entry.first);
    if (!is_new) slot->second.clear();  // "a.b_c" and "a_b.c" cannot be told apart
  }
}

const Entry* WeightFiles::find(const ProgramInput& input, const std::string& prefix) const {
  const std::string& name = input.record.name;
  std::vector<std::string> keys = {prefix + input.target, input.target, prefix + name};
  if (!is_numbered(name)) keys.push_back(name);
  // Without a signature, p_fc_weight is still the state dict's fc.weight.
  if (input.target.empty() && name.size() > 2 && name[1] == '_' &&
      std::string_view("pbc").find(name[0]) != std::string_view::npos) {
    const auto key = keys_by_identifier_.find(placeholder_name(name.substr(2)));
    if (key != keys_by_identifier_.end()) keys.push_back(key->second);
  }
  for (const std::string& key : keys) {
    const auto found = tensors_.find(key);
    if (!key.empty() && found != tensors_.end()) return &*found;
  }
  return nullptr;
}

void WeightFiles::attach(Program& program, const std::string& prefix) {
  using Role = ProgramInput::Role;
  if (!given_) return;
  std::vector<ProgramInput>& inputs = program.inputs;
  std::vector<const Entry*> entries(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ProgramInput& input = inputs[i];
    if (input.role == Role::kData || input.role == Role::kConstant) continue;
    if (input.record.kind == Record::Kind::kNumber) continue;
    wanted_.push_back(input.target.empty() ? prefix + input.record.name : input.target);
    entries[i] = find(input, prefix);
    if (entries[i] != nullptr) used_keys_.insert(entries[i]->first);
  }
  extend_to_ties(inputs, entries);

  const std::set<std::string> read = survey(program).used_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ProgramInput& input = inputs[i];
    if (entries[i] != nullptr || input.role != Role::kWeight) continue;
    if (!input.stored) {
      missing_.push_back(input.target);
    } else if (read.contains(input.record.name)) {
      refuse_stale_view(input, inputs, entries);
      if (input.is_persistent) kept_.push_back({input.target, input.stored->sizes});
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (entries[i] == nullptr) continue;
    inputs[i].stored = entries[i]->second;
    inputs[i].role = Role::kWeight;
  }
}

void WeightFiles::check_used() const {
  if (!given_) return;
  std::vector<std::string> unused;
  std::vector<const Entry*> strays;
  for (const Entry& entry : tensors_) {
    // A checkpoint also holds other things, such as the number of its epoch.
    if (used_keys_.contains(entry.first) || (!used_keys_.empty() && !entry.second.problem.empty()))
      continue;
    unused.push_back(entry.first);
    strays.push_back(&entry);
  }
  if (used_keys_.empty()) {
    throw InputError(
        "--weights: no tensor is named as a weight of an FX graph\n  given: {}\n  wanted: {}",
        list_names(unused), list_names(wanted_));
  }
  std::vector<std::string> kept;
  kept.reserve(kept_.size());
  for (const Kept& weight : kept_) kept.push_back(weight.name);
  for (const Kept& weight : kept_) {
    for (const Entry* stray : strays) {
      if (!seems_meant_for(*stray, weight.name, weight.sizes)) continue;
      throw InputError(
          "--weights: '{}' names no weight, but seems meant for '{}', which would keep its old "
          "value; rename the tensors that are not used, or remove them\n  not used: {}\n  kept: {}",
          stray->first, weight.name, list_names(unused), list_names(kept));
    }
  }
  const auto report = [](std::string_view what, const std::vector<std::string>& names) {
    if (!names.empty()) notice(fmt::format("these {}: {}", what, list_names(names)));
  };
  report("are not in --weights, and stay inputs", missing_);
  report("are not in --weights, and keep the values in the model's file", kept);
  report("are in --weights, but name no weight and are not used", unused);
}

}  // namespace graphc::fx
