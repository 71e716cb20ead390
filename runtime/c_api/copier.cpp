// Copies between the host and any GPUs, which belong to no model.
#include <cstring>
#include <map>

#include "runtime/c_api/handles.h"

using namespace graphc;
using namespace graphc::c_api;

struct GraphcCopier {
  struct Lane {
    std::shared_ptr<const Gpu> gpu;
    Gpu::Owned<CUstream> stream;
    bool is_busy = false;
  };

  // Opens the GPU when it is first named. Null for the host.
  Lane* lane_holding(int32_t ordinal, const void* data, size_t bytes, const char* name) {
    non_null(data, name);
    if (ordinal == GRAPHC_HOST) return nullptr;
    auto found = lanes.find(ordinal);
    if (found == lanes.end()) {
      Lane opened{Gpu::open(device, ordinal)};
      opened.gpu->in_context([&] { opened.stream = opened.gpu->make_stream(); });
      found = lanes.emplace(ordinal, std::move(opened)).first;
    }
    const Gpu& gpu = *found->second.gpu;
    gpu.in_context([&] {
      if (gpu.holds(address_of(data), static_cast<int64_t>(bytes))) return;
      throw InputError("the argument `{}` is not in the memory of GPU {}", name, ordinal);
    });
    return &found->second;
  }

  DeviceChoice device;
  std::map<int32_t, Lane> lanes;
};

GraphcStatus graphc_copier_create(GraphcDevice device, GraphcCopier** copier) {
  return guard([&] {
    *non_null(copier, "copier") = nullptr;
    *copier = std::make_unique<GraphcCopier>(GraphcCopier{choice_of(device)}).release();
  });
}

void graphc_copier_free(GraphcCopier* copier) {
  delete copier;
}

GraphcStatus graphc_copier_start(GraphcCopier* copier, void* to, int32_t to_gpu, const void* from,
                                 int32_t from_gpu, size_t bytes) {
  return guard([&] {
    non_null(copier, "copier");
    if (below(static_cast<int64_t>(bytes), INT64_MAX, "size") == 0) return;
    GraphcCopier::Lane* target = copier->lane_holding(to_gpu, to, bytes, "to");
    GraphcCopier::Lane* source = copier->lane_holding(from_gpu, from, bytes, "from");
    GraphcCopier::Lane* lane = target != nullptr ? target : source;
    if (lane == nullptr) {
      std::memcpy(to, from, bytes);
      return;
    }
    lane->is_busy = true;
    lane->gpu->in_context([&] {
      const Driver& driver = lane->gpu->driver();
      CUstream stream = lane->stream.get();
      if (source == nullptr) {
        GRAPHC_CUDA(driver, cuMemcpyHtoDAsync, address_of(to), from, bytes, stream);
      } else if (target == nullptr) {
        GRAPHC_CUDA(driver, cuMemcpyDtoHAsync, to, address_of(from), bytes, stream);
      } else if (source == target) {
        GRAPHC_CUDA(driver, cuMemcpyDtoDAsync, address_of(to), address_of(from), bytes, stream);
      } else {
        GRAPHC_CUDA(driver, cuMemcpyPeerAsync, address_of(to), target->gpu->context(),
                    address_of(from), source->gpu->context(), bytes, stream);
      }
    });
  });
}

GraphcStatus graphc_copier_wait(GraphcCopier* copier) {
  GraphcStatus status = guard([&] { non_null(copier, "copier"); });
  if (status != GRAPHC_OK) return status;
  // Even after a failure, since the caller is about to free the memory of the other copies.
  for (auto& entry : copier->lanes) {
    GraphcCopier::Lane& lane = entry.second;
    if (!std::exchange(lane.is_busy, false)) continue;
    const GraphcStatus waited = guard([&] {
      lane.gpu->in_context(
          [&] { GRAPHC_CUDA(lane.gpu->driver(), cuStreamSynchronize, lane.stream.get()); });
    });
    if (waited != GRAPHC_OK) status = waited;
  }
  return status;
}
