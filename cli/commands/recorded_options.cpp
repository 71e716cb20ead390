#include "cli/commands/recorded_options.h"

#include <algorithm>
#include <sstream>

#include "codegen/host/cpu_target.h"
#include "core/artifact/checksums.h"

namespace graphc::cli {
namespace {

constexpr const char* kOptionsFile = "options.txt";

Options options_of(CompileOptions& target) {
  Options options;
  target.declare(options, "");
  return options;
}

// A line that starts with a space continues the one before it, since a name may hold line breaks.
std::string line_for(const Option& option, std::string_view value) {
  std::string line = option.names + " ";
  for (const char character : value) line += character == '\n' ? "\n " : std::string(1, character);
  return line + "\n";
}

std::vector<std::string> joined_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(' ') && !lines.empty()) {
      lines.back() += "\n" + line.substr(1);
    } else {
      lines.push_back(line);
    }
  }
  return lines;
}

void set_option(const Options& options, const std::string& line) {
  const size_t space = line.find(' ');
  const std::string value = space != line.npos ? line.substr(space + 1) : "";
  const auto option = std::ranges::find(options.list, line.substr(0, space), &Option::names);
  if (option == options.list.end() ||
      (!option->choices.empty() && std::ranges::count(option->choices, value) == 0)) {
    throw InputError("this graphc has no option `{}`; compile the model again", line);
  }
  if (bool* const* flag = std::get_if<bool*>(&option->target)) {
    **flag = true;
  } else if (std::string* const* text = std::get_if<std::string*>(&option->target)) {
    **text = value;
  } else {
    std::get<std::vector<std::string>*>(option->target)->push_back(value);
  }
}

}  // namespace

SourceFile record_options(CompileOptions options) {
  options.models = options.weights = options.plugins = {};
  options.no_cache = options.time_passes = false;
  const Options declared = options_of(options);
  std::string lines;
  for (const Option& option : declared.list) {
    if (bool* const* flag = std::get_if<bool*>(&option.target)) {
      if (**flag) lines += option.names + "\n";
    } else if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
      lines += line_for(option, **text);
    } else {
      for (const std::string& value : *std::get<std::vector<std::string>*>(option.target)) {
        lines += line_for(option, value);
      }
    }
  }
  return {kOptionsFile, lines};
}

SourceFile read_options_file(const std::filesystem::path& artifact) {
  return {kOptionsFile, std::string(Checksums(artifact).map(kOptionsFile).text())};
}

CompileOptions recorded_options(const std::filesystem::path& artifact,
                                const manifest::Manifest& manifest) {
  CompileOptions recorded;
  const Options options = options_of(recorded);
  for (const std::string& line : joined_lines(read_options_file(artifact).text)) {
    set_option(options, line);
  }
  for (const std::string& plugin : manifest.plugins) recorded.plugins.push_back(artifact / plugin);
  // "native" meant the machine of the compile.
  const auto cpu =
      std::ranges::find(cpu_targets(), manifest.host_cpu_features, &CpuTarget::features);
  if (cpu != cpu_targets().end()) recorded.cpu = cpu->name;
  return recorded;
}

}  // namespace graphc::cli
