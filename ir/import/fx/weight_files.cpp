#include "ir/import/fx/weight_files.h"

#include <cctype>

#include "core/error.h"
#include "core/tensor_files.h"
#include "core/terminal.h"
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

const StoredTensor* WeightFiles::find(const ProgramInput& input, const std::string& prefix) const {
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
    if (!key.empty() && found != tensors_.end()) return &found->second;
  }
  return nullptr;
}

void WeightFiles::attach(Program& program, const std::string& prefix) {
  using Role = ProgramInput::Role;
  if (!given_) return;
  std::vector<std::string> missing;
  for (ProgramInput& input : program.inputs) {
    if (input.role == Role::kData || input.role == Role::kConstant) continue;
    if (input.record.kind == Record::Kind::kNumber) continue;
    wanted_.push_back(input.target.empty() ? prefix + input.record.name : input.target);
    if (const StoredTensor* tensor = find(input, prefix)) {
      input.stored = *tensor;
      input.role = Role::kWeight;
      used_ = true;
    } else if (input.role == Role::kWeight && !input.stored) {
      missing.push_back(input.target);
    }
  }
  if (used_ && !missing.empty()) {
    notice(fmt::format("these are not in --weights, and stay inputs: {}", list_names(missing)));
  }
}

void WeightFiles::check_used() const {
  if (!given_ || used_) return;
  std::vector<std::string> keys;
  keys.reserve(tensors_.size());
  for (const auto& entry : tensors_) keys.push_back(entry.first);
  throw InputError(
      "--weights: no tensor is named as a weight of an FX graph\n  given: {}\n  wanted: {}",
      list_names(keys), list_names(wanted_));
}

}  // namespace graphc::fx
