// libFuzzer's entry point. $GRAPHC_FUZZ_TARGET names the parser.
#include <cstdint>
#include <cstdlib>

#include "test/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const target = std::getenv("GRAPHC_FUZZ_TARGET");
  graphc::test::run_fuzz_target(target != nullptr ? target : "",
                                {reinterpret_cast<const char*>(data), size});
  return 0;
}
