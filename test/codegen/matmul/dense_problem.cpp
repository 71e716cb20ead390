#include "test/codegen/matmul/dense_problem.h"

#include <fmt/core.h>

#include <random>

#include "core/support/files.h"
#include "core/tensor/half.h"

namespace graphc::test {
namespace {

void round_up(int64_t& extent, int multiple) {
  extent = (extent + multiple - 1) / multiple * multiple;
}

// Fills `stored`, and returns the values that the kernel should see, as [batch, outer, k].
std::vector<float> fill_operand(Tensor& stored, DType dtype, const OperandForm& form, int64_t batch,
                                int64_t outer, int64_t depth, std::minstd_rand& random) {
  stored = Tensor::zeros(dtype, {batch * outer * depth});
  std::vector<float> seen(batch * outer * depth);
  for (int64_t at = 0; at < batch * outer * depth; ++at) {
    const int64_t k = at % depth;
    const int64_t i = at / depth % outer;
    const int64_t position = form.along_k ? at : at - i * depth - k + k * outer + i;
    const float value = static_cast<float>(random() % 31) - 15;
    if (dtype == DType::kF32) {
      stored.mutable_data<float>()[position] = value;
    } else {
      stored.mutable_data<uint16_t>()[position] =
          dtype == DType::kF16 ? float_to_half(value) : float_to_bfloat(value);
    }
    seen[at] = (form.along_k ? i : k) % 29 == 6 ? 0 : value;
  }
  return seen;
}

}  // namespace

std::string ProblemForm::element() const {
  return dtype == DType::kF32 ? "float" : dtype == DType::kF16 ? "half" : "bfloat16";
}

std::string ProblemForm::type() const {
  return fmt::format("DenseProblem<{}, {}, {}, {}, {}, {}, {}, {}, {}>", element(), index(),
                     a.along_k, a.vector, a.in_memory, b.along_k, b.vector, b.in_memory,
                     out_vector);
}

ProblemForm numbered_form(DType dtype, unsigned number) {
  std::mt19937 random(number);
  const unsigned widths = dtype == DType::kF32 ? 3 : 4;
  ProblemForm form;
  form.dtype = dtype;
  form.a = {number % 2 == 0, 1 << (random() % widths), random() % 4 != 0};
  form.b = {number / 2 % 2 == 0, 1 << (random() % widths), random() % 4 != 0};
  form.out_vector = 1 << (random() % 3);
  form.wide_index = random() % 4 == 0;
  return form;
}

std::string dense_problem_source() {
  return std::string(map_file("test/codegen/matmul/dense_problem.inc").text());
}

ProblemData::ProblemData(const ProblemForm& form, Extents wanted) : extents(wanted) {
  auto& [batch, rows, columns, depth] = extents;
  round_up(form.a.along_k ? depth : rows, form.a.vector);
  round_up(form.b.along_k ? depth : columns, form.b.vector);
  round_up(columns, form.out_vector);

  std::minstd_rand random(rows + columns + depth);
  const std::vector<float> left = fill_operand(a, form.dtype, form.a, batch, rows, depth, random);
  const std::vector<float> right =
      fill_operand(b, form.dtype, form.b, batch, columns, depth, random);
  out = Tensor::zeros(DType::kF32, {batch, rows, columns});
  expected.resize(batch * rows * columns);
  for (int64_t at = 0; at < batch * rows * columns; ++at) {
    const float* row = left.data() + at / columns * depth;
    const float* column = right.data() + (at / columns / rows * columns + at % columns) * depth;
    float sum = out.mutable_data<float>()[at] = static_cast<float>(at % 100);
    for (int64_t k = 0; k < depth; ++k) sum += row[k] * column[k];
    expected[at] = sum;
  }
}

std::string ProblemData::first_difference() const {
  for (int64_t at = 0; at < out.element_count(); ++at) {
    if (out.data<float>()[at] == expected[at]) continue;
    return fmt::format("{} x {}x{}x{}: row {}, column {} is {}, not {}", extents.batch,
                       extents.rows, extents.columns, extents.depth, at / extents.columns,
                       at % extents.columns, out.data<float>()[at], expected[at]);
  }
  return "";
}

}  // namespace graphc::test
