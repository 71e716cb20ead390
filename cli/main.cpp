// Parses the command line, runs one command, and turns what it throws into a message and a status.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <new>

#ifdef GRAPHC_MIMALLOC
#include <mimalloc.h>
#endif

#include "cli/commands/command.h"
#include "cli/render/results_json.h"

namespace graphc::cli {
namespace {

struct Registered {
  CommandInfo info;
  std::unique_ptr<Command> (*make)();
};

std::vector<Registered>& registry() {
  static std::vector<Registered> commands;
  return commands;
}

CLI::Option* add_target(CLI::App& app, const Option& option, bool* target) {
  return app.add_flag(option.names, *target, option.help);
}

CLI::Option* add_target(CLI::App& app, const Option& option, std::vector<std::string>* target) {
  CLI::Option* added = app.add_option(option.names, *target, option.help);
  // Otherwise `-i a.npz DIR` would swallow DIR.
  return added->allow_extra_args(!option.names.starts_with('-'));
}

CLI::Option* add_target(CLI::App& app, const Option& option,
                        std::vector<std::filesystem::path>* target) {
  CLI::Option* added = app.add_option_function<std::vector<std::string>>(
      option.names, [target](const auto& paths) { target->assign(paths.begin(), paths.end()); },
      option.help);
  return added->allow_extra_args(!option.names.starts_with('-'));
}

CLI::Option* add_target(CLI::App& app, const Option& option, const Enumerator& target) {
  return app.add_option_function<std::string>(option.names, target.set, option.help)
      ->default_str(target.initial);
}

CLI::Option* add_target(CLI::App& app, const Option& option, std::optional<double>* target) {
  return app.add_option_function<double>(
      option.names, [target](double value) { *target = value; }, option.help);
}

template <typename T>
CLI::Option* add_target(CLI::App& app, const Option& option, T* target) {
  CLI::Option* added = app.add_option(option.names, *target, option.help);
  return *target == T{} ? added : added->capture_default_str();
}

// CLI11 indents an option's help, but does not wrap it.
std::string wrap(std::string text) {
  constexpr size_t kWidth = 68;
  for (size_t start = 0; text.size() - start > kWidth;) {
    const size_t space = text.rfind(' ', start + kWidth);
    if (space == std::string::npos || space < start) break;
    text[space] = '\n';
    start = space + 1;
  }
  return text;
}

CLI::Option* add_option(CLI::App& app, const Option& option) {
  CLI::Option* added = std::visit(
      [&](const auto& target) { return add_target(app, option, target); }, option.target);
  added->type_name(option.value_name)->required(option.is_required);
  if (option.splits_at_commas) added->delimiter(',');
  added->description(wrap(option.help));
  if (option.choices.empty()) return added;
  added->check(CLI::IsMember(option.choices).description(""));
  return added->type_name(CLI::detail::join(option.choices, "|"));
}

std::string example_text(std::string_view example) {
  std::string text = "Example:\n  ";
  for (const char character : example) {
    text += character == '\n' ? "\n  " : std::string(1, character);
  }
  return text;
}

// It takes effect as it is parsed, so that it covers a mistake in the options after it.
void add_diagnostics_option(CLI::App& app, bool& as_json) {
  Options options;
  options.choice("--diagnostics", &as_json, {{"text", false}, {"json", true}},
                 "How an error is printed to stderr");
  add_option(app, options.list.front())->trigger_on_parse();
}

ExitStatus dispatch(int argc, char** argv, bool& reports_json) {
  CLI::App app("Compiles ONNX and PyTorch graphs to CUDA, and runs them.", "graphc");
  app.set_version_flag("--version", "graphc " GRAPHC_VERSION);
  app.require_subcommand(0, 1);
  app.footer(example_text("graphc compile model.onnx -o out\ngraphc run out -i inputs.npz"));
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");

  std::sort(registry().begin(), registry().end(), [](const Registered& a, const Registered& b) {
    return std::pair(a.info.order, std::string_view(a.info.name)) <
           std::pair(b.info.order, std::string_view(b.info.name));
  });
  std::vector<std::pair<CLI::App*, std::unique_ptr<Command>>> commands;
  for (const auto& [info, make] : registry()) {
    CLI::App* parser = app.add_subcommand(info.name, info.summary)->group("Commands");
    parser->footer(example_text(info.example));
    Options options;
    commands.emplace_back(parser, make()).second->declare(options);
    for (const Option& option : options.list) add_option(*parser, option);
    add_diagnostics_option(*parser, reports_json);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // --help or --version
    app.exit(request);
    return ExitStatus::kSuccess;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    if (chosen.empty() && argc > 1 && argv[1][0] != '-') {
      throw InputError("there is no command '{}'; see `graphc --help`", argv[1]);
    }
    throw InputError("{}; see `graphc {}--help`", error.what(),
                     chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  for (const auto& [parser, command] : commands) {
    if (parser->parsed()) return command->run();
  }
  std::fputs(app.help().c_str(), stderr);
  return ExitStatus::kBadInput;
}

ExitStatus report(const Error& error, bool as_json) {
  const bool is_bug = error.status() == ExitStatus::kBug;
  std::string message = error.what();
  if (is_bug) message += "\nThis is a bug in graphc; please report it.";
  if (as_json) {
    std::fputs(diagnostic_json(error.diagnostic(), printable_lines(message)).c_str(), stderr);
  } else {
    notice((is_bug ? "internal error: " : "error: ") + message);
  }
  return error.status();
}

ExitStatus run_guarded(int argc, char** argv) {
  bool as_json = false;
  try {
    const ExitStatus status = dispatch(argc, argv, as_json);
    if (std::fflush(stdout) != 0) throw EnvironmentError("cannot write to the standard output");
    return status;
  } catch (const Error& error) {
    return report(error, as_json);
  } catch (const std::bad_alloc&) {
    return report(EnvironmentError("out of host memory"), as_json);
  } catch (const std::system_error& error) {  // from the file system, or from starting a thread
    return report(EnvironmentError("{}", error.what()), as_json);
  } catch (const std::exception& error) {
    return report(InternalError("{}", error.what()), as_json);
  }
}

}  // namespace

void register_command(const CommandInfo& info, std::unique_ptr<Command> (*make)()) noexcept {
  registry().push_back({info, make});
}

}  // namespace graphc::cli

int main(int argc, char** argv) {
#ifdef GRAPHC_MIMALLOC
  // Passes read a large graph's nodes in no order, and so miss the TLB with small pages.
  mi_option_set_default(mi_option_large_os_pages, 1);
#endif
  return static_cast<int>(graphc::cli::run_guarded(argc, argv));
}
