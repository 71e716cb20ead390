#include "core/artifact/flat_program.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_set>
#include <utility>

#include "core/artifact/manifest_steps.h"
#include "core/support/error.h"
#include "core/support/limits.h"

namespace graphc {
namespace {

using manifest::Storage;

bool is_result(const Slot& slot) {
  return slot.storage == Storage::kOutput || slot.storage == Storage::kNextState;
}

class Flattener {
 public:
  explicit Flattener(const manifest::Manifest& manifest) : manifest_(manifest) {
    program_.input_count = static_cast<int>(manifest.inputs.size());
    program_.ports.resize(manifest.inputs.size() + manifest.outputs.size());
    program_.carries = std::ranges::any_of(
        manifest.states, [](const manifest::TensorSpec& spec) { return !spec.next_shape.empty(); });
    program_.carries |= std::ranges::count(manifest.functions.front().buffers, Storage::kNextState,
                                           &manifest::Buffer::storage) > 0;
  }

  FlatProgram run() && {
    const manifest::Function& main = manifest_.functions.front();
    const Frame frame = make_frame(main, {});
    std::vector<bool> named(main.buffers.size());
    for (const manifest::NestedStep& nested : manifest::all_steps(main.steps)) {
      for (const int buffer : manifest::buffers_of(*nested.step)) named[buffer] = true;
    }
    for (size_t buffer = 0; buffer < frame.size(); ++buffer) {
      if (main.buffers[buffer].storage == Storage::kInput && named[buffer]) upload(frame[buffer]);
    }
    for (Port& port : std::span(program_.ports).first(program_.input_count)) {
      if (port.copy < 0) port.device = -1;
    }
    add_steps(main.steps, frame);
    for (size_t buffer = 0; buffer < frame.size(); ++buffer) {
      if (main.buffers[buffer].storage == Storage::kOutput) download(frame[buffer]);
    }
    finish_slots();
    return std::move(program_);
  }

 private:
  using Frame = std::vector<int>;  // the slot of each of a function's buffers

  int here() const { return static_cast<int>(program_.instructions.size()); }

  int add_slot(const manifest::Buffer& buffer) {
    program_.slots.push_back({buffer});
    return static_cast<int>(program_.slots.size()) - 1;
  }

  // Weights and inputs have one slot on each device, however often they are declared.
  int slot_for(const manifest::Buffer& buffer) {
    if (buffer.storage == Storage::kWeight) {
      const auto [found, added] = weights_.try_emplace({buffer.name, buffer.device});
      if (added) found->second = add_slot(buffer);
      return found->second;
    }
    if (buffer.storage != Storage::kInput && buffer.storage != Storage::kOutput) {
      return add_slot(buffer);
    }
    const int port = buffer.index + (buffer.storage == Storage::kOutput ? program_.input_count : 0);
    Port& slots = program_.ports[port];
    int& slot = buffer.device == Device::kCuda ? slots.device : slots.host;
    if (slot < 0) slot = add_slot(buffer);
    program_.slots[slot].port = port;
    return slot;
  }

  Frame make_frame(const manifest::Function& function, const std::vector<int>& arguments) {
    inlined_items_ += 1 + function.buffers.size() + function.steps.size();
    limits::kSteps.check(inlined_items_);
    Frame frame;
    for (const manifest::Buffer& buffer : function.buffers) {
      frame.push_back(buffer.storage == Storage::kParameter ? arguments[buffer.index]
                                                            : slot_for(buffer));
    }
    return frame;
  }

  // Turns a device input or output into a local, and returns its counterpart on the host.
  int stage_on_host(int slot) {
    manifest::Buffer staged = program_.slots[slot];
    staged.device = Device::kHost;
    program_.slots[slot].storage = Storage::kLocal;
    return slot_for(staged);
  }

  void upload(int slot) {
    Port& port = program_.ports[program_.slots[slot].port];
    if (slot == port.host) port.host_reads_it = true;
    if (slot == port.host || port.copy >= 0) return;
    const int staged = stage_on_host(slot);
    port.copy = add(manifest::Copy{staged, slot, program_.slots[slot].bytes}, {staged, slot});
  }

  void download(int slot) {
    if (program_.slots[slot].device == Device::kHost) return;
    const int staged = stage_on_host(slot);
    program_.ports[program_.slots[slot].port].copy =
        add(manifest::Copy{slot, staged, program_.slots[slot].bytes}, {slot, staged});
  }

  void touch(int index) {
    Slot& slot = program_.slots[index];
    if (slot.first < 0) slot.first = here();
    slot.last = here();
  }

  int add(Instruction instruction, const std::vector<int>& slots = {}) {
    for (const int slot : slots) touch(slot);
    program_.instructions.push_back(std::move(instruction));
    enclosing_loop_.push_back(current_loop_);
    return here() - 1;
  }

  static std::vector<int> to_slots(std::vector<int> buffers, const Frame& frame) {
    for (int& buffer : buffers) buffer = frame[buffer];
    return buffers;
  }

  // This recurses only as deep as calls and control flow nest, which validate() bounds.
  void add_steps(const manifest::Steps& steps, const Frame& frame) {
    for (const manifest::Step& step : steps) {
      std::visit([&](const auto& action) { add_step(action, frame); }, step.action);
    }
  }

  void add_step(const manifest::Launch& launch, const Frame& frame) {
    const std::vector<int> slots = to_slots(launch.buffers, frame);
    add(manifest::Launch{launch.kernel, slots}, slots);
  }

  void add_step(manifest::Copy copy, const Frame& frame) {
    copy.from = frame[copy.from];
    copy.to = frame[copy.to];
    add(copy, {copy.from, copy.to});
  }

  void add_step(const manifest::Call& call, const Frame& frame) {
    const manifest::Function& callee = manifest_.functions[call.function];
    add_steps(callee.steps, make_frame(callee, to_slots(call.buffers, frame)));
  }

  void add_step(manifest::ReadSize read, const Frame& frame) {
    read.buffer = frame[read.buffer];
    const Slot& source = program_.slots[read.buffer];
    if (program_.carries && source.storage == Storage::kInput && read.position.is_constant() &&
        branches_ == 0 && current_loop_ < 0) {
      read.buffer = source.index;
      return program_.input_reads.push_back(std::move(read));
    }
    late_symbols_.insert(read.symbol);
    add(read, {read.buffer});
  }

  void add_step(const manifest::Bind& bind, const Frame& /*frame*/) {
    late_symbols_.insert(bind.symbols.begin(), bind.symbols.end());
    add(bind);
  }

  void add_step(const manifest::Require& require, const Frame& /*frame*/) { add(require); }

  void add_step(manifest::PluginCall call, const Frame& frame) {
    for (auto* tensors : {&call.inputs, &call.outputs}) {
      for (manifest::PluginTensor& tensor : *tensors) {
        tensor.buffer = frame[tensor.buffer];
        touch(tensor.buffer);
      }
    }
    add(std::move(call));
  }

  void land_here(int jump) { std::get<JumpUnless>(program_.instructions[jump]).target = here(); }

  void add_step(const manifest::If& branch, const Frame& frame) {
    const int test = add(JumpUnless{branch.condition});
    ++branches_;
    add_steps(branch.then_steps, frame);
    const int skip_else = add(JumpUnless{});
    land_here(test);
    add_steps(branch.else_steps, frame);
    land_here(skip_else);
    --branches_;
  }

  // Adds `head`, the body and `tail`, which leads back to the top.
  void add_loop(Instruction head, const manifest::Steps& body, Instruction tail,
                const Frame& frame) {
    const int loop = static_cast<int>(loops_.size());
    loops_.push_back({here(), 0, current_loop_});
    current_loop_ = loop;
    add(std::move(head));
    add_steps(body, frame);
    loops_[loop].last = add(std::move(tail));
    current_loop_ = loops_[loop].parent;
  }

  void add_step(const manifest::While& loop, const Frame& frame) {
    const int top = here();
    add_loop(JumpUnless{loop.condition}, loop.body, JumpUnless{0, top}, frame);
    land_here(top);
  }

  void add_step(const manifest::For& loop, const Frame& frame) {
    const int top = here();
    late_symbols_.insert(loop.counter);
    add_loop(BeginFor{loop.counter, loop.count}, loop.body, EndFor{top + 1}, frame);
    std::get<BeginFor>(program_.instructions[top]).exit = here();
  }

  // A slot that is used both inside a loop and outside it must survive every iteration.
  void extend_over_loops(Slot& slot) const {
    const int first = slot.first;
    const int last = slot.last;
    // The caller reads an output, even if no step after the loop does.
    const bool outlives_loops = is_result(slot);
    for (int loop = enclosing_loop_[first]; loop >= 0; loop = loops_[loop].parent) {
      if (outlives_loops || last > loops_[loop].last) slot.first = loops_[loop].first;
    }
    for (int loop = enclosing_loop_[last]; loop >= 0; loop = loops_[loop].parent) {
      if (first < loops_[loop].first) slot.last = loops_[loop].last;
    }
    // A launch that is a whole loop hands its workspace from one turn to the next.
    const int loop = enclosing_loop_[first];
    if (loop >= 0 && loops_[loop].last == loops_[loop].first + 2) {
      slot.first = std::min(slot.first, loops_[loop].first);
      slot.last = std::max(slot.last, loops_[loop].last);
    }
  }

  void finish_slots() {
    for (Slot& slot : program_.slots) {
      if (slot.first >= 0) extend_over_loops(slot);
      const auto symbols = slot.bytes.symbols();
      slot.late = slot.storage != Storage::kInput &&
                  std::any_of(symbols.begin(), symbols.end(),
                              [&](Size symbol) { return late_symbols_.contains(symbol); });
      // Reusing an input's memory would make the host wait for its upload.
      if (slot.storage == Storage::kInput) slot.first = 0;
      if (is_result(slot) && slot.first < 0) slot.first = here();
      if (slot.storage == Storage::kInput || is_result(slot) || slot.port >= program_.input_count) {
        slot.last = here();
      }
    }
  }

  struct Loop {
    int first;
    int last;
    int parent;
  };

  const manifest::Manifest& manifest_;
  FlatProgram program_;
  std::map<std::pair<std::string, Device>, int> weights_;
  std::unordered_set<Size> late_symbols_;
  std::vector<Loop> loops_;
  std::vector<int> enclosing_loop_;  // the innermost, for each instruction, or -1
  int current_loop_ = -1;
  int branches_ = 0;  // around the step that is being added
  size_t inlined_items_ = 0;
};

}  // namespace

FlatProgram flatten(const manifest::Manifest& manifest) {
  return Flattener(manifest).run();
}

}  // namespace graphc
