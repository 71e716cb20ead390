#include "passes/generation/carried_pairs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <span>
#include <unordered_map>

#include "core/support/error.h"

namespace graphc {
namespace {

using Parts = std::vector<std::string_view>;

struct Naming {
  std::string_view output;
  std::string_view input;
};

constexpr Naming kCacheNames[] = {
    {"*present*", "*past_key_values*"}, {"*present*", "*past_key_value*"}, {"*present*", "*past*"}};
// A program that writes to its input gets the first of these from the importer.
constexpr Naming kStateNames[] = {{"*_updated", "*"}, {"new_*", "*"},    {"next_*", "*"},
                                  {"*_next", "*"},    {"*_out", "*_in"}, {"out_*", "in_*"}};

Parts split_at_stars(std::string_view pattern) {
  Parts parts;
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;) {
    parts.push_back(pattern.substr(0, star));
    pattern.remove_prefix(star + 1);
  }
  parts.push_back(pattern);
  return parts;
}

// The name that `to` gives with what the stars of `from` match in `name`. Each takes the least.
std::optional<std::string> renamed(std::string_view name, const Parts& from, const Parts& to) {
  if (from.size() == 1) return name == from[0] ? std::optional(std::string(to[0])) : std::nullopt;
  if (name.size() < from[0].size() + from.back().size() || !name.starts_with(from[0]) ||
      !name.ends_with(from.back())) {
    return std::nullopt;
  }
  name = name.substr(from[0].size(), name.size() - from[0].size() - from.back().size());
  std::string result(to[0]);
  for (size_t part = 1; part + 1 < from.size(); ++part) {
    const size_t found = name.find(from[part]);
    if (found == std::string_view::npos) return std::nullopt;
    result.append(name.substr(0, found)).append(to[part]);
    name.remove_prefix(found + from[part].size());
  }
  return result.append(name).append(to.back());
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 8;
  const std::span shown(names.data(), std::min(names.size(), kMostShown));
  return fmt::format("{}{}", fmt::join(shown, ", "), shown.size() < names.size() ? ", ..." : "");
}

// The input that a value is made from by appending to it or writing into it.
const Node* extended_input(Value value) {
  bool is_changed = false;
  for (const Node* node = value.node;; node = node->operands[0].node) {
    if (node->op == Op::kParameter) return is_changed ? node : nullptr;
    is_changed |= node->op == Op::kConcat || node->op == Op::kScatter;
    if (node->op != Op::kConcat && node->op != Op::kScatter && node->op != Op::kPad &&
        node->op != Op::kView) {
      return nullptr;
    }
  }
}

bool sounds_like_a_cache(std::string_view name) {
  return name.find("past") != std::string_view::npos ||
         name.find("cache") != std::string_view::npos;
}

class Matcher {
 public:
  explicit Matcher(const Module& module) : module_(module), is_taken_(module.outputs.size()) {
    for (const Input& input : module.inputs) {
      positions_.emplace(input.name, input_names_.size());
      input_names_.push_back(input.name);
    }
  }

  bool is_empty() const { return outputs_.empty(); }

  std::vector<CarriedPair> pairs() const {
    std::vector<CarriedPair> pairs;
    pairs.reserve(outputs_.size());
    for (const auto& [input, output] : outputs_) pairs.push_back({output, input});
    return pairs;
  }

  void add_option(const std::string& option) {
    // A name may hold '=' too, so the first split that names an output decides.
    for (size_t at = option.find('='); at != std::string::npos; at = option.find('=', at + 1)) {
      const std::string_view text = option;
      if (add_matches(text.substr(0, at), text.substr(at + 1))) return;
    }
    if (option.find('=') == std::string::npos) {
      throw InputError("this is neither OUTPUT=INPUT nor auto");
    }
    throw InputError("no output has such a name; the outputs are: {}", some_of(module_.outputs));
  }

  void guess_by_names(std::span<const Naming> namings) {
    for (const Naming& naming : namings) {
      const Parts from = split_at_stars(naming.output);
      const Parts to = split_at_stars(naming.input);
      for (size_t output = 0; output < module_.outputs.size(); ++output) {
        const std::optional<std::string> name = renamed(module_.outputs[output], from, to);
        if (name && positions_.contains(*name)) guess(output, positions_[*name]);
      }
    }
  }

  // PyTorch names an output after its last operator.
  void guess_by_structure(bool needs_hint) {
    for (size_t output = 0; output < module_.outputs.size(); ++output) {
      const Node* source = extended_input(module_.main->results()[output]);
      if (source == nullptr) continue;
      const auto input = static_cast<size_t>(source->get<attr::Parameter>().position);
      if (input >= input_names_.size()) continue;
      if (!needs_hint || sounds_like_a_cache(input_names_[input])) guess(output, input);
    }
  }

  [[noreturn]] void refuse_auto() const {
    throw InputError(
        "--carry auto: no output seems to continue an input; name each pair as --carry "
        "OUTPUT=INPUT, where the outputs are {} and the inputs {}",
        some_of(module_.outputs), some_of(input_names_));
  }

 private:
  bool fits(size_t output, size_t input) const {
    const Value next = module_.main->results()[output];
    const Value past = module_.main->parameters()[input];
    return next.dtype() == past.dtype() && next.rank() == past.rank();
  }

  void guess(size_t output, size_t input) {
    if (is_taken_[output] || outputs_.contains(input) || !fits(output, input)) return;
    outputs_[input] = output;
    is_taken_[output] = true;
  }

  void add(size_t output, const std::string& name) {
    const std::string& giver = module_.outputs[output];
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      throw InputError("there is no input '{}' for the output '{}'; the inputs are: {}", name,
                       giver, some_of(input_names_));
    }
    const size_t input = found->second;
    if (!fits(output, input)) {
      throw InputError("the output '{}' is {}, so it cannot become the input '{}', which is {}",
                       giver, module_.main->results()[output].type().to_string(), name,
                       module_.main->parameters()[input].type().to_string());
    }
    guess(output, input);
    if (outputs_.contains(input) && outputs_[input] == output) return;
    throw InputError("the output '{}' or the input '{}' is in another pair already", giver, name);
  }

  bool add_matches(std::string_view outputs, std::string_view inputs) {
    if (const std::optional<size_t> output = find_output(module_, outputs)) {
      add(*output, std::string(inputs));
      return true;
    }
    const Parts from = split_at_stars(outputs);
    const Parts to = split_at_stars(inputs);
    if (from.size() != to.size()) throw InputError("both sides must have the same number of *");
    bool is_found = false;
    for (size_t output = 0; output < module_.outputs.size(); ++output) {
      const std::optional<std::string> name = renamed(module_.outputs[output], from, to);
      if (name) add(output, *name);
      is_found |= name.has_value();
    }
    return is_found;
  }

  const Module& module_;
  std::vector<std::string> input_names_;
  std::unordered_map<std::string, size_t> positions_;
  std::map<size_t, size_t> outputs_;  // by input
  std::vector<bool> is_taken_;        // by output
};

}  // namespace

std::vector<CarriedPair> find_carried_pairs(const Module& module,
                                            const std::vector<std::string>& options) {
  Matcher matcher(module);
  for (const std::string& option : options) {
    try {
      if (option != "auto") matcher.add_option(option);
    } catch (InputError& error) {
      error.add_context("--carry " + option);
      throw;
    }
  }
  if (std::ranges::count(options, "auto") == 0) return matcher.pairs();
  matcher.guess_by_names(kCacheNames);
  matcher.guess_by_names(kStateNames);
  matcher.guess_by_structure(true);
  if (matcher.is_empty()) matcher.guess_by_structure(false);
  if (matcher.is_empty()) matcher.refuse_auto();
  return matcher.pairs();
}

std::optional<size_t> find_output(const Module& module, std::string_view name) {
  size_t position = std::ranges::find(module.outputs, name) - module.outputs.begin();
  if (position < module.outputs.size()) return position;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data(), end, position).ptr == end;
  return is_number && position < module.outputs.size() ? std::optional(position) : std::nullopt;
}

std::vector<CarriedPair> evident_caches(const Module& module) {
  Matcher matcher(module);
  matcher.guess_by_names(kCacheNames);
  matcher.guess_by_structure(true);
  return matcher.pairs();
}

}  // namespace graphc
