find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(nlohmann_json REQUIRED)

graphc_library(graphc_import LAYER ir
  SOURCES *.cpp onnx/*.cpp onnx/*/*.cpp fx/*.cpp fx/*/*.cpp
  USES graphc_ir)
target_link_libraries(graphc_import
  PRIVATE onnx_proto protobuf::libprotobuf nlohmann_json::nlohmann_json)

# The lowerings only call the builder, so optimizing them costs build time and gains nothing.
file(GLOB lowerings CONFIGURE_DEPENDS fx/aten/*.cpp fx/complex/*.cpp onnx/ops/*.cpp onnx/microsoft/*.cpp)
set_source_files_properties(${lowerings} PROPERTIES COMPILE_OPTIONS -Og)
graphc_compile_in_batches(graphc_import)
