#include "ir/import/module_context.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/support/error.h"
#include "core/support/json_text.h"
#include "core/support/limits.h"
#include "core/support/terminal.h"
#include "ir/copier.h"

namespace graphc {
namespace {

// The same function, with its parameters first and in the given order.
FunctionRef with_parameter_order(const FunctionRef& function, const std::vector<Value>& order) {
  if (function->parameters() == order) return function;
  FunctionCopier copier(*function);
  for (const Value parameter : order) copier.copy(*parameter.node);
  copier.copy_rest();
  return copier.finish();
}

std::vector<std::string> with_unique_names(std::vector<std::string> names) {
  std::unordered_set<std::string> taken(names.begin(), names.end());
  std::unordered_map<std::string, int> last_suffix;
  for (std::string& name : names) {
    const auto [entry, first] = last_suffix.try_emplace(name, 0);
    if (first) continue;
    do {
      name = fmt::format("{}_{}", entry->first, ++entry->second);
    } while (!taken.insert(name).second);
  }
  return names;
}

// JSON holds only UTF-8, and names that differ in other bytes must stay apart.
template <typename Named>
void spell_as_in_manifest(std::vector<Named>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(as_utf8(item.name));
  names = with_unique_names(std::move(names));
  for (size_t i = 0; i < items.size(); ++i) items[i].name = std::move(names[i]);
}

std::vector<Type> infer_types(const PluginOperator& plugin, const std::string& attributes,
                              const std::vector<Value>& operands, size_t result_count) {
  std::vector<PluginType> inputs;
  inputs.reserve(operands.size());
  for (const Value operand : operands) inputs.push_back({operand.dtype(), operand.shape()});
  std::vector<Type> types;
  for (PluginType& type : plugin.infer(attributes, inputs, static_cast<int>(result_count))) {
    types.push_back({type.dtype, std::move(type.shape)});
  }
  return types;
}

// Where the file gives no type either, the first operand's is the likeliest.
std::vector<Type> guess_types(const std::vector<Value>& operands,
                              const std::vector<std::optional<Type>>& hints) {
  const Type guess = operands.empty() ? Type{} : operands.front().type();
  std::vector<Type> types;
  types.reserve(hints.size());
  for (const std::optional<Type>& hint : hints) types.push_back(hint.value_or(guess));
  return types;
}

}  // namespace

ModuleContext::ModuleContext(const ImportOptions& options, size_t graph_count)
    : options_(options),
      graph_count_(graph_count),
      plugins_(options.plugins),
      dimensions_(builder_, options.dims),
      host_ops_(options.host_ops) {
  builder_.limit_growth(options.growth_limit);
  std::set<std::string> described;
  const auto describe = [&](const std::string& input) {
    if (!described.insert(input).second) {
      throw InputError("input '{}' is named by more than one --shape or --link", input);
    }
  };
  for (const std::string& text : options.shapes) {
    describe(shape_options_.emplace_back(parse_shape_option(text)).input);
  }
  for (const std::string& text : options.links) {
    const LinkOption& link = links_.emplace_back(parse_link_option(text, graph_count));
    describe(fmt::format("{}.{}", link.to_graph, link.input));
  }
}

void ModuleContext::begin_graph() {
  prefix_ = graph_prefix(outputs_.size(), graph_count_);
  outputs_.emplace_back();
  graph_inputs_.clear();
  declared_inputs_.clear();
  fixed_dimensions_.clear();
  dimensions_.begin_graph(prefix_);
  builder_.site() = {.device = options_.device};
}

void ModuleContext::end_graph() {
  GRAPHC_CHECK(region_depth_ == 0, "a region was left open");
  for (const LinkOption& link : links_) {
    if (link.to_graph + 1 != outputs_.size()) continue;
    if (std::ranges::find(graph_inputs_, link.input) != graph_inputs_.end()) continue;
    throw InputError("--link {}: graph {} has no input '{}'; its inputs are: {}", link.text,
                     link.to_graph, link.input, list_names(graph_inputs_));
  }
}

Module ModuleContext::finish() {
  check_options_used();
  std::vector<Value> results;
  std::vector<std::string> names;
  std::vector<NamedValue>& outputs = outputs_.back();
  outputs.insert(outputs.end(), written_inputs_.begin(), written_inputs_.end());
  for (const NamedValue& output : outputs) {
    if (!output.value) continue;
    names.push_back(as_utf8(output.name));
    results.push_back(output.value);
  }
  spell_as_in_manifest(module_.inputs);
  spell_as_in_manifest(module_.states);
  module_.outputs = with_unique_names(std::move(names));
  results.insert(results.end(), next_states_.begin(), next_states_.end());

  std::vector<Value> parameters = input_parameters_;
  parameters.insert(parameters.end(), state_parameters_.begin(), state_parameters_.end());
  module_.main = with_parameter_order(builder_.finish(std::move(results)), parameters);
  return std::move(module_);
}

void ModuleContext::check_options_used() const {
  for (const ShapeOption& option : shape_options_) {
    if (used_shape_options_.contains(option.text)) continue;
    std::vector<std::string> names;
    names.reserve(module_.inputs.size());
    for (const Input& input : module_.inputs) names.push_back(input.name);
    throw InputError("--shape {}: there is no input '{}'; the inputs are: {}", option.text,
                     option.input, list_names(names));
  }
  dimensions_.check_options_used();
  for (size_t graph = 0; graph + 1 < graph_count_; ++graph) {
    if (std::ranges::count(links_, graph, &LinkOption::from_graph) > 0) continue;
    notice(fmt::format("no --link reads graph {}, and the outputs are graph {}'s alone", graph,
                       graph_count_ - 1));
  }
  host_ops_.note_unused();
}

Size ModuleContext::dimension(std::string_view name, Range range) {
  return dimensions_.get(name, range);
}

const LinkOption* ModuleContext::link_for(const std::string& name) const {
  const auto found = std::ranges::find_if(links_, [&](const LinkOption& link) {
    return link.to_graph + 1 == outputs_.size() && link.input == name;
  });
  return found == links_.end() ? nullptr : &*found;
}

const ShapeOption* ModuleContext::shape_option_for(const std::string& name) const {
  const auto found = std::ranges::find(shape_options_, prefix_ + name, &ShapeOption::input);
  return found == shape_options_.end() ? nullptr : &*found;
}

size_t ModuleContext::linked_position(const LinkOption& link) const {
  const std::vector<NamedValue>& outputs = outputs_[link.from_graph];
  std::vector<std::string> names;
  for (size_t position = 0; position < outputs.size(); ++position) {
    const NamedValue& output = outputs[position];
    if (!output.value) continue;
    const auto wanted = parse_count(link.output);
    const bool by_position = wanted && static_cast<size_t>(*wanted) < outputs.size();
    if (by_position ? static_cast<size_t>(*wanted) == position : output.name == link.output) {
      return position;
    }
    names.push_back(fmt::format("{} ({})", position, output.name));
  }
  throw InputError("--link {}: graph {} has no output '{}'; its outputs are: {}", link.text,
                   link.from_graph, link.output, list_names(names));
}

Value ModuleContext::linked_value(const LinkOption& link) const {
  return outputs_[link.from_graph][linked_position(link)].value;
}

bool ModuleContext::is_described(const std::string& name) const {
  return link_for(name) || shape_option_for(name);
}

std::optional<DType> ModuleContext::described_dtype(const std::string& name) const {
  if (const LinkOption* link = link_for(name)) return linked_value(*link).dtype();
  if (const ShapeOption* option = shape_option_for(name)) return option->dtype;
  return std::nullopt;
}

std::optional<Size> ModuleContext::described_dimension(const std::string& name) {
  for (const ShapeOption& option : shape_options_) {
    if (option.input.starts_with(prefix_) && std::ranges::count(option.sizes, name) > 0) {
      return dimensions_.get(name, {0, kUnbounded});
    }
  }
  return std::nullopt;
}

std::optional<Shape> ModuleContext::described_shape(const std::string& name) {
  if (const LinkOption* link = link_for(name)) return linked_value(*link).shape();
  const ShapeOption* option = shape_option_for(name);
  if (!option) return std::nullopt;
  used_shape_options_.insert(option->text);
  Shape shape;
  for (const std::string& text : option->sizes) {
    try {
      shape.push_back(parse_size(text, [&](std::string_view symbol) {
        return dimensions_.get(symbol, {0, kUnbounded});
      }));
      if (shape.back().range().max < 0) throw InputError("a size cannot be negative");
    } catch (Error& error) {
      error.add_context("--shape " + option->text);
      throw;
    }
  }
  return shape;
}

Size ModuleContext::declared_size(const std::string& input, size_t axis,
                                  const DeclaredSize& declared) {
  if (declared.size) return dimensions_.resolve(*declared.size);
  const bool named = !declared.name.empty();
  return dimensions_.get(named ? declared.name : fmt::format("{}_dim{}", input, axis),
                         {0, kUnbounded});
}

// A number in --shape fixes a named dimension for the other inputs too, unless one has done so
// already. A size under another name is that input's alone.
bool ModuleContext::unties(const std::string& dimension, Size described) {
  if (dimension.empty()) return false;
  return !described.is_constant() || !fixed_dimensions_.insert(dimension).second;
}

void ModuleContext::declare_input(const std::string& name, const std::vector<DeclaredSize>& shape) {
  if (!declared_inputs_.insert(name).second) return;
  if (!limits::kRank.allows(shape.size())) {
    throw InputError("input '{}': {}", name, limits::kRank.refusal());
  }
  const std::optional<Shape> described = described_shape(name);
  if (!described) return;
  const LinkOption* link = link_for(name);
  const std::string option =
      link ? "--link " + link->text : "--shape " + shape_option_for(name)->text;
  if (described->size() != shape.size()) {
    throw InputError("{}: input '{}' has {} axes, but {} has {}", option, name, shape.size(),
                     to_string(*described), described->size());
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!link && unties(shape[axis].name, (*described)[axis])) continue;
    dimensions_.match(declared_size(name, axis, shape[axis]), (*described)[axis],
                      fmt::format("{}: axis {} of input '{}'", option, axis, name));
  }
}

Value ModuleContext::input(const std::string& name, DType dtype,
                           const std::optional<std::vector<DeclaredSize>>& shape,
                           std::optional<Tensor> default_value) {
  graph_inputs_.push_back(name);
  const LinkOption* link = link_for(name);
  if (const auto given = described_dtype(name); given && *given != dtype) {
    throw InputError("{}: input '{}' is {}, not {}",
                     link ? "--link " + link->text : "--shape " + shape_option_for(name)->text,
                     name, to_string(dtype), to_string(*given));
  }
  if (shape) declare_input(name, *shape);
  if (link) return linked_value(*link);

  std::optional<Shape> sizes = described_shape(name);
  if (!sizes && !shape) {
    throw InputError(
        "the model gives no shape for input '{}'; give one, such as --shape '{}={}[batch,128]'",
        name, prefix_ + name, to_string(dtype));
  }
  if (!sizes) {
    sizes.emplace();
    for (const DeclaredSize& declared : *shape) {
      sizes->push_back(declared_size(name, sizes->size(), declared));
    }
  }
  for (const Size size : *sizes) dimensions_.settle(size);
  module_.inputs.push_back({prefix_ + name, std::move(default_value)});
  return input_parameters_.emplace_back(builder_.parameter(prefix_ + name, {dtype, *sizes}));
}

void ModuleContext::update_input(const std::string& name, Value value) {
  if (const LinkOption* link = link_for(name)) {
    outputs_[link->from_graph][linked_position(*link)].value = value;
    return;
  }
  written_inputs_.push_back({prefix_ + name + "_updated", value});
  notice(fmt::format("the model writes to its input '{}', so the new value is a further output",
                     prefix_ + name));
}

void ModuleContext::output(const std::string& name, Value value) {
  outputs_.back().push_back({name, value});
}

Value ModuleContext::state(const std::string& name, Tensor initial) {
  const bool is_new = state_positions_.emplace(prefix_ + name, next_states_.size()).second;
  GRAPHC_CHECK(is_new, "state '{}' was declared twice", name);
  const Type type = {initial.dtype(), Shape(initial.shape().begin(), initial.shape().end())};
  module_.states.push_back({prefix_ + name, std::move(initial)});
  state_parameters_.push_back(builder_.parameter(prefix_ + name, type));
  return next_states_.emplace_back(state_parameters_.back());
}

void ModuleContext::update_state(const std::string& name, Value value) {
  const size_t position = state_positions_.at(prefix_ + name);
  const Type& type = state_parameters_[position].type();
  if (value.type() != type) {
    throw InputError("buffer '{}' is {} and cannot become {}", name, type.to_string(),
                     value.type().to_string());
  }
  next_states_[position] = value;
}

void ModuleContext::begin_node(std::string_view name, std::string_view op) {
  SourceNode& source = module_.sources.emplace_back();
  source.name = prefix_ + std::string(name);
  source.op = op;
  limits::kNameBytes.check(name_bytes_ += source.name.size() + op.size());
  source.region = region_depth_ > 0 ? static_cast<int>(module_.regions.size()) - 1 : -1;
  source.on_host = host_ops_.selects(source.name, prefix_.size(), source.op);

  BuildSite& site = builder_.site();
  site.origins.assign(1, static_cast<int>(module_.sources.size()) - 1);
  site.device = source.on_host ? Device::kHost : options_.device;
  site.label.assign("node '").append(source.name).append("' (").append(op).append(")");
}

void ModuleContext::begin_region(std::string_view name) {
  if (region_depth_++ == 0) module_.regions.push_back({std::string(name)});
}

void ModuleContext::end_region() {
  GRAPHC_CHECK(region_depth_ > 0, "no region is open");
  --region_depth_;
}

std::function<void()> ModuleContext::checkpoint() {
  return [this, sources = module_.sources.size(), regions = module_.regions.size(),
          depth = region_depth_] {
    module_.sources.resize(sources);
    module_.regions.resize(regions);
    region_depth_ = depth;
  };
}

bool ModuleContext::has_plugin(std::string_view op) const {
  return plugins_.find(op) != nullptr;
}

std::vector<Value> ModuleContext::custom(std::string_view op, std::string attributes_json,
                                         const std::vector<Value>& operands,
                                         const std::vector<std::optional<Type>>& hints) {
  check_supported({std::string(op)});
  const PluginOperator* plugin = plugins_.find(op);
  std::vector<Type> types = plugin ? infer_types(*plugin, attributes_json, operands, hints.size())
                                   : guess_types(operands, hints);
  const Device device = plugin ? plugin->device() : Device::kHost;
  if (device == Device::kCuda && builder_.site().device == Device::kHost) {
    throw InputError(
        "its plugin runs only on CUDA, so it suits neither --target cpu nor --host-ops");
  }
  module_.sources.back().on_host |= device != builder_.site().device;
  builder_.site().device = device;
  const Node& node =
      builder_.append(Op::kCustom, operands, std::move(types),
                      attr::Custom{std::string(op), std::move(attributes_json), plugin != nullptr});
  std::vector<Value> results;
  results.reserve(node.types.size());
  for (size_t i = 0; i < node.types.size(); ++i) results.push_back(node.value(static_cast<int>(i)));
  return results;
}

void ModuleContext::check_supported(const std::vector<std::string>& unknown_ops) const {
  if (options_.allow_unknown) return;
  std::map<std::string, int> counts;
  for (const std::string& op : unknown_ops) {
    if (!has_plugin(op)) ++counts[op];
  }
  if (counts.empty()) return;
  std::vector<std::string> list;
  list.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    list.push_back(fmt::format("{} ({} {})", op, count, count == 1 ? "node" : "nodes"));
  }
  throw InputError(
      "unsupported {0}: {1}; export the model without {2}, or provide {2} with --plugin. `graphc "
      "inspect` still shows the plan",
      counts.size() == 1 ? "operator" : "operators", fmt::join(list, ", "),
      counts.size() == 1 ? "it" : "them");
}

}  // namespace graphc
