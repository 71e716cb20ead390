// Replays inputs that have broken a parser, or easily could: test/fuzz/findings/TARGET/NAME.
#include <filesystem>

#include "core/support/files.h"
#include "test/fuzz/targets.h"
#include "test/support/catch.h"

namespace graphc::test {

TEST_CASE("hostile input is accepted or refused, and breaks nothing") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator("test/fuzz/findings")) {
    if (!entry.is_regular_file()) continue;
    INFO(entry.path());
    const std::string target = entry.path().parent_path().filename();
    CHECK_NOTHROW(run_fuzz_target(target, map_file(entry.path()).text()));
  }
}

}  // namespace graphc::test
