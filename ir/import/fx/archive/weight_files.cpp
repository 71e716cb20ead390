#include "ir/import/fx/archive/weight_files.h"

#include <algorithm>
#include <cctype>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "core/support/terminal.h"
#include "core/tensor/tensor_files.h"
#include "ir/import/fx/python/weight_names.h"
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

bool has_shape(const StoredTensor& tensor, const Record& record) {
  const auto agree = [](int64_t size, const std::string& text) {
    return parse_count(text).value_or(size) == size;
  };
  return record.kind != Record::Kind::kTensor || record.dtype.is<ComplexType>() ||
         std::ranges::equal(tensor.sizes, record.sizes, agree);
}

// By input, the tensors that have its name in the module.
using Members = std::map<size_t, std::vector<const Entry*>>;

// Dynamo's `self` may be a submodule, and a checkpoint may come from a wrapper, as its "module."
// or "_orig_mod." shows. So this tries each start of each name as the module's own.
std::map<std::string, Members> members_by_owner(const Program& program, const StateDict& tensors) {
  std::map<std::string, Members> owners;
  const python::ModuleMembers members(program);
  if (members.empty()) return owners;
  for (const Entry& entry : tensors) {
    const std::string& key = entry.first;
    if (!limits::kNesting.allows(std::ranges::count(key, '.'))) continue;
    for (size_t start = 0, dot = 0; dot != std::string::npos; start = dot + 1) {
      for (const size_t input : members.named(std::string_view(key).substr(start))) {
        owners[key.substr(0, start)][input].push_back(&entry);
      }
      dot = key.find('.', start);
    }
  }
  return owners;
}

// The one module that has every parameter that the graph reads, if any does.
std::optional<std::string> sole_owner(const Program& program,
                                      const std::map<std::string, Members>& owners,
                                      const std::string& prefix) {
  std::vector<std::string> complete;
  for (const auto& [owner, members] : owners) {
    // Plain attributes alone are too little to go by.
    bool has_all = owner.empty() || std::ranges::any_of(members, [&](const auto& member) {
                     return program.inputs[member.first].role == ProgramInput::Role::kWeight;
                   });
    for (size_t i = 0; i < program.inputs.size() && has_all; ++i) {
      const Record& record = program.inputs[i].record;
      const auto found = members.find(i);
      const auto fits = [&](const Entry* entry) { return has_shape(entry->second, record); };
      has_all = found != members.end() ? std::ranges::any_of(found->second, fits)
                                       : record.name.find("_parameters_") == std::string::npos;
    }
    if (has_all) complete.push_back(owner);
  }
  if (complete.size() > 1 && !complete.front().empty()) {
    throw InputError(
        "--weights: the graph may be that of several modules ({}); give the tensors of one, under "
        "their names in it{}",
        list_names(complete), prefix.empty() ? "" : fmt::format(" with '{}' in front", prefix));
  }
  if (!complete.empty() && !complete.front().empty()) {
    notice(fmt::format("the graph's weights are those under '{}' in --weights", complete.front()));
  }
  return complete.empty() ? std::nullopt : std::optional(complete.front());
}

// Names such as `_w` and `w` are spelled alike.
const Entry* sole_member(std::vector<const Entry*> candidates, const Record& record) {
  const Entry* first = candidates.front();
  std::erase_if(candidates, [&](const Entry* entry) { return !has_shape(entry->second, record); });
  if (candidates.size() > 1) {
    throw InputError("--weights: both '{}' and '{}' may be the graph's {}; give it under that name",
                     candidates[0]->first, candidates[1]->first, record.name);
  }
  return candidates.empty() ? first : candidates.front();
}

// Batch norm's counter, and the other name of a tied weight.
bool is_expected_spare(const Entry& entry, const std::vector<const Entry*>& used) {
  if (entry.first.ends_with("num_batches_tracked")) return true;
  return entry.second.problem.empty() && std::ranges::any_of(used, [&](const Entry* other) {
           return other->second.sizes == entry.second.sizes && other->second.problem.empty() &&
                  other->second.load() == entry.second.load();
         });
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
  // That target is a guess, and find_members() does better.
  if (python::likely_weight_name(name)) keys = {prefix + name};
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

void WeightFiles::find_members(Program& program, const std::string& prefix, Entries& entries) {
  std::map<std::string, Members> owners = members_by_owner(program, tensors_);
  if (owners.empty()) return;
  const bool is_addressed = !prefix.empty() && owners.contains(prefix);
  const std::string owner =
      is_addressed ? prefix : sole_owner(program, owners, prefix).value_or("");
  for (const auto& [position, candidates] : owners[owner]) {
    if (entries[position] != nullptr) continue;
    ProgramInput& input = program.inputs[position];
    entries[position] = sole_member(candidates, input.record);
    input.target = entries[position]->first.substr(is_addressed ? prefix.size() : 0);
    if (!prefix.empty() && owner.empty()) assumed_.insert(input.target);
  }
}

// A dump does not say what is tied, and a checkpoint may hold an embedding under another name only.
void WeightFiles::find_tied_tables(const Program& program, Entries& entries) const {
  const std::set<std::string> tables = python::embedding_tables(program.main);
  for (size_t i = 0; i < entries.size(); ++i) {
    const ProgramInput& input = program.inputs[i];
    if (entries[i] != nullptr || input.role != ProgramInput::Role::kWeight ||
        input.record.kind != Record::Kind::kTensor || !tables.contains(input.record.name)) {
      continue;
    }
    Entries alike;
    for (const Entry& entry : tensors_) {
      if (has_shape(entry.second, input.record)) alike.push_back(&entry);
    }
    if (alike.size() != 1 || !alike[0]->first.ends_with("weight")) continue;
    // A graph that reads both names has two tensors.
    const auto reader = std::ranges::find(entries, alike[0]) - entries.begin();
    if (reader < std::ssize(entries)) continue;
    entries[i] = alike[0];
    notice(
        fmt::format("'{}' is not in --weights; taking it to be tied to '{}', the one tensor of "
                    "its shape",
                    input.target, alike[0]->first));
  }
}

// Each graph would get a state of its own.
void WeightFiles::check_shared_writes(const Program& program, const Entries& entries,
                                      const std::set<std::string>& written) {
  std::map<std::string, bool> own;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string& name = program.inputs[i].record.name;
    if (entries[i] != nullptr && python::is_dynamo_name(name)) {
      own[entries[i]->first] |= written.contains(name);
    }
  }
  for (const auto& [key, is_written] : own) {
    const auto [earlier, is_new] = members_.emplace(key, is_written);
    if (is_new || (!is_written && !earlier->second)) continue;
    throw InputError(
        "--weights: several graphs use '{}', and one writes to it; export the whole model, or "
        "remove the graph break between them",
        key);
  }
}

// After a graph break, `self` may be a submodule whose members have the names of the model's own.
void WeightFiles::check_owners(const std::vector<const Entry*>& strays) const {
  for (const Entry* stray : strays) {
    const std::string& key = stray->first;
    for (size_t dot = key.find('.'); dot != std::string::npos; dot = key.find('.', dot + 1)) {
      const std::string name = key.substr(dot + 1);
      if (!assumed_.contains(name) || tensors_.at(name).sizes != stray->second.sizes) continue;
      throw InputError(
          "--weights: a graph's '{0}' may be the model's '{0}' or its '{1}', which no graph would "
          "use; remove the latter, or start each graph's names with its number, as in '1.{0}'",
          name, key);
    }
  }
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
  }
  find_members(program, prefix, entries);
  find_tied_tables(program, entries);
  for (const Entry* entry : entries) {
    if (entry != nullptr) used_keys_.insert(entry->first);
  }
  extend_to_ties(inputs, entries);

  const Survey facts = survey(program);
  const std::set<std::string>& read = facts.used_inputs;
  check_shared_writes(program, entries, facts.written_inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ProgramInput& input = inputs[i];
    if (entries[i] != nullptr || input.role != Role::kWeight) continue;
    if (!input.stored) {
      const bool is_dynamos = python::is_dynamo_name(input.record.name);
      missing_.push_back(is_dynamos ? prefix + input.record.name : input.target);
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
  std::vector<const Entry*> members;
  members.reserve(members_.size());
  for (const auto& member : members_) members.push_back(&*tensors_.find(member.first));
  for (const Entry& entry : tensors_) {
    // A checkpoint also holds other things, such as the number of its epoch.
    if (used_keys_.contains(entry.first) || (!used_keys_.empty() && !entry.second.problem.empty()))
      continue;
    if (!members.empty() && is_expected_spare(entry, members)) continue;
    unused.push_back(entry.first);
    strays.push_back(&entry);
  }
  if (used_keys_.empty()) {
    throw InputError(
        "--weights: no tensor is named as a weight of an FX graph\n  given: {}\n  wanted: {}",
        list_names(unused), list_names(wanted_));
  }
  check_owners(strays);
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
