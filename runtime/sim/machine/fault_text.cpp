#include "runtime/sim/machine/fault_text.h"

namespace graphc::sim {

std::string describe_thread(const Launch& launch, uint64_t block, int thread) {
  const Dim3 outer = coordinates(block, launch.grid);
  const Dim3 inner = coordinates(thread, launch.block);
  return fmt::format("block ({}, {}, {}), thread ({}, {}, {})", outer[0], outer[1], outer[2],
                     inner[0], inner[1], inner[2]);
}

// With runs of blanks made single spaces.
std::string describe_line(const Kernel& kernel, int line) {
  std::string_view text = kernel.ptx;
  for (int i = 1; i < line; ++i) text.remove_prefix(text.find('\n') + 1);
  std::string quoted = fmt::format("PTX line {}: ", line);
  for (const char c : text.substr(0, text.find('\n'))) {
    if (c != ' ' && c != '\t') {
      quoted += c;
    } else if (quoted.back() != ' ') {
      quoted += ' ';
    }
  }
  return quoted;
}

std::string describe_access(Use use, uint64_t address, uint32_t size, const Region* region) {
  const char* verb = use == Use::kRead ? "read" : (use == Use::kWrite ? "write" : "update");
  if (region == nullptr) return fmt::format("{} of {} bytes at {:#x}", verb, size, address);
  return fmt::format("{} of {} bytes at offset {} of {}", verb, size,
                     static_cast<int64_t>(address - region->address), region->describe());
}

Failure fault_at(const Launch& launch, uint64_t block, int thread, int line, CUresult code,
                 std::string_view text) {
  return Failure(code, "kernel {}, {}: {} ({})", launch.kernel->name,
                 describe_thread(launch, block, thread), text, describe_line(*launch.kernel, line));
}

}  // namespace graphc::sim
