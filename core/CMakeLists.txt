find_package(nlohmann_json REQUIRED)
find_path(GRAPHC_XXHASH_INCLUDE xxhash.h REQUIRED)

graphc_library(graphc_core LAYER core
  SOURCES artifact/*.cpp plugin/*.cpp size/*.cpp support/*.cpp target/*.cpp tensor/*.cpp
  USES fmt::fmt Threads::Threads)
target_include_directories(graphc_core SYSTEM PRIVATE ${GRAPHC_XXHASH_INCLUDE})
target_link_libraries(graphc_core PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

if(GRAPHC_RUNTIME_ONLY)
  # The C API opens no archive.
  set_source_files_properties(support/zip.cpp PROPERTIES HEADER_FILE_ONLY ON)
  return()
endif()
# libzip's own CMake package fails unless its command-line tools are installed too.
find_path(GRAPHC_ZIP_INCLUDE zip.h REQUIRED)
find_library(GRAPHC_ZIP_LIBRARY zip REQUIRED)
target_include_directories(graphc_core SYSTEM PRIVATE ${GRAPHC_ZIP_INCLUDE})
target_link_libraries(graphc_core PRIVATE ${GRAPHC_ZIP_LIBRARY})
