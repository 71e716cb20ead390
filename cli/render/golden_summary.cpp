#include "cli/render/golden_summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/render/table.h"
#include "core/artifact/manifest_json.h"
#include "core/support/error.h"
#include "core/support/json_text.h"

namespace graphc::cli {
namespace {

using Names = std::vector<std::string>;
// What there is to compare of each thing, by its name.
using Things = std::map<std::string, std::string>;

constexpr size_t kListWidth = 72;

struct Facts {
  std::optional<Things> options;  // older golden files do not record them
  Things settings;                // the options that the manifest shows
  Things ports;
  Names partitions;  // their devices
  Things devices;    // of the nodes
  Things kernels;
  int64_t launches = 0;
  Things weights;
  int64_t weights_bytes = 0;
  Things templates;
  bool has_manifest = false;
};

std::string text_of(const GoldenFiles& files, std::string_view path) {
  const auto found = files.find(std::string(path));
  return found == files.end() ? "" : found->second;
}

std::optional<std::string> after(const std::string& line, std::string_view prefix) {
  return line.starts_with(prefix) ? std::optional(line.substr(prefix.size())) : std::nullopt;
}

void read_partitions(const std::string& text, Facts& facts) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("partition "))
      facts.partitions.push_back(line.substr(line.rfind(' ') + 1));
    if (facts.partitions.empty()) continue;
    if (const auto node = after(line, "  node ")) facts.devices[*node] = facts.partitions.back();
    int launches = 0;
    std::istringstream(after(line, "  launches: ").value_or("")) >> launches;
    facts.launches += launches;
  }
}

void read_hashes(const std::string& text, Facts& facts) {
  std::istringstream lines(text);
  for (std::string hash, what; lines >> hash >> std::ws && std::getline(lines, what);) {
    if (const auto name = after(what, "template ")) facts.templates[*name] = hash;
    if (const auto weight = after(what, "weight ")) {
      const size_t type = weight->rfind(' ', weight->rfind('['));
      facts.weights[weight->substr(0, type)] = hash + *weight;
    }
  }
}

// Host kernels share files, in which each ends with a brace on a line of its own.
std::string source_of(const std::string& name, const std::string& path, const GoldenFiles& files) {
  const auto file = files.find(path);
  if (file == files.end()) return "";
  const std::string& text = file->second;
  const size_t start = path.ends_with(".cpp") ? text.find(" " + name + "(") : std::string::npos;
  if (start == std::string::npos) return text;
  return text.substr(start, text.find("\n}\n", start) - start);
}

nlohmann::json parse(const std::string& text) {
  check_json_limits(text);
  return nlohmann::json::parse(text);
}

void read_manifest(const GoldenFiles& files, Facts& facts) {
  const nlohmann::json manifest = parse(text_of(files, manifest::kManifestFile));
  for (const char* key : {"target", "precision"}) facts.settings[key] = manifest.at(key).dump();
  for (const char* key : {"inputs", "outputs", "states"}) {
    for (const nlohmann::json& port : manifest.value(key, nlohmann::json::array()))
      facts.ports[port.at("name")] = port.dump();
  }
  for (const nlohmann::json& kernel : manifest.at("kernels")) {
    const std::string name = kernel.at("name");
    facts.kernels[name] = kernel.value("variants", nlohmann::json()).dump() +
                          source_of(name, kernel.value("source", ""), files);
  }
  facts.weights_bytes = manifest.at("weights_bytes");
  facts.has_manifest = true;
}

void read_options(const GoldenFiles& files, Facts& facts) {
  const nlohmann::json options = parse(text_of(files, kGoldenOptionsFile));
  facts.options.emplace();
  for (const auto& option : options.items()) (*facts.options)[option.key()] = option.value().dump();
}

Facts facts_of(const GoldenFiles& files) {
  Facts facts;
  read_partitions(text_of(files, kPartitionsFile), facts);
  read_hashes(text_of(files, kHashesFile), facts);
  for (const auto read : {read_manifest, read_options}) {
    try {
      read(files, facts);
    } catch (const nlohmann::json::exception&) {
      continue;  // the diff shows what is wrong with the file
    } catch (const InputError&) {
      continue;
    }
  }
  return facts;
}

std::string from_to(const std::string& before, const std::string& now) {
  return before == now ? now + ", as before" : before + " -> " + now;
}

void add_options(Table& table, const Things& before, const Things& now) {
  Things all = before;
  all.insert(now.begin(), now.end());
  std::string label = "options";
  for (const auto& entry : all) {
    const auto value_in = [&](const Things& options) {
      const auto found = options.find(entry.first);
      return found == options.end() ? "default" : shorten(found->second, kListWidth);
    };
    if (before.contains(entry.first) && now.contains(entry.first) &&
        before.at(entry.first) == now.at(entry.first)) {
      continue;
    }
    table.add_row({std::exchange(label, ""),
                   fmt::format("{}: {} -> {}", entry.first, value_in(before), value_in(now))});
  }
  if (!label.empty()) table.add_row({label, "as before"});
}

void add_list(Table& table, std::string_view what, const Names& names) {
  if (names.empty()) return;
  table.add_row({"", fmt::format("{} {}: {}", names.size(), what, summarize(names, kListWidth))});
}

void add_things(Table& table, std::string label, const Things& before, const Things& now,
                const std::string& more = "") {
  Names changed;
  Names added;
  Names gone;
  for (const auto& [name, content] : now) {
    const auto found = before.find(name);
    if (found == before.end()) added.push_back(name);
    if (found != before.end() && found->second != content) changed.push_back(name);
  }
  for (const auto& entry : before) {
    if (!now.contains(entry.first)) gone.push_back(entry.first);
  }
  const std::string count = format_count(std::ssize(now));
  const bool is_as_many = before.size() == now.size() && before != now;
  table.add_row({std::move(label),
                 (is_as_many ? count : from_to(format_count(std::ssize(before)), count)) + more});
  add_list(table, "changed", changed);
  add_list(table, "new", added);
  add_list(table, "gone", gone);
}

void add_partitions(Table& table, const Facts& before, const Facts& now) {
  const auto describe = [](const Names& devices) {
    return fmt::format("{} ({} on the host)", devices.size(), std::ranges::count(devices, "host"));
  };
  table.add_row({"partitions", from_to(describe(before.partitions), describe(now.partitions))});
  std::map<std::string, Names> moved;
  for (const auto& [node, device] : now.devices) {
    const auto found = before.devices.find(node);
    if (found != before.devices.end() && found->second != device) moved[device].push_back(node);
  }
  add_list(table, "moved to the host", moved["host"]);
  add_list(table, "moved to the GPU", moved["cuda"]);
}

}  // namespace

std::string summarize_changes(const GoldenFiles& committed, const GoldenFiles& current) {
  const Facts before = facts_of(committed);
  const Facts now = facts_of(current);
  Table table({"", ""});
  if (before.options && now.options) {
    add_options(table, *before.options, *now.options);
  } else if (before.has_manifest && before.settings != now.settings) {
    add_options(table, before.settings, now.settings);
  } else {
    table.add_row({"options", "not recorded in these golden files"});
  }
  add_partitions(table, before, now);
  if (before.has_manifest) {
    if (before.ports != now.ports) add_things(table, "inputs, outputs", before.ports, now.ports);
    add_things(table, "kernels", before.kernels, now.kernels);
  } else {
    table.add_row({"kernels", "unknown, since the committed manifest cannot be read"});
  }
  table.add_row({"launches", from_to(format_count(before.launches), format_count(now.launches))});
  const bool is_resized = before.has_manifest && before.weights_bytes != now.weights_bytes;
  add_things(table, "weights", before.weights, now.weights,
             is_resized ? fmt::format(", of {} -> {}", format_bytes(before.weights_bytes),
                                      format_bytes(now.weights_bytes))
                        : "");
  if (before.templates != now.templates) {
    add_things(table, "templates", before.templates, now.templates);
  }
  return "What has changed:\n" + table.render();
}

}  // namespace graphc::cli
