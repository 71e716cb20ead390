// What the caller has given for a session's inputs and outputs, and the copies that their routes
// leave to be made before and after the program.
#pragma once

#include <optional>
#include <vector>

#include "runtime/execute/executor.h"
#include "runtime/execute/interpreter.h"
#include "runtime/session/routes.h"
#include "runtime/session/tensor_view.h"

namespace graphc {

// Needs the context to be current, if device memory is involved.
class Ports {
 public:
  Ports(const Model& model, const Workspace& workspace, Executor& executor);

  // `owner` keeps the memory alive, if it is the session's to keep.
  void set_input(int index, TensorView tensor, Tensor owner = {});
  void clear_inputs();
  void bind_output(int index, const OutputBuffer& buffer);

  // Takes the defaults of the inputs that were never set from the workspace's weights.
  void renew_defaults();
  // Throws InputError for device memory that is not the model's device's.
  void check_reachable(const MemoryRegion& region, std::string_view role,
                       std::string_view name) const;

  // Throws InputError, naming every input that is missing.
  const TensorView& input(size_t index) const;
  // The caller's memory for each port, as Router takes it.
  const std::vector<MemoryRegion>& given() const { return given_; }
  // Throws InputError if an output whose size is known by now has too little room.
  void check_room(const MemoryPlan& plan) const;

  void send_inputs(const MemoryPlan& plan, const Routes& routes);
  // Waits for the device only if an output goes to the host.
  void deliver_outputs(const std::vector<Interpreter::Output>& outputs);
  // Where the latest delivery left them.
  const std::vector<TensorView>& outputs() const { return outputs_; }

 private:
  void check_room(size_t output, int64_t bytes) const;
  bool run_overwrites(const MemoryRegion& region) const;
  MemoryRegion spare_for(size_t port, int64_t bytes, Device device);

  const Model& model_;
  const Workspace& workspace_;
  Executor& executor_;
  std::vector<std::optional<TensorView>> inputs_;
  std::vector<Tensor> owners_;
  std::vector<bool> was_set_;
  std::vector<MemoryRegion> given_;
  std::vector<TensorView> outputs_;
  // For an input that was the session's own output, and for the device's copy of a host result.
  struct Spare {
    Memory memory;
    Device device = Device::kHost;
  };
  std::vector<Spare> spares_;  // by port
};

}  // namespace graphc
