// `inspect --json`, and the data in the page of `inspect --html`.
#include "cli/render/inspection.h"
#include "cli/render/json_output.h"
#include "cli/render/run_costs.h"
#include "core/size/conditions.h"
#include "core/support/names.h"
#include "core/target/target.h"

namespace graphc::cli {
namespace {

// A number, or the expression as a string.
Json size_json(Size size) {
  const std::optional<int64_t> number = size.constant();
  return number ? Json(*number) : Json(size.to_string());
}

Json number_if(bool known, int64_t number) {
  return known ? Json(number) : Json();
}

Json partitions(const Inspection& inspection) {
  int id = 0;
  return list_of(inspection.manifest.report.partitions, [&](const PartitionReport& partition) {
    Json object = {{"id", id++},
                   {"device", to_string(partition.device)},
                   {"after", partition.after},
                   {"forced_by", partition.forced_by},
                   {"reason", partition.reason},
                   {"bytes_in", size_json(partition.bytes_in)}};
    if (inspection.fused) {
      object["launches"] = partition.launches;
      object["kernels"] = partition.kernels;
    }
    object["nodes"] = partition.nodes;
    return object;
  });
}

Json subgraph_json(const SubgraphReport& subgraph) {
  return {{"name", subgraph.name},
          {"nodes", subgraph.nodes},
          {"calls", subgraph.calls},
          {"launches", subgraph.launches},
          {"note", subgraph.note}};
}

Json variant_json(const manifest::Variant& variant) {
  return {{"schedule", variant.schedule},
          {"condition", variant.condition.is_constant() ? size_json(variant.condition)
                                                        : Json(condition_text(variant.condition))},
          {"blocks", size_json(variant.blocks)},
          {"threads", variant.threads}};
}

Json kernels(const Inspection& inspection) {
  return list_of(inspection.manifest.kernels, [&](const manifest::Kernel& kernel) {
    Json own = Json::object();
    for (const auto& [target, code] : kernel.targets) {
      if (!code.variants.empty()) own[target] = list_of(code.variants, variant_json);
    }
    Json object = {{"name", kernel.name},
                   {"device", to_string(kernel.device)},
                   {"tensor_cores", kernel.tensor_cores},
                   {"registers", number_if(inspection.built, kernel.registers)},
                   {"spill_bytes", number_if(inspection.built, kernel.spill_bytes)},
                   {"launches", kernel.launches},
                   {"schedule", kernel.variants[0].schedule},
                   {"variants", list_of(kernel.variants, variant_json)},
                   {"target_variants", own},
                   {"source", kernel.source},
                   {"fusion_stop", kernel.fusion_stop},
                   {"encoding", kernel.encoding},
                   {"nodes", kernel.nodes}};
    // A GPU with instructions of its own also has a key of its own.
    for (const Target& gpu : gpu_targets()) {
      if (gpu.reach != Target::Reach::kExact) continue;
      object[snake_case(gpu.family, "") + "_variants"] = own.value(gpu.name, Json::array());
    }
    return object;
  });
}

Json loop_json(const LoopCost& loop) {
  return {{"turns", loop.turns ? size_json(*loop.turns) : Json()},
          {"launches", size_json(loop.each_turn.launches)},
          {"waits", size_json(loop.each_turn.waits)},
          {"kernels", loop.kernels}};
}

Json wait_json(const Wait& wait) {
  return {{"cause", wait.cause}, {"places", wait.places}, {"in_loop", wait.in_loop}};
}

Json costs_json(const RunCosts& costs) {
  return {{"launches", size_json(costs.total.launches)},
          {"waits", size_json(costs.total.waits)},
          {"loops", list_of(costs.loops, loop_json)},
          {"wait_causes", list_of(costs.waits, wait_json)}};
}

Json memory(const Inspection& inspection) {
  const bool known = inspection.memory.has_value();
  const MemoryUse use = inspection.memory.value_or(MemoryUse{});
  return {{"weights_bytes", inspection.manifest.weights_bytes},
          {"arena_bytes", number_if(known, use.arena_bytes)},
          {"peak_live_bytes", number_if(known, use.peak_live_bytes)},
          {"host_arena_bytes", number_if(known, use.host_arena_bytes)}};
}

Json operator_json(const OperatorReport& op) {
  return {{"name", op.name},
          {"count", op.count},
          {"on_host", op.on_host},
          {"removed", op.removed},
          {"supported", op.supported}};
}

Json plan(const Inspection& inspection, const Sections& sections) {
  const Report& report = inspection.manifest.report;
  Json object = Json::object();
  if (sections.partitions) object["partitions"] = partitions(inspection);
  if (sections.subgraphs) object["subgraphs"] = list_of(report.subgraphs, subgraph_json);
  if (sections.kernels) object["kernels"] = kernels(inspection);
  if (sections.costs) object["costs"] = costs_json(costs_of(inspection.manifest));
  if (sections.memory) object["memory"] = memory(inspection);
  if (sections.ops) object["ops"] = list_of(report.operators, operator_json);
  if (sections.ir) object["ir"] = inspection.ir;
  return object;
}

Json box_json(const Box& box) {
  return {{"kind", to_string(box.kind)},
          {"label", box.label},
          {"type", box.type},
          {"bytes", size_json(box.bytes)},
          {"device", to_string(box.device)},
          {"partition", box.partition},
          {"reads", box.reads},
          {"bodies", box.bodies},
          {"calls", box.calls},
          {"weights", box.weights},
          {"nodes", box.nodes},
          {"ports", box.ports}};
}

Json diagram_json(const Diagram& diagram) {
  return {{"name", diagram.name}, {"boxes", list_of(diagram.boxes, box_json)}};
}

Json kernel_sources(const Inspection& inspection) {
  Json object = Json::object();
  for (const auto& [path, source] : inspection.sources) {
    if (path.starts_with("kernels/")) object[path] = source;
  }
  return object;
}

Json moment_json(const MemoryTimeline::Moment& moment) {
  return Json::array({moment.live_bytes, moment.kernel});
}

Json timeline_json(const MemoryTimeline& timeline) {
  return {{"sizes", timeline.use.sizes},
          {"sizes_are_examples", timeline.sizes_are_examples},
          {"complete", timeline.complete},
          {"arena_bytes", timeline.use.arena_bytes},
          {"peak_live_bytes", timeline.use.peak_live_bytes},
          {"moments", list_of(timeline.moments, moment_json)}};
}

}  // namespace

std::string to_json(const Inspection& inspection, const Sections& sections) {
  return text_of(plan(inspection, sections));
}

std::string to_page_json(const Inspection& inspection) {
  const Sections all{
      .partitions = true, .subgraphs = true, .kernels = true, .memory = true, .ops = true};
  return text_of({{"subject", inspection.subject},
                  {"target", inspection.manifest.target},
                  {"precision", inspection.manifest.precision},
                  {"plan", plan(inspection, all)},
                  {"diagrams", list_of(inspection.diagrams, diagram_json)},
                  {"sources", kernel_sources(inspection)},
                  {"timeline", timeline_json(inspection.timeline)}},
                 kOneLine);
}

}  // namespace graphc::cli
