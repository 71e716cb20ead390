// The host's counterparts of kernels.ptx, and a plugin with one operator.
#include <cstdint>

#include "core/plugin/plugin.h"

extern "C" void add(void* const* buffers, const int64_t* sizes, int* /*fault*/) {
  const auto* in = static_cast<const int32_t*>(buffers[0]);
  auto* out = static_cast<int32_t*>(buffers[1]);
  for (int64_t i = 0; i < sizes[0]; ++i) out[i] = in[i] + static_cast<int32_t>(sizes[1]);
}

extern "C" void refuse_negative(void* const* buffers, const int64_t* sizes, int* fault) {
  add(buffers, sizes, fault);
  for (int64_t i = 0; i < sizes[0]; ++i) {
    if (static_cast<const int32_t*>(buffers[0])[i] < 0) *fault = 1;
  }
}

namespace {

const char* infer_reverse(const GraphcPluginInference* inference) {
  inference->set_output(inference, 0, inference->inputs);
  return nullptr;
}

const char* reverse(const GraphcPluginCall* call) {
  const int64_t count = call->inputs[0].shape[0];
  const auto* in = static_cast<const int32_t*>(call->inputs[0].data);
  auto* out = static_cast<int32_t*>(call->outputs[0].data);
  for (int64_t i = 0; i < count; ++i) out[i] = in[count - 1 - i];
  return nullptr;
}

}  // namespace

const GraphcPlugin* graphc_plugin() {
  static const GraphcPluginOperator kReverse = {"Reverse", GRAPHC_PLUGIN_HOST, infer_reverse,
                                                reverse};
  static const GraphcPlugin kPlugin = {GRAPHC_PLUGIN_VERSION, 1, &kReverse};
  return &kPlugin;
}
