find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(graphc ${sources})
graphc_expose_layer(graphc cli)
graphc_warnings(graphc)
target_link_libraries(graphc PRIVATE
  graphc_codegen graphc_import graphc_runtime CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(graphc graphc_sim)

# Optimizing the option parser would triple its compile time and save microseconds.
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS GRAPHC_VERSION="${PROJECT_VERSION}")

# Each pass frees one graph and allocates another. glibc's malloc scatters the new nodes over the
# old ones' holes, which doubles the time of a 100,000-node compile. Sanitizers need this off.
option(GRAPHC_MIMALLOC "Link the command line with mimalloc" ON)
if(GRAPHC_MIMALLOC)
  find_library(GRAPHC_MIMALLOC_LIBRARY mimalloc REQUIRED)
  target_link_libraries(graphc PRIVATE ${GRAPHC_MIMALLOC_LIBRARY})
endif()
