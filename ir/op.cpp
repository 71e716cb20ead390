#include "ir/op.h"

#include <array>

namespace graphc {
namespace {

constexpr OpInfo cheap(Op op, std::string_view name, int operands, Domain domain,
                       std::string_view symbol = {}) {
  return {op, name, OpKind::kElementwise, operands, domain, false, false, false, symbol};
}

constexpr OpInfo expensive(OpInfo row) {
  row.expensive = true;
  return row;
}

constexpr OpInfo commutative(OpInfo row) {
  row.commutative = true;
  return row;
}

constexpr OpInfo math(Op op, std::string_view name) {
  return expensive(cheap(op, name, 1, Domain::kFloat));
}

constexpr OpInfo comparison(Op op, std::string_view name, std::string_view symbol) {
  OpInfo row = cheap(op, name, 2, Domain::kAny, symbol);
  row.compares = true;
  return row;
}

constexpr std::array kTable = {
    OpInfo{Op::kParameter, "parameter", OpKind::kLeaf, 0},
    OpInfo{Op::kConstant, "constant", OpKind::kLeaf, 0},
    OpInfo{Op::kFill, "fill", OpKind::kLeaf, 0},
    OpInfo{Op::kIndex, "index", OpKind::kLeaf, 0},
    OpInfo{Op::kEmpty, "empty", OpKind::kLeaf, 0},
    cheap(Op::kNeg, "neg", 1, Domain::kNumber, "-"),
    cheap(Op::kAbs, "abs", 1, Domain::kNumber),
    cheap(Op::kNot, "not", 1, Domain::kIntegerOrBool),
    cheap(Op::kFloor, "floor", 1, Domain::kFloat),
    cheap(Op::kCeil, "ceil", 1, Domain::kFloat),
    cheap(Op::kRound, "round", 1, Domain::kFloat),
    cheap(Op::kTrunc, "trunc", 1, Domain::kFloat),
    math(Op::kSqrt, "sqrt"),
    math(Op::kRsqrt, "rsqrt"),
    math(Op::kExp, "exp"),
    math(Op::kExpm1, "expm1"),
    math(Op::kLog, "log"),
    math(Op::kLog1p, "log1p"),
    math(Op::kSigmoid, "sigmoid"),
    math(Op::kErf, "erf"),
    math(Op::kSin, "sin"),
    math(Op::kCos, "cos"),
    math(Op::kTan, "tan"),
    math(Op::kAsin, "asin"),
    math(Op::kAcos, "acos"),
    math(Op::kAtan, "atan"),
    math(Op::kSinh, "sinh"),
    math(Op::kCosh, "cosh"),
    math(Op::kTanh, "tanh"),
    math(Op::kAsinh, "asinh"),
    math(Op::kAcosh, "acosh"),
    math(Op::kAtanh, "atanh"),
    commutative(cheap(Op::kAdd, "add", 2, Domain::kNumber, "+")),
    cheap(Op::kSub, "sub", 2, Domain::kNumber, "-"),
    commutative(cheap(Op::kMul, "mul", 2, Domain::kNumber, "*")),
    expensive(cheap(Op::kDiv, "div", 2, Domain::kNumber, "/")),
    expensive(cheap(Op::kRem, "rem", 2, Domain::kNumber)),
    expensive(cheap(Op::kPow, "pow", 2, Domain::kNumber)),
    expensive(cheap(Op::kAtan2, "atan2", 2, Domain::kFloat)),
    commutative(cheap(Op::kMin, "min", 2, Domain::kAny)),
    commutative(cheap(Op::kMax, "max", 2, Domain::kAny)),
    commutative(cheap(Op::kAnd, "and", 2, Domain::kIntegerOrBool, "&")),
    commutative(cheap(Op::kOr, "or", 2, Domain::kIntegerOrBool, "|")),
    commutative(cheap(Op::kXor, "xor", 2, Domain::kIntegerOrBool, "^")),
    cheap(Op::kShiftLeft, "shift_left", 2, Domain::kInteger),
    cheap(Op::kShiftRight, "shift_right", 2, Domain::kInteger),
    commutative(comparison(Op::kEqual, "equal", "==")),
    commutative(comparison(Op::kNotEqual, "not_equal", "!=")),
    comparison(Op::kLess, "less", "<"),
    comparison(Op::kLessEqual, "less_equal", "<="),
    cheap(Op::kSelect, "select", 3, Domain::kAny),
    cheap(Op::kCast, "cast", 1, Domain::kAny),
    cheap(Op::kBitcast, "bitcast", 1, Domain::kNumber),
    expensive(cheap(Op::kQuantize, "quantize", 2, Domain::kInteger)),
    OpInfo{Op::kView, "view", OpKind::kMovement, 1},
    OpInfo{Op::kPad, "pad", OpKind::kMovement, 1},
    OpInfo{Op::kConcat, "concat", OpKind::kMovement},
    OpInfo{Op::kGather, "gather", OpKind::kMovement},
    OpInfo{Op::kUnpack, "unpack", OpKind::kDecoding, 1},
    OpInfo{Op::kDequantize, "dequantize", OpKind::kDecoding},
    OpInfo{Op::kReduce, "reduce", OpKind::kReduction, 1},
    OpInfo{Op::kMatMul, "matmul", OpKind::kContraction, 2},
    OpInfo{Op::kConv, "conv", OpKind::kContraction},
    OpInfo{Op::kPlace, "place", OpKind::kStore, 2},
    OpInfo{Op::kScatter, "scatter", OpKind::kStandalone},
    OpInfo{Op::kScan, "scan", OpKind::kStandalone, 1},
    OpInfo{Op::kSort, "sort", OpKind::kStandalone, 1},
    OpInfo{Op::kFind, "find", OpKind::kStandalone, 1},
    OpInfo{Op::kSuppress, "suppress", OpKind::kStandalone, 4},
    OpInfo{Op::kFourier, "fourier", OpKind::kStandalone, 1},
    OpInfo{Op::kPoolRegions, "pool_regions", OpKind::kStandalone, 3},
    OpInfo{Op::kReadSize, "read_size", OpKind::kHostStep, 1},
    OpInfo{Op::kRequire, "require", OpKind::kHostStep, 0},
    OpInfo{Op::kTransfer, "transfer", OpKind::kHostStep, 1},
    OpInfo{Op::kAppend, "append", OpKind::kHostStep, 2},
    OpInfo{Op::kIf, "if", OpKind::kNested},
    OpInfo{Op::kWhile, "while", OpKind::kNested},
    OpInfo{Op::kFor, "for", OpKind::kNested},
    OpInfo{Op::kCall, "call", OpKind::kNested},
    OpInfo{Op::kFusion, "fusion", OpKind::kNested},
    OpInfo{Op::kCustom, "custom", OpKind::kNested},
};

constexpr bool follows_enum() {
  for (size_t row = 0; row < kTable.size(); ++row) {
    if (static_cast<size_t>(kTable[row].op) != row) return false;
  }
  return kTable.back().op == Op::kCustom;
}
static_assert(follows_enum());

}  // namespace

const OpInfo& info(Op op) {
  return kTable[static_cast<size_t>(op)];
}

std::optional<Op> parse_op(std::string_view name) {
  for (const OpInfo& row : kTable) {
    if (row.name == name) return row.op;
  }
  return std::nullopt;
}

bool accepts(Domain domain, DType dtype) {
  switch (domain) {
    case Domain::kAny: return true;
    case Domain::kNumber: return dtype != DType::kBool;
    case Domain::kFloat: return is_float(dtype);
    case Domain::kInteger: return is_integer(dtype);
    case Domain::kIntegerOrBool: return !is_float(dtype);
  }
  return false;
}

}  // namespace graphc
