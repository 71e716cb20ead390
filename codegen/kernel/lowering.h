// Lowers a fusion's body to the kernel IR by asking for one element at a time. Views vanish into
// the position that is asked for; padding and concatenation become guards on loads.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/kernel/program.h"
#include "ir/graph.h"

namespace graphc::kernel {

// Where a gather reads, or a scatter writes.
struct Address {
  Size position;
  VariableId guard = kNone;
};

struct Vectors {
  int lanes = 1;
  // Otherwise a vector may start anywhere, so the last one of a ragged run can overlap the one
  // before it.
  bool aligned = true;
};

// Tries ever narrower vectors until `attempt` gives a result, as it must for one lane.
template <typename Attempt>
auto with_widest_vectors(Vectors widest, Size extent, bool may_overlap, const Attempt& attempt) {
  for (int lanes = widest.lanes; lanes > 1; lanes /= 2) {
    const bool overlaps = may_overlap && !widest.aligned && extent.range().min >= lanes;
    if (!exact_quotient(extent, lanes) && !overlaps) continue;
    if (auto form = attempt(Vectors{lanes, widest.aligned})) return std::move(*form);
  }
  return std::move(*attempt(Vectors{1, widest.aligned}));
}

class Lowering {
 public:
  // With `outermost` at kLoop, a block has no code before its loop.
  explicit Lowering(Vectors vectors, Level outermost = Level::kLoop)
      : aligned_(vectors.aligned), outermost_(outermost) {
    program_.lanes = vectors.lanes;
  }

  // Index variables that the emitter defines under these names.
  Size outer_index(std::string_view name, Size extent);
  Size loop_index(std::string_view name, Size extent);
  // lanes * name + lane, if the lanes divide `extent`, which counts elements. Otherwise name +
  // lane.
  Size vector_index(std::string_view name, Size extent, Level level = Level::kLoop);

  // The emitter provides the node's value, at whatever position the body reads it.
  VariableId give(const Node& node, Variable variable);
  // The same for a value that is read at several. One for which there is nothing is irregular.
  using Provider = std::function<std::optional<Variable>(Size position)>;
  void give_by_position(const Node& node, Provider provider) {
    providers_[&node] = std::move(provider);
  }
  // A loop that may run no times keeps its loads, which would then have nothing to read.
  void keep_loads_in_loop() { load_level_ = Level::kLoop; }

  // What is asked for from now on lies outside every loop.
  void leave_loops();

  VariableId element(Value value, Size position) { return lower({value.node, position, kNone}); }
  // Stores the element of one of the body's results. The position is in its stored_value().
  void store(const Function& body, int result, Size position);
  // For a gather or a scatter, at one position of its index tensors.
  Address indexed_address(const Node& node, Size position, VariableId guard = kNone);

  // With `keep`, later blocks may take this one's values from registers.
  Block finish_block(VariableId result = kNone, bool keep = false);

  // False if an address differs between lanes in a way that no vector can serve.
  bool is_regular() const { return regular_; }
  bool has_vector_load() const;
  // Whether stepping the index by one steps some load by one element.
  bool reads_contiguously_along(Size index) const;

  const Program& program() const { return program_; }

 private:
  struct Request {
    const Node* node;
    Size position;
    VariableId guard;
    bool operator==(const Request&) const = default;
  };
  struct RequestHash {
    size_t operator()(const Request& request) const;
  };
  struct Restriction {
    Size shifted;
    Size extent;
    VariableId guard;
    Address result;
  };

  VariableId lower(const Request& request);
  Request with_short_position(Request request);
  VariableId lower_provided(const Provider& provider, const Request& request);
  VariableId lower_node(const Request& request);
  VariableId lower_load(const Request& request);
  VariableId lower_elementwise(const Request& request);
  VariableId lower_unpack(const Request& request);
  VariableId lower_dequantize(const Request& request);
  VariableId lower_pad(const Request& request);
  VariableId lower_concat(const Request& request);
  // The coordinate within a piece that starts at 0, and the guard for being inside it.
  std::optional<Address> restrict_to(Size shifted, Size extent, VariableId guard);

  Size at_first_lane(Size position) const;
  VariableId add(std::string_view stem, Variable variable);
  VariableId compute(DType dtype, Compute compute);
  VariableId converted(VariableId value, DType dtype);
  VariableId literal(Scalar value);
  VariableId choose(VariableId condition, VariableId if_true, VariableId if_false);
  Size symbol_for(VariableId index, Size extent);
  Level level_of(Size expression) const;
  Level level_of(VariableId variable) const;

  bool aligned_;
  Level outermost_;
  Program program_;
  Block block_;
  Size lane_;
  bool regular_ = true;
  Level load_level_ = Level::kOuter;
  int named_ = 0;
  VariableId first_of_block_ = 0;
  std::unordered_map<Size, Level> levels_;
  std::vector<std::pair<Size, VariableId>> defined_symbols_;
  std::unordered_map<const Node*, VariableId> given_;
  std::unordered_map<const Node*, Provider> providers_;
  std::unordered_map<Request, VariableId, RequestHash> lowered_;
  std::vector<Restriction> restrictions_;
};

}  // namespace graphc::kernel
