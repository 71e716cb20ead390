graphc_library(graphc_ir LAYER ir
  SOURCES *.cpp builder/*.cpp eval/*.cpp ops/*.cpp text/*.cpp
  USES graphc_core)
# These loops fold whole weights, and GCC vectorizes them only at -O3.
set_source_files_properties(eval/codes.cpp eval/contraction.cpp eval/elementwise.cpp eval/lanes.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
graphc_compile_in_batches(graphc_ir)

add_subdirectory(import)
