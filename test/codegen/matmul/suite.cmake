graphc_test(matmul
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/*.cpp
  USES graphc_codegen graphc_runtime graphc_sim)
# The reference products are too slow unoptimized.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/dense_problem.cpp PROPERTIES
  COMPILE_OPTIONS -O2)
