// Runs another program, with no shell in between.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace graphc {

struct ProcessResult {
  bool succeeded = false;
  std::string output;  // stdout and stderr together, or why the program did not start
};

// The first word of `command` is looked up in PATH.
ProcessResult run_process(const std::vector<std::string>& command,
                          const std::filesystem::path& working_folder);

}  // namespace graphc
