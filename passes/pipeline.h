// The passes, in order. The verifier runs after each one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace graphc {

enum class Precision : uint8_t { kFp32, kTf32, kFp16, kBf16 };

std::string_view to_string(Precision precision);
std::optional<Precision> parse_precision(std::string_view name);

// How far to go. Each stage includes the ones before it.
enum class Stage : uint8_t {
  kPartitioned,  // fills report.operators, and report.partitions but for kernels and launches
  kFused,        // fills the partitions' kernels and launches
  kComplete,     // fills report.subgraphs
};

struct PassOptions {
  Precision precision = Precision::kFp32;
  std::vector<std::string> keep_fp32;  // source operators or node names that precision spares
  std::vector<std::string> disabled;   // an unknown or required pass is an InputError
  std::vector<std::string> carry;      // OUTPUT=INPUT or `auto`; see generation/carried_pairs.h
  std::vector<std::string> last;       // outputs that keep only their last position
  Stage stage = Stage::kComplete;
  // Called after each pass, with the time that it took.
  std::function<void(std::string_view pass, const Module&, double seconds)> observer;
};

// The names that --disable accepts.
std::vector<std::string_view> optional_passes();

void run_passes(Module& module, const PassOptions& options);

}  // namespace graphc
