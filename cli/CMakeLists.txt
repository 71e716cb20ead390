find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_executable(graphc ${sources})
graphc_expose_layer(graphc cli)
graphc_warnings(graphc)
target_link_libraries(graphc PRIVATE
  graphc_codegen graphc_import graphc_runtime CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(graphc graphc_sim)

# The page of `inspect --html` travels inside the binary.
file(GLOB page_files CONFIGURE_DEPENDS report/page/*)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_page.cpp)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/report/page/page.html
    -DOUTPUT=${embedded} -P ${embed_script}
  DEPENDS ${page_files} ${embed_script}
  COMMENT "Embedding the report's page"
  VERBATIM)
target_sources(graphc PRIVATE ${embedded})

# These only make calls and print, so optimizing them costs build time and gains nothing.
file(GLOB printers CONFIGURE_DEPENDS commands/*.cpp render/*.cpp report/*.cpp)
set_source_files_properties(${printers} PROPERTIES COMPILE_OPTIONS -Og)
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
  set_property(SOURCE main.cpp APPEND PROPERTY COMPILE_DEFINITIONS GRAPHC_MIMALLOC)
endif()
graphc_compile_in_batches(graphc)
