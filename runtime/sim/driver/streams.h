// Streams, events and stream capture, with the driver's rules for each.
#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "runtime/sim/driver/graph_races.h"
#include "runtime/sim/driver/handle_table.h"

namespace graphc::sim {

// How strictly this thread keeps to the rules of captures.
CUstreamCaptureMode& thread_capture_mode();

class Streams {
 public:
  CUstream create_stream(bool blocking);
  void destroy_stream(CUstream handle);
  void enqueue(CUstream handle, Task task);
  // Of the work that was enqueued last. Marks do not count, since a device has none.
  const Touches& latest_touches(CUstream handle) { return stream(handle).position.latest; }
  void synchronize(CUstream handle);
  // Unfinished work is reported so once, and runs when asked about again.
  bool query(CUstream handle);

  CUevent create_event(bool is_timed) { return events_.add({.is_timed = is_timed}); }
  void destroy_event(CUevent handle) { events_.remove(handle); }
  void record(CUevent event, CUstream stream);
  void wait(CUstream stream, CUevent event);
  void synchronize(CUevent handle);
  bool query(CUevent handle);
  // Throws unless the event has a time by now.
  void require_time(CUevent handle);

  void begin_capture(CUstream handle, CUstreamCaptureMode mode);
  Graph end_capture(CUstream handle);
  CUstreamCaptureStatus capture_status(CUstream handle);
  // For calls that a capture forbids, unless it or this thread is relaxed, or it is local to
  // another thread.
  void forbid_during_capture();

  void synchronize_context();
  // What freeing memory does first.
  void finish_all_work() { finish(work_.everything()); }

  // The first failure of any work. It is sticky, as on a device.
  const std::optional<Failure>& fault() const { return fault_; }
  void clear_fault() { fault_.reset(); }

  size_t object_count() { return streams_.all().size() + events_.all().size(); }
  void destroy_all();

 private:
  struct Capture {
    Graph graph;
    CUstream origin = nullptr;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    std::thread::id thread;
    bool invalidated = false;
    bool ended = false;
  };
  // A place in a stream: what must finish for it to be reached.
  struct Position {
    std::vector<WorkId> after;
    std::shared_ptr<Capture> capture;  // whose work that is, if captured
    bool was_queried = false;
    Touches latest;
  };
  struct Event {
    Position position;
    bool is_timed = false;
    bool was_recorded = false;
  };
  struct Stream {
    bool blocking = true;
    Position position;
    Position before_capture;
  };

  Stream& stream(CUstream handle);
  // Where the stream's next work goes. The null stream and blocking streams wait for each other.
  Position& position(CUstream handle);
  [[noreturn]] void invalidate(Capture& capture, CUresult code, std::string_view reason);
  void require_uncaptured(Position& position, CUresult code);
  bool query(Position& position);
  void leave_capture(const std::shared_ptr<Capture>& capture);
  void finish(std::vector<WorkId> work);

  WorkGraph work_;
  Stream null_stream_;
  HandleTable<CUstream, Stream> streams_{"stream"};
  HandleTable<CUevent, Event> events_{"event"};
  std::optional<Failure> fault_;
};

}  // namespace graphc::sim
