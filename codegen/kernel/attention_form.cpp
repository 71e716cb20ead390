#include "codegen/kernel/attention_form.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/kernel/problem_printer.h"
#include "ir/index_map.h"

namespace graphc::kernel {
namespace {

constexpr int64_t kMostHeadsSharingKeys = 128;

// Whether each `heads` batches in a row have the same right operand.
bool shares_right_operand(const Node& matmul, int64_t heads) {
  const Value operand = matmul.operands[1];
  const auto groups = exact_quotient(sizes_of(matmul).batch, heads);
  if (!operand.is(Op::kView) || !groups) return false;
  const Size member = Size::index("member", heads);
  const Size count = operand.size(-2) * operand.size(-1);
  const Size position =
      (Size::index("batch", *groups) * heads + member) * count + Size::index("element", count);
  return !apply_index_map(operand.node->get<attr::IndexMap>().expression, operand.shape(), position)
              .mentions(member);
}

int64_t heads_sharing_keys(const Node& scores, const Node& output) {
  int64_t heads = kMostHeadsSharingKeys;
  while (heads > 1 &&
         !(shares_right_operand(scores, heads) && shares_right_operand(output, heads))) {
    --heads;
  }
  return heads;
}

// The element of a value that has `columns` for each row, and may be computed from `product`.
EpilogueForm lower_element(Value value, const SharedSizes& sizes, Size columns,
                           const Node& scores) {
  Lowering lowering({});
  const Size row =
      sizes.row(lowering.loop_index("batch", sizes.batch), lowering.loop_index("m", sizes.rows));
  const Size position = row * columns + lowering.vector_index("n", columns);
  lowering.give(scores, {"product", DType::kF32, Level::kLoop});
  Block block = lowering.finish_block(lowering.element(value, position));
  return {lowering.program(), std::move(block)};
}

// How many neighbouring rows have the same mask: all, the heads of one query, or just one.
int64_t rows_with_one_mask(const AttentionForm& form) {
  constexpr int64_t kAll = 1 << 30;
  const Size m = Size::index("m", form.scores.rows);
  if (!m.is_symbol()) return kAll;
  const int64_t heads = form.scores.heads;
  const Size member = Size::index("member", heads);
  const Size by_query = Size::index("query", floor_div(form.scores.rows, heads)) * heads + member;
  int64_t rows = kAll;
  for (const VariableId id : statements_behind(form.mask.program, {form.mask.result})) {
    for (const Size expression : expressions_in(form.mask.program.variables[id])) {
      if (!expression.mentions(m)) continue;
      if (heads == 1 || expression.substitute({{m, by_query}}).mentions(member)) return 1;
      rows = heads;
    }
  }
  return rows;
}

// Writes the bounds of the visible keys as C++, and notes the variables that they need.
class BoundPrinter {
 public:
  BoundPrinter(const KeyMask& mask, Signature& signature) : mask_(mask), signature_(signature) {}

  // The bounds of one list are combined by `agree`, and the lists by `widest`.
  std::string text(const HiddenEnd& end, std::string_view agree, std::string_view widest) {
    std::string result;
    for (const std::vector<KeyBound>& bounds : end) {
      std::string agreed;
      for (const KeyBound& bound : bounds) agreed = combined(agree, agreed, sum(bound));
      result = combined(widest, result, agreed);
    }
    return result;
  }

  const std::vector<VariableId>& variables() const { return variables_; }

 private:
  static std::string combined(std::string_view function, const std::string& a,
                              const std::string& b) {
    return a.empty() ? b : fmt::format("op::{}<i64>({}, {})", function, a, b);
  }

  std::string sum(const KeyBound& bound) {
    signature_.must_hold(bound.size);
    std::string text = signature_.index(bound.size);
    for (const auto& [variable, sign] : bound.terms) {
      if (std::ranges::count(variables_, variable) == 0) variables_.push_back(variable);
      text +=
          fmt::format(" {} i64({})", sign > 0 ? '+' : '-', mask_.program.variables[variable].name);
    }
    return text;
  }

  const KeyMask& mask_;
  Signature& signature_;
  std::vector<VariableId> variables_;
};

void add_visible_keys(const KeyMask& mask, Signature& signature, ProblemPrinter& problem) {
  BoundPrinter bounds(mask, signature);
  const std::string first = mask.before.empty() ? "0" : bounds.text(mask.before, "min", "max");
  const std::string end = mask.after.empty() ? "keys()" : bounds.text(mask.after, "max", "min");
  problem.open_function("KeyRange<Index> visible_keys", "m", "", mask.program)
      .print(statements_behind(mask.program, bounds.variables()));
  std::vector<std::string_view> names;
  for (const VariableId id : bounds.variables()) names.push_back(mask.program.variables[id].name);
  SourceWriter& out = problem.functions();
  if (!names.empty()) {
    out.line("if (!are_positions({})) return {{0, keys()}};", fmt::join(names, ", "));
  }
  out.line("return keys_between({}, {}, keys());", first, end);
  out.close();
}

void add_mask(const AttentionForm& form, Signature& signature, ProblemPrinter& problem) {
  const KeyMask& mask = form.mask;
  const auto text = [](float value) {
    return literal_text(Scalar::from_double(DType::kF32, value));
  };
  problem.add_flag("BoundsKeys", mask.has_bounds());
  problem.add_flag("ScansMask", mask.is_loaded);
  problem.add_flag("MaskIsFinite", mask.least_seen_score.has_value());
  problem.constants().line("static constexpr float kLeastSeenScore = {};",
                           text(mask.least_seen_score.value_or(0)));
  if (mask.has_bounds()) add_visible_keys(mask, signature, problem);
  if (!mask.is_loaded) return;
  problem.add_number("RowsWithOneMask", rows_with_one_mask(form));
  Printer printer = problem.open_function("bool hides", "mn", "", mask.program);
  printer.print(statements_behind(mask.program, {mask.result}));
  problem.functions().line("return {} <= {};", printer.read(mask.result, DType::kF32),
                           text(mask.hidden_score));
  problem.functions().close();
}

void add_float(std::string_view name, std::string_view indices, std::string_view more,
               const EpilogueForm& form, ProblemPrinter& problem) {
  Printer printer =
      problem.open_function(fmt::format("float {}", name), indices, more, form.program);
  printer.print(form.block.loop);
  problem.functions().line("return {};", printer.read(form.block.result, DType::kF32));
  problem.functions().close();
}

}  // namespace

AttentionForm lower_attention(const Function& body, ProductVectors widest) {
  const KernelDescription& description = description_of(body);
  const Node& scores = *description.part(Role::kScores).node;
  const Node& output = description.anchor();
  const int64_t heads = heads_sharing_keys(scores, output);
  AttentionForm form{
      scores.operands[0].dtype(), {sizes_of(scores), heads}, {sizes_of(output), heads}};
  form.q = lower_left_operand(scores.operands[0], form.scores, widest.operands, {true});
  form.k = lower_right_operand(scores.operands[1], form.scores, widest.operands, {true});
  form.v = lower_right_operand(output.operands[1], form.output, widest.operands, {false});
  const Size keys = form.scores.columns;
  form.score = lower_element(description.part(Role::kLogits), form.scores, keys, scores);
  form.epilogue = lower_epilogue(body, form.output, widest.results);
  form.mask = find_key_mask(form.score.program, form.score.block.result, Size::index("n", keys));
  // On the GPU, looking through the mask of so few keys would take longer than reading them.
  constexpr int64_t kFewKeys = 128;
  if (widest.operands.aligned && keys.range().max <= kFewKeys) form.mask.is_loaded = false;
  if (!form.mask.is_loaded && !form.mask.has_bounds()) form.mask.least_seen_score.reset();
  if (const Value sink = description.part(Role::kSink)) {
    form.sink = lower_element(sink.node->operands[0], form.scores, 1, scores);
  }
  form.nan_rows_are_zero = static_cast<bool>(description.part(Role::kNanRowGuard));
  form.masked_rows_are_zero = static_cast<bool>(description.part(Role::kMaskedRowGuard));
  return form;
}

std::string print_problem(const AttentionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter problem(form.dtype, signature);
  problem.add_number("Depth", form.scores.depth.value());
  problem.add_number("ValueDepth", form.output.columns.value());
  problem.add_bound("MostKeys", form.scores.columns);
  problem.add_flag("NanRowsAreZero", form.nan_rows_are_zero);
  problem.add_flag("MaskedRowsAreZero", form.masked_rows_are_zero);
  problem.add_flag("HasSink", form.sink.has_value());
  problem.add_size("queries", form.scores.rows);
  problem.add_size("keys", form.scores.columns);
  if (signature.device() == Device::kHost) problem.add_size("columns", form.output.columns);
  problem.add_operand('Q', form.q, true);
  problem.add_operand('K', form.k, false);
  problem.add_operand('V', form.v, false);
  add_mask(form, signature, problem);
  add_float("score", "mn", ", float product", form.score, problem);
  if (form.sink) add_float("sink", "m", "", *form.sink, problem);
  problem.add_epilogue(form.epilogue);
  return problem.finish(name, out);
}

}  // namespace graphc::kernel
