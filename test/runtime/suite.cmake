add_library(runtime_test_host MODULE ${CMAKE_CURRENT_LIST_DIR}/host_kernels.cpp)
graphc_expose_layer(runtime_test_host core)

set(rooms c_api digest execute model session)
list(TRANSFORM rooms REPLACE .+ ${CMAKE_CURRENT_LIST_DIR}/\\0/*_test.cpp)
graphc_test(runtime APART SOURCES ${rooms}
  USES graphc_runtime graphc_runtime_shared)
add_dependencies(runtime_test runtime_test_host graphc_sim)

# The simulator as build/lib/driver-only/libcuda.so.1, with nothing but a driver's functions.
add_library(driver_only SHARED
  "$<FILTER:$<TARGET_OBJECTS:graphc_sim>,EXCLUDE,/persona[.]cpp>"
  ${CMAKE_CURRENT_LIST_DIR}/cuda/driver_only.cpp)
graphc_expose_layer(driver_only core)
graphc_expose_layer(driver_only runtime)
target_link_libraries(driver_only PRIVATE graphc_cuda_headers fmt::fmt Threads::Threads)
target_link_options(driver_only PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/cuda/driver_only.map,-Bsymbolic,-z,nodelete)
set_target_properties(driver_only PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/driver-only)
add_dependencies(runtime_test driver_only)

# The same suite on the code for a real driver, and for the oldest one.
add_test(NAME runtime_on_oldest_driver COMMAND runtime_test "~[simulator]~[fault]~[.]"
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(runtime_on_oldest_driver PROPERTIES ENVIRONMENT
  "GRAPHC_TEST_DEVICE=cuda;GRAPHC_SIM_DRIVER=12.2;LD_LIBRARY_PATH=$<TARGET_FILE_DIR:driver_only>")

# NVIDIA's small wheels lack this header. The tests of tuning that need it are then skipped.
if(EXISTS ${GRAPHC_CUDA_INCLUDE}/cublasLt.h)
  add_library(fake_cublaslt MODULE ${CMAKE_CURRENT_LIST_DIR}/cuda/fake_cublaslt.cpp)
  target_link_libraries(fake_cublaslt PRIVATE graphc_sim)
  target_compile_options(fake_cublaslt PRIVATE -O0)
endif()
