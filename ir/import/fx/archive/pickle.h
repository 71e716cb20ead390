// Reads a Python pickle as data. A call in it stays a description of a call: nothing ever runs.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace graphc::fx {

class Pickle {
 public:
  enum class Kind : uint8_t {
    kOther,       // None, a float, or an integer too large to matter
    kInteger,     // a bool too
    kString,      // bytes too
    kSequence,    // a tuple, list or set
    kDict,        // `items` alternate keys and values
    kGlobal,      // `text` is "module.name"
    kCall,        // `callee` with `arguments`; `items` are entries set afterwards, as in a dict
    kPersistent,  // `arguments` is the id
  };

  // Items may form cycles.
  struct Item {
    Kind kind = Kind::kOther;
    int64_t integer = 0;
    std::string_view text;
    const Item* callee = nullptr;
    const Item* arguments = nullptr;
    std::vector<const Item*> items;
  };

  // `bytes` must outlive the result. Throws InputError.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Item& root() const { return *root_; }

 private:
  class Reader;

  std::deque<Item> items_;
  std::deque<std::string> names_;
  const Item* root_ = nullptr;
};

}  // namespace graphc::fx
