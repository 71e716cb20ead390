// A request that the backend has taken over from the server. It is answered exactly once.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "runtime/triton/signature.h"

namespace graphc::triton {

// Memory of the server's. `gpu` may be GRAPHC_HOST.
struct Piece {
  void* data = nullptr;
  size_t bytes = 0;
  int32_t gpu = GRAPHC_HOST;
};

// Of the work on one batch, as Triton's statistics take them.
struct Times {
  static uint64_t now();

  uint64_t start = 0;
  uint64_t run_start = 0;
  uint64_t run_end = 0;
  uint64_t end = 0;
};

class Request {
 public:
  struct Input {
    const Port* port;
    Dims shape;
    std::vector<Piece> pieces;
  };
  struct Step {
    std::string sequence;  // empty if it belongs to none
    bool starts = false;
    bool ends = false;
  };

  Request(TRITONBACKEND_ModelInstance* instance, TRITONBACKEND_Request* handle) noexcept
      : instance_(instance), handle_(handle) {}

  bool is_answered() const { return handle_ == nullptr; }
  bool has_failed() const { return error_ != nullptr; }
  Step step() const;
  // The sequence batcher makes these up for its idle slots.
  bool is_filler() const;

  // Gives the next four their values. Throws ServingError.
  void read(const Signature& signature, bool is_batched);
  // In the artifact's order. Only a sequence's control inputs are left out.
  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<const Port*>& wanted_outputs() const { return wanted_outputs_; }
  int64_t rows() const { return rows_; }  // 1 without batches
  bool can_share_a_run_with(const Request& other) const;

  // Room in the response: on that GPU if the server will, and otherwise where it chooses.
  Piece add_output(const Port& port, const Dims& shape, size_t bytes, int32_t gpu);
  // The answer will be this error, unless there is an earlier one.
  void fail(const std::exception& error) noexcept;
  // Sends the response and gives the request back. No copy may still be using either.
  void answer(const Times& times) noexcept;

 private:
  void read_input(TRITONBACKEND_Input* input, const Signature& signature, bool is_batched);
  uint32_t output_count() const;

  TRITONBACKEND_ModelInstance* instance_;
  TRITONBACKEND_Request* handle_;
  TRITONBACKEND_Response* response_ = nullptr;
  Status error_ = nullptr;
  std::vector<Input> inputs_;
  std::vector<const Port*> wanted_outputs_;
  int64_t rows_ = 1;
};

}  // namespace graphc::triton
