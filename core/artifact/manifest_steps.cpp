#include "core/artifact/manifest_steps.h"

namespace graphc::manifest {

std::vector<NestedStep> all_steps(const Steps& steps) {
  std::vector<NestedStep> found;
  const auto add = [&](const Steps& list, int depth) {
    for (const Step& step : list) found.push_back({&step, depth});
  };
  add(steps, 0);
  for (size_t next = 0; next < found.size(); ++next) {
    const auto [step, depth] = found[next];
    if (const auto* branch = std::get_if<If>(&step->action)) {
      add(branch->then_steps, depth + 1);
      add(branch->else_steps, depth + 1);
    }
    if (const auto* loop = std::get_if<While>(&step->action)) add(loop->body, depth + 1);
    if (const auto* loop = std::get_if<For>(&step->action)) add(loop->body, depth + 1);
  }
  return found;
}

std::vector<int> buffers_of(const Step& step) {
  if (const auto* launch = std::get_if<Launch>(&step.action)) return launch->buffers;
  if (const auto* call = std::get_if<Call>(&step.action)) return call->buffers;
  if (const auto* copy = std::get_if<Copy>(&step.action)) return {copy->from, copy->to};
  if (const auto* read = std::get_if<ReadSize>(&step.action)) return {read->buffer};
  std::vector<int> buffers;
  if (const auto* call = std::get_if<PluginCall>(&step.action)) {
    for (const auto* tensors : {&call->inputs, &call->outputs}) {
      for (const PluginTensor& tensor : *tensors) buffers.push_back(tensor.buffer);
    }
  }
  return buffers;
}

}  // namespace graphc::manifest
