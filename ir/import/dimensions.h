// Turns the dimension names of each graph into size symbols, and applies --dim to them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/import/option_syntax.h"

namespace graphc {

class Dimensions {
 public:
  Dimensions(Builder& builder, const std::vector<std::string>& dim_options);

  // Each graph has its own names. `prefix` is how options tell them apart, such as "1.".
  void begin_graph(std::string prefix);

  // The symbol for a name, or what it has been bound to.
  Size get(std::string_view name, Range range);
  // `size` with every bound symbol replaced.
  Size resolve(Size size) const { return size.substitute(bound_); }
  // Records that an input's shape holds `size`, so its symbols can no longer be replaced.
  void settle(Size size);
  // Makes `declared` equal to `actual`: by binding a symbol that is still free, or else by a check.
  void match(Size declared, Size actual, const std::string& what);

  // Throws if some --dim named no dimension.
  void check_options_used() const;

 private:
  Range narrow(const std::string& name, const std::string& identifier, Range range);
  void bind(Size symbol, Size value, const std::string& what);

  Builder& builder_;
  std::vector<DimOption> options_;
  std::set<std::string> used_options_;
  std::vector<std::string> all_names_;

  std::string prefix_;
  std::map<std::string, Size, std::less<>> by_name_;
  std::vector<Size> free_;
  SizeSubstitution bound_;
};

}  // namespace graphc
