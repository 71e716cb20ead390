#include "runtime/triton/request.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

int32_t gpu_of(MemoryType type, int64_t id) {
  return type == MemoryType::kGpu ? static_cast<int32_t>(id) : GRAPHC_HOST;
}

bool has_bytes(const Dims& shape, size_t element_bytes, size_t bytes) {
  size_t product = element_bytes;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(product, size, &product)) return false;
  }
  return product == bytes;
}

}  // namespace

uint64_t Times::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Request::Step Request::step() const {
  uint32_t flags = 0;
  require(TRITONBACKEND_RequestFlags(handle_, &flags));
  Step step{"", (flags & kSequenceStart) != 0, (flags & kSequenceEnd) != 0};
  if (uint64_t number = 0; succeeded(TRITONBACKEND_RequestCorrelationId(handle_, &number))) {
    if (number != 0) step.sequence = std::to_string(number);
    return step;
  }
  const char* name = nullptr;
  require(TRITONBACKEND_RequestCorrelationIdString(handle_, &name));
  step.sequence = fmt::format("'{}'", name);  // which is another sequence than its number
  return step;
}

uint32_t Request::output_count() const {
  uint32_t count = 0;
  require(TRITONBACKEND_RequestOutputCount(handle_, &count));
  return count;
}

bool Request::is_filler() const {
  return output_count() == 0 && step().sequence.empty();
}

// The server checks most of this, but not for its own warm-up and control inputs.
void Request::read_input(TRITONBACKEND_Input* input, const Signature& signature, bool is_batched) {
  const char* name = nullptr;
  DataType type{};
  const int64_t* sizes = nullptr;
  uint32_t rank = 0;
  uint64_t bytes = 0;
  uint32_t pieces = 0;
  require(TRITONBACKEND_InputProperties(input, &name, &type, &sizes, &rank, &bytes, &pieces));
  const Port* port = find_port(signature.inputs, name);
  if (port == nullptr) return;
  if (type != port->type.triton) refuse("input '{}' must be {}", name, port->type.name);

  Dims shape(sizes, sizes + rank);
  const size_t batch_axes = is_batched ? 1 : 0;
  if (port->shape.size() == batch_axes && rank == batch_axes + 1 && shape.back() == 1) {
    shape.pop_back();
  }
  // The server leaves the axis out of a batch of no rows.
  if (is_batched && (shape.size() < port->shape.size() || shape[0] == 0)) {
    refuse("input '{}' has no rows, and a batch needs at least one", name);
  }
  if (!has_bytes(shape, port->type.bytes, bytes)) {
    refuse("input '{}' has {} bytes, which is wrong for shape {}", name, bytes, to_string(shape));
  }
  if (is_batched) rows_ = shape[0];

  Input& added = inputs_.emplace_back(Input{port, std::move(shape)});
  for (uint32_t piece = 0; piece < pieces; ++piece) {
    const void* data = nullptr;
    MemoryType memory = MemoryType::kHost;
    int64_t id = 0;
    require(TRITONBACKEND_InputBuffer(input, piece, &data, &bytes, &memory, &id));
    if (bytes > 0) added.pieces.push_back({const_cast<void*>(data), bytes, gpu_of(memory, id)});
  }
}

void Request::read(const Signature& signature, bool is_batched) {
  uint32_t count = 0;
  require(TRITONBACKEND_RequestInputCount(handle_, &count));
  for (uint32_t index = 0; index < count; ++index) {
    TRITONBACKEND_Input* input = nullptr;
    require(TRITONBACKEND_RequestInputByIndex(handle_, index, &input));
    read_input(input, signature, is_batched);
  }
  std::ranges::sort(inputs_, {}, &Input::port);
  for (const Input& input : inputs_) {
    if (!is_batched || input.shape[0] == rows_) continue;
    refuse("input '{}' has {} rows, and another has {}", input.port->name, input.shape[0], rows_);
  }

  count = output_count();
  for (uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    require(TRITONBACKEND_RequestOutputName(handle_, index, &name));
    const Port* port = find_port(signature.outputs, name);
    if (port == nullptr) refuse("the model has no output '{}'", name);
    wanted_outputs_.push_back(port);
  }
  std::ranges::sort(wanted_outputs_);
}

bool Request::can_share_a_run_with(const Request& other) const {
  return std::ranges::equal(inputs_, other.inputs_, [](const Input& mine, const Input& theirs) {
    return mine.port == theirs.port && std::equal(mine.shape.begin() + 1, mine.shape.end(),
                                                  theirs.shape.begin() + 1, theirs.shape.end());
  });
}

Piece Request::add_output(const Port& port, const Dims& shape, size_t bytes, int32_t gpu) {
  if (response_ == nullptr) require(TRITONBACKEND_ResponseNew(&response_, handle_));
  TRITONBACKEND_Output* output = nullptr;
  require(TRITONBACKEND_ResponseOutput(response_, &output, port.name.c_str(), port.type.triton,
                                       shape.data(), shape.size()));
  void* data = nullptr;
  MemoryType memory = gpu == GRAPHC_HOST ? MemoryType::kHost : MemoryType::kGpu;
  int64_t id = std::max(gpu, 0);
  require(TRITONBACKEND_OutputBuffer(output, &data, bytes, &memory, &id));
  if (data == nullptr && bytes > 0) {
    throw ServingError(ErrorCode::kUnavailable, "the server has no room for the {} bytes of '{}'",
                       bytes, port.name);
  }
  return {data, bytes, gpu_of(memory, id)};
}

void Request::fail(const std::exception& error) noexcept {
  if (error_ == nullptr && !is_answered()) error_ = status_of(error);
}

void Request::answer(const Times& times) noexcept {
  if (is_answered()) return;
  // First, so that a client that has its response finds it counted.
  log_if_failed(TRITONBACKEND_ModelInstanceReportStatistics(instance_, handle_, error_ == nullptr,
                                                            times.start, times.run_start,
                                                            times.run_end, times.end));
  if (response_ == nullptr) log_if_failed(TRITONBACKEND_ResponseNew(&response_, handle_));
  if (response_ != nullptr) {
    log_if_failed(
        TRITONBACKEND_ResponseSend(std::exchange(response_, nullptr), kFinalResponse, error_));
  }
  if (error_ != nullptr) TRITONSERVER_ErrorDelete(std::exchange(error_, nullptr));
  log_if_failed(TRITONBACKEND_RequestRelease(std::exchange(handle_, nullptr), kReleaseAll));
}

}  // namespace graphc::triton
