// Each thread takes neighbouring bands of the last stage. An earlier stage's lines lie in a window,
// which slides along with them, so a line that two bands need is computed once.
#include "graphc/chain.h"

#include "graphc/threads.h"

namespace graphc {
namespace {

using namespace host;

constexpr int kMostThreads = 256;
constexpr i64 kAlignment = 4096;

struct Lines {
  i64 first = 0, end = 0;
  bool is_empty() const { return end <= first; }
};

bool has_window(const Stage& stage) {
  return stage.to != Stage::kNone;
}

// Takes whole granules for what it is asked.
Lines rounded(const Stage& stage, Lines lines) {
  return {op::floor_div(lines.first, stage.granule) * stage.granule,
          op::floor_div(lines.end + stage.granule - 1, stage.granule) * stage.granule};
}

Lines needed_by(const Stage& stage, Lines lines) {
  return {stage.first_line(lines.first), stage.last_line(lines.end - 1) + 1};
}

// Where the windows lie in a thread's memory, for bands of some height.
struct Windows {
  Windows(const Chain& chain, i64 height) {
    i64 used = height;
    i64 most = height;
    for (int at = chain.count - 1; at > 0; --at) {
      const Stage& stage = chain.stages[at];
      const Stage& before = chain.stages[at - 1];
      if (!has_window(before)) {
        touched_bytes += height * before.line_bytes;
        continue;
      }
      const auto span = [&](i64 lines) {
        return stage.last_line(lines - 1) + 1 - stage.first_line(0);
      };
      used = round_up(span(used), before.granule);
      // A band elsewhere may round otherwise, at both ends.
      most = span(round_up(most, stage.granule)) + 2 * before.granule;
      offsets[at - 1] = bytes;
      bytes += round_up(op::min(most, before.lines) * before.line_bytes, kAlignment);
      touched_bytes += op::min(used, before.lines) * before.line_bytes;
    }
  }

  i64 offsets[Chain::kMostStages] = {};
  i64 bytes = 0;
  i64 touched_bytes = 0;
};

void run_stage(const Chain& chain, int at, const void* from, const void* to, Band band) {
  const Stage& stage = chain.stages[at];
  const void* buffers[Stage::kMostBuffers];
  __builtin_memcpy(buffers, stage.buffers, sizeof(buffers));
  if (stage.from != Stage::kNone) buffers[stage.from] = from;
  if (has_window(stage)) buffers[stage.to] = to;
  stage.run(const_cast<void**>(buffers), stage.sizes, chain.fault, band);
}

class Worker {
 public:
  Worker(const Chain& chain, const Windows& windows, void* workspace, char* memory)
      : chain_(chain), windows_(windows), workspace_(workspace), memory_(memory) {}

  void produce(i64 image, Lines lines) {
    for (Lines& held : held_) held = image == image_ ? held : Lines{};
    image_ = image;
    produce_stage(chain_.count - 1, lines);
  }

 private:
  void produce_stage(int at, Lines wanted) {
    const Stage& stage = chain_.stages[at];
    wanted = rounded(stage, {op::max<i64>(wanted.first, 0), op::min(wanted.end, stage.lines)});
    const i64 end = op::min(wanted.end, stage.lines);
    if (end <= wanted.first) return;
    if (has_window(stage)) wanted.first = slide(at, {wanted.first, end});
    if (end <= wanted.first) return;
    if (at > 0) produce_stage(at - 1, needed_by(stage, wanted));
    const i64 origin = image_ * stage.lines;
    run_stage(chain_, at, at > 0 ? origin_of(at - 1) : nullptr, origin_of(at),
              {origin + wanted.first, origin + end, chain_.images * stage.lines, workspace_});
  }

  // Moves a window to the lines, and gives the first that it lacks.
  i64 slide(int at, Lines wanted) {
    Lines& held = held_[at];
    if (wanted.first < held.first || wanted.first > held.end) held = {wanted.first, wanted.first};
    const i64 bytes = chain_.stages[at].line_bytes;
    char* const window = memory_ + windows_.offsets[at];
    const i64 lacking = held.end;
    if (wanted.end <= lacking) return lacking;
    __builtin_memmove(window, window + (wanted.first - held.first) * bytes,
                      (lacking - wanted.first) * bytes);
    held = wanted;
    return lacking;
  }

  // Where the stage's whole result would start, for its held lines to lie in the window.
  const void* origin_of(int at) const {
    const Stage& stage = chain_.stages[at];
    const u64 window = reinterpret_cast<u64>(memory_ + windows_.offsets[at]);
    return reinterpret_cast<const void*>(window - (image_ * stage.lines + held_[at].first) *
                                                      stage.line_bytes);
  }

  const Chain& chain_;
  const Windows& windows_;
  void* workspace_;
  char* memory_;
  i64 image_ = 0;
  Lines held_[Chain::kMostStages];
};

// Past the threads' own workspaces.
char* further_memory(int threads, i64 bytes) {
  const int more = static_cast<int>(divide_up(bytes, Workspaces::kBytes));
  return static_cast<char*>(Workspaces(threads + more).of(threads));
}

// Each stage on all the threads, as if there were no chain.
void run_in_turn(const Chain& chain) {
  i64 offsets[Chain::kMostStages + 1] = {};
  for (int at = 0; at < chain.count; ++at) {
    const Stage& stage = chain.stages[at];
    const i64 bytes = has_window(stage) ? chain.images * stage.lines * stage.line_bytes : 0;
    offsets[at + 1] = offsets[at] + round_up(bytes, kAlignment);
  }
  char* const memory = further_memory(graphc_host_threads->count(), offsets[chain.count]);
  for (int at = 0; at < chain.count; ++at) {
    run_stage(chain, at, memory + offsets[op::max(at - 1, 0)], memory + offsets[at], {});
  }
}

// Whether the lines that two threads would both compute are few beside each thread's share.
bool shares_little(const Chain& chain, int threads) {
  constexpr i64 kLeastLinesForEachShared = 6;
  const i64 middle = chain.stages[chain.count - 1].lines / 2;
  Lines shared = {middle, middle};
  for (int at = chain.count - 1; at > 0; --at) {
    shared = needed_by(chain.stages[at], shared);
    const i64 each = chain.images * chain.stages[at - 1].lines / threads;
    if (op::max<i64>(shared.end - shared.first, 1) * kLeastLinesForEachShared > each) return false;
  }
  return true;
}

// The bands that are left to a thread. It takes them from the front, and others from the back.
struct alignas(64) Share {
  u64 bands;

  void set(Lines range) { __atomic_store_n(&bands, packed(range), __ATOMIC_RELAXED); }

  Lines take(bool is_owner) {
    u64 seen = __atomic_load_n(&bands, __ATOMIC_RELAXED);
    for (;;) {
      const Lines all = {i64(seen >> 32), i64(u32(seen))};
      if (all.is_empty()) return {};
      const i64 cut = is_owner ? all.first + 1 : (all.first + all.end + 1) / 2;
      const Lines front = {all.first, cut}, back = {cut, all.end};
      if (__atomic_compare_exchange_n(&bands, &seen, packed(is_owner ? back : front), true,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        return is_owner ? front : back;
      }
    }
  }

  static u64 packed(Lines range) { return u64(range.first) << 32 | u64(range.end); }
};

}  // namespace

void run_chain(const Chain& chain) {
  const int threads = op::min(graphc_host_threads->count(), kMostThreads);
  const Stage& last = chain.stages[chain.count - 1];
  if (chain.images * last.lines == 0) return run_in_turn(chain);
  // A stage that goes to memory has the same lines as the last, and computes each once.
  const Stage& stored = chain.stages[chain.count - 2];
  const i64 unit = has_window(stored) ? last.granule : stored.granule;
  const i64 units = divide_up(last.lines, unit);
  if (!shares_little(chain, threads) || chain.images * units < 2 * threads) {
    return run_in_turn(chain);
  }
  const auto fits = [&](i64 height) {
    return Windows(chain, height * unit).touched_bytes <= level2_cache_bytes() / 2;
  };
  i64 height = 1;
  while (height < units && fits(height + divide_up(height, 4))) height += divide_up(height, 4);
  const i64 bands =
      op::min(round_up(divide_up(units, height), chain.images > 1 ? 1 : threads), units);
  const Windows windows(chain, divide_up(units, bands) * unit);
  char* const memory = further_memory(threads, threads * windows.bytes);
  const Workspaces workspaces(threads);
  Share shares[kMostThreads];
  for (int thread = 0; thread < threads; ++thread) {
    const i64 all = chain.images * bands;
    shares[thread].set({all * thread / threads, all * (thread + 1) / threads});
  }
  on_threads(threads, [&](int thread, int) {
    Worker worker(chain, windows, workspaces.of(thread), memory + thread * windows.bytes);
    for (int other = 0; other < threads; ++other) {
      if (other > 0) shares[thread].set(shares[(thread + other) % threads].take(false));
      for (Lines next; !(next = shares[thread].take(true)).is_empty();) {
        const i64 band = next.first % bands;
        worker.produce(next.first / bands,
                       {units * band / bands * unit, units * (band + 1) / bands * unit});
      }
    }
  });
}

}  // namespace graphc
