graphc_test(kernels
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/*.cpp ${CMAKE_CURRENT_SOURCE_DIR}/passes/random_graph.cpp
  USES graphc_codegen graphc_runtime)
add_dependencies(kernels_test graphc_sim)
