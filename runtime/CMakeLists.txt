graphc_library(graphc_runtime LAYER runtime
  SOURCES cuda/*.cpp digest/*.cpp execute/*.cpp model/*.cpp session/*.cpp
  USES graphc_core graphc_cuda_headers)
target_include_directories(graphc_runtime SYSTEM PRIVATE ${GRAPHC_XXHASH_INCLUDE})
graphc_compile_in_batches(graphc_runtime)

# What applications link: libgraphc_runtime.so, which exports the C API and nothing else.
add_library(graphc_runtime_shared SHARED
  c_api/copier.cpp c_api/digests.cpp c_api/dlpack.cpp c_api/graphc.cpp c_api/session.cpp)
find_path(GRAPHC_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
target_include_directories(graphc_runtime_shared SYSTEM PRIVATE ${GRAPHC_DLPACK_INCLUDE})
graphc_expose_layer(graphc_runtime_shared runtime)
graphc_warnings(graphc_runtime_shared)
target_link_libraries(graphc_runtime_shared PRIVATE graphc_runtime)
target_compile_definitions(graphc_runtime_shared PRIVATE GRAPHC_VERSION="${PROJECT_VERSION}")
target_link_options(graphc_runtime_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map
  LINKER:--as-needed LINKER:--gc-sections)
set_target_properties(graphc_runtime_shared PROPERTIES
  OUTPUT_NAME graphc_runtime
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)
