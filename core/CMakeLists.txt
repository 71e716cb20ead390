find_package(nlohmann_json REQUIRED)
# libzip's own CMake package fails unless its command-line tools are installed too.
find_path(GRAPHC_ZIP_INCLUDE zip.h REQUIRED)
find_library(GRAPHC_ZIP_LIBRARY zip REQUIRED)
find_path(GRAPHC_XXHASH_INCLUDE xxhash.h REQUIRED)

graphc_library(graphc_core LAYER core
  SOURCES artifact/*.cpp plugin/*.cpp size/*.cpp support/*.cpp target/*.cpp tensor/*.cpp
  USES fmt::fmt Threads::Threads)
target_include_directories(graphc_core SYSTEM PRIVATE ${GRAPHC_ZIP_INCLUDE} ${GRAPHC_XXHASH_INCLUDE})
target_link_libraries(graphc_core PRIVATE
  nlohmann_json::nlohmann_json ${GRAPHC_ZIP_LIBRARY} ${CMAKE_DL_LIBS})
