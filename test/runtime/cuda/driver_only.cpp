// Makes the simulator into a libcuda.so.1 that graphc takes for a GPU's, so that the code for real
// drivers runs without one. It takes a cubin by a driver's rules, and runs the PTX that lies beside
// it in the artifact.
#include <elf.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "runtime/sim/driver/persona.h"

namespace graphc::sim::persona {
namespace {

namespace fs = std::filesystem;

constexpr Elf64_Half kCudaMachine = 190;

fs::path file_mapped_at(const void* address) {
  const std::string start = fmt::format("{:x}-", reinterpret_cast<uintptr_t>(address));
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    if (line.starts_with(start) && line.find('/') != line.npos) return line.substr(line.find('/'));
  }
  throw Failure(CUDA_ERROR_NOT_SUPPORTED, "this driver takes a cubin only as a mapped file");
}

int capability_of(const Elf64_Ehdr& header) {
  constexpr int kFirstWithFlagsAhead = 8;
  return static_cast<int>(header.e_flags >>
                          (header.e_ident[EI_ABIVERSION] >= kFirstWithFlagsAhead ? 8 : 0)) &
         0xff;
}

}  // namespace

const char* device_name() {
  return "graphc rehearsal";
}

// So that the tests which need a large GPU say so, and do not take the host's memory.
uint64_t memory_bytes() {
  return uint64_t{4} << 30;
}

std::string ptx_of_binary(const void* image, const Device& device) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_machine != kCudaMachine) throw Failure(CUDA_ERROR_INVALID_IMAGE, "it is no cubin");
  const int built = capability_of(header);
  const int own = device.architecture.capability;
  if (built / 10 != own / 10 || built > own) {
    throw Failure(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is for sm_{}", built);
  }

  // NAME.sm_90a.cubin has NAME.sm_90a.ptx, and the others share NAME.ptx.
  fs::path path = file_mapped_at(image).replace_extension("ptx");
  if (!exists(path)) path.replace_extension().replace_extension("ptx");
  std::ostringstream ptx;
  ptx << std::ifstream(path).rdbuf();
  const std::optional<CudaRelease> compiler = CudaRelease::of_ptx(ptx.view());
  if (!compiler || !device.release.loads_cubins_of(*compiler)) {
    throw Failure(CUDA_ERROR_INVALID_IMAGE,
                  "the cubin is of a later CUDA, or has no PTX beside it");
  }
  return ptx.str();
}

// Not a measurement: it only lets the code that reads times run.
float elapsed_milliseconds() {
  return 1;
}

}  // namespace graphc::sim::persona
