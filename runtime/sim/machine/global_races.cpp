#include "runtime/sim/machine/global_races.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

#include "runtime/sim/machine/fault_text.h"

namespace graphc::sim {
namespace {

using Access = GlobalLog::Access;
using Run = GlobalLog::Run;

constexpr uint64_t kPageBytes = 16 << 10;

struct Stretch {
  uint64_t lap;
  uint64_t block;
  const GlobalLog* log;
  std::span<const Run> runs;
};

struct PlacedRun {
  const Stretch* stretch;
  const Run* run;
};

struct Page {
  // Returns whether any of these bytes had been written.
  bool test_written(uint32_t first, uint32_t end, bool writes) {
    uint64_t found = 0;
    for (uint32_t word = first / 64; word * 64 < end; ++word) {
      uint64_t bits = ~uint64_t{0};
      if (word == first / 64) bits <<= first % 64;
      if (word == end / 64) bits &= ~(~uint64_t{0} << end % 64);
      found |= written[word] & bits;
      if (writes) written[word] |= bits;
    }
    return found != 0;
  }

  std::array<uint64_t, kPageBytes / 64> written{};
  bool is_contested = false;
  uint64_t alignment_bits = kPageBytes;  // of its runs' addresses and sizes
  std::vector<PlacedRun> runs;
};

// The pages that have been written.
class Pages {
 public:
  // Calls `visit(page, first, end)` with the offsets of the run's bytes in each.
  template <typename Visit>
  void for_each(const Run& run, const Access& access, Visit visit) {
    const uint64_t end = run.address + uint64_t{run.lanes} * access.size;
    for (uint64_t start = run.address / kPageBytes * kPageBytes; start < end; start += kPageBytes) {
      if (Page* const page = find(start, access.use != Use::kRead)) {
        visit(*page, std::max(run.address, start) - start, std::min(end - start, kPageBytes));
      }
    }
  }

  std::map<uint64_t, const Page*> contested() const {
    std::map<uint64_t, const Page*> found;
    for (const auto& [start, page] : pages_) {
      if (page.is_contested) found[start] = &page;
    }
    return found;
  }

 private:
  Page* find(uint64_t start, bool adds) {
    if (start == last_start_ && (last_ != nullptr || !adds)) return last_;
    last_start_ = start;
    const auto entry = adds ? pages_.try_emplace(start).first : pages_.find(start);
    return last_ = entry == pages_.end() ? nullptr : &entry->second;
  }

  std::unordered_map<uint64_t, Page> pages_;
  uint64_t last_start_ = 0;
  Page* last_ = nullptr;
};

// One lane's part of an access.
struct Touch {
  const Stretch* stretch;
  const Access* access;
  uint64_t address;
  int lane;

  uint64_t block() const { return stretch->block; }
  int thread() const { return access->warp * kLanes + lane; }
  bool is_known_to(const Touch& later) const {
    return later.access->known.covers(block(), thread(), access->time);
  }
  bool has_thread_of(const Touch& other) const {
    return block() == other.block() && thread() == other.thread();
  }
  bool precedes(const Touch& later) const { return has_thread_of(later) || is_known_to(later); }
  const uint8_t* value_at(uint64_t byte) const {
    return stretch->log->value_of(*access, lane) + (byte - address);
  }
};

// Follows the accesses to one page, in cells of the largest size that none of them splits.
class PageHistory {
 public:
  struct Conflict {
    Touch earlier;
    Touch later;
  };

  explicit PageHistory(const Kernel& kernel) : kernel_(kernel) {}

  std::optional<Conflict> find_conflict(uint64_t start, const Page& page) {
    const int shift = std::countr_zero(page.alignment_bits);
    cell_bytes_ = uint64_t{1} << shift;
    cells_.assign(kPageBytes >> shift, {});
    entries_.resize(1);
    for (const auto [stretch, run] : page.runs) {
      const Access& access = stretch->log->access_of(*run);
      enter(*stretch, access);
      Touch touch{stretch, &access, run->address, run->first_lane};
      for (int i = 0; i < run->lanes; ++i, ++touch.lane, touch.address += access.size) {
        const uint64_t end = std::min(touch.address + access.size, start + kPageBytes);
        for (uint64_t byte = std::max(touch.address, start); byte < end; byte += cell_bytes_) {
          if (const Touch* earlier = visit(cells_[(byte - start) >> shift], byte, touch)) {
            return Conflict{*earlier, touch};
          }
        }
      }
    }
    return std::nullopt;
  }

 private:
  // Indexes `entries_`, whose order is the order of events. 0 ends a list.
  using Link = uint32_t;
  struct Entry {
    Touch touch;
    Link older;
    uint32_t cleared_for;  // an outlook that conflicts with no entry from here to the list's end
  };
  // The accesses that a later one could still race with, in a list for each Reach.
  struct Cell {
    std::array<Link, 3> reads;
    std::array<Link, 3> writes;
  };

  // Accesses with the same outlook conflict with the same earlier ones, their own threads' aside.
  void enter(const Stretch& stretch, const Access& access) {
    const Site& site = kernel_.sites[access.site];
    if (&stretch != stretch_ || access.known != access_->known ||
        site.order.reach != site_->order.reach) {
      ++outlook_;
    }
    stretch_ = &stretch;
    access_ = &access;
    site_ = &site;
  }

  const Touch* visit(Cell& cell, uint64_t byte, const Touch& touch) {
    const auto reach = static_cast<int>(site_->order.reach);
    const bool writes = touch.access->use != Use::kRead;
    const bool is_weak_write = writes && !site_->order.is_strong();
    // All the writes in a cell's weak list have one value.
    const bool repeats_value = is_weak_write && cell.writes[reach] != 0 &&
                               std::memcmp(entries_[cell.writes[reach]].touch.value_at(byte),
                                           touch.value_at(byte), cell_bytes_) == 0;
    for (int other = 0; other < 3; ++other) {
      if (site_->is_non_coherent && cell.writes[other] != 0) {
        return &entries_[cell.writes[other]].touch;
      }
      if (other == reach && site_->order.reach == Reach::kDevice) continue;
      const bool both_strong = site_->order.is_strong() && Reach(other) != Reach::kNone;
      if (cell.writes[other] != 0 && !(repeats_value && other == reach)) {
        const Link found = first_unordered(cell.writes[other], touch, both_strong);
        if (found != 0 && (Reach(other) == Reach::kNone || !was_observed(cell, found, touch))) {
          return &entries_[found].touch;
        }
      }
      if (writes && cell.reads[other] != 0) {
        if (const Link found = first_unordered(cell.reads[other], touch, both_strong)) {
          return &entries_[found].touch;
        }
      }
    }
    if (is_weak_write) cell = {{}, {repeats_value ? cell.writes[reach] : 0}};
    Link& list = (writes ? cell.writes : cell.reads)[reach];
    const bool replaces = list != 0 && entries_[list].touch.has_thread_of(touch);
    entries_.push_back({touch, replaces ? entries_[list].older : list, 0});
    list = entries_.size() - 1;
    return nullptr;
  }

  // Strong accesses of one block may meet, whatever their scopes.
  Link first_unordered(Link list, const Touch& touch, bool both_strong) {
    bool holds_for_outlook = true;
    for (Link at = list; at != 0 && entries_[at].cleared_for != outlook_; at = entries_[at].older) {
      const Touch& earlier = entries_[at].touch;
      if ((both_strong && earlier.block() == touch.block()) || earlier.is_known_to(touch)) continue;
      if (!earlier.has_thread_of(touch)) return at;
      holds_for_outlook = false;
    }
    if (holds_for_outlook) entries_[list].cleared_for = outlook_;
    return 0;
  }

  // A strong write comes before whatever follows a strong read that saw it, with no fence. That is
  // how the last block may reset a counter with a plain store.
  bool was_observed(const Cell& cell, Link write, const Touch& touch) const {
    const Touch& written = entries_[write].touch;
    for (const Link list : {cell.writes[1], cell.writes[2], cell.reads[1], cell.reads[2]}) {
      for (Link at = list; at > write; at = entries_[at].older) {
        const Touch& read = entries_[at].touch;
        if (kernel_.sites[read.access->site].observes && read.precedes(touch) &&
            (read.block() == written.block() ||
             (reach_of(read) == Reach::kDevice && reach_of(written) == Reach::kDevice))) {
          return true;
        }
      }
    }
    return false;
  }

  Reach reach_of(const Touch& touch) const { return kernel_.sites[touch.access->site].order.reach; }

  const Kernel& kernel_;
  uint64_t cell_bytes_ = 0;
  std::vector<Cell> cells_;
  std::vector<Entry> entries_;
  uint32_t outlook_ = 0;
  const Stretch* stretch_ = nullptr;
  const Access* access_ = nullptr;
  const Site* site_ = nullptr;
};

std::string_view explain(const Kernel& kernel, const Touch& earlier, const Touch& later) {
  const Site& first = kernel.sites[earlier.access->site];
  const Site& second = kernel.sites[later.access->site];
  if (second.is_non_coherent) return "a load through the read-only cache need not see that";
  if (earlier.block() == later.block()) return "no barrier orders the two";
  if (first.order.is_strong() && second.order.is_strong()) {
    return "the scope of one of the two is only its own block";
  }
  return "no release and acquire at the scope of the device order the two";
}

GlobalRace describe(const Launch& launch, const Touch& earlier, const Touch& later) {
  const Kernel& kernel = *launch.kernel;
  const Access& access = *later.access;
  const Region& region = *std::ranges::find_if(
      launch.regions, [&](const Region& each) { return each.holds(later.address, access.size); });
  constexpr std::array kPastTense = {"read", "wrote", "updated"};
  const std::string text =
      fmt::format("race: {}, which {} {} ({}); {}",
                  describe_access(access.use, later.address, access.size, &region),
                  describe_thread(launch, earlier.block(), earlier.thread()),
                  kPastTense[static_cast<int>(earlier.access->use)],
                  describe_line(kernel, kernel.sites[earlier.access->site].line),
                  explain(kernel, earlier, later));
  return {fault_at(launch, later.block(), later.thread(), kernel.sites[access.site].line,
                   CUDA_ERROR_LAUNCH_FAILED, text),
          earlier.block() != later.block()};
}

std::vector<Stretch> in_order(std::span<const GlobalLog* const> logs, uint64_t last_block) {
  std::vector<Stretch> stretches;
  for (const GlobalLog* log : logs) {
    std::span<const Run> runs = log->runs();
    for (auto each = log->stretches().rbegin(); each != log->stretches().rend(); ++each) {
      if (each->block <= last_block) {
        stretches.push_back({each->lap, each->block, log, runs.subspan(each->first_run)});
      }
      runs = runs.first(each->first_run);
    }
  }
  std::ranges::sort(stretches, {},
                    [](const Stretch& each) { return std::pair(each.lap, each.block); });
  return stretches;
}

}  // namespace

std::optional<GlobalRace> find_global_race(const Launch& launch,
                                           std::span<const GlobalLog* const> logs,
                                           uint64_t last_block) {
  const std::vector<Stretch> stretches = in_order(logs, last_block);
  const auto for_each_run = [&](auto visit) {
    for (const Stretch& stretch : stretches) {
      for (const Run& run : stretch.runs) visit(stretch, run, stretch.log->access_of(run));
    }
  };
  Pages pages;
  for (const bool writes : {true, false}) {
    for_each_run([&](const Stretch&, const Run& run, const Access& access) {
      if ((access.use != Use::kRead) != writes) return;
      pages.for_each(run, access, [&](Page& page, uint32_t first, uint32_t end) {
        page.is_contested = page.is_contested || page.test_written(first, end, writes);
      });
    });
  }
  const std::map<uint64_t, const Page*> contested = pages.contested();
  if (contested.empty()) return std::nullopt;

  for_each_run([&](const Stretch& stretch, const Run& run, const Access& access) {
    pages.for_each(run, access, [&](Page& page, uint32_t, uint32_t) {
      if (!page.is_contested) return;
      page.alignment_bits |= run.address | access.size;
      page.runs.push_back({&stretch, &run});
    });
  });
  PageHistory history(*launch.kernel);
  for (const auto& [start, page] : contested) {
    if (const auto conflict = history.find_conflict(start, *page)) {
      return describe(launch, conflict->earlier, conflict->later);
    }
  }
  return std::nullopt;
}

}  // namespace graphc::sim
