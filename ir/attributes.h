// The attributes of each operator, and with them its meaning.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/size/size.h"
#include "core/tensor/scalar.h"
#include "core/tensor/tensor.h"
#include "ir/op.h"

namespace graphc {

class Function;
using FunctionRef = std::shared_ptr<const Function>;

// How a number is stored. ir/encoding.h has the table.
enum class Format : uint8_t {
  kI2,
  kU2,
  kI4,
  kU4,
  kI8,
  kU8,
  kE2M1,
  kE4M3FN,
  kE4M3FNUZ,
  kE5M2,
  kE5M2FNUZ,
  kE8M0,
  kF16,
  kBF16,
  kF32,
};

// A part of one coordinate of a [depth, columns] matrix: it counts in steps of `unit`, up to the
// next larger unit of its axis. The largest takes the rest, and pads the axis to a multiple of it.
struct Digit {
  enum Axis : uint8_t { kDepth, kColumns };

  Axis axis = kDepth;
  int64_t unit = 1;
  bool operator==(const Digit&) const = default;
};

// The digits in the order that they are stored in, outermost first. The matrices of a batch follow
// one another. With no digits it is row-major order, at any rank.
using Layout = std::vector<Digit>;

namespace attr {

struct Parameter {
  int position = 0;
  std::string name;
  bool operator==(const Parameter&) const = default;
};

struct Constant {
  Tensor tensor;
  std::string name;  // a hint for people; equality ignores it
  bool operator==(const Constant& other) const { return tensor.is_made_like(other.tensor); }
};

struct Fill {
  Scalar value;
  bool operator==(const Fill&) const = default;
};

// An expression over the result's coordinates, which are coordinates(result shape).
// For kIndex it is the element's value. For kView it is the element's row-major position in the
// operand, which covers reshape, transpose, slice, broadcast, flip, tile and sliding windows.
struct IndexMap {
  Size expression;
  bool operator==(const IndexMap&) const = default;
};

// place(x, data) is `data` with the elements of x at these row-major positions: the reverse of a
// view. The expression is over coordinates(x's shape), and gives no position twice.
struct Place {
  Size position;
  bool operator==(const Place&) const = default;
};

// Places the operand at offset `low` (never negative) in a result filled with `value`.
struct Pad {
  std::vector<Size> low;
  Scalar value;
  bool operator==(const Pad&) const = default;
};

struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

// gather(data, indices...) and scatter(data, updates, indices...).
//
// The index tensors all have the shape of the gather's result, or of the updates. For each axis
// of `data`, `axes` names the axis of that shape which it follows, or is kIndexed to take the next
// index tensor. Negative indices count from the end. One out of range fails the run.
struct Indexing {
  static constexpr int kIndexed = -1;

  std::vector<int> axes;
  // Scatter only: kAdd, kMul, kMin or kMax. Without one, any of the colliding updates may win.
  std::optional<Op> combiner;
  bool operator==(const Indexing&) const = default;
};

// The numbers whose codes the operand holds, cast to the result's type. The operand's shape means
// nothing, and codes of fewer than 8 bits fill a byte from its lowest bit.
struct Unpack {
  Format format = Format::kU8;
  Layout layout;
  bool operator==(const Unpack&) const = default;
};

// dequantize(levels, scales, zero points) is (level - zero point) * scale, computed in f32. Levels
// are [..., depth, columns], and the other two have one row for each `block` of the depth.
struct Dequantize {
  int64_t block = 1;
  int zero = 0;  // stands in for the third operand
  // A matmul by it may round its other operand to 8 bits, with a scale for each block.
  bool allows_int8 = false;
  bool operator==(const Dequantize&) const = default;
};

// kReduce removes the last `axes` axes. kScan is inclusive, along the last axis.
// The combiner is kAdd, kMul, kMin or kMax. 16-bit floats accumulate in f32.
struct Combine {
  Op combiner = Op::kAdd;
  int axes = 1;
  bool operator==(const Combine&) const = default;
};

// Channels last: x[N, spatial..., C] and w[O, kernel..., C/groups] give y[N, spatial..., O].
// Positions outside x read as zero. The result's type may be wider than the operands'.
// A third operand is w in the form that the kernel wants, and does not change the meaning.
struct Conv {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<Size> low_pads;
  int64_t groups = 1;
  bool operator==(const Conv&) const = default;
};

// Gives the i64 positions that sort the last axis, stably, or only the first ones if the result is
// shorter. NaN is the largest value.
struct Sort {
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

// The discrete Fourier transform, unscaled, from [..., samples, parts] to [..., bins, parts], in
// f32 or f64. Two parts are a complex number, and one is its real part. Samples up to `length` that
// the operand lacks are zeros, and the result holds the first bins.
struct Fourier {
  Size length;
  bool inverse = false;
  bool operator==(const Fourier&) const = default;
};

// pool_regions(x[N, H, W, C], regions[R, 4], images i64[R]) gives [R, rows, columns, C]. A region
// is its top and left, and the height and width of one of its bins, in the type that x computes in.
// Each bin takes a grid of bilinear samples. One that lies over a pixel outside the image is 0.
struct PoolRegions {
  int64_t samples = 0;     // along each axis of a bin; 0 stands for the bin's size, rounded up
  Op combiner = Op::kAdd;  // for the samples' mean, or kMax for their largest weighted pixel
  bool operator==(const PoolRegions&) const = default;
};

// Binds `symbol` to one element of an integer or bool operand. It has no result: a node that
// mentions the symbol depends on it (see SymbolBinders).
struct ReadSize {
  Size symbol;
  Size position;  // row-major
  std::string about;
  bool operator==(const ReadSize&) const = default;
};

// Fails the run if `condition` is 0. Equality ignores the message.
struct Require {
  Size condition;
  std::string message;
  bool operator==(const Require& other) const { return condition == other.condition; }
};

// Both branches take all the operands and have the node's result types, except where those have a
// symbol of `binds` for a size. That symbol gets the size which the taken branch gives there.
struct If {
  Size condition;
  FunctionRef then_branch;
  FunctionRef else_branch;
  std::vector<Size> binds;
  bool operator==(const If&) const = default;
};

// Operands: `carried` values, then captured ones. The first carried value is a bool scalar, and
// the body runs while it is true. The body takes all of them and returns the next carried values.
//
// These keep their types, except where the body's parameter has a symbol of `binds` for a size.
// In each turn, and after the last, that symbol is the size which the value has by then.
struct While {
  int carried = 0;
  FunctionRef body;
  std::vector<Size> binds;
  bool operator==(const While&) const = default;
};

// Like While, but runs `count` times with the symbol `counter` bound to 0, 1, ... Results of the
// body beyond the carried ones are stacked along a new first axis.
struct For {
  int carried = 0;
  Size counter;
  Size count;
  FunctionRef body;
  std::vector<Size> binds;
  bool operator==(const For&) const = default;
};

// kCall, or kFusion, whose body becomes one kernel.
struct Call {
  FunctionRef body;
  std::string note;  // of a fusion: why its result goes to memory; equality ignores it
  bool operator==(const Call& other) const { return body == other.body; }
};

// An operator that a plugin runs.
struct Custom {
  std::string op;
  std::string attributes;  // a JSON object
  bool known = true;       // false if no plugin provides it, and the result types are guesses
  bool operator==(const Custom&) const = default;
};

}  // namespace attr

using Attributes =
    std::variant<std::monostate, attr::Parameter, attr::Constant, attr::Fill, attr::IndexMap,
                 attr::Place, attr::Pad, attr::Concat, attr::Indexing, attr::Unpack,
                 attr::Dequantize, attr::Combine, attr::Conv, attr::Sort, attr::Fourier,
                 attr::PoolRegions, attr::ReadSize, attr::Require, attr::If, attr::While, attr::For,
                 attr::Call, attr::Custom>;

// Agrees with ==.
size_t hash(const Attributes& attributes);

// The sizes and the functions that the attributes hold.
std::vector<Size*> sizes_in(Attributes& attributes);
std::vector<Size> sizes_in(const Attributes& attributes);
std::vector<FunctionRef*> functions_in(Attributes& attributes);
std::vector<FunctionRef> functions_in(const Attributes& attributes);

// What a reduction or scan starts from.
Scalar identity_of(Op combiner, DType dtype);

}  // namespace graphc
