// The operator table. Passes ask it about an operator's kind and properties.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/tensor/dtype.h"

namespace graphc {

// ir/attributes.h defines the operators that carry attributes.
enum class Op : uint8_t {
  kParameter,
  kConstant,
  kFill,
  kIndex,
  kEmpty,  // elements that nothing reads, for a `place` to fill

  // Elementwise. All operands have the result's shape: broadcasting is a view. Integers wrap.
  kNeg,
  kAbs,
  kNot,  // logical for bool, bitwise for integers; so are kAnd, kOr and kXor
  kFloor,
  kCeil,
  kRound,  // ties go to even
  kTrunc,
  kSqrt,
  kRsqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSigmoid,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kAdd,
  kSub,
  kMul,
  kDiv,  // integers truncate, and a zero divisor fails the run
  kRem,  // has the dividend's sign; an integer's zero divisor fails the run
  kPow,  // a negative integer exponent truncates, so only bases 1 and -1 give anything but 0
  kAtan2,
  kMin,  // NaN if either operand is; so is kMax
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,   // a count outside the type's width shifts every bit out
  kShiftRight,  // arithmetic for signed types
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kSelect,   // (bool condition, if true, if false)
  kCast,     // as Scalar::cast
  kBitcast,  // between types of one width, bool aside
  // (f32 steps, zero point): round(steps) + zero point, kept within the zero point's type, which is
  // an integer of 8 or 16 bits. NaN gives the lowest level.
  kQuantize,

  kView,
  kPad,
  kConcat,
  kGather,

  kUnpack,
  kDequantize,

  kReduce,
  kMatMul,  // [..., M, K] by [..., K, N], same leading sizes; see Builder::matmul for the types
  kConv,
  kPlace,
  kScatter,
  kScan,

  // Routines: algorithms that no loop over elements expresses.
  kSort,
  // The i64 positions of the true elements of a bool vector, as many as the result holds. If there
  // are fewer, the rest are -1.
  kFind,
  // suppress(boxes, scores, candidates, most overlap) goes through the candidates from the highest
  // score down, and keeps each box that overlaps no kept one by more. The result, i64 [images,
  // classes, limit], holds their positions and then -1. Boxes are f32 [images, n, 4]: a low corner
  // and a high one. Scores and candidates are [images, classes, n], f32 and bool. An overlap is the
  // intersection over the union.
  kSuppress,
  kFourier,
  kPoolRegions,

  kReadSize,
  kRequire,
  kTransfer,  // copies its operand to the node's device
  // Joins two tensors along their first axis. Where a loop carries the first, it stays in place.
  kAppend,

  kIf,
  kWhile,
  kFor,
  kCall,
  kFusion,
  kCustom,
};

enum class OpKind : uint8_t {
  kLeaf,         // has no operands and belongs to no device
  kElementwise,  // element i of the result comes from element i of each operand
  kMovement,     // each element of the result is some element of an operand, or padding
  kDecoding,     // makes numbers of stored codes, wherever they are read
  kReduction,
  kContraction,
  kStore,       // ends the kernel that computes its first operand
  kStandalone,  // needs a kernel of its own
  kHostStep,    // carried out by the runtime
  kNested,      // holds functions, or is opaque
};

// The element types that an elementwise operator accepts.
enum class Domain : uint8_t { kAny, kNumber, kFloat, kInteger, kIntegerOrBool };

struct OpInfo {
  Op op;
  std::string_view name;
  OpKind kind;
  int operands = -1;  // -1: any number
  Domain domain = Domain::kAny;
  bool commutative = false;
  bool compares = false;    // gives bool
  bool expensive = false;   // too slow to recompute for each reader
  std::string_view symbol;  // the C operator that computes it for floats, if one does
};

const OpInfo& info(Op op);
std::optional<Op> parse_op(std::string_view name);
bool accepts(Domain domain, DType dtype);

}  // namespace graphc
