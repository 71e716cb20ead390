#define CATCH_CONFIG_RUNNER
#include <cstdlib>

#include "test/support/catch.h"

int main(int argc, char** argv) {
  setenv("GRAPHC_SIM_STRICT", "1", 0);
  return Catch::Session().run(argc, argv);
}
