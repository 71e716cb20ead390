graphc_test(attention
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/*.cpp
  USES graphc_codegen graphc_sim)
# The reference is too slow unoptimized.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/biased_attention.cpp PROPERTIES
  COMPILE_OPTIONS -O2)
