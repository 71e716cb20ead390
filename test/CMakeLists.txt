find_package(Catch2 REQUIRED)

add_library(graphc_test_main STATIC support/main.cpp)
graphc_expose_layer(graphc_test_main test)
target_link_libraries(graphc_test_main PUBLIC Catch2::Catch2)
target_compile_options(graphc_test_main PUBLIC -O0)
target_compile_definitions(graphc_test_main PUBLIC
  GRAPHC_TEST_CATCH_MAJOR=${Catch2_VERSION_MAJOR})

# graphc_test(<name> [APART] SOURCES <glob>... USES <library>...) adds build/bin/<name>_test.
# Tests run in the source root. APART compiles each file alone, for suites whose private names clash.
function(graphc_test name)
  cmake_parse_arguments(ARG "APART" "" "SOURCES;USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE graphc_test_main ${ARG_USES})
  if(NOT ARG_APART)
    graphc_compile_in_batches(${name}_test)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

file(GLOB_RECURSE suites CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*/suite.cmake)
foreach(suite ${suites})
  include(${suite})
endforeach()
