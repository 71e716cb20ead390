// A loaded PTX module. Every kernel is decoded at once, so what cannot run is refused at load.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/sim/machine/device_memory.h"
#include "runtime/sim/machine/kernel.h"

namespace graphc::sim {

struct Scope;
struct Variable;

class Module {
 public:
  // `capability` is the device's, as in core/target/target.h.
  Module(std::string ptx, int capability, DeviceMemory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const std::vector<Kernel>& kernels() const { return kernels_; }
  // Its .global and .const variables, which its kernels may always touch.
  const std::vector<Region>& variables() const { return variables_; }

 private:
  void place_variable(const Variable& variable, DeviceMemory& memory, Scope& globals);

  std::string ptx_;
  std::vector<std::unique_ptr<Allocation>> storage_;
  std::vector<Region> variables_;
  std::vector<Kernel> kernels_;
};

}  // namespace graphc::sim
