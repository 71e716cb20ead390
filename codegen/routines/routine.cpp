#include "codegen/routines/routine.h"

#include <fmt/ranges.h>

#include "codegen/kernel/printer.h"
#include "codegen/kernel/problem.h"
#include "core/support/error.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {
namespace {

struct Axis {
  std::string_view name;
  Size extent;
};

// Collects the struct's constants and functions, which decide what data it needs.
class ProblemPrinter {
 public:
  explicit ProblemPrinter(Signature& signature)
      : signature_(signature),
        on_gpu_(signature.device() == Device::kCuda),
        qualifier_(on_gpu_ ? "__device__" : "GRAPHC_INLINE") {
    constants_.line("using Index = {};", signature.index_type());
  }

  void add_type(std::string_view name, DType dtype) {
    constants_.line("using {} = {};", name, type_name(dtype));
  }

  void add_constant(std::string_view name, const auto& value) {
    constants_.line("static constexpr auto k{} = {};", name, value);
  }

  void add_function(std::string_view type, std::string_view name, std::string_view result) {
    functions_.line("{} {} {}() const {{ return {}; }}", qualifier_, type, name, result);
  }

  void add_size(std::string_view name, Size size) {
    signature_.must_hold(size);
    add_function("Index", name, signature_.index(size));
  }

  // Gives one element, or with `parts` a vector of those that follow the axes.
  void add_reader(std::string_view name, Value operand, const std::vector<Axis>& axes,
                  int parts = 0) {
    const DType dtype = arithmetic_type(operand.dtype());
    const std::string element(type_name(dtype));
    std::vector<std::string> names, parameters;
    for (const Axis& axis : axes) {
      names.emplace_back(axis.name);
      parameters.push_back(fmt::format("Index {}", axis.name));
    }
    functions_.blank();
    functions_.open("{} {} {}({}) const", qualifier_,
                    parts == 0 ? element : fmt::format("Vec<{}, {}>", element, parts), name,
                    fmt::join(parameters, ", "));
    if (on_gpu_ && !axes.empty())
      functions_.line("assume_nonnegative({});", fmt::join(names, ", "));
    if (!on_gpu_ || parts < 2 || !print_vector(operand, axes, parts)) {
      print_elements(operand, axes, parts);
    }
    functions_.close();
  }

  std::string finish(std::string_view name, SourceWriter& file) const {
    return print_struct(name, signature_, constants_, functions_, file);
  }

 private:
  static Size position_in(Lowering& lowering, const std::vector<Axis>& axes) {
    Size position;
    for (const auto& [name, extent] : axes) {
      position = position * extent + lowering.loop_index(name, extent);
    }
    return position;
  }

  bool print_vector(Value operand, const std::vector<Axis>& axes, int parts) {
    Lowering lowering({parts});
    const Size first = position_in(lowering, axes) * parts;
    const Block block = lowering.finish_block(
        lowering.element(operand, first + lowering.vector_index("vector", parts)));
    if (!lowering.is_regular()) return false;
    Printer(lowering.program(), signature_, functions_)
        .print_into_vector(block, arithmetic_type(operand.dtype()));
    functions_.line("return result;");
    return true;
  }

  void print_elements(Value operand, const std::vector<Axis>& axes, int parts) {
    const DType dtype = arithmetic_type(operand.dtype());
    Lowering lowering({});
    std::vector<VariableId> elements(std::max(parts, 1));
    const Size first = position_in(lowering, axes) * std::ssize(elements);
    for (int part = 0; part < std::ssize(elements); ++part) {
      elements[part] = lowering.element(operand, first + part);
    }
    Printer printer(lowering.program(), signature_, functions_);
    printer.print(lowering.finish_block().loop);
    if (parts == 0) return functions_.line("return {};", printer.read(elements[0], dtype));
    functions_.line("Vec<{}, {}> result;", type_name(dtype), parts);
    for (int part = 0; part < parts; ++part) {
      functions_.line("result[{}] = {};", part, printer.read(elements[part], dtype));
    }
    functions_.line("return result;");
  }

  Signature& signature_;
  bool on_gpu_;
  std::string_view qualifier_;
  SourceWriter constants_{1};
  SourceWriter functions_{1};
};

void describe_sort(const Node& sort, ProblemPrinter& problem) {
  const Value keys = sort.operands[0];
  problem.add_constant("Descending", sort.get<attr::Sort>().descending);
  problem.add_size("rows", rows_of(keys, 1));
  problem.add_size("length", keys.size(-1));
  problem.add_size("count", sort.type().shape.back());
  problem.add_reader("key", keys, {{"row", rows_of(keys, 1)}, {"column", keys.size(-1)}});
}

void describe_find(const Node& find, ProblemPrinter& problem) {
  const Value chosen = find.operands[0];
  problem.add_size("length", chosen.size(0));
  problem.add_size("count", find.type().shape[0]);
  problem.add_reader("chosen", chosen, {{"item", chosen.size(0)}});
}

void describe_suppression(const Node& suppress, ProblemPrinter& problem) {
  const Value scores = suppress.operands[1];
  const Axis rows{"row", rows_of(scores, 1)};
  const Axis boxes{"column", scores.size(2)};
  problem.add_size("rows", rows.extent);
  problem.add_size("classes", scores.size(1));
  problem.add_size("boxes", boxes.extent);
  problem.add_size("limit", suppress.type().shape[2]);
  problem.add_reader("box", suppress.operands[0], {{"image", scores.size(0)}, boxes}, 4);
  problem.add_reader("score", scores, {rows, boxes});
  problem.add_reader("is_candidate", suppress.operands[2], {rows, boxes});
  problem.add_reader("most_overlap", suppress.operands[3], {});
}

void describe_fourier(const Node& fourier, ProblemPrinter& problem) {
  const Value x = fourier.operands[0];
  const auto parts = static_cast<int>(x.size(-1).value());
  problem.add_type("Real", x.dtype());
  problem.add_constant("Inverse", fourier.get<attr::Fourier>().inverse);
  problem.add_constant("SampleParts", parts);
  problem.add_constant("BinParts", fourier.type().shape.back().value());
  problem.add_size("rows", rows_of(x, 2));
  problem.add_size("length", fourier.get<attr::Fourier>().length);
  problem.add_size("samples", x.size(-2));
  problem.add_size("bins", fourier.value().size(-2));
  problem.add_reader("sample", x, {{"row", rows_of(x, 2)}, {"column", x.size(-2)}}, parts);
}

void describe_regions(const Node& pool, ProblemPrinter& problem, Signature& signature) {
  const Value x = pool.operands[0];
  const Shape& shape = pool.type().shape;
  problem.add_type("Element", x.dtype());
  problem.add_type("Real", arithmetic_type(x.dtype()));
  problem.add_constant("Samples", pool.get<attr::PoolRegions>().samples);
  problem.add_constant("TakesLargest", pool.get<attr::PoolRegions>().combiner == Op::kMax);
  problem.add_size("images", x.size(0));
  problem.add_size("height", x.size(1));
  problem.add_size("width", x.size(2));
  problem.add_size("channels", x.size(3));
  problem.add_size("rows", shape[1]);
  problem.add_size("columns", shape[2]);
  problem.add_size("bins", rows_of(pool.value(), 1));
  problem.add_function("const Element*", "pixels",
                       signature.input(x.node->get<attr::Parameter>().position));
  problem.add_reader("region", pool.operands[1], {{"item", shape[0]}}, 4);
  problem.add_reader("image", pool.operands[2], {{"item", shape[0]}});
  signature.fault("an index is out of range");
}

}  // namespace

std::string print_routine(const Function& body, const RoutinePlan& plan, Signature& signature,
                          SourceWriter& preamble, Emitted& emitted) {
  const bool on_gpu = signature.device() == Device::kCuda;
  const Node& routine = description_of(body).anchor();
  ProblemPrinter problem(signature);
  if (routine.op != Op::kPoolRegions) {
    problem.add_function("void*", "spare",
                         plan.workspace_bytes == 0 ? "nullptr" : signature.workspace());
    if (on_gpu) problem.add_size("phase", plan.phases == 1 ? 0 : phase_symbol());
    if (!on_gpu) problem.add_size("spare_bytes", plan.workspace_bytes);
  }
  switch (routine.op) {
    case Op::kSort: describe_sort(routine, problem); break;
    case Op::kFind: describe_find(routine, problem); break;
    case Op::kSuppress: describe_suppression(routine, problem); break;
    case Op::kFourier: describe_fourier(routine, problem); break;
    case Op::kPoolRegions: describe_regions(routine, problem, signature); break;
    default: throw InternalError("{} is not a routine", info(routine.op).name);
  }
  emitted.includes.insert("graphc/" + plan.header);
  emitted.workspace_bytes = plan.workspace_bytes;
  emitted.phases = plan.phases;
  return fmt::format("{}({});", plan.function,
                     problem.finish(on_gpu ? "Problem" : body.name() + "_Problem", preamble));
}

Size rows_of(Value value, int axes) {
  return product(std::span(value.shape()).first(value.rank() - axes));
}

std::optional<std::vector<int>> small_factors(Size length, int largest) {
  int64_t rest = length.constant().value_or(0);
  std::vector<int> primes;
  for (int factor = 2; factor <= largest; ++factor) {
    for (; rest > 0 && rest % factor == 0; rest /= factor) primes.push_back(factor);
  }
  return rest == 1 ? std::optional(primes) : std::nullopt;
}

}  // namespace graphc::kernel
