#include "core/plugin/library.h"

#include <deque>
#include <exception>
#include <optional>

#include "core/size/conditions.h"
#include "core/support/error.h"

namespace graphc {
namespace {

static_assert(GRAPHC_PLUGIN_BOOL == static_cast<int>(DType::kBool) &&
              GRAPHC_PLUGIN_U8 == static_cast<int>(DType::kU8) &&
              GRAPHC_PLUGIN_F64 == static_cast<int>(DType::kF64));

void check(const char* failure, std::string_view op) {
  if (failure != nullptr) throw InputError("the plugin operator {} failed: {}", op, failure);
}

// One call of an operator's `infer`: it owns the text that the plugin reads, and takes its answers.
class Inference {
 public:
  Inference(std::span<const PluginType> inputs, int output_count) : outputs_(output_count) {
    for (const PluginType& input : inputs) {
      std::vector<const char*>& sizes = size_lists_.emplace_back();
      for (const Size size : input.shape) sizes.push_back(spell(size));
      inputs_.push_back({static_cast<GraphcPluginDType>(input.dtype),
                         static_cast<int32_t>(sizes.size()), sizes.data()});
    }
  }

  std::vector<PluginType> run(const GraphcPluginOperator& op, const std::string& attributes) {
    const GraphcPluginInference request{.attributes = attributes.c_str(),
                                        .inputs = inputs_.data(),
                                        .input_count = static_cast<int32_t>(inputs_.size()),
                                        .output_count = static_cast<int32_t>(outputs_.size()),
                                        .set_output = receive,
                                        .internal = this};
    check(op.infer(&request), op.name);
    if (!mistake_.empty()) {
      throw InputError("the plugin operator {} gave a bad type: {}", op.name, mistake_);
    }
    std::vector<PluginType> types;
    for (const std::optional<PluginType>& output : outputs_) {
      if (!output) {
        throw InputError("the plugin operator {} gave no type for output {}", op.name,
                         types.size());
      }
      types.push_back(*output);
    }
    return types;
  }

 private:
  // Distinct symbols may share a name, but not in the plugin's view.
  const char* spell(Size size) {
    for (const Size symbol : size.symbols()) {
      if (aliases_.contains(symbol)) continue;
      std::string name = symbol.name();
      while (!symbols_.try_emplace(name, symbol).second) name += '_';
      aliases_[symbol] = Size::symbol(name, symbol.range());
    }
    return texts_.emplace_back(arithmetic_text(size.substitute(aliases_))).c_str();
  }

  // No exception may pass through the plugin's C frames.
  static void receive(const GraphcPluginInference* request, int32_t index,
                      const GraphcPluginType* type) {
    auto& self = *static_cast<Inference*>(request->internal);
    try {
      if (index < 0 || index >= request->output_count) {
        throw InputError("the node has no output {}", index);
      }
      self.outputs_[index] = self.read(type);
    } catch (const std::exception& error) {
      self.mistake_ = error.what();
    }
  }

  PluginType read(const GraphcPluginType* type) const {
    if (type == nullptr || static_cast<unsigned>(type->dtype) > GRAPHC_PLUGIN_F64 ||
        type->rank < 0 || (type->rank > 0 && type->sizes == nullptr)) {
      throw InputError("it needs an element type, a rank and sizes");
    }
    const auto resolve = [&](std::string_view name) {
      const auto found = symbols_.find(name);
      if (found == symbols_.end()) throw InputError("no input has the symbol '{}'", name);
      return found->second;
    };
    PluginType result{static_cast<DType>(type->dtype), {}};
    for (const char* text : std::span(type->sizes, type->rank)) {
      result.shape.push_back(parse_size(text == nullptr ? "" : text, resolve));
      if (result.shape.back().range().max < 0) throw InputError("the size {} is negative", text);
    }
    return result;
  }

  std::deque<std::string> texts_;
  std::deque<std::vector<const char*>> size_lists_;
  std::vector<GraphcPluginType> inputs_;
  std::map<std::string, Size, std::less<>> symbols_;
  SizeSubstitution aliases_;
  std::vector<std::optional<PluginType>> outputs_;
  std::string mistake_;
};

SharedLibrary open_plugin(const std::filesystem::path& path) {
  // An absolute path keeps the loader from searching the system's folders for a bare name.
  std::string why_not;
  std::optional<SharedLibrary> library = SharedLibrary::try_open(
      std::filesystem::absolute(path).string(), &why_not, PluginSet::kLifetime);
  if (!library) throw InputError("cannot load the plugin {}: {}", path.string(), why_not);
  return *std::move(library);
}

std::vector<PluginOperator> load_operators(const SharedLibrary& library) {
  const std::string& path = library.path();
  const auto describe = library.find<decltype(graphc_plugin)>("graphc_plugin");
  const GraphcPlugin* plugin = describe != nullptr ? describe() : nullptr;
  if (plugin == nullptr) {
    throw InputError("{} is not a plugin: it must export graphc_plugin()", path);
  }
  if (plugin->version != GRAPHC_PLUGIN_VERSION) {
    throw InputError("the plugin {} is for version {} of the interface: rebuild it for version {}",
                     path, plugin->version, GRAPHC_PLUGIN_VERSION);
  }
  std::vector<PluginOperator> operators;
  for (int32_t index = 0; index < plugin->operator_count; ++index) {
    const GraphcPluginOperator& entry = plugin->operators[index];
    if (entry.name == nullptr || entry.infer == nullptr || entry.run == nullptr) {
      throw InputError("operator {} of the plugin {} needs `name`, `infer` and `run`", index, path);
    }
    operators.emplace_back(library, entry);
  }
  return operators;
}

std::vector<GraphcPluginTensor> to_tensors(std::span<const PluginArgument> arguments) {
  std::vector<GraphcPluginTensor> tensors;
  tensors.reserve(arguments.size());
  for (const PluginArgument& argument : arguments) {
    tensors.push_back({static_cast<GraphcPluginDType>(argument.dtype),
                       static_cast<int32_t>(argument.shape.size()), argument.shape.data(),
                       argument.data});
  }
  return tensors;
}

void* find_in_driver(const GraphcPluginDriver* driver, const char* name) {
  return static_cast<const SharedLibrary*>(driver->internal)->find<void>(name);
}

}  // namespace

std::vector<PluginType> PluginOperator::infer(const std::string& attributes,
                                              std::span<const PluginType> inputs,
                                              int output_count) const {
  return Inference(inputs, output_count).run(*entry_, attributes);
}

PluginSet::PluginSet(std::span<const std::filesystem::path> libraries) {
  for (const std::filesystem::path& path : libraries) add(open_plugin(path));
}

void PluginSet::add(const SharedLibrary& library) {
  for (const PluginOperator& op : load_operators(library)) {
    const auto [earlier, added] = operators_.try_emplace(std::string(op.name()), op);
    if (added) continue;
    throw InputError("the operator {} is in both {} and {}; give only one of them", op.name(),
                     earlier->second.library_path(), op.library_path());
  }
}

const PluginOperator* PluginSet::find(std::string_view name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

PluginInstance::PluginInstance(PluginOperator op, const SharedLibrary* driver)
    : op_(std::move(op)), driver_{find_in_driver, driver} {
  const bool on_cuda = op_.device() == Device::kCuda;
  GRAPHC_CHECK(!on_cuda || driver != nullptr, "{} needs a driver", op_.name());
  if (op_.entry_->create == nullptr) return;
  check(op_.entry_->create(on_cuda ? &driver_ : nullptr, &state_), op_.name());
}

PluginInstance::~PluginInstance() {
  if (op_.entry_->destroy != nullptr) op_.entry_->destroy(state_);
}

void PluginInstance::run(const std::string& attributes, std::span<const PluginArgument> inputs,
                         std::span<const PluginArgument> outputs, void* stream) const {
  const std::vector<GraphcPluginTensor> read = to_tensors(inputs);
  const std::vector<GraphcPluginTensor> written = to_tensors(outputs);
  const GraphcPluginCall call{.attributes = attributes.c_str(),
                              .inputs = read.data(),
                              .outputs = written.data(),
                              .input_count = static_cast<int32_t>(read.size()),
                              .output_count = static_cast<int32_t>(written.size()),
                              .state = state_,
                              .stream = stream};
  check(op_.entry_->run(&call), op_.name());
}

}  // namespace graphc
