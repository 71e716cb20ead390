set(GRAPHC_CUTLASS_INCLUDE "" CACHE PATH "The folder that holds cutlass/ and cute/, for tests")
find_library(GRAPHC_TEST_NVRTC NAMES nvrtc libnvrtc.so.13
  HINTS ${GRAPHC_CUDA_TOOLKIT}/lib64 ${GRAPHC_CUDA_TOOLKIT}/lib REQUIRED)

graphc_test(sim APART
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/*.cpp
  USES graphc_sim ${GRAPHC_TEST_NVRTC} Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(sim_test PRIVATE
  GRAPHC_CUDA_INCLUDE="${GRAPHC_CUDA_INCLUDE}" GRAPHC_CUTLASS_INCLUDE="${GRAPHC_CUTLASS_INCLUDE}")
target_include_directories(sim_test SYSTEM PRIVATE ${GRAPHC_CUDA_INCLUDE}/cccl)
# Tensor maps are passed by value, and GCC remarks on their alignment.
target_compile_options(sim_test PRIVATE -Wno-psabi)
# NVRTC opens its builtins by name. Only an old-style run path also applies to that.
target_link_options(sim_test PRIVATE LINKER:--disable-new-dtags)

if(GRAPHC_CUTLASS_INCLUDE)
  target_sources(sim_test PRIVATE ${CMAKE_CURRENT_LIST_DIR}/cutlass/cutlass_test.cpp
    ${CMAKE_CURRENT_LIST_DIR}/cutlass/warpgroup_test.cpp)
  target_include_directories(sim_test SYSTEM PRIVATE ${GRAPHC_CUTLASS_INCLUDE})
else()
  message(WARNING "GRAPHC_CUTLASS_INCLUDE is not set: the simulator is not checked against CUTLASS")
endif()
