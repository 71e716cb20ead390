#include "codegen/cuda/product_kernel.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "codegen/cuda/chosen_matrices.h"
#include "codegen/cuda/operand_matrix.h"
#include "codegen/kernel/cuda_weights.h"
#include "core/support/error.h"

namespace graphc {
namespace {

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

bool depends_on_read(const Function& body, Size size) {
  return std::ranges::any_of(body.nodes(), [&](const auto& node) {
    return node->op == Op::kReadSize && size.mentions(node->template get<attr::ReadSize>().symbol);
  });
}

int instructions_for_each_product(const kernel::EpilogueForm& epilogue) {
  constexpr int kLibraryFunction = 20;
  int count = 0;
  for (const kernel::VariableId id : epilogue.block.lane) {
    const auto* compute = std::get_if<kernel::Compute>(&epilogue.program.variables[id].definition);
    if (compute == nullptr) continue;
    constexpr std::array kLong = {Op::kDiv, Op::kErf,     Op::kExp, Op::kLog,
                                  Op::kPow, Op::kSigmoid, Op::kTanh};
    count += std::ranges::count(kLong, compute->op) > 0 ? kLibraryFunction : 1;
  }
  return count * epilogue.program.lanes / epilogue.products;
}

kernel::MatmulForm lower_operands(const Function& body) {
  if (auto codes = kernel::lower_byte_floats(body, {{kVectorBytes}, kResultVectors})) return *codes;
  const int lanes = kVectorBytes / byte_width(description_of(body).anchor().operands[0].dtype());
  kernel::MatmulForm form = kernel::lower_matmul(body, {{lanes}, kResultVectors});
  // Beside quantized weights, floats that are rounded on their way are a good part of the loads.
  if (kernel::cuda_encoding(form) && !loads_fit_vectors(form.a.program)) {
    form.a = kernel::lower_matmul(body, {{lanes / 2}, kResultVectors}).a;
  }
  if (interleaves_batches(form.a) && form.b.program.lanes > form.a.program.lanes) {
    form.b = kernel::lower_matmul(body, {{form.a.program.lanes}, kResultVectors}).b;
  }
  return form;
}

// As many as fill a fragment's columns, or 1.
int batches_to_merge(const kernel::MatmulForm& form) {
  constexpr int64_t kFragmentColumns = 16;
  const int64_t columns = form.sizes.columns.constant().value_or(0);
  const bool suits =
      (is_half(form.dtype) || (form.factors && !info(form.factors->a).small_float)) &&
      !form.choice && !kernel::cuda_encoding(form) && form.a.along_depth && form.b.along_depth &&
      form.a.program.lanes == form.b.program.lanes && interleaves_batches(form.a);
  if (!suits || columns == 0 || kFragmentColumns % columns != 0) return 1;
  const int count = static_cast<int>(kFragmentColumns / columns);
  return exact_quotient(form.sizes.batch, count) ? count : 1;
}

// cp.async moves 4 bytes at least. One warpgroup computes for all the others, so it must be little.
bool suits_warpgroups(const kernel::OperandForm& operand, DType dtype) {
  if (!operand.in_memory) return is_half(dtype) && is_only_converted(operand, dtype);
  return byte_width(dtype) < 4 && operand.program.lanes * byte_width(dtype) >= 4;
}

PanelFormat panel_format(const OperandEncoding& encoding) {
  PanelFormat format{bits_of(encoding.levels.format)};
  if (!encoding.scales) return format;
  format.granule_depth = static_cast<int>(std::gcd(encoding.block, PanelFormat::kUnitDepth));
  format.parameter_bytes = bits_of(encoding.scales->format) / 8 + (encoding.zeros ? 1 : 0);
  return format;
}

}  // namespace

ProductKernel::ProductKernel(const Function& body, const CudaOptions& options) : options_(options) {
  if (description_of(body).kind == KernelKind::kAttention) {
    product_ = lower_attention(body);
  } else {
    product_ = lower_matmul(body, options.tf32);
  }
}

ProductKernel::Matmul ProductKernel::lower_matmul(const Function& body, bool tf32) {
  Matmul product{lower_operands(body)};
  const kernel::MatmulForm& form = product.form;
  const int element_bytes = byte_width(form.dtype);
  const int lanes = kVectorBytes / element_bytes;
  const auto& [batch, rows, columns, depth] = form.sizes;
  product.shape = {form.dtype, tf32, batch, rows, columns, depth};
  if (const auto encoding = kernel::cuda_encoding(form))
    product.shape.panels = panel_format(*encoding);
  const bool has_panels = product.shape.panels.has_value();
  product.shape.byte_floats = form.factors && info(form.factors->a).small_float;
  product.shape.narrowest_vector =
      std::min(form.a.program.lanes, has_panels ? lanes : form.b.program.lanes);
  product.shape.in_memory = form.a.in_memory && (has_panels || form.b.in_memory);
  const bool along_depth = form.a.along_depth && (has_panels || form.b.along_depth);
  product.shape.rounds_a = !form.a.in_memory;
  product.shape.rounds_b = !has_panels && !form.b.in_memory;
  product.shape.b_along_columns = !has_panels && !form.b.along_depth;
  product.shape.suits_warpgroups =
      suits_warpgroups(form.a, form.dtype) && form.a.along_depth &&
      (has_panels || (suits_warpgroups(form.b, form.dtype) && (along_depth || element_bytes == 2)));
  if (form.choice) fit_to_runs(product.shape);
  if (const int count = batches_to_merge(form); count > 1) {
    product.merged_batches = count;
    product.shape = {.dtype = form.dtype,
                     .batch = floor_div(batch, count),
                     .rows = rows,
                     .columns = columns * count,
                     .depth = depth * count,
                     .in_memory = product.shape.in_memory,
                     .narrowest_vector = form.a.program.lanes};
    return product;
  }
  if (product.shape.suits_warpgroups) {
    product.a_matrix = as_matrix(form.a, rows, depth);
    if (!has_panels) product.b_matrix = as_matrix(form.b, columns, depth);
    // The runtime describes a matrix, and cannot know an offset that the kernel reads.
    for (auto* matrix : {&product.a_matrix, &product.b_matrix}) {
      if (*matrix && depends_on_read(body, (*matrix)->offset)) matrix->reset();
    }
    product.shape.a_is_matrix = product.a_matrix.has_value();
    product.shape.b_is_matrix = product.b_matrix.has_value();
    product.shape.epilogue_instructions = instructions_for_each_product(form.epilogue);
  }
  // Four lanes share each column of a unit.
  if (has_panels && along_depth) product.shape.b_run = PanelFormat::kUnitDepth / 4;
  if (has_panels || !along_depth || form.b.program.lanes < lanes) return product;

  product.shape.b_run = lanes;
  for (int run = kWidestRunBytes / element_bytes; run > lanes && !form.b.in_memory && !form.factors;
       run /= 2) {
    kernel::OperandForm b = kernel::lower_matmul(body, {{run}, kResultVectors}).b;
    if (!b.along_depth || b.program.lanes < run || !loads_fit_vectors(b.program)) continue;
    product.shape.b_run = run;
    product.wide_b = std::move(b);
    break;
  }
  return product;
}

ProductKernel::Attention ProductKernel::lower_attention(const Function& body) {
  using Form = kernel::AttentionForm;
  const int lanes = kVectorBytes / byte_width(description_of(body).anchor().operands[0].dtype());
  Form form = kernel::lower_attention(body, {{lanes}, kResultVectors});
  // Such as a cache of f32 keys, which are rounded on their way to shared memory.
  std::optional<Form> narrower;
  for (const auto operand : {&Form::q, &Form::k, &Form::v}) {
    if (loads_fit_vectors((form.*operand).program)) continue;
    if (!narrower) narrower = kernel::lower_attention(body, {{lanes / 2}, kResultVectors});
    form.*operand = (*narrower).*operand;
  }
  const AttentionShape shape{form.dtype,
                             form.scores.batch,
                             form.scores.rows,
                             form.scores.columns,
                             static_cast<int>(form.scores.depth.value()),
                             static_cast<int>(form.output.columns.value())};
  Attention product{std::move(form), shape};
  if (!suits_warpgroups(shape)) return product;
  const auto k = as_lines_of_buffer(body, product.form.k, "n", shape.depth);
  const auto v = as_lines_of_buffer(body, product.form.v, "k", shape.value_depth);
  if (k && v && !depends_on_read(body, k->pitch) && !depends_on_read(body, v->pitch)) {
    product.buffers = {*k, *v};
  }
  return product;
}

std::vector<Schedule> ProductKernel::candidates(const SizeBindings& sizes,
                                                const Target& gpu) const {
  if (const auto* matmul = std::get_if<Matmul>(&product_)) {
    return rank_matmul_schedules(matmul->shape, gpu, sizes);
  }
  std::vector<Schedule> all = all_attention_schedules(std::get<Attention>(product_).shape, gpu);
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

std::optional<Schedule> ProductKernel::find_schedule(const std::string& name,
                                                     const Target& gpu) const {
  const auto* matmul = std::get_if<Matmul>(&product_);
  const std::vector<Schedule> all =
      matmul != nullptr ? all_matmul_schedules(matmul->shape, gpu)
                        : all_attention_schedules(std::get<Attention>(product_).shape, gpu);
  const auto found = std::ranges::find(all, name, &Schedule::name);
  return found != all.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Schedule> ProductKernel::schedules(const Target& gpu) const {
  std::vector<Schedule> schedules;
  for (const ForcedSchedule& forced : options_.forced) {
    std::optional<Schedule> found = find_schedule(forced.name, gpu);
    if (!found) found = find_schedule(forced.name, options_.gpu);
    for (const Target& named : options_.targets) {
      if (!found) found = find_schedule(forced.name, named);
    }
    if (!found) throw InputError("there is no schedule '{}'", forced.name);
    if (!gpu.features.includes(found->needs)) continue;
    schedules.emplace_back(*found).condition = forced.condition;
    if (forced.condition == 1) return schedules;
  }
  const auto* matmul = std::get_if<Matmul>(&product_);
  for (Schedule& own : matmul != nullptr
                           ? choose_matmul_schedules(matmul->shape, gpu, options_.least_gain)
                           : choose_attention_schedules(std::get<Attention>(product_).shape, gpu)) {
    schedules.push_back(std::move(own));
  }
  return schedules;
}

Features ProductKernel::useful_features() const {
  const auto* matmul = std::get_if<Matmul>(&product_);
  Features features;
  if (matmul == nullptr) {
    if (suits_warpgroups(std::get<Attention>(product_).shape)) return {Feature::kWarpgroupProducts};
    return features;
  }
  if (matmul->shape.suits_warpgroups) features = {Feature::kWarpgroupProducts};
  return matmul->shape.byte_floats ? features | Features{Feature::kFp8TensorCores} : features;
}

std::vector<Schedule> ProductKernel::own_schedules(const Target& gpu) const {
  if (!gpu.features.includes_any(useful_features())) return {};
  std::vector<Schedule> own = schedules(gpu);
  const auto is_portable = [&](const Schedule& each) {
    return options_.gpu.features.includes(each.needs);
  };
  return std::ranges::all_of(own, is_portable) ? std::vector<Schedule>{} : own;
}

// What this adds to the signature is no member of a Problem, so it comes after all of them.
void ProductKernel::complete(Call& call, kernel::Signature& signature) const {
  if (const auto* matmul = std::get_if<Matmul>(&product_);
      matmul != nullptr && matmul->form.choice) {
    call.statement =
        call_for_each_run(call.schedule, matmul->form.sizes, call.statement, signature);
    return;
  }
  const Schedule& schedule = call.schedule;
  if (schedule.scratch_bytes > 0) {
    const std::string parts = signature.index(schedule.parts);
    call.statement +=
        fmt::format(", Split({}, {})", parts, signature.scratch(schedule.scratch_bytes));
  }
  const auto add_map = [&](const std::string& name, manifest::TensorMap map, int box_lines) {
    const std::vector<int>& read = signature.read_operands();
    map.parameter = static_cast<int>(std::ranges::find(read, map.parameter) - read.begin());
    map.box_lines = box_lines;
    call.tensor_maps[name] = map;
  };
  const auto add_operand = [&](const std::string& name,
                               const std::optional<manifest::TensorMap>& map, int box_lines) {
    call.statement += ", " + (map ? name : "Gathered{}");
    if (map) add_map(name, *map, box_lines);
  };
  if (schedule.keys_in_box > 0 && std::get<Attention>(product_).buffers) {
    if (schedule.scratch_bytes == 0) call.statement += ", Unsplit{}";
    const auto& [k, v] = *std::get<Attention>(product_).buffers;
    for (const auto& [name, map] : {std::pair{"k_map", k}, std::pair{"v_map", v}}) {
      call.statement += fmt::format(", {{{}, {}, {}}}", name, signature.input(map.parameter),
                                    signature.index(map.pitch));
      add_map(name, map, schedule.keys_in_box);
    }
  }
  if (schedule.warpgroups) {
    call.statement += ", " + signature.index(schedule.tiles);
    add_operand("a_map", std::get<Matmul>(product_).a_matrix, schedule.warpgroups->rows);
    add_operand("b_map", std::get<Matmul>(product_).b_matrix, schedule.warpgroups->columns);
  }
  call.statement = fmt::format("{}({});", schedule.function, call.statement);
}

ProductKernel::Calls ProductKernel::print(kernel::Signature& signature, kernel::SourceWriter& file,
                                          const std::string& prefix) const {
  const auto* matmul = std::get_if<Matmul>(&product_);
  std::string plain;
  std::string wide;
  const auto problem_for = [&](const Schedule& schedule) -> const std::string& {
    if (schedule.streams_b && matmul->wide_b) {
      kernel::MatmulForm form = matmul->form;
      form.b = *matmul->wide_b;
      if (wide.empty())
        wide = kernel::print_problem(form, prefix + "FewRowsProblem", signature, file);
      return wide;
    }
    const auto print_plain = [&](const auto& product) {
      return kernel::print_problem(product.form, prefix + "Problem", signature, file);
    };
    if (!plain.empty()) return plain;
    plain = std::visit(print_plain, product_);
    if (matmul != nullptr && matmul->merged_batches) {
      plain = fmt::format("merge_batches<{}, {}>({})", *matmul->merged_batches,
                          matmul->form.sizes.columns.value(), plain);
    }
    return plain;
  };

  Calls calls;
  for (const Schedule& each : schedules(options_.gpu)) {
    calls.portable.push_back({each, problem_for(each)});
  }
  for (const Target& gpu : options_.targets) {
    std::vector<Call> own;
    for (const Schedule& each : own_schedules(gpu)) own.push_back({each, problem_for(each)});
    if (!own.empty()) calls.own.emplace_back(&gpu, std::move(own));
  }
  for (Call& call : calls.portable) complete(call, signature);
  for (auto& [gpu, own] : calls.own) {
    for (Call& call : own) complete(call, signature);
  }
  return calls;
}

}  // namespace graphc
