# Each top-level folder is a layer. A target sees only its own folder's headers and those of the
# layers that it links, so an include that breaks the layering does not compile.

function(graphc_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  # GCC 12 reports overlaps and overflows that are not there inside std::string and std::vector.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(GRAPHC_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Lets `target` and its users write #include "<layer>/...".
function(graphc_expose_layer target layer)
  set(root ${PROJECT_BINARY_DIR}/layers/${layer})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${root}/${layer} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# graphc_library(<target> LAYER <folder> SOURCES <glob>... [USES <public dependency>...])
function(graphc_library target)
  cmake_parse_arguments(ARG "" "LAYER" "SOURCES;USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(${target} STATIC ${sources})
  graphc_expose_layer(${target} ${ARG_LAYER})
  graphc_warnings(${target})
  target_link_libraries(${target} PUBLIC ${ARG_USES})
endfunction()
