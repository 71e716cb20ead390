// The functions that Triton calls. It finalizes even what has failed to initialize.
#include <malloc.h>

#include "runtime/triton/errors.h"
#include "runtime/triton/instance.h"

using namespace graphc::triton;

namespace {

template <typename State, typename Handle>
State* state_of(Status (*get)(Handle*, void**), Handle* handle) {
  void* state = nullptr;
  require(get(handle, &state));
  return static_cast<State*>(state);
}

template <typename State, typename Handle>
void hand_over(Status (*set)(Handle*, void*), Handle* handle, std::unique_ptr<State> state) {
  require(set(handle, state.get()));
  std::ignore = state.release();
}

std::optional<int32_t> gpu_of(TRITONBACKEND_ModelInstance* instance) {
  InstanceKind kind{};
  int32_t gpu = 0;
  require(TRITONBACKEND_ModelInstanceKind(instance, &kind));
  require(TRITONBACKEND_ModelInstanceDeviceId(instance, &gpu));
  return kind == InstanceKind::kCpu ? std::nullopt : std::optional(gpu);
}

}  // namespace

extern "C" {

Status TRITONBACKEND_Initialize(TRITONBACKEND_Backend* backend) {
  return guard([&] {
    uint32_t major = 0;
    uint32_t minor = 0;
    require(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != kApiMajor || minor < kApiMinor) {
      throw ServingError(ErrorCode::kUnsupported,
                         "this server has version {}.{} of the backend API, and graphc {} needs "
                         "{}.{} or a later {}.x",
                         major, minor, graphc_version(), kApiMajor, kApiMinor, kApiMajor);
    }
    hand_over(TRITONBACKEND_BackendSetState, backend, std::make_unique<MetricFamilies>());
  });
}

Status TRITONBACKEND_Finalize(TRITONBACKEND_Backend* backend) {
  return guard([&] { delete state_of<MetricFamilies>(TRITONBACKEND_BackendState, backend); });
}

Status TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model* model) {
  return guard(
      [&] { hand_over(TRITONBACKEND_ModelSetState, model, std::make_unique<ServedModel>(model)); });
}

Status TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model* model) {
  return guard([&] {
    delete state_of<ServedModel>(TRITONBACKEND_ModelState, model);
#ifdef __GLIBC__
    // The next version has new threads, which would not reuse the heaps of this one's.
    malloc_trim(0);
#endif
  });
}

Status TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance* instance) {
  return guard([&] {
    TRITONBACKEND_Model* model = nullptr;
    TRITONBACKEND_Backend* backend = nullptr;
    require(TRITONBACKEND_ModelInstanceModel(instance, &model));
    require(TRITONBACKEND_ModelBackend(model, &backend));
    ServedModel& served = *state_of<ServedModel>(TRITONBACKEND_ModelState, model);
    const MetricFamilies& families = *state_of<MetricFamilies>(TRITONBACKEND_BackendState, backend);
    hand_over(
        TRITONBACKEND_ModelInstanceSetState, instance,
        std::make_unique<Instance>(instance, served, served.place(gpu_of(instance)), families));
  });
}

Status TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance* instance) {
  return guard([&] { delete state_of<Instance>(TRITONBACKEND_ModelInstanceState, instance); });
}

Status TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance* instance,
                                          TRITONBACKEND_Request** requests, uint32_t count) {
  return guard([&] {
    state_of<Instance>(TRITONBACKEND_ModelInstanceState, instance)->execute({requests, count});
  });
}

}  // extern "C"
