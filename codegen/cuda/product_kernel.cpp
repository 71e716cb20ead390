#include "codegen/cuda/product_kernel.h"

#include <algorithm>

#include "core/error.h"

namespace graphc {
namespace {

constexpr int kVectorBytes = 16;
constexpr int kWidestRunBytes = 64;
constexpr kernel::Vectors kResultVectors{4};

// A longer load takes several instructions, each of which uses only part of every sector.
bool loads_fit_vectors(const kernel::Program& program) {
  return std::ranges::all_of(program.variables, [&](const kernel::Variable& variable) {
    const auto* load = std::get_if<kernel::Load>(&variable.definition);
    return load == nullptr || !variable.is_vector ||
           program.lanes / load->lanes_sharing * byte_width(variable.dtype) <= kVectorBytes;
  });
}

}  // namespace

ProductKernel::ProductKernel(const Function& body, const Node& matmul, const CudaOptions& options)
    : options_(options) {
  if (const auto attention = match_attention(matmul)) {
    product_ = lower(body, *attention);
  } else {
    product_ = lower(body, matmul, options.tf32);
  }
}

ProductKernel::Matmul ProductKernel::lower(const Function& body, const Node& matmul, bool tf32) {
  const int element_bytes = byte_width(matmul.operands[0].dtype());
  const int lanes = kVectorBytes / element_bytes;
  Matmul product{kernel::lower_matmul(body, matmul, {{lanes}, kResultVectors})};
  const kernel::MatmulForm& form = product.form;
  const auto& [batch, rows, columns, depth] = form.sizes;
  product.shape = {form.dtype, tf32, batch, rows, columns, depth};
  product.shape.in_memory = form.a.in_memory && form.b.in_memory;
  if (!form.a.along_depth || !form.b.along_depth || form.b.program.lanes < lanes) return product;

  product.shape.b_run = lanes;
  for (int run = kWidestRunBytes / element_bytes; run > lanes && !form.b.in_memory; run /= 2) {
    kernel::OperandForm b = kernel::lower_matmul(body, matmul, {{run}, kResultVectors}).b;
    if (!b.along_depth || b.program.lanes < run || !loads_fit_vectors(b.program)) continue;
    product.shape.b_run = run;
    product.wide_b = std::move(b);
    break;
  }
  return product;
}

ProductKernel::Attention ProductKernel::lower(const Function& body,
                                              const AttentionPattern& pattern) {
  using Form = kernel::AttentionForm;
  const int lanes = kVectorBytes / byte_width(pattern.scores->operands[0].dtype());
  Form form = kernel::lower_attention(body, pattern, {{lanes}, kResultVectors});
  // Such as a cache of f32 keys, which are rounded on their way to shared memory.
  std::optional<Form> narrower;
  for (const auto operand : {&Form::q, &Form::k, &Form::v}) {
    if (loads_fit_vectors((form.*operand).program)) continue;
    if (!narrower) narrower = kernel::lower_attention(body, pattern, {{lanes / 2}, kResultVectors});
    form.*operand = (*narrower).*operand;
  }
  const AttentionShape shape{form.dtype,
                             form.scores.batch,
                             form.scores.rows,
                             form.scores.columns,
                             static_cast<int>(form.scores.depth.value()),
                             static_cast<int>(form.output.columns.value())};
  return {std::move(form), shape};
}

std::vector<Schedule> ProductKernel::candidates(const SizeBindings& sizes) const {
  if (const auto* matmul = std::get_if<Matmul>(&product_)) {
    return rank_matmul_schedules(matmul->shape, options_.gpu, sizes);
  }
  std::vector<Schedule> all =
      all_attention_schedules(std::get<Attention>(product_).shape, options_.gpu);
  std::erase_if(all, [&](const Schedule& schedule) {
    return schedule.parts != 1 && schedule.parts.evaluate(sizes) == 1;
  });
  return all;
}

std::vector<double> ProductKernel::variant_gains() const {
  const auto* matmul = std::get_if<Matmul>(&product_);
  return matmul != nullptr ? matmul_variant_gains(matmul->shape, options_.gpu)
                           : std::vector<double>{};
}

std::vector<Schedule> ProductKernel::schedules() const {
  const auto* matmul = std::get_if<Matmul>(&product_);
  const auto* attention = std::get_if<Attention>(&product_);
  const GpuModel& gpu = options_.gpu;
  std::vector<Schedule> schedules;
  for (const ForcedSchedule& forced : options_.forced) {
    const std::vector<Schedule> all = matmul != nullptr
                                          ? all_matmul_schedules(matmul->shape, gpu)
                                          : all_attention_schedules(attention->shape, gpu);
    const auto found = std::ranges::find(all, forced.name, &Schedule::name);
    if (found == all.end()) throw InputError("there is no schedule '{}'", forced.name);
    schedules.push_back(*found);
    schedules.back().condition = forced.condition;
    if (forced.condition == 1) return schedules;
  }
  for (Schedule& own : matmul != nullptr
                           ? choose_matmul_schedules(matmul->shape, gpu, options_.least_gain)
                           : choose_attention_schedules(attention->shape, gpu)) {
    schedules.push_back(std::move(own));
  }
  return schedules;
}

std::vector<ProductKernel::Call> ProductKernel::print(kernel::Signature& signature,
                                                      kernel::SourceWriter& file) const {
  const auto* matmul = std::get_if<Matmul>(&product_);
  std::string plain;
  std::string wide;
  const auto problem_for = [&](const Schedule& schedule) -> const std::string& {
    if (schedule.streams_b && matmul->wide_b) {
      kernel::MatmulForm form = matmul->form;
      form.b = *matmul->wide_b;
      if (wide.empty()) wide = kernel::print_problem(form, "FewRowsProblem", signature, file);
      return wide;
    }
    const auto print_plain = [&](const auto& product) {
      return kernel::print_problem(product.form, "Problem", signature, file);
    };
    if (plain.empty()) plain = std::visit(print_plain, product_);
    return plain;
  };

  std::vector<Call> calls;
  for (const Schedule& schedule : schedules()) calls.push_back({schedule, problem_for(schedule)});
  // What splitting adds to the signature is no member of a Problem, so it comes after them.
  for (auto& [schedule, statement] : calls) {
    if (schedule.scratch_bytes > 0) {
      const std::string parts = signature.index(schedule.parts);
      statement += fmt::format(", Split({}, {})", parts, signature.scratch(schedule.scratch_bytes));
    }
    statement = fmt::format("{}({});", schedule.function, statement);
  }
  return calls;
}

}  // namespace graphc
