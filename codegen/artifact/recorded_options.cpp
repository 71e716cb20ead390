#include "codegen/artifact/recorded_options.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/artifact/checksums.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/error.h"
#include "core/support/json_text.h"

namespace graphc {
namespace {

using Json = nlohmann::json;
using Texts = std::vector<std::string>;

constexpr const char* kOptionsFile = "options.json";
constexpr const char* kFormat1File = "options.txt";

// A key that a record lacks has its default, so a new option needs only a line here.
void for_each_field(auto& options, const auto& visit) {
  visit("target", options.target);
  visit("architectures", options.architectures);
  visit("cpus", options.cpus);
  visit("precision", options.precision);
  visit("keep_fp32", options.keep_fp32);
  visit("host_ops", options.host_ops);
  visit("disabled_passes", options.disabled_passes);
  visit("wide_index", options.wide_index);
  visit("max_turns", options.growth_limit.turns);
  visit("max_growth", options.growth_limit.mebibytes);
  visit("shapes", options.shapes);
  visit("dims", options.dims);
  visit("links", options.links);
  visit("carry", options.carry);
  visit("last", options.last);
}

[[noreturn]] void refuse_option(std::string_view option) {
  throw InputError("this graphc has no option `{}`; compile the model again", option);
}

Json encode(bool flag) {
  return flag;
}

Json encode(int64_t number) {
  return number;
}

Json encode(Device target) {
  return target == Device::kCuda ? "cuda" : "cpu";
}

Json encode(Precision precision) {
  return to_string(precision);
}

// A model's names need not be UTF-8, as JSON's strings must. Those that are not are lists of bytes.
Json encode(const Texts& texts) {
  Json list = Json::array();
  for (const std::string& text : texts) {
    const std::vector<uint8_t> bytes(text.begin(), text.end());
    list.push_back(as_utf8(text) == text ? Json(text) : Json(bytes));
  }
  return list;
}

void decode(const Json& json, bool& flag) {
  flag = json.get<bool>();
}

void decode(const Json& json, int64_t& number) {
  number = json.get<int64_t>();
}

void decode(const Json& json, Device& target) {
  target = json == encode(Device::kCuda) ? Device::kCuda : Device::kHost;
  if (json != encode(target)) refuse_option("target " + json.get<std::string>());
}

void decode(const Json& json, Precision& precision) {
  const std::optional<Precision> known = parse_precision(json.get<std::string>());
  if (!known) refuse_option("precision " + json.get<std::string>());
  precision = *known;
}

void decode(const Json& json, Texts& texts) {
  for (const Json& item : json.get_ref<const Json::array_t&>()) {
    if (item.is_string()) {
      texts.push_back(item.get<std::string>());
    } else {
      const auto bytes = item.get<std::vector<uint8_t>>();
      texts.emplace_back(bytes.begin(), bytes.end());
    }
  }
}

// Format 1 has a flag and its value on each line. A line that starts with a space continues the one
// before it.
Json migrate_format_1(const std::string& text) {
  Texts lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(' ') && !lines.empty()) {
      lines.back() += "\n" + line.substr(1);
    } else {
      lines.push_back(line);
    }
  }
  const std::map<std::string, std::string> lists = {{"--arch", "architectures"},
                                                    {"--cpu", "cpus"},
                                                    {"--keep-fp32", "keep_fp32"},
                                                    {"--host-ops", "host_ops"},
                                                    {"--disable", "disabled_passes"},
                                                    {"--shape", "shapes"},
                                                    {"--dim", "dims"},
                                                    {"--link", "links"}};
  Json record = Json::object();
  for (const std::string& line : lines) {
    const std::string flag = line.substr(0, line.find(' '));
    const std::string value = line.substr(std::min(flag.size() + 1, line.size()));
    if (lists.contains(flag)) {
      record[lists.at(flag)].push_back(value);
    } else if (flag == "--target" || flag == "--precision") {
      record[flag.substr(2)] = value;
    } else if (flag == "--wide-index") {
      record["wide_index"] = true;
    } else {
      refuse_option(line);
    }
  }
  return record;
}

CompileOptions parse(const SourceFile& file) try {
  if (file.path == kOptionsFile) check_json_limits(file.text);
  Json record = file.path == kOptionsFile ? Json::parse(file.text) : migrate_format_1(file.text);
  if (!record.is_object())
    throw InputError("{} is no JSON object; compile the model again", file.path);
  CompileOptions options;
  for_each_field(options, [&](const char* key, auto& field) {
    if (record.contains(key)) decode(record[key], field);
    record.erase(key);
  });
  if (!record.empty()) refuse_option(record.begin().key());
  return options;
} catch (const Json::exception& error) {
  throw InputError("{} is damaged ({}); compile the model again", file.path, error.what());
}

}  // namespace

SourceFile record_options(const CompileOptions& options) {
  const CompileOptions defaults;
  Json record = Json::object();
  for_each_field(options, [&](const char* key, const auto& field) { record[key] = encode(field); });
  // Left out, an option that is not used does not stop a graphc that lacks it.
  for_each_field(defaults, [&](const char* key, const auto& field) {
    if (record[key] == encode(field)) record.erase(key);
  });
  return {kOptionsFile, record.dump(2) + "\n"};
}

SourceFile read_options_file(const std::filesystem::path& artifact) {
  const Checksums checksums(artifact);
  const char* name = checksums.lists(kFormat1File) ? kFormat1File : kOptionsFile;
  return {name, std::string(checksums.map(name).text())};
}

CompileOptions recorded_options(const std::filesystem::path& artifact,
                                const manifest::Manifest& manifest) {
  CompileOptions recorded = parse(read_options_file(artifact));
  for (const std::string& plugin : manifest.plugins) recorded.plugins.push_back(artifact / plugin);
  // "native" meant the machine of the compile.
  recorded.cpus = target_names(manifest, Device::kHost);
  return recorded;
}

}  // namespace graphc
