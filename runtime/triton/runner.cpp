#include "runtime/triton/runner.h"

#include <algorithm>
#include <numeric>

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

// Kernels read a tensor in place only then.
constexpr uintptr_t kAlignment = 16;

size_t bytes_of(std::span<const int64_t> shape, const ElementType& type) {
  return std::accumulate(shape.begin(), shape.end(), type.bytes, std::multiplies());
}

// No request may be given back while a copy still uses its memory.
struct FinishCopies {
  ~FinishCopies() { graphc_copier_wait(copier.handle()); }
  api::Copier& copier;
};

}  // namespace

int64_t rows_of(Batch batch) {
  int64_t rows = 0;
  for (const Request* request : batch) rows += request->rows();
  return rows;
}

Runner::Runner(const ServedModel& served, Placement placement, InstanceMetrics& metrics)
    : served_(served),
      placement_(std::move(placement)),
      metrics_(metrics),
      rooms_(served.signature().inputs.size()) {}

api::Session Runner::make_session() const {
  api::Session session(*placement_.model);
  if (served_.settings().threads > 0) session.set_threads(served_.settings().threads);
  if (placement_.gpu == GRAPHC_HOST) return session;
  // Then only what a request wants crosses the bus, and only if it wants it on the host.
  for (const Port& port : served_.signature().outputs) {
    session.bind_output(port.index, GRAPHC_MEMORY_DEVICE);
  }
  return session;
}

int32_t Runner::gpu_of(GraphcMemory memory) const {
  return memory == GRAPHC_MEMORY_DEVICE ? placement_.gpu : GRAPHC_HOST;
}

void Runner::start_copy(const Piece& to, const Piece& from) {
  copier_.start(to.data, to.gpu, from.data, from.gpu, from.bytes);
  metrics_.count_copy(to.gpu, from.gpu, from.bytes);
}

const api::Buffer& Runner::room_for(const Port& input, GraphcMemory memory, size_t bytes) {
  std::optional<api::Buffer>& room = rooms_[input.index][memory];
  if (!room || room->bytes() < bytes) {
    room.emplace(*placement_.model, memory, std::max(bytes, room ? room->bytes() * 3 / 2 : 0));
  }
  return *room;
}

void Runner::set_input(api::Session& session, Batch batch, size_t position) {
  const Port& port = *batch[0]->inputs()[position].port;
  Dims shape = batch[0]->inputs()[position].shape;
  if (served_.settings().is_batched) shape[0] = rows_of(batch);
  std::vector<Piece> pieces;
  for (const Request* request : batch) {
    const std::vector<Piece>& own = request->inputs()[position].pieces;
    pieces.insert(pieces.end(), own.begin(), own.end());
  }
  if (pieces.empty()) return session.set_input(port.name, port.type.own, shape, nullptr);

  const auto is_on_a_gpu = [](const Piece& piece) { return piece.gpu != GRAPHC_HOST; };
  const GraphcMemory memory =
      placement_.gpu != GRAPHC_HOST && std::ranges::any_of(pieces, is_on_a_gpu)
          ? GRAPHC_MEMORY_DEVICE
          : GRAPHC_MEMORY_HOST;
  void* data = pieces[0].data;
  if (pieces.size() > 1 || pieces[0].gpu != gpu_of(memory) ||
      reinterpret_cast<uintptr_t>(data) % kAlignment != 0) {
    data = room_for(port, memory, bytes_of(shape, port.type)).data();
    size_t offset = 0;
    for (const Piece& piece : pieces) {
      start_copy({static_cast<char*>(data) + offset, piece.bytes, gpu_of(memory)}, piece);
      offset += piece.bytes;
    }
  }
  session.set_input(port.name, port.type.own, shape, data, memory);
}

// The server takes a response's shapes on trust, even where the configuration has fixed a size.
Dims Runner::shape_for_server(const Port& port, const GraphcTensor& output, int64_t rows) const {
  const size_t batch_axes = served_.settings().is_batched ? 1 : 0;
  const Dims& promised = served_.settings().output_shapes.at(port.name);
  Dims shape(output.shape + batch_axes, output.shape + output.rank);
  shape.resize(promised.size(), 1);
  const auto fits = [](int64_t size, int64_t given) { return given == -1 || given == size; };
  if (!std::ranges::equal(shape, promised, fits)) {
    refuse("for these inputs, output '{}' is {}, but the configuration has {}", port.name,
           to_string(shape), to_string(promised));
  }
  shape.insert(shape.begin(), batch_axes, rows);
  return shape;
}

void Runner::deliver(const api::Session& session, Request& request, int64_t first_row,
                     int64_t all_rows) {
  for (const Port* port : request.wanted_outputs()) {
    const GraphcTensor output = session.output(port->index);
    if (served_.settings().is_batched && output.shape[0] != all_rows) {
      refuse("output '{}' has {} rows for a batch of {}; remove `max_batch_size`", port->name,
             output.shape[0], all_rows);
    }
    const Dims shape = shape_for_server(*port, output, request.rows());
    const size_t bytes = bytes_of(shape, port->type);
    auto* const data = static_cast<char*>(const_cast<void*>(output.data));
    const Piece from{data + first_row * (bytes / request.rows()), bytes, gpu_of(output.memory)};
    start_copy(request.add_output(*port, shape, bytes, placement_.gpu), from);
  }
}

Times Runner::run(api::Session& session, Batch batch) {
  const FinishCopies at_the_end{copier_};
  Times times{.start = Times::now()};
  session.clear_inputs();
  for (size_t position = 0; position < batch[0]->inputs().size(); ++position) {
    set_input(session, batch, position);
  }
  copier_.wait();

  times.run_start = Times::now();
  session.run();
  times.run_end = Times::now();
  metrics_.count_run(session.stats());

  const int64_t all_rows = rows_of(batch);
  int64_t first_row = 0;
  for (Request* request : batch) {
    try {
      deliver(session, *request, first_row, all_rows);
    } catch (const std::exception& error) {
      request->fail(error);
    }
    first_row += request->rows();
  }
  try {
    copier_.wait();
  } catch (const std::exception& error) {
    for (Request* request : batch) request->fail(error);
  }
  times.end = Times::now();
  return times;
}

}  // namespace graphc::triton
