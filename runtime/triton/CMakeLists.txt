# The backend for Triton Inference Server. It sees no header of core/, so it can use the C API alone.
find_package(nlohmann_json REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(graphc_triton MODULE ${sources})
graphc_expose_layer(graphc_triton runtime)
graphc_warnings(graphc_triton)
target_link_libraries(graphc_triton PRIVATE
  graphc_runtime_shared fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_link_options(graphc_triton PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# lib/triton is a folder for the server's --backend-directory.
set_target_properties(graphc_triton PROPERTIES
  OUTPUT_NAME triton_graphc
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/triton/graphc
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../.."
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
