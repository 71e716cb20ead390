// The evaluator's operators on concrete tensors. Each fills `result`, which arrives zeroed, has its
// final type and is not empty.
#pragma once

#include <span>
#include <vector>

#include "core/size/size.h"
#include "core/tensor/tensor.h"
#include "ir/attributes.h"

namespace graphc::eval {

using Extents = std::vector<int64_t>;

Extents row_major_strides(const Extents& shape);
// Steps `coordinates` to the next element in row-major order. False once they wrap around.
bool advance(Extents& coordinates, const Extents& shape);

void elementwise(Op op, std::span<const Tensor> operands, Tensor& result);

void fill(Scalar value, Tensor& result);
// The expressions mention nothing but the coordinates of the result's concrete shape.
void index(Size expression, Tensor& result);
void view(const Tensor& x, Size position, Tensor& result);
// Here the coordinates are those of x.
void place(const Tensor& x, const Tensor& data, Size position, Tensor& result);
void pad(const Tensor& x, const Extents& low, Scalar value, Tensor& result);
void concat(std::span<const Tensor> pieces, int axis, Tensor& result);

void gather(std::span<const Tensor> operands, const attr::Indexing& indexing, Tensor& result);
void scatter(std::span<const Tensor> operands, const attr::Indexing& indexing, Tensor& result);

void unpack(const Tensor& stored, const attr::Unpack& attributes, Tensor& result);
void dequantize(std::span<const Tensor> operands, const attr::Dequantize& attributes,
                Tensor& result);
void quantize(const Tensor& steps, const Tensor& zero_points, Tensor& result);

void reduce(const Tensor& x, Op combiner, Tensor& result);
void scan(const Tensor& x, Op combiner, Tensor& result);
void sort(const Tensor& x, bool descending, Tensor& result);

void find(const Tensor& chosen, Tensor& result);
void suppress(std::span<const Tensor> operands, Tensor& result);
void fourier(const Tensor& x, int64_t length, bool inverse, Tensor& result);
void pool_regions(std::span<const Tensor> operands, const attr::PoolRegions& pool, Tensor& result);

void matmul(const Tensor& a, const Tensor& b, Tensor& result);
void conv(const Tensor& x, const Tensor& weight, const attr::Conv& attributes,
          const Extents& low_pads, Tensor& result);

}  // namespace graphc::eval
