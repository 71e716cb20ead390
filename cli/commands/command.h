// How a command declares its options. CLI11 is slow to compile, so only main.cpp includes it.
//
// Each cli/commands/<name>.cpp defines one Command and registers it:
//
//   class Doctor : public Command {
//     void declare(Options& options) override { options.flag("--json", &json_, "Print JSON"); }
//     ExitStatus run() override;
//     bool json_ = false;
//   };
//   const Registration<Doctor> kDoctor({.name = "doctor", .summary = "...", .example = "..."});
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/support/error.h"
#include "core/support/terminal.h"

namespace graphc::cli {

// An enumeration, which the command line gives by name.
struct Enumerator {
  std::string initial;
  std::function<void(const std::string& name)> set;
};

struct Option {
  // What the target holds before parsing is the default. A bool is a flag. A list takes one value
  // each time that the option is given, or all the remaining values if it is positional.
  using Target =
      std::variant<bool*, int*, int64_t*, double*, std::optional<double>*, std::string*,
                   std::vector<std::string>*, std::vector<std::filesystem::path>*, Enumerator>;

  Option& required() { return is_required = true, *this; }
  Option& comma_separated() { return splits_at_commas = true, *this; }
  Option& one_of(std::vector<std::string> values) { return choices = std::move(values), *this; }

  std::string names;  // "-o,--output"; a positional argument has no dash, as in "MODEL"
  Target target;
  std::string value_name;  // for the help, such as "FILE"
  std::string help;
  bool is_required = false;
  bool splits_at_commas = false;
  std::vector<std::string> choices;
};

struct Options {
  Option& value(std::string names, Option::Target target, std::string value_name,
                std::string help) {
    return list.emplace_back(
        Option{std::move(names), std::move(target), std::move(value_name), std::move(help)});
  }
  Option& positional(std::string name, Option::Target target, std::string help) {
    return value(std::move(name), std::move(target), "", std::move(help)).required();
  }
  Option& flag(std::string names, bool* target, std::string help) {
    return value(std::move(names), target, "", std::move(help));
  }
  template <typename Enum>
  Option& choice(std::string names, Enum* target,
                 const std::vector<std::pair<std::string, Enum>>& choices, std::string help) {
    Enumerator enumerator{.set = [target, choices](const std::string& chosen) {
      for (const auto& [name, meaning] : choices) {
        if (name == chosen) *target = meaning;
      }
    }};
    std::vector<std::string> allowed;
    for (const auto& [name, meaning] : choices) {
      allowed.push_back(name);
      if (meaning == *target) enumerator.initial = name;
    }
    return value(std::move(names), std::move(enumerator), "", std::move(help))
        .one_of(std::move(allowed));
  }

  std::deque<Option> list;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Options& options) = 0;
  // main() prints a thrown Error as one message, and exits with its status.
  virtual ExitStatus run() = 0;
};

struct CommandInfo {
  const char* name;
  const char* summary;
  const char* example;  // one command line or several, shown at the end of --help
  int order = 100;      // in the list of commands: compile 10, run 20, inspect 30, verify 40
};

void register_command(const CommandInfo& info, std::unique_ptr<Command> (*make)()) noexcept;

template <typename CommandType>
struct Registration {
  explicit Registration(const CommandInfo& info) noexcept {
    register_command(info,
                     []() -> std::unique_ptr<Command> { return std::make_unique<CommandType>(); });
  }
};

}  // namespace graphc::cli
