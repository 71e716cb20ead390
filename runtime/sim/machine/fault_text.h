// How messages name a thread, an instruction and an access. Blocks and threads are given by number.
#pragma once

#include <string>

#include "runtime/sim/failure.h"
#include "runtime/sim/machine/launch.h"

namespace graphc::sim {

std::string describe_thread(const Launch& launch, uint64_t block, int thread);
std::string describe_line(const Kernel& kernel, int line);
// `region` may be null.
std::string describe_access(Use use, uint64_t address, uint32_t size, const Region* region);

Failure fault_at(const Launch& launch, uint64_t block, int thread, int line, CUresult code,
                 std::string_view text);

}  // namespace graphc::sim
