graphc_library(graphc_ir LAYER ir SOURCES *.cpp eval/*.cpp ops/*.cpp USES graphc_core)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/import/CMakeLists.txt)
  add_subdirectory(import)
endif()
