# Preloaded into Triton, so that it takes the simulator's devices for GPUs.
add_library(simulated_cuda_runtime MODULE ${CMAKE_CURRENT_LIST_DIR}/cuda_runtime.cpp)
target_link_libraries(simulated_cuda_runtime PRIVATE driver_only graphc_cuda_headers)
