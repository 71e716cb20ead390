#include "runtime/sim/ptx/module.h"

#include <cstring>

#include "runtime/sim/failure.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {
namespace {

void initialize(const Variable& variable, const Scope& globals, Allocation& storage) {
  const int size = byte_size(variable.type);
  uint8_t* next = storage.data();
  for (const Operand& element : variable.initializer) {
    uint64_t bits = literal_bits(element, variable.type);
    if (element.kind == Operand::Kind::kName) {
      const Symbol* symbol = globals.find(&Scope::symbols, element.name);
      if (symbol == nullptr || symbol->space != Space::kGlobal) {
        throw Failure(CUDA_ERROR_INVALID_PTX,
                      "the simulator cannot initialize '{}' with the address of '{}'",
                      variable.name, element.name);
      }
      bits += symbol->address;
    }
    std::memcpy(next, &bits, size);
    next += size;
  }
}

}  // namespace

Module::Module(std::string ptx, int capability, DeviceMemory& memory) : ptx_(std::move(ptx)) {
  const ModuleSyntax syntax = parse_ptx(ptx_);
  if (syntax.target > capability || (syntax.is_specific && syntax.target != capability)) {
    throw Failure(CUDA_ERROR_NO_BINARY_FOR_GPU,
                  "the PTX is for sm_{}{}, and the simulator is sm_{}", syntax.target,
                  syntax.is_specific ? "a" : "", capability);
  }
  Scope globals;
  for (const Variable& variable : syntax.variables) place_variable(variable, memory, globals);
  for (const Function& function : syntax.functions) {
    if (!function.is_kernel) continue;
    try {
      kernels_.push_back(KernelBuilder(syntax, globals).build(function));
    } catch (const Failure& failure) {
      throw Failure(failure.code(), "kernel {}: {}", function.name, failure.what());
    }
    kernels_.back().ptx = ptx_;
  }
}

void Module::place_variable(const Variable& variable, DeviceMemory& memory, Scope& globals) {
  if (variable.space == Space::kShared) {
    globals.symbols[variable.name] = {.space = Space::kShared, .variable = &variable};
    return;
  }
  if ((variable.space != Space::kGlobal && variable.space != Space::kConstant) ||
      variable.bytes == 0) {
    throw Failure(CUDA_ERROR_INVALID_PTX, "the simulator cannot place the variable '{}'",
                  variable.name);
  }
  Allocation& storage = *storage_.emplace_back(memory.allocate_unlisted(variable.bytes));
  globals.symbols[variable.name] = {.space = Space::kGlobal, .address = storage.address()};
  initialize(variable, globals, storage);
  variables_.push_back(storage.region(storage.address(), variable.bytes));
  variables_.back().writable = variable.space == Space::kGlobal;
  variables_.back().name = variable.name;
}

}  // namespace graphc::sim
