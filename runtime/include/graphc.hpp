// The C API for C++17 and later: handles that free themselves, and failures as exceptions.
// graphc.h says what each call does.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "graphc.h"

namespace graphc {
// Keeps these apart from the library's own classes, should both be linked into one program.
inline namespace api {

class Failure : public std::runtime_error {
 public:
  explicit Failure(GraphcStatus status) : runtime_error(graphc_last_error()), status_(status) {}
  GraphcStatus status() const { return status_; }

 private:
  GraphcStatus status_;
};

inline void check(GraphcStatus status) {
  if (status != GRAPHC_OK) throw Failure(status);
}

class Model {
 public:
  explicit Model(const std::string& folder, GraphcDevice device = GRAPHC_DEVICE_CUDA,
                 int32_t ordinal = 0) {
    GraphcModel* model = nullptr;
    check(graphc_model_load(folder.c_str(), device, ordinal, &model));
    handle_.reset(model);
  }

  GraphcModel* handle() const { return handle_.get(); }
  std::string device() const { return graphc_model_device(handle()); }

  std::vector<GraphcTensorInfo> describe(GraphcRole role) const {
    std::vector<GraphcTensorInfo> list(static_cast<size_t>(graphc_model_count(handle(), role)));
    int32_t index = 0;
    for (GraphcTensorInfo& info : list)
      check(graphc_model_describe(handle(), role, index++, &info));
    return list;
  }

  GraphcRange axis_range(GraphcRole role, int32_t index, int32_t axis) const {
    GraphcRange range{};
    check(graphc_model_axis_range(handle(), role, index, axis, &range));
    return range;
  }
  GraphcRange batch_range() const {
    GraphcRange range{};
    check(graphc_model_batch_range(handle(), &range));
    return range;
  }

  void replace_weights(const std::string& folder) {
    check(graphc_model_replace_weights(handle(), folder.c_str()));
  }

 private:
  std::unique_ptr<GraphcModel, decltype(&graphc_model_free)> handle_{nullptr, graphc_model_free};
};

class Buffer {
 public:
  Buffer(const Model& model, GraphcMemory memory, size_t bytes) : memory_(memory), bytes_(bytes) {
    GraphcBuffer* buffer = nullptr;
    check(graphc_buffer_create(model.handle(), memory, bytes, &buffer));
    handle_.reset(buffer);
  }

  void* data() const { return graphc_buffer_data(handle_.get()); }
  GraphcMemory memory() const { return memory_; }
  size_t bytes() const { return bytes_; }

 private:
  std::unique_ptr<GraphcBuffer, decltype(&graphc_buffer_free)> handle_{nullptr, graphc_buffer_free};
  GraphcMemory memory_;
  size_t bytes_;
};

class Copier {
 public:
  explicit Copier(GraphcDevice device = GRAPHC_DEVICE_CUDA) {
    GraphcCopier* copier = nullptr;
    check(graphc_copier_create(device, &copier));
    handle_.reset(copier);
  }

  GraphcCopier* handle() const { return handle_.get(); }
  void start(void* to, int32_t to_gpu, const void* from, int32_t from_gpu, size_t bytes) {
    check(graphc_copier_start(handle(), to, to_gpu, from, from_gpu, bytes));
  }
  void wait() { check(graphc_copier_wait(handle())); }

 private:
  std::unique_ptr<GraphcCopier, decltype(&graphc_copier_free)> handle_{nullptr, graphc_copier_free};
};

class Session {
 public:
  explicit Session(const Model& model) {
    GraphcSession* session = nullptr;
    check(graphc_session_create(model.handle(), &session));
    handle_.reset(session);
    for (const GraphcTensorInfo& output : model.describe(GRAPHC_OUTPUT))
      ranks_.push_back(output.rank);
    for (const GraphcTensorInfo& state : model.describe(GRAPHC_STATE))
      state_ranks_[state.name] = static_cast<size_t>(state.rank);
  }

  GraphcSession* handle() const { return handle_.get(); }
  void set_threads(int32_t threads) { check(graphc_session_set_threads(handle(), threads)); }
  void set_memory_limit(int64_t bytes) { check(graphc_session_set_memory_limit(handle(), bytes)); }
  int64_t memory(GraphcMemory kind) const {
    int64_t bytes = 0;
    check(graphc_session_memory(handle(), kind, &bytes));
    return bytes;
  }

  void set_input(const std::string& name, const GraphcTensor& tensor) {
    check(graphc_session_set_input(handle(), name.c_str(), &tensor));
  }
  void set_input(const std::string& name, GraphcDType dtype, const std::vector<int64_t>& shape,
                 const void* data, GraphcMemory memory = GRAPHC_MEMORY_HOST) {
    set_input(name, {dtype, static_cast<int32_t>(shape.size()), shape.data(), data, memory});
  }
  void clear_inputs() { check(graphc_session_clear_inputs(handle())); }
  void bind_output(int32_t index, GraphcMemory memory, void* data = nullptr, size_t bytes = 0) {
    check(graphc_session_bind_output(handle(), index, memory, data, bytes));
  }
  void bind_output(int32_t index, const Buffer& buffer) {
    bind_output(index, buffer.memory(), buffer.data(), buffer.bytes());
  }
  std::vector<int64_t> output_shape(int32_t index) {
    const auto position = static_cast<size_t>(index);
    std::vector<int64_t> shape(position < ranks_.size() ? static_cast<size_t>(ranks_[position])
                                                        : 0);
    check(graphc_session_output_shape(handle(), index, shape.data()));
    return shape;
  }

  void run() { check(graphc_session_run(handle())); }
  void run_on_stream(void* stream) { check(graphc_session_run_on_stream(handle(), stream)); }
  void follow_stream(void* stream) { check(graphc_session_follow_stream(handle(), stream)); }
  void wait() { check(graphc_session_wait(handle())); }

  GraphcTensor output(int32_t index) const {
    GraphcTensor tensor{};
    check(graphc_session_output(handle(), index, &tensor));
    return tensor;
  }
  GraphcTensor state(const std::string& name) const {
    GraphcTensor tensor{};
    check(graphc_session_state(handle(), name.c_str(), &tensor));
    return tensor;
  }
  void set_state(const std::string& name, const GraphcTensor& tensor) {
    check(graphc_session_set_state(handle(), name.c_str(), &tensor));
  }
  std::vector<int64_t> state_shape(const std::string& name) const {
    const auto found = state_ranks_.find(name);
    std::vector<int64_t> shape(found != state_ranks_.end() ? found->second : 0);
    check(graphc_session_state_shape(handle(), name.c_str(), shape.data()));
    return shape;
  }
  void reset_states() { check(graphc_session_reset_states(handle())); }
  void truncate_states(int64_t length) {
    check(graphc_session_truncate_states(handle(), nullptr, length));
  }
  void truncate_state(const std::string& name, int64_t length) {
    check(graphc_session_truncate_states(handle(), name.c_str(), length));
  }
  void reorder_states(const std::vector<int64_t>& rows, int32_t axis = GRAPHC_BATCH_AXIS) {
    check(graphc_session_reorder_states(handle(), rows.data(), rows.size(), axis));
  }
  void copy(const GraphcTensor& tensor, GraphcMemory memory, void* data, size_t bytes) {
    check(graphc_session_copy(handle(), &tensor, memory, data, bytes));
  }

  GraphcRunStats stats() const {
    GraphcRunStats counts{};
    check(graphc_session_stats(handle(), &counts, sizeof(counts)));
    return counts;
  }

 private:
  std::unique_ptr<GraphcSession, decltype(&graphc_session_free)> handle_{nullptr,
                                                                         graphc_session_free};
  std::vector<int32_t> ranks_;  // of the outputs
  std::map<std::string, size_t> state_ranks_;
};

}  // namespace api
}  // namespace graphc
