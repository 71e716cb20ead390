// Indented lines of generated source.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace graphc::kernel {

class SourceWriter {
 public:
  explicit SourceWriter(int depth = 0) : depth_(depth) {}

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }
  // A line that ends in "{". What follows is indented until close().
  template <typename... Args>
  void open(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...) + " {");
    ++depth_;
  }
  void close(std::string_view after = "");
  void blank() { text_ += '\n'; }
  // `label` and then the items, wrapped. Names from a model stay text, whatever they hold.
  void list_comment(std::string_view label, const std::vector<std::string>& items);
  void append(const SourceWriter& other) { text_ += other.text_; }

  const std::string& text() const { return text_; }

 private:
  void add_line(std::string_view line);

  std::string text_;
  int depth_;
};

}  // namespace graphc::kernel
