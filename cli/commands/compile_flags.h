// The flags that say which model to compile and how. compile, inspect and verify share them.
#pragma once

#include <string>

#include "cli/commands/command.h"
#include "codegen/compile.h"

namespace graphc::cli {

struct CompileFlags {
  void declare(Options& flags, const std::string& model_help);

  bool operator==(const CompileFlags&) const = default;

  CompileOptions options;
  bool no_cache = false;
  bool time_passes = false;
};

}  // namespace graphc::cli
