// The JSON of every command but `inspect`. Each function gives a whole document.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/support/error.h"

namespace graphc {
class Model;
struct LaunchProfile;
}  // namespace graphc

namespace graphc::cli {

struct RunReport;
struct Tuning;

std::string run_json(const Model& model, const RunReport& report);
// The launches end to end, in the Trace Event format that Perfetto and Chrome open.
std::string chrome_trace(const Model& model, std::span<const LaunchProfile> launches);
std::string tuning_json(const Tuning& tuning);
std::string operators_json(const std::vector<std::string>& onnx,
                           const std::vector<std::string>& pytorch);
// One line of ASCII. `message` is the whole, as a person would be shown it.
std::string diagnostic_json(const Diagnostic& diagnostic, const std::string& message);

}  // namespace graphc::cli
