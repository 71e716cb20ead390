#include "runtime/session/session.h"

#include <algorithm>
#include <cstring>

#include "runtime/c_api/handles.h"
#include "runtime/model/memory_account.h"

using namespace graphc;
using namespace graphc::c_api;

struct GraphcSession {
  GraphcSession(std::shared_ptr<const Model> model, std::shared_ptr<MemoryAccount> charged)
      : account(std::move(charged)),
        session(std::move(model)),
        states(session.model().manifest().states.size()) {}

  std::shared_ptr<MemoryAccount> account;
  // Showing a state that has a capacity copies it, but changes nothing that a caller can see.
  mutable Session session;
  mutable std::vector<TensorView> states;  // hold the shapes that are handed out
};

namespace {

// What a call through it allocates is charged to the session.
class Charged {
 public:
  explicit Charged(const GraphcSession* handle)
      : session_(non_null(handle, "session")->session), scope_(*handle->account) {}
  Session* operator->() const { return &session_; }

 private:
  Session& session_;
  MemoryAccount::Scope scope_;
};

GraphcTensor tensor_of(const TensorView& view) {
  return {static_cast<GraphcDType>(view.dtype), static_cast<int32_t>(view.shape.size()),
          view.shape.data(), to_pointer(view.address),
          view.device == Device::kHost ? GRAPHC_MEMORY_HOST : GRAPHC_MEMORY_DEVICE};
}

OutputBuffer buffer_of(GraphcMemory memory, void* data, size_t bytes) {
  return {device_of(memory), address_of(data),
          below(static_cast<int64_t>(bytes), INT64_MAX, "size")};
}

}  // namespace

GraphcStatus graphc_session_create(const GraphcModel* model, GraphcSession** session) {
  return guard([&] {
    *non_null(session, "session") = nullptr;
    const auto account = std::make_shared<MemoryAccount>();
    const MemoryAccount::Scope scope(*account);
    *session = std::make_unique<GraphcSession>(non_null(model, "model")->model, account).release();
  });
}

void graphc_session_free(GraphcSession* session) {
  delete session;
}

GraphcStatus graphc_session_set_threads(GraphcSession* session, int32_t threads) {
  return guard([&] { Charged(session)->set_threads(threads); });
}

GraphcStatus graphc_session_set_memory_limit(GraphcSession* session, int64_t bytes) {
  return guard([&] {
    if (bytes < 0) throw InputError("the limit cannot be negative");
    non_null(session, "session")->account->set_limit(bytes);
  });
}

GraphcStatus graphc_session_memory(const GraphcSession* session, GraphcMemory memory,
                                   int64_t* bytes) {
  return guard([&] {
    *non_null(bytes, "bytes") = non_null(session, "session")->account->held(device_of(memory));
  });
}

GraphcStatus graphc_session_set_input(GraphcSession* session, const char* name,
                                      const GraphcTensor* tensor) {
  return guard([&] {
    Charged(session)->set_input(non_null(name, "name"), view_of(*non_null(tensor, "tensor")));
  });
}

GraphcStatus graphc_session_clear_inputs(GraphcSession* session) {
  return guard([&] { Charged(session)->clear_inputs(); });
}

GraphcStatus graphc_session_bind_output(GraphcSession* session, int32_t index, GraphcMemory memory,
                                        void* data, size_t bytes) {
  return guard([&] { Charged(session)->bind_output(index, buffer_of(memory, data, bytes)); });
}

GraphcStatus graphc_session_output_shape(GraphcSession* session, int32_t index, int64_t* shape) {
  return guard([&] {
    const std::vector<int64_t> predicted = Charged(session)->predict_shape(index);
    if (!predicted.empty()) std::ranges::copy(predicted, non_null(shape, "shape"));
  });
}

GraphcStatus graphc_session_run(GraphcSession* session) {
  return guard([&] { Charged(session)->run(); });
}

GraphcStatus graphc_session_run_on_stream(GraphcSession* session, void* stream) {
  return guard([&] { Charged(session)->run_on(static_cast<CUstream>(stream)); });
}

GraphcStatus graphc_session_follow_stream(GraphcSession* session, void* stream) {
  return guard([&] { Charged(session)->follow(static_cast<CUstream>(stream)); });
}

GraphcStatus graphc_session_wait(GraphcSession* session) {
  return guard([&] { Charged(session)->wait(); });
}

GraphcStatus graphc_session_output(const GraphcSession* session, int32_t index,
                                   GraphcTensor* tensor) {
  return guard([&] { *non_null(tensor, "tensor") = tensor_of(Charged(session)->output(index)); });
}

GraphcStatus graphc_session_state(const GraphcSession* session, const char* name,
                                  GraphcTensor* tensor) {
  return guard([&] {
    const TensorView view = Charged(session)->state(non_null(name, "name"));
    TensorView& kept = session->states[session->session.model().state_index(name)];
    kept = view;  // in the same memory, so the shape that an earlier call gave stays valid
    *non_null(tensor, "tensor") = tensor_of(kept);
  });
}

GraphcStatus graphc_session_state_shape(const GraphcSession* session, const char* name,
                                        int64_t* shape) {
  return guard([&] {
    const std::vector<int64_t>& sizes = Charged(session)->state_shape(non_null(name, "name"));
    if (!sizes.empty()) std::ranges::copy(sizes, non_null(shape, "shape"));
  });
}

GraphcStatus graphc_session_set_state(GraphcSession* session, const char* name,
                                      const GraphcTensor* tensor) {
  return guard([&] {
    Charged(session)->set_state(non_null(name, "name"), view_of(*non_null(tensor, "tensor")));
  });
}

GraphcStatus graphc_session_reset_states(GraphcSession* session) {
  return guard([&] { Charged(session)->reset_states(); });
}

GraphcStatus graphc_session_truncate_states(GraphcSession* session, const char* name,
                                            int64_t length) {
  return guard([&] {
    Charged(session)->truncate_states(
        length, name != nullptr ? std::optional<std::string_view>(name) : std::nullopt);
  });
}

GraphcStatus graphc_session_reorder_states(GraphcSession* session, const int64_t* rows,
                                           size_t count, int32_t axis) {
  return guard([&] {
    if (count > 0) non_null(rows, "rows");
    if (axis != GRAPHC_BATCH_AXIS) below(axis, INT32_MAX, "axis");
    Charged(session)->reorder_states(
        {rows, count}, axis != GRAPHC_BATCH_AXIS ? std::optional(axis) : std::nullopt);
  });
}

GraphcStatus graphc_session_copy(GraphcSession* session, const GraphcTensor* tensor,
                                 GraphcMemory memory, void* data, size_t bytes) {
  return guard([&] {
    if (bytes > 0) non_null(data, "data");
    Charged(session)->copy(view_of(*non_null(tensor, "tensor")), buffer_of(memory, data, bytes));
  });
}

GraphcStatus graphc_session_stats(const GraphcSession* session, GraphcRunStats* stats,
                                  size_t size) {
  return guard([&] {
    const RunStats& run = Charged(session)->stats();
    const GraphcRunStats all = {run.kernel_launches,      run.graph_launches,
                                run.graph_captures,       run.synchronizations,
                                run.allocations,          run.host_to_device_bytes,
                                run.device_to_host_bytes, run.device_to_device_bytes,
                                run.host_to_host_bytes};
    std::memset(non_null(stats, "stats"), 0, size);
    std::memcpy(stats, &all, std::min(size, sizeof(all)));
  });
}
