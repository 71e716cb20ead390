add_library(runtime_test_host MODULE ${CMAKE_CURRENT_LIST_DIR}/host_kernels.cpp)
graphc_expose_layer(runtime_test_host core)

graphc_test(runtime SOURCES ${CMAKE_CURRENT_LIST_DIR}/*_test.cpp
  USES graphc_runtime graphc_runtime_shared)
add_dependencies(runtime_test runtime_test_host graphc_sim)

# NVIDIA's small wheels lack this header. The tests of tuning that need it are then skipped.
if(EXISTS ${GRAPHC_CUDA_INCLUDE}/cublasLt.h)
  add_library(fake_cublaslt MODULE ${CMAKE_CURRENT_LIST_DIR}/fake_cublaslt.cpp)
  target_link_libraries(fake_cublaslt PRIVATE graphc_sim)
  target_compile_options(fake_cublaslt PRIVATE -O0)
endif()
