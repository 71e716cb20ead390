// The kernel IR that the CUDA and host emitters share: straight-line scalar code over index
// expressions. An emitter supplies the loops around it.
//
// Code is placed at the outermost of three levels that its operands allow. The innermost is a
// loop over the lanes of a short vector; all addressing stays outside it, so that every load
// there is one vector load or one scalar.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/size/size.h"
#include "core/tensor/scalar.h"
#include "ir/attributes.h"

namespace graphc::kernel {

using VariableId = int;
inline constexpr VariableId kNone = -1;

enum class Level : uint8_t { kOuter, kLoop, kLane };

// Defined by the emitter, such as a reduction's total.
struct Given {};

struct Literal {
  Scalar value;
};

// Gives zeros where `guard` is false.
struct Load {
  int buffer = 0;
  Size offset;
  VariableId guard = kNone;
  int lanes_sharing = 1;  // each element of a vector, as two 4-bit weights share a byte
};

struct Compute {
  Op op = Op::kAdd;
  std::vector<VariableId> operands;
  Format format = Format::kF32;  // of kUnpack, which gives the value of one small float's code
};

// An index expression as an i64 value.
struct IndexValue {
  Size expression;
};

// Index variables. Later expressions refer to them through a symbol of the same name.
struct Coordinate {
  Size expression;
};
struct CheckedIndex {
  VariableId index = kNone;
  Size extent;
  VariableId guard = kNone;
};

// guard && coordinate >= 0 && coordinate < extent, less the parts that are known to hold.
struct Inside {
  VariableId coordinate = kNone;
  bool may_be_negative = true;
  std::optional<Size> extent;
  VariableId guard = kNone;
};

struct Variable {
  std::string name;
  DType dtype = DType::kF32;  // as held: arithmetic on 16-bit floats gives f32
  Level level = Level::kOuter;
  bool is_vector = false;
  bool kept = false;  // in registers, for a later loop over the same elements
  std::variant<Given, Literal, Load, Compute, IndexValue, Coordinate, CheckedIndex, Inside>
      definition;
};

// Writes an element, or a vector of them, to one of the kernel's results.
struct Store {
  int result = 0;
  VariableId value = kNone;
  Size offset;
  VariableId guard = kNone;
};

// What one loop computes, and what must run before it.
struct Block {
  std::vector<VariableId> outer;
  std::vector<VariableId> loop;
  std::vector<VariableId> lane;
  VariableId result = kNone;  // for the emitter, if the block stores nothing
  std::vector<Store> stores;
};

struct Program {
  int lanes = 1;
  std::vector<Variable> variables;

  // The loads that a variable chooses among by position alone, as a concatenation does. Empty if it
  // is anything but a load or such a choice.
  std::vector<VariableId> loads_behind(VariableId id) const;
  // Whether it divides integers by something that is not known to differ from zero.
  bool may_divide_by_zero(const Compute& compute) const;
};

// The type that arithmetic on a type is done in.
inline DType arithmetic_type(DType dtype) {
  return is_half(dtype) ? DType::kF32 : dtype;
}

}  // namespace graphc::kernel
