# graphc needs only the toolkit's headers to build: NVRTC and the driver are loaded at run time.
# GRAPHC_CUDA_ROOT may also be the folder that NVIDIA's wheels unpack to.
find_path(GRAPHC_CUDA_INCLUDE nvrtc.h
  HINTS ${GRAPHC_CUDA_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda
  PATH_SUFFIXES include nvidia/cu13/include
  REQUIRED)
cmake_path(GET GRAPHC_CUDA_INCLUDE PARENT_PATH GRAPHC_CUDA_TOOLKIT)
if(SKBUILD)
  # pip's build folder is temporary, so graphc must not look for NVRTC there later.
  set(GRAPHC_CUDA_TOOLKIT /usr/local/cuda)
endif()

add_library(graphc_cuda_headers INTERFACE)
target_include_directories(graphc_cuda_headers SYSTEM INTERFACE ${GRAPHC_CUDA_INCLUDE})
