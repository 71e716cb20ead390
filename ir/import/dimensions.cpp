#include "ir/import/dimensions.h"

#include <algorithm>
#include <cctype>

#include "core/support/error.h"

namespace graphc {
namespace {

// Symbols become variables of generated C++ and CUDA, and words of size expressions.
bool is_reserved(const std::string& name) {
  static constexpr std::string_view kWords =
      " alignas alignof and and_eq asm auto bitand bitor blockDim blockIdx bool break case catch"
      " char class co_await co_return co_yield compl concept const const_cast consteval constexpr"
      " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
      " extern false fault float for friend goto gridDim half if inline int linux long max min"
      " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected"
      " public register reinterpret_cast requires return short signed sizeof static static_assert"
      " static_cast struct switch template this thread_local threadIdx throw true try typedef"
      " typeid typename union unix unsigned using virtual void volatile warpSize while xor xor_eq ";
  const bool is_coordinate = name[0] == 'i' && parse_count(name.substr(1));
  return is_coordinate || kWords.find(" " + name + " ") != std::string_view::npos;
}

// "past + 1" becomes past_plus_1.
std::string to_identifier(std::string_view name) {
  constexpr size_t kLongest = 40;
  std::string identifier;
  bool separate = false;
  for (const char c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) || c == '+') {
      if ((separate || c == '+') && !identifier.empty()) identifier += '_';
      identifier += c == '+' ? "plus" : std::string(1, c);
      separate = c == '+';
    } else {
      separate = true;
    }
    if (identifier.size() >= kLongest) break;
  }
  if (identifier.empty()) return "dim";
  if (std::isdigit(static_cast<unsigned char>(identifier[0]))) return "dim_" + identifier;
  return is_reserved(identifier) ? identifier + "_size" : identifier;
}

std::string describe(Range range) {
  if (range.max == kUnbounded) return fmt::format("at least {}", range.min);
  return fmt::format("from {} to {}", range.min, range.max);
}

}  // namespace

Dimensions::Dimensions(Builder& builder, const std::vector<std::string>& dim_options)
    : builder_(builder) {
  for (const std::string& text : dim_options) options_.push_back(parse_dim_option(text));
}

void Dimensions::begin_graph(std::string prefix) {
  prefix_ = std::move(prefix);
  by_name_.clear();
  free_.clear();
  bound_.clear();
}

Size Dimensions::get(std::string_view name, Range range) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) {
    return resolve(found->second);
  }
  const std::string identifier = to_identifier(name);
  range = narrow(std::string(name), identifier, range);
  Size size = range.min;
  if (range.min != range.max) {
    size = builder_.fresh_symbol(identifier, range);
    free_.push_back(size);
  }
  by_name_.emplace(name, size);
  all_names_.push_back(prefix_ + std::string(name));
  return size;
}

Range Dimensions::narrow(const std::string& name, const std::string& identifier, Range range) {
  for (const DimOption& option : options_) {
    if (option.name != name && option.name != prefix_ + name && option.name != identifier) continue;
    used_options_.insert(option.text);
    const Range both = {std::max(range.min, option.range.min),
                        std::min(range.max, option.range.max)};
    if (both.min > both.max) {
      throw InputError("--dim {}: '{}' must be {}", option.text, name, describe(range));
    }
    range = both;
  }
  return range;
}

void Dimensions::settle(Size size) {
  std::erase_if(free_, [&](Size symbol) { return size.mentions(symbol); });
}

void Dimensions::match(Size declared, Size actual, const std::string& what) {
  declared = resolve(declared);
  actual = resolve(actual);
  for (const Size symbol : declared.symbols()) {
    if (std::ranges::find(free_, symbol) == free_.end() || actual.mentions(symbol)) continue;
    const auto form = linear_in(declared, symbol);
    if (!form || !form->coefficient.is_constant()) continue;
    bind(symbol, floor_div(actual - form->rest, form->coefficient), what);
    break;
  }
  builder_.require(is_equal(resolve(declared), actual),
                   fmt::format("{} is {}, but the model needs {}", what, actual.to_string(),
                               declared.to_string()));
}

void Dimensions::bind(Size symbol, Size value, const std::string& what) {
  const Range range = symbol.range();
  const std::string message = fmt::format("{} makes {} equal to {}, but it must be {}", what,
                                          symbol.name(), value.to_string(), describe(range));
  if (range.min != -kUnbounded) builder_.require(is_less_equal(range.min, value), message);
  if (range.max != kUnbounded) builder_.require(is_less_equal(value, range.max), message);
  for (auto& entry : bound_) entry.second = entry.second.substitute({{symbol, value}});
  bound_.emplace(symbol, value);
  std::erase(free_, symbol);
}

void Dimensions::check_options_used() const {
  for (const DimOption& option : options_) {
    if (used_options_.contains(option.text)) continue;
    throw InputError("--dim {}: no dimension is named '{}'; the symbolic dimensions are: {}",
                     option.text, option.name, list_names(all_names_));
  }
}

}  // namespace graphc
