#include "ir/import/host_ops.h"

#include <fmt/core.h>

#include "core/support/patterns.h"
#include "core/support/terminal.h"

namespace graphc {
namespace {

// "add" and "aten.add" both name aten.add.Tensor.
bool names_operator(const std::string& entry, const std::string& op) {
  return ("." + op + ".").find("." + entry + ".") != std::string::npos ||
         matches_pattern(entry, op);
}

}  // namespace

HostOps::HostOps(std::vector<std::string> entries) : entries_(std::move(entries)) {
  for (const std::string& entry : entries_) {
    matched_[entry] = false;
    if (is_pattern(entry)) patterns_.push_back(entry);
  }
}

bool HostOps::selects(const std::string& name, size_t prefix_length, const std::string& op) {
  if (matched_.empty()) return false;
  const auto [verdict, is_new] = operators_.try_emplace(op, false);
  if (is_new) {
    for (auto& [entry, matched] : matched_) {
      if (names_operator(entry, op)) matched = verdict->second = true;
    }
  }
  bool on_host = verdict->second;
  for (const std::string& spelling : {name, name.substr(prefix_length)}) {
    const auto entry = matched_.find(spelling);
    if (entry != matched_.end()) on_host = entry->second = true;
    for (const std::string& pattern : patterns_) {
      if (matches_pattern(pattern, spelling)) on_host = matched_[pattern] = true;
    }
  }
  return on_host;
}

void HostOps::note_unused() const {
  for (const std::string& entry : entries_) {
    if (matched_.at(entry)) continue;
    notice(fmt::format("--host-ops {} names no operator or node of the model", entry));
  }
}

}  // namespace graphc
