// What reductions and scans have in common: how blocks share their rows, as templates/spread.cuh
// describes, and a thread's loop over its columns.
#pragma once

#include <optional>
#include <string>

#include "codegen/cuda/cuda_kernel.h"
#include "codegen/kernel/printer.h"

namespace graphc {

inline constexpr int kRowBlockThreads = 128;  // of a block that takes several short rows
inline constexpr int kTeamThreads = 256;

struct Team {
  int rows = 1;
  int run = 1;
  int depth = kTeamThreads;

  int members() const { return run * depth; }
  int threads() const { return rows * members(); }
};

struct Spreading {
  Team team;
  Size tiles;  // of `team.rows` rows
  Size parts = 1;
  int phases = 1;

  // Takes as many parts as the sizes have work for, and the GPU has room for.
  static Spreading of(const Team& team, Size rows, const kernel::RowForm& form, int phases,
                      const Target& gpu);

  std::string description() const;  // of the parts, to end a schedule's name
  // Sets the entry's grid, and declares `Rows`, which is the team, and `tile`. With `slot_bytes`
  // for each part, it also declares `spread`.
  void start(CudaKernel& cuda, CudaKernel::Entry& entry, std::optional<int> slot_bytes) const;
};

// A thread takes every `stride`th column from `begin` + `member` to `end`.
struct ColumnLoop {
  std::string begin;  // empty for 0
  std::string end;
  std::string member;  // likewise
  int stride = 1;
  int64_t most_turns = 0;
  int unrolling = 0;  // 0 leaves it to the compiler

  void open(kernel::Signature& signature, kernel::SourceWriter& out) const;
  // The whole loop, which adds to the pass's total.
  void print_pass(const kernel::RowForm& form, const kernel::RowPass& pass,
                  kernel::Signature& signature, kernel::SourceWriter& out) const;

 private:
  std::string first_column() const;
};

// Such as "0.0f".
std::string identity_text(const kernel::RowForm& form, const kernel::RowPass& pass);

}  // namespace graphc
