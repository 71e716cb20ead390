// `inspect --json`: one object, with one line for each item of a list.
#include "cli/render/inspection.h"
#include "cli/render/json_output.h"
#include "core/support/error.h"

namespace graphc::cli {
namespace {

std::string partitions(const Inspection& inspection) {
  int id = 0;
  return objects(inspection.manifest.report.partitions, [&](const PartitionReport& partition) {
    std::string text = fmt::format(
        R"("id": {}, "device": "{}", "after": {}, "forced_by": {}, "reason": {}, "bytes_in": {}, )",
        id++, to_string(partition.device), json(partition.after), json(partition.forced_by),
        json(partition.reason), json(partition.bytes_in));
    if (inspection.fused) {
      text += fmt::format(R"("launches": {}, "kernels": {}, )", partition.launches,
                          json(partition.kernels));
    }
    return text + R"("nodes": )" + json(partition.nodes);
  });
}

std::string subgraphs(const Report& report) {
  return objects(report.subgraphs, [](const SubgraphReport& subgraph) {
    return fmt::format(R"("name": {}, "nodes": {}, "calls": {}, "launches": {}, "note": {})",
                       json(subgraph.name), subgraph.nodes, subgraph.calls, subgraph.launches,
                       json(subgraph.note));
  });
}

std::string variants(const std::vector<manifest::Variant>& ladder) {
  Texts items;
  items.reserve(ladder.size());
  for (const manifest::Variant& variant : ladder) {
    items.push_back(fmt::format(
        R"({{"schedule": {}, "condition": {}, "blocks": {}, "threads": {}}})",
        json(variant.schedule), json(variant.condition), json(variant.blocks), variant.threads));
  }
  return "[" + join(items) + "]";
}

std::string kernels(const Inspection& inspection) {
  return objects(inspection.manifest.kernels, [&](const manifest::Kernel& kernel) {
    return fmt::format(
        R"("name": {}, "device": "{}", "tensor_cores": {}, "registers": {}, "spill_bytes": {}, )"
        R"("launches": {}, "schedule": {}, "variants": {}, "hopper_variants": {}, )"
        R"("source": {}, "fusion_stop": {}, "nodes": {})",
        json(kernel.name), to_string(kernel.device), kernel.tensor_cores,
        number_if(inspection.built, kernel.registers),
        number_if(inspection.built, kernel.spill_bytes), kernel.launches,
        json(kernel.variants[0].schedule), variants(kernel.variants),
        variants(kernel.hopper_variants), json(kernel.source), json(kernel.fusion_stop),
        json(kernel.nodes));
  });
}

std::string memory(const Inspection& inspection) {
  const bool known = inspection.memory.has_value();
  const MemoryUse use = inspection.memory.value_or(MemoryUse{});
  return fmt::format(
      R"({{"weights_bytes": {}, "arena_bytes": {}, "peak_live_bytes": {}, "host_arena_bytes": {}}})",
      inspection.manifest.weights_bytes, number_if(known, use.arena_bytes),
      number_if(known, use.peak_live_bytes), number_if(known, use.host_arena_bytes));
}

std::string operators(const Report& report) {
  return objects(report.operators, [](const OperatorReport& op) {
    return fmt::format(R"("name": {}, "count": {}, "on_host": {}, "removed": {}, "supported": {})",
                       json(op.name), op.count, op.on_host, op.removed, op.supported);
  });
}

}  // namespace

std::string to_json(const Inspection& inspection, const Sections& sections) {
  JsonObject object;
  if (sections.partitions) object.add("partitions", partitions(inspection));
  if (sections.subgraphs) object.add("subgraphs", subgraphs(inspection.manifest.report));
  if (sections.kernels) object.add("kernels", kernels(inspection));
  if (sections.memory) object.add("memory", memory(inspection));
  if (sections.ops) object.add("ops", operators(inspection.manifest.report));
  if (sections.ir) object.add("ir", json(inspection.ir));
  return object.text();
}

}  // namespace graphc::cli
