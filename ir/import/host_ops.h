// Which source nodes --host-ops names, by their operator or their own name, or a pattern for
// either.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

namespace graphc {

class HostOps {
 public:
  explicit HostOps(std::vector<std::string> entries);

  // An entry may leave out the first `prefix_length` characters of `name`, which number its graph.
  bool selects(const std::string& name, size_t prefix_length, const std::string& op);
  // Prints a notice for each entry that has selected nothing.
  void note_unused() const;

 private:
  std::vector<std::string> entries_;
  std::vector<std::string> patterns_;                // among those
  std::unordered_map<std::string, bool> matched_;    // by entry
  std::unordered_map<std::string, bool> operators_;  // seen so far, and whether each is selected
};

}  // namespace graphc
