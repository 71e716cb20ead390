#include "runtime/triton/completion.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

using nlohmann::json;

constexpr int kDefaultSequences = 32;
constexpr int64_t kDefaultIdleMicroseconds = 60'000'000;

std::string names_of(const std::vector<Port>& ports) {
  std::vector<std::string_view> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return ports.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '"));
}

bool has_entries(const json& object, const char* key) {
  return object.contains(key) && !object[key].empty();
}

class Completion {
 public:
  Completion(std::string_view config, const Signature& signature, const CompletionRules& rules)
      : config_(json::parse(config)), signature_(signature), rules_(rules) {}

  std::string finish() {
    refuse_what_is_unsupported();
    settle_batch();
    settle_states();
    settle_inputs();
    settle_outputs();
    return config_.dump();
  }

 private:
  bool is_batched() const { return config_.value("max_batch_size", 0) > 0; }

  void require_leave_to_add(std::string_view field) const {
    if (rules_.may_complete) return;
    refuse("the configuration lacks {}, and the server was told not to complete it", field);
  }

  void refuse_what_is_unsupported() const {
    for (const char* field : {"batch_input", "batch_output"}) {
      if (has_entries(config_, field)) refuse("graphc does not support `{}`", field);
    }
    if (has_entries(config_.value("sequence_batching", json::object()), "state")) {
      refuse(
          "graphc keeps states itself: remove `sequence_batching.state`, and compile with --carry");
    }
  }

  bool gives_dims() const {
    const auto has_dims = [](const json& entry) { return has_entries(entry, "dims"); };
    return std::any_of(config_["input"].begin(), config_["input"].end(), has_dims) ||
           std::any_of(config_["output"].begin(), config_["output"].end(), has_dims);
  }

  void settle_batch() {
    // Given `dims` were written for the `max_batch_size` beside them.
    const bool wants_default = !is_batched() && config_.contains("dynamic_batching") &&
                               !signature_.has_states && rules_.may_complete && !gives_dims();
    if (!is_batched() && !wants_default) return;
    if (!signature_.batch) {
      refuse("`{}` asks for batches along the first axis, but {}",
             wants_default ? "dynamic_batching" : "max_batch_size", signature_.why_no_batch);
    }
    const GraphcRange range = *signature_.batch;
    if (wants_default)
      config_["max_batch_size"] = std::min(rules_.default_max_batch_size, range.most);
    const int64_t asked = config_["max_batch_size"];
    // Each sequence has a run of its own, so there the number only counts slots.
    const int64_t rows = signature_.has_states ? 1 : asked;
    if (rows > range.most || (range.least > 1 && is_batched())) {
      refuse(
          "`max_batch_size` is {}, but the artifact takes only batches of {} to {}; compile it "
          "with a first axis from 1 to {}, by --shape and --dim",
          asked, range.least, range.most, rows);
    }
  }

  void settle_states() {
    if (!signature_.has_states || config_.contains("sequence_batching")) return;
    if (config_.contains("dynamic_batching")) {
      refuse(
          "the artifact has states, so it needs `sequence_batching` in place of "
          "`dynamic_batching`");
    }
    require_leave_to_add("`sequence_batching`, which an artifact with states needs");
    config_["sequence_batching"] = {{"max_sequence_idle_microseconds", kDefaultIdleMicroseconds},
                                    {"oldest", {{"max_candidate_sequences", kDefaultSequences}}}};
  }

  // Triton has no tensors without axes of their own. They travel with one axis of 1.
  Dims dims_of(const Port& port) const {
    Dims dims(port.shape.begin() + (is_batched() ? 1 : 0), port.shape.end());
    std::ranges::replace(dims, 0, -1);
    return dims.empty() ? Dims{1} : dims;
  }

  // A configuration may fix a size that varies, and leave open one that is fixed.
  bool fits(const Dims& given, const Port& port) const {
    const size_t skipped = is_batched() ? 1 : 0;
    if (port.shape.size() == skipped && given == Dims{1}) return true;
    if (given.size() + skipped != port.shape.size()) return false;
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const GraphcRange range = port.ranges[axis + skipped];
      if (given[axis] != -1 && (given[axis] < range.least || given[axis] > range.most))
        return false;
    }
    return true;
  }

  std::string describe_shape(const Port& port) const {
    std::string text = port.shape_text;
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const GraphcRange range = port.ranges[axis];
      if (port.shape[axis] != -1 || range.most == INT64_MAX) continue;
      text += fmt::format(", with axis {} from {} to {}", axis, range.least, range.most);
    }
    return is_batched() ? text + "; `max_batch_size` stands for its first axis" : text;
  }

  void settle_entry(json& entry, std::string_view role, const Port& port) const {
    const auto field = [&](std::string_view key) {
      return fmt::format("`{}` of {} '{}'", key, role, port.name);
    };
    if (entry.value("is_shape_tensor", false)) {
      refuse("graphc does not support {}; a size is an ordinary tensor", field("is_shape_tensor"));
    }
    const std::string type = entry.value("data_type", "TYPE_INVALID");
    if (type == "TYPE_INVALID") {
      require_leave_to_add(field("data_type"));
      entry["data_type"] = port.type.name;
    } else if (type != port.type.name) {
      refuse("{} is {}, but the artifact has {}", field("data_type"), type, port.type.name);
    }
    if (!has_entries(entry, "dims")) {
      require_leave_to_add(field("dims"));
      entry["dims"] = dims_of(port);
      // Triton would end a batch at each change of length. The backend sorts the lengths instead.
      if (role == "input" && is_batched()) entry["allow_ragged_batch"] = true;
    }
    const bool is_reshaped = entry.contains("reshape");
    const Dims given = is_reshaped ? entry["reshape"]["shape"] : entry["dims"];
    if (fits(given, port)) return;
    refuse("{} is {}, but the artifact has {}", field(is_reshaped ? "reshape" : "dims"),
           to_string(given), describe_shape(port));
  }

  static const Port& port_of(const json& entry, std::string_view role,
                             const std::vector<Port>& ports) {
    const std::string name = entry.value("name", "");
    if (const Port* port = find_port(ports, name)) return *port;
    refuse("`name` of an {} is '{}', but the artifact's {}s are {}", role, name, role,
           names_of(ports));
  }

  void settle_inputs() {
    std::set<std::string> given;
    const json batching = config_.value("sequence_batching", json::object());
    for (const json& control : batching.value("control_input", json::array())) {
      given.insert(control.value("name", ""));
    }
    for (const json& entry : config_["input"]) given.insert(entry.value("name", ""));
    for (const Port& port : signature_.inputs) {
      if (given.contains(port.name)) continue;
      if (port.has_default && (is_batched() || !rules_.may_complete)) continue;
      require_leave_to_add(fmt::format("the `input` '{}'", port.name));
      config_["input"].push_back({{"name", port.name}, {"optional", port.has_default}});
    }
    for (json& entry : config_["input"]) {
      const Port& port = port_of(entry, "input", signature_.inputs);
      if (entry.value("optional", false) && !port.has_default) {
        refuse("`optional` is set for input '{}', but the artifact has no default for it",
               port.name);
      }
      if (port.has_default && is_batched()) {
        refuse(
            "the `input` '{}' has a default, so it is no part of a batch; leave it out, or "
            "`max_batch_size`",
            port.name);
      }
      settle_entry(entry, "input", port);
    }
  }

  // A configuration that lists outputs hides the others.
  void settle_outputs() {
    if (config_["output"].empty()) {
      require_leave_to_add("an `output`");
      for (const Port& port : signature_.outputs)
        config_["output"].push_back({{"name", port.name}});
    }
    for (json& entry : config_["output"]) {
      settle_entry(entry, "output", port_of(entry, "output", signature_.outputs));
    }
  }

  json config_;
  const Signature& signature_;
  const CompletionRules& rules_;
};

}  // namespace

std::string complete_config(std::string_view config, const Signature& signature,
                            const CompletionRules& rules) {
  return Completion(config, signature, rules).finish();
}

}  // namespace graphc::triton
