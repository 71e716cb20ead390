#include "codegen/host/emit_chain.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "codegen/host/emit_host.h"
#include "ir/lines.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

constexpr int kNoBuffer = -1;

class ChainPrinter {
 public:
  ChainPrinter(const Function& body, kernel::Signature& signature)
      : body_(body), signature_(signature) {}

  std::string sizes_of(const HostStage& stage) {
    std::vector<std::string> sizes;
    for (const Size size : stage.emitted.kernel.sizes) sizes.push_back(signature_.index(size));
    return sizes.empty() ? "0" : fmt::to_string(fmt::join(sizes, ", "));
  }

  // `position` counts the stages.
  void print_entry(const Node& call, const HostStage& stage, int position,
                   kernel::SourceWriter& out) {
    std::vector<std::string> buffers;
    const auto add = [&](Value value, int& window) {
      const std::optional<std::string> name = name_of(under_views(value));
      if (!name) window = static_cast<int>(buffers.size());
      buffers.push_back(name.value_or("nullptr"));
    };
    int from = kNoBuffer, to = kNoBuffer;
    for (const int operand : stage.emitted.read_operands) add(call.operands[operand], from);
    for (int result = 0; result < std::ssize(call.types); ++result) add(call.value(result), to);
    const Lines lines = lines_of(*call.get<attr::Call>().body);
    out.line("{{.run = {}_stages::{},", body_.name(), stage.emitted.kernel.name);
    out.line(" .buffers = {{{}}}, .sizes = sizes{}, .from = {}, .to = {},",
             fmt::join(buffers, ", "), position, from, to);
    out.line(" .lines = {}, .line_bytes = {}, .granule = {},", signature_.index(lines.count),
             signature_.index(lines.elements * byte_width(call.type().dtype)), stage.granule);
    out.line(" .first_line = {},", line_formula(Role::kFirstLine, position));
    out.line(" .last_line = {}}},", line_formula(Role::kLastLine, position));
  }

 private:
  std::optional<std::string> name_of(Value value) const {
    if (value.is(Op::kParameter)) {
      return signature_.input(value.node->get<attr::Parameter>().position);
    }
    const std::vector<Value>& results = body_.results();
    const auto found = std::ranges::find(results, value);
    if (found == results.end()) return std::nullopt;
    return kernel::Signature::output(static_cast<int>(found - results.begin()));
  }

  std::string line_formula(Role role, int position) const {
    for (const KernelDescription::Part& part : description_of(body_).parts) {
      if (part.role != role || --position != 0) continue;
      const auto print_atom = [](const auto& self, const SizeAtom& atom) -> AtomText {
        if (atom.kind == AtomKind::kSymbol) return {"line"};
        const auto inner = [&](const SizeAtom& each) { return self(self, each); };
        return {fmt::format("op::floor_div<i64>({}, {})", print_size(atom.a, inner, " * "),
                            atom.b.value())};
      };
      const auto outer = [&](const SizeAtom& atom) { return print_atom(print_atom, atom); };
      return fmt::format(
          "[](i64 line) -> i64 {{ return {}; }}",
          print_size(part.value.node->get<attr::IndexMap>().expression, outer, " * "));
    }
    return "nullptr";
  }

  const Function& body_;
  kernel::Signature& signature_;
};

}  // namespace

std::string print_chain(const Function& body, const Target& cpu, kernel::Signature& signature,
                        kernel::SourceWriter& preamble, kernel::SourceWriter& out,
                        kernel::Emitted& emitted) {
  emitted.includes.insert("graphc/chain.h");
  ChainPrinter printer(body, signature);
  std::unordered_map<const Function*, HostStage> stages;
  std::vector<std::string> schedules;
  kernel::SourceWriter table(2);
  Size images;
  preamble.line("namespace {}_stages {{", body.name());
  for (const auto& node : body.nodes()) {
    if (node->op != Op::kFusion) continue;
    const Function& inner = *node->get<attr::Call>().body;
    const auto [entry, is_new] = stages.try_emplace(&inner);
    HostStage& stage = entry->second;
    if (is_new) {
      stage = emit_host_stage(inner, cpu);
      preamble.line("\n{}", stage.emitted.code);
      emitted.includes.merge(stage.emitted.includes);
      const std::string& fault = stage.emitted.kernel.fault_message;
      if (!fault.empty()) signature.fault(fault);
    }
    const int position = static_cast<int>(schedules.size());
    out.line("const int64_t sizes{}[] = {{{}}};", position, printer.sizes_of(stage));
    printer.print_entry(*node, stage, position, table);
    schedules.push_back(stage.emitted.kernel.variants[0].schedule);
    images = lines_of(inner).images;
  }
  preamble.line("}}  // namespace {}_stages", body.name());
  preamble.blank();
  out.open("const Stage stages[] =");
  out.append(table);
  out.close(";");
  out.line("run_chain({{stages, {}, {}, fault}});", schedules.size(), signature.index(images));
  return fmt::format("in bands: {}", fmt::join(schedules, "; "));
}

}  // namespace graphc
