// PTX as written: names are unresolved and opcodes are text. All views point into the source.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace graphc::sim {

// PTX's untyped .b8 to .b64 behave as the unsigned types.
enum class Type : uint8_t {
  kPredicate,
  kU8,
  kU16,
  kU32,
  kU64,
  kS8,
  kS16,
  kS32,
  kS64,
  kF16,
  kBf16,
  kF16x2,
  kBf16x2,
  kTf32,
  kF32,
  kF64,
};

// `name` has no leading dot.
std::optional<Type> parse_type(std::string_view name);
int byte_size(Type type);
inline bool is_signed(Type type) {
  return type >= Type::kS8 && type <= Type::kS64;
}
inline bool is_integer(Type type) {
  return type >= Type::kU8 && type <= Type::kS64;
}
inline bool is_half(Type type) {
  return type >= Type::kF16 && type <= Type::kBf16x2;
}
inline bool is_half_pair(Type type) {
  return type == Type::kF16x2 || type == Type::kBf16x2;
}

enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter, kRegister };

struct Operand {
  enum class Kind : uint8_t {
    kName,     // a register, variable or label, plus `bits` bytes
    kInteger,  // `bits` is the value
    kFloat32,
    kFloat64,
    kAddress,  // [name + bits], where the name may be empty, or [name, {items}]
    kList,     // {a, b}, (a, b) or a|b
  };

  Kind kind = Kind::kName;
  bool negated = false;  // !p
  std::string_view name;
  uint64_t bits = 0;
  std::vector<Operand> items;
};

// The bits of a literal that is used as a value of `type`.
uint64_t literal_bits(const Operand& literal, Type type);

struct Variable {
  std::string_view name;
  Space space = Space::kGlobal;
  Type type = Type::kU8;
  uint32_t alignment = 1;
  uint64_t bytes = 0;           // 0 for an array with no size: dynamic shared memory
  uint32_t register_count = 0;  // N of `.reg name<N>`
  std::vector<Operand> initializer;
};

struct Statement {
  enum class Kind : uint8_t {
    kInstruction,
    kLabel,
    kBranchTargets,
    kDeclaration,
    kOpenScope,
    kCloseScope,
  };

  Kind kind = Kind::kInstruction;
  int line = 0;
  std::string_view name;  // the label, or the opcode with its modifiers
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Variable> variables;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  uint64_t max_threads = 0;                  // .maxntid, or 0
  std::array<uint32_t, 3> required_block{};  // .reqntid, or zeros
  uint32_t min_blocks = 1;                   // .minnctapersm
  uint32_t max_registers = 0;                // .maxnreg, or 0
  std::vector<Statement> body;
};

struct ModuleSyntax {
  int target = 0;            // a capability
  bool is_specific = false;  // it has more instructions, and no later GPU runs it
  std::vector<Variable> variables;
  std::vector<Function> functions;  // definitions only
};

// Throws Failure with CUDA_ERROR_INVALID_PTX.
ModuleSyntax parse_ptx(std::string_view text);

}  // namespace graphc::sim
