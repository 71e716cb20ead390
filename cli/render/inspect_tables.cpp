// `inspect` for people.
#include <algorithm>

#include "cli/render/inspection.h"
#include "cli/render/run_costs.h"
#include "cli/render/table.h"
#include "core/size/conditions.h"
#include "core/support/error.h"

namespace graphc::cli {
namespace {

std::string count_or_dash(int64_t count) {
  return count == 0 ? "-" : format_count(count);
}

std::string amount(Size count) {
  return count.is_constant() ? format_count(count.value()) : count.to_string();
}

std::string amount(Size count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", amount(count), count == 1 ? one : many);
}

template <typename Item, typename Member>
int64_t total(const std::vector<Item>& items, Member member) {
  int64_t sum = 0;
  for (const Item& item : items) sum += item.*member;
  return sum;
}

class Tables {
 public:
  Tables(const Inspection& inspection, bool in_full)
      : inspection_(inspection),
        manifest_(inspection.manifest),
        report_(inspection.manifest.report),
        in_full_(in_full) {}

  std::string overview() const {
    Table table({"", "", ""});
    const auto add = [&](const char* role, const std::vector<manifest::TensorSpec>& tensors) {
      for (const manifest::TensorSpec& tensor : tensors) {
        table.add_row(
            {role, tensor.name, std::string(to_string(tensor.dtype)) + to_string(tensor.shape)});
      }
    };
    add("input", manifest_.inputs);
    add("state", manifest_.states);
    add("output", manifest_.outputs);
    return fmt::format("{}: {}, for {} at {}\n", printable(inspection_.subject),
                       count_of(total(report_.operators, &OperatorReport::count), "node"),
                       manifest_.target, manifest_.precision) +
           table.render(limit(24));
  }

  std::string partitions() const {
    Table table({">id", "device", ">nodes", ">launches", ">copied in", "after"});
    int64_t on_host = 0;
    for (size_t id = 0; id < report_.partitions.size(); ++id) {
      const PartitionReport& partition = report_.partitions[id];
      on_host += partition.device == Device::kHost ? 1 : 0;
      std::vector<std::string> after;
      after.reserve(partition.after.size());
      for (const int earlier : partition.after) after.push_back(std::to_string(earlier));
      table.add_row({std::to_string(id), std::string(to_string(partition.device)),
                     format_count(partition.nodes.size()), count_or_dash(partition.launches),
                     partition.bytes_in == 0 ? "-" : format_bytes(partition.bytes_in),
                     after.empty() ? "-" : summarize(after, limit(30))});
      table.add_detail("why", partition.reason);
      table.add_detail("nodes", list(partition.nodes));
      table.add_detail("kernels", list(partition.kernels));
    }
    return fmt::format("Partitions: {}{}\n", format_count(report_.partitions.size()),
                       on_host == 0 ? "" : fmt::format(", {} on the host", format_count(on_host))) +
           table.render(limit(12));
  }

  std::string subgraphs() const {
    if (report_.subgraphs.empty()) return "Subgraphs: none\n";
    Table table({"name", ">calls", ">nodes each", ">launches each", "note"});
    for (const SubgraphReport& subgraph : report_.subgraphs) {
      table.add_row({subgraph.name, format_count(subgraph.calls), format_count(subgraph.nodes),
                     format_count(subgraph.launches), subgraph.note});
    }
    return fmt::format("Subgraphs: {}, with {}\n", format_count(report_.subgraphs.size()),
                       count_of(total(report_.subgraphs, &SubgraphReport::calls), "call")) +
           table.render(limit(40));
  }

  // The overview keeps to one line for each kernel.
  std::string kernels(bool with_details) const {
    if (manifest_.kernels.empty()) return "Kernels: none\n";
    Table table({"name", "device", ">launches", inspection_.built ? ">registers" : "", "schedule"});
    for (const manifest::Kernel& kernel : manifest_.kernels) {
      table.add_row({kernel.name, std::string(to_string(kernel.device)),
                     format_count(kernel.launches),
                     inspection_.built ? count_or_dash(kernel.registers) : "", schedule(kernel)});
      if (!with_details) continue;
      for (const manifest::Variant& variant : kernel.variants) {
        if (kernel.variants.size() == 1) break;
        const bool is_last = &variant == &kernel.variants.back();
        table.add_detail(
            is_last ? "else" : "if",
            (is_last ? "" : condition_text(variant.condition) + ": ") + variant.schedule);
      }
      for (const auto& [target, code] : kernel.targets) {
        for (const manifest::Variant& variant : code.variants) {
          const std::string condition =
              variant.condition == 1 ? "" : "if " + condition_text(variant.condition) + ": ";
          table.add_detail(target, condition + variant.schedule);
        }
      }
      if (!kernel.encoding.empty()) table.add_detail("operands", kernel.encoding);
      table.add_detail("nodes", list(kernel.nodes));
      table.add_detail("ends", kernel.fusion_stop);
    }
    const int64_t launches = total(manifest_.kernels, &manifest::Kernel::launches);
    const bool repeats = !costs_of(manifest_).loops.empty();
    return fmt::format("Kernels: {}, launched {} in a run{}\n",
                       format_count(manifest_.kernels.size()), count_of(launches, "time"),
                       repeats ? " that takes each loop once" : "") +
           table.render(limit(with_details ? 80 : 24));
  }

  std::string costs() const {
    const RunCosts costs = costs_of(manifest_);
    Table loops({"loop's turns", ">launches each", ">waits each", "kernels"});
    bool has_open_end = false;
    for (const LoopCost& loop : costs.loops) {
      has_open_end |= !loop.turns;
      loops.add_row({loop.turns ? amount(*loop.turns) : "as the data says",
                     amount(loop.each_turn.launches), amount(loop.each_turn.waits),
                     summarize(loop.kernels, limit(50))});
    }
    Table waits({">waits", "for"});
    for (const Wait& wait : costs.waits) {
      waits.add_row({format_count(wait.places), wait.cause + (wait.in_loop ? ", in a loop" : "")});
    }
    return fmt::format("A run: at most {} and {}{}\n",
                       amount(costs.total.launches, "launch", "launches"),
                       amount(costs.total.waits, "wait", "waits"),
                       has_open_end ? ", and the turns that the data asks for" : "") +
           (costs.loops.empty() ? "" : loops.render(limit(24))) +
           (costs.waits.empty() ? "" : waits.render(limit(32)));
  }

  std::string memory() const {
    Table table({"", ">", ""});
    table.add_row({"weights", format_bytes(manifest_.weights_bytes), ""});
    const auto& use = inspection_.memory ? inspection_.memory : inspection_.largest_memory;
    if (!use) {
      table.add_row({"arena", "?", unknown_arena()});
      return "Memory\n" + table.render();
    }
    table.add_row({"arena", format_bytes(use->arena_bytes), "inputs, outputs and intermediates"});
    table.add_row({"peak live", format_bytes(use->peak_live_bytes),
                   use->peak_kernel.empty() ? "" : "during " + use->peak_kernel});
    std::vector<std::string> buffers;
    for (const LiveBuffer& buffer : use->at_peak) {
      buffers.push_back(fmt::format("{} ({})", buffer.name, format_bytes(buffer.bytes)));
    }
    table.add_detail("holding", list(buffers));
    if (use->host_arena_bytes > 0) {
      table.add_row({"host arena", format_bytes(use->host_arena_bytes), "pinned"});
    }
    if (use->sizes.empty()) return "Memory\n" + table.render();
    return fmt::format("Memory at {}{}\n", inspection_.memory ? "" : "the largest sizes, ",
                       use->sizes) +
           table.render();
  }

  std::string operators() const {
    Table table({"operator", ">nodes", ">on host", ">removed", ""});
    for (const OperatorReport& op : report_.operators) {
      table.add_row({op.name, format_count(op.count), count_or_dash(op.on_host),
                     count_or_dash(op.removed), op.supported ? "" : "UNKNOWN"});
    }
    return fmt::format("Operators: {}, in {}\n", format_count(report_.operators.size()),
                       count_of(total(report_.operators, &OperatorReport::count), "node")) +
           table.render();
  }

 private:
  size_t limit(size_t usual) const { return in_full_ ? Table::kNoLimit : usual; }
  std::string list(const std::vector<std::string>& names) const {
    return summarize(names, limit(70));
  }

  static std::string schedule(const manifest::Kernel& kernel) {
    std::string text = kernel.variants[0].schedule;
    if (kernel.variants.size() > 1) text += fmt::format(", or {} more", kernel.variants.size() - 1);
    if (kernel.tensor_cores) text += ", on tensor cores";
    if (kernel.spill_bytes > 0) text += ", spills " + format_bytes(kernel.spill_bytes);
    return text;
  }

  std::string unknown_arena() const {
    const bool inputs_vary =
        std::any_of(manifest_.inputs.begin(), manifest_.inputs.end(),
                    [](const manifest::TensorSpec& input) { return !constant_sizes(input.shape); });
    return inputs_vary ? "depends on sizes: fix the inputs' with --shape or --dim"
                       : "depends on sizes that the run reads from data";
  }

  const Inspection& inspection_;
  const manifest::Manifest& manifest_;
  const Report& report_;
  bool in_full_;
};

}  // namespace

std::string to_tables(const Inspection& inspection, const Sections& sections, bool in_full) {
  const Tables tables(inspection, in_full);
  std::string text;
  const auto add = [&](const std::string& section) {
    text += (text.empty() ? "" : "\n") + section;
  };
  if (sections.overview) add(tables.overview());
  if (sections.partitions) add(tables.partitions());
  if (sections.subgraphs) add(tables.subgraphs());
  if (sections.kernels) add(tables.kernels(!sections.overview || in_full));
  if (sections.costs) add(tables.costs());
  if (sections.memory) add(tables.memory());
  if (sections.ops) add(tables.operators());
  if (sections.ir) add(inspection.ir);
  return text;
}

}  // namespace graphc::cli
