include(CheckCXXSourceRuns)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
file(GLOB target_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/target/*.cpp)
file(GLOB decoder_sources CONFIGURE_DEPENDS ptx/*.cpp)
file(GLOB interpreter_sources CONFIGURE_DEPENDS instructions/*.cpp machine/*.cpp)

# The driver's files come first, so that the linker keeps their portable copies of inline functions.
add_library(graphc_sim SHARED ${driver_sources} ${target_sources} ${decoder_sources}
  ${interpreter_sources} ${PROJECT_SOURCE_DIR}/core/support/error.cpp
  ${PROJECT_SOURCE_DIR}/core/support/cpu_quota.cpp ${PROJECT_SOURCE_DIR}/core/support/parallel.cpp)
graphc_expose_layer(graphc_sim core)
graphc_expose_layer(graphc_sim runtime)
graphc_warnings(graphc_sim)
target_link_libraries(graphc_sim PUBLIC graphc_cuda_headers PRIVATE fmt::fmt Threads::Threads)
# -Bsymbolic keeps its own calls away from a real driver in the same process. nodelete lets the
# device's state outlive a dlclose.
target_link_options(graphc_sim PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-Bsymbolic,-z,nodelete)
set_target_properties(graphc_sim PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Unoptimized, the simulator could run no real model, so the build type does not apply.
target_compile_options(graphc_sim PRIVATE -O2 -fno-semantic-interposition)
set(interpreter_options
  -O3 -fno-strict-aliasing -fno-math-errno -fno-trapping-math -ffp-contract=off -Wno-psabi)

if(NOT CMAKE_CROSSCOMPILING)
  check_cxx_source_runs([[
    int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }
  ]] GRAPHC_HOST_HAS_AVX2)
endif()
option(GRAPHC_SIM_AVX2 "Build the simulator for x86-64-v3 processors" ${GRAPHC_HOST_HAS_AVX2})
if(GRAPHC_SIM_AVX2)
  list(APPEND interpreter_options -march=x86-64-v3)
  set_property(SOURCE driver/context_api.cpp PROPERTY COMPILE_DEFINITIONS
    [[GRAPHC_SIM_EXTENSIONS="avx2","fma","bmi2"]] [[GRAPHC_SIM_OPTION="GRAPHC_SIM_AVX2"]])
endif()

set_source_files_properties(${interpreter_sources} PROPERTIES COMPILE_OPTIONS "${interpreter_options}")
set_property(SOURCE instructions/tensor_core.cpp instructions/warpgroup_product.cpp
  APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast)
