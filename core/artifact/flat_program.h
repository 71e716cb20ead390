// A manifest's steps as one list, with calls inlined and control flow as jumps. The memory planner
// and the runtime both work on this form, so they agree on when each buffer is alive.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/artifact/manifest.h"

namespace graphc {

// A buffer, once for each call of its function. Inputs and outputs are on the host: one that the
// manifest puts on the device is a local here, with a copy at the start or the end of the program.
struct Slot : manifest::Buffer {
  // Its size depends on a loop counter or on a value that the run finds, so it is placed then.
  bool late = false;
  // The instructions over which it is alive, inclusive. `first` is -1 if nothing uses it.
  int first = -1;
  int last = -1;
  int port = -1;  // of the input or output that it holds, on either device

  bool in_arena() const {
    if (storage == manifest::Storage::kNextState) return late;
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
                 manifest::PluginCall, manifest::Bind, JumpUnless, BeginFor, EndFor>;

// An input or an output, with its slot on each device or -1. An input of which the program uses
// only the shape has neither.
struct Port {
  int host = -1;
  int device = -1;
  int copy = -1;               // the instruction that copies between the two
  bool host_reads_it = false;  // for more than that copy

  int slot_on(Device where) const { return where == Device::kCuda ? device : host; }
};

struct FlatProgram {
  std::vector<Slot> slots;
  std::vector<Instruction> instructions;
  std::vector<Port> ports;  // the inputs, and then the outputs
  int input_count = 0;
  // Room is made for carried states before a run, so a program that has some reads the sizes among
  // its inputs then. These are no instructions, and their `buffer` is the input's position.
  std::vector<manifest::ReadSize> input_reads;
  bool carries = false;
};

// `manifest` must be valid.
FlatProgram flatten(const manifest::Manifest& manifest);

}  // namespace graphc
