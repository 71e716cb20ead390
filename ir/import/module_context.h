// The ImportContext that gathers one or more graphs into a module.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/plugin/library.h"
#include "ir/import/context.h"
#include "ir/import/dimensions.h"
#include "ir/import/host_ops.h"
#include "ir/import/option_syntax.h"

namespace graphc {

class ModuleContext final : public ImportContext {
 public:
  ModuleContext(const ImportOptions& options, size_t graph_count);

  void begin_graph();
  void end_graph();
  Module finish();

  Builder& builder() override { return builder_; }
  const ImportOptions& options() const override { return options_; }
  Size dimension(std::string_view name, Range range) override;
  void declare_input(const std::string& name, const std::vector<DeclaredSize>& shape) override;
  bool is_described(const std::string& name) const override;
  std::optional<DType> described_dtype(const std::string& name) const override;
  std::optional<Size> described_dimension(const std::string& name) override;
  Value input(const std::string& name, DType dtype,
              const std::optional<std::vector<DeclaredSize>>& shape,
              std::optional<Tensor> default_value) override;
  void update_input(const std::string& name, Value value) override;
  void output(const std::string& name, Value value) override;
  void skip_output() override { outputs_.back().emplace_back(); }
  Value state(const std::string& name, Tensor initial) override;
  void update_state(const std::string& name, Value value) override;
  void begin_node(std::string_view name, std::string_view op) override;
  void begin_region(std::string_view name) override;
  void end_region() override;
  std::function<void()> checkpoint() override;
  bool has_plugin(std::string_view op) const override;
  std::vector<Value> custom(std::string_view op, std::string attributes_json,
                            const std::vector<Value>& operands,
                            const std::vector<std::optional<Type>>& hints) override;
  void check_supported(const std::vector<std::string>& unknown_ops) const override;

 private:
  struct NamedValue {
    std::string name;
    Value value;
  };

  const LinkOption* link_for(const std::string& name) const;
  const ShapeOption* shape_option_for(const std::string& name) const;
  size_t linked_position(const LinkOption& link) const;
  Value linked_value(const LinkOption& link) const;
  Size declared_size(const std::string& input, size_t axis, const DeclaredSize& declared);
  std::optional<Shape> described_shape(const std::string& name);
  bool unties(const std::string& dimension, Size described);
  void check_options_used() const;

  const ImportOptions& options_;
  size_t graph_count_;
  std::vector<ShapeOption> shape_options_;
  std::vector<LinkOption> links_;
  PluginSet plugins_;
  Builder builder_;
  Dimensions dimensions_;
  HostOps host_ops_;
  Module module_;

  std::vector<std::vector<NamedValue>> outputs_;  // of each graph so far
  std::string prefix_;                            // "1." for the second of several graphs
  std::vector<std::string> graph_inputs_;         // linked ones too
  std::vector<NamedValue> written_inputs_;        // their new values, from every graph
  std::set<std::string> declared_inputs_;
  std::set<std::string> fixed_dimensions_;  // by --shape
  std::set<std::string> used_shape_options_;

  std::vector<Value> input_parameters_;
  std::vector<Value> state_parameters_;
  std::vector<Value> next_states_;
  std::unordered_map<std::string, size_t> state_positions_;

  int region_depth_ = 0;
  size_t name_bytes_ = 0;
};

}  // namespace graphc
