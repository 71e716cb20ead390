add_library(runtime_test_host MODULE ${CMAKE_CURRENT_LIST_DIR}/host_kernels.cpp)
graphc_expose_layer(runtime_test_host core)
set_target_properties(runtime_test_host PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

graphc_test(runtime SOURCES ${CMAKE_CURRENT_LIST_DIR}/*_test.cpp
  USES graphc_runtime graphc_runtime_shared)
target_compile_definitions(runtime_test PRIVATE
  GRAPHC_TEST_HOST_LIBRARY="$<TARGET_FILE:runtime_test_host>")
add_dependencies(runtime_test runtime_test_host graphc_sim)
