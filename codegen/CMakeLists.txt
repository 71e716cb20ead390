find_package(nlohmann_json REQUIRED)
find_path(GRAPHC_DTL_INCLUDE dtl/dtl.hpp REQUIRED)

graphc_library(graphc_codegen LAYER codegen
  SOURCES *.cpp */*.cpp cuda/forms/*.cpp
  USES graphc_passes)

# The compiler is one file: it carries the kernel templates inside it.
file(GLOB templates LIST_DIRECTORIES false CONFIGURE_DEPENDS */templates/* */templates/*/*)
list(APPEND templates ${PROJECT_SOURCE_DIR}/core/tensor/half.h ${PROJECT_SOURCE_DIR}/core/target/host_threads.h
  ${PROJECT_SOURCE_DIR}/passes/lower/winograd_points.h ${PROJECT_SOURCE_DIR}/passes/weights/step_plan.h)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_templates.cpp)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${templates}" -DOUTPUT=${embedded} -P ${embed_script}
  DEPENDS ${templates} ${embed_script}
  COMMENT "Embedding kernel templates"
  VERBATIM)
target_sources(graphc_codegen PRIVATE ${embedded})

find_library(GRAPHC_XXHASH_LIBRARY xxhash REQUIRED)
target_include_directories(graphc_codegen SYSTEM PRIVATE
  ${GRAPHC_DTL_INCLUDE} ${GRAPHC_XXHASH_INCLUDE})
target_link_libraries(graphc_codegen PRIVATE
  graphc_import graphc_cuda_headers nlohmann_json::nlohmann_json ${GRAPHC_XXHASH_LIBRARY})
set_source_files_properties(toolchain/nvrtc.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAPHC_CUDA_TOOLKIT="${GRAPHC_CUDA_TOOLKIT}")
# It reads and writes a few lines, and optimizing the JSON library would double its build time.
set_source_files_properties(artifact/recorded_options.cpp PROPERTIES COMPILE_OPTIONS -Og)
graphc_compile_in_batches(graphc_codegen)
