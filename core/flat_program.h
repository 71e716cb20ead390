// A manifest's steps as one list, with calls inlined and control flow as jumps. The memory planner
// and the runtime both work on this form, so they agree on when each buffer is alive.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/manifest.h"

namespace graphc {

// A buffer, once for each call of its function. Inputs and outputs are on the host: one that the
// manifest puts on the device is a local here, with a copy at the start or the end of the program.
struct Slot : manifest::Buffer {
  // Its size depends on a loop counter or on a value that the run reads, so it is placed then.
  bool late = false;
  // The instructions over which it is alive, inclusive. `first` is -1 if nothing uses it.
  int first = -1;
  int last = -1;

  bool in_arena() const {
    return storage != manifest::Storage::kState && storage != manifest::Storage::kWeight;
  }
};

// Goes to `target` if `condition` is 0, which by default it is.
struct JumpUnless {
  Size condition;
  int target = 0;
};

struct BeginFor {
  Size counter;
  Size count;
  int exit = 0;  // just past the matching EndFor
};

struct EndFor {
  int body = 0;
};

// Buffer positions in these are positions in FlatProgram::slots.
using Instruction =
    std::variant<manifest::Launch, manifest::Copy, manifest::ReadSize, manifest::Require,
                 manifest::PluginCall, JumpUnless, BeginFor, EndFor>;

struct FlatProgram {
  std::vector<Slot> slots;
  std::vector<Instruction> instructions;
  std::vector<int> inputs;  // the slot of each, or -1 if the program uses only its shape
  std::vector<int> outputs;
};

// `manifest` must be valid.
FlatProgram flatten(const manifest::Manifest& manifest);

}  // namespace graphc
