// What an importer sees while it reads one graph. It hides the user's options, and the links
// between graphs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/import/import.h"

namespace graphc {

// One dimension of an input, as the file declares it: a size, a name, or neither.
struct DeclaredSize {
  std::optional<Size> size;
  std::string name;  // any text; equal names within a graph are one symbol
};

class ImportContext {
 public:
  virtual ~ImportContext() = default;

  virtual Builder& builder() = 0;
  virtual const ImportOptions& options() const = 0;

  // The symbol for a named dimension of this graph, narrowed or fixed by --dim.
  virtual Size dimension(std::string_view name, Range range = {0, kUnbounded}) = 0;
  // Call it for every input before the first input(), so that what --shape or --link says of one
  // input's named dimensions holds for the others too.
  virtual void declare_input(const std::string& name, const std::vector<DeclaredSize>& shape) = 0;
  // Whether --shape or --link describes the input, and the element type if either gives one.
  virtual bool is_described(const std::string& name) const = 0;
  virtual std::optional<DType> described_dtype(const std::string& name) const = 0;
  // The dimension of this name, if some --shape has one.
  virtual std::optional<Size> described_dimension(const std::string& name) = 0;
  // Applies --shape and --link. Without a declared shape, --shape must give one.
  virtual Value input(const std::string& name, DType dtype,
                      const std::optional<std::vector<DeclaredSize>>& shape,
                      std::optional<Tensor> default_value = std::nullopt) = 0;
  // The graph has written to an input. Later graphs that link to the same tensor see the new value.
  virtual void update_input(const std::string& name, Value value) = 0;
  virtual void output(const std::string& name, Value value) = 0;
  // A result that is no tensor, such as None, still has a position for --link.
  virtual void skip_output() = 0;
  // A tensor kept between runs. It keeps its value unless update_state() gives the next one.
  virtual Value state(const std::string& name, Tensor initial) = 0;
  virtual void update_state(const std::string& name, Value value) = 0;

  // Attributes what is built next to a source node, and places it as --host-ops says.
  virtual void begin_node(std::string_view name, std::string_view op) = 0;
  // Brackets one inlined call of a function or subgraph, for reuse.
  virtual void begin_region(std::string_view name) = 0;
  virtual void end_region() = 0;
  // Gives a function that forgets the nodes and regions begun since, for a body that is abandoned.
  virtual std::function<void()> checkpoint() = 0;

  // Whether a plugin provides the operator.
  virtual bool has_plugin(std::string_view op) const = 0;
  // A node for a plugin's operator or, under `allow_unknown`, for one that nobody knows.
  // `hints` are the file's own result types, where it has them; there is one for each result.
  virtual std::vector<Value> custom(std::string_view op, std::string attributes_json,
                                    const std::vector<Value>& operands,
                                    const std::vector<std::optional<Type>>& hints) = 0;
  // Given the operator of every node that the importer cannot lower, throws the one message that
  // lists them with counts, unless plugins or `allow_unknown` cover them all.
  virtual void check_supported(const std::vector<std::string>& unknown_ops) const = 0;
};

}  // namespace graphc
