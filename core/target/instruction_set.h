// The kinds of processor whose code does not mix. Each level in --cpu belongs to one.
#pragma once

#include <string_view>

#include "core/target/target.h"

namespace graphc {

struct InstructionSet {
  std::string_view name;     // the `family` of its levels
  std::string_view triple;   // as its cross compiler's name begins
  std::string_view package;  // Debian's, of that compiler
  int elf_machine = 0;       // as a library's header has it
};

// All are rows of target_table.cpp, so equal ones have one address. On a machine that the table
// lacks, this one is empty.
const InstructionSet& native_instruction_set();
// The portable level's is the native one.
const InstructionSet& instruction_set_of(const Target& level);
// Null unless `library` is code for another kind of processor that the table has.
const InstructionSet* foreign_instruction_set(std::string_view library);

}  // namespace graphc
