# The runtime library alone. It takes only headers from other packages, so a cross compiler needs
# none that is built for its target.
find_path(GRAPHC_FMT_INCLUDE fmt/format.h REQUIRED)
add_library(fmt::fmt INTERFACE IMPORTED)
target_include_directories(fmt::fmt INTERFACE ${GRAPHC_FMT_INCLUDE})

add_subdirectory(core)
add_subdirectory(runtime)
include(cmake/install_runtime.cmake)
target_link_options(graphc_runtime_shared PRIVATE LINKER:--no-undefined)

# Reading these is most of each file's time.
target_precompile_headers(graphc_core PRIVATE <algorithm> <chrono> <filesystem> <functional> <map>
  <memory> <mutex> <optional> <set> <span> <unordered_map> <variant> <vector> <fmt/format.h>)
target_precompile_headers(graphc_runtime REUSE_FROM graphc_core)

if(GRAPHC_TESTS)
  add_executable(run_once test/support/run_once.cpp)
  target_include_directories(run_once PRIVATE ${PROJECT_BINARY_DIR}/include)
  target_link_libraries(run_once PRIVATE graphc_runtime_shared)
endif()
