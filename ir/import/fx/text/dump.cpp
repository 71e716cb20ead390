#include "ir/import/fx/text/dump.h"

#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "core/support/terminal.h"
#include "ir/import/fx/text/dump_parsers.h"

namespace graphc::fx {
namespace {

size_t indentation(std::string_view line) {
  constexpr size_t kTabWidth = 4;
  size_t width = 0;
  for (const char c : line.substr(0, line.find_first_not_of(" \t"))) {
    width += c == '\t' ? kTabWidth : 1;
  }
  return width;
}

// A log puts a path ahead of `class`.
std::optional<std::string> class_name(std::string_view line) {
  const size_t keyword = line.find("class ");
  const size_t base = line.rfind('(');
  if (line.starts_with('#') || !line.ends_with("):") || keyword == npos || base == npos ||
      base < keyword) {
    return std::nullopt;
  }
  return std::string(line.substr(keyword + 6, base - keyword - 6));
}

// A forward graph also returns what its backward graph takes besides the tangents.
void drop_saved_values(Program& forward, const Program& backward) {
  const auto* results = forward.main.result.get<List>();
  const auto saved = std::ranges::count_if(backward.inputs, [](const ProgramInput& input) {
    return !input.is_attribute && !input.record.name.starts_with("tangents_");
  });
  if (!results || saved >= std::ssize(*results)) return;
  forward.main.result = List(results->begin(), results->end() - saved);
}

class DumpScanner {
 public:
  explicit DumpScanner(std::string_view text) : dump_(text) {}

  std::vector<Program> scan() {
    while (line_ < dump_.lines().size()) scan_line();
    close_program();
    if (programs_.empty()) {
      throw InputError(
          "this text holds no FX graph, which would have `def forward(self, ...)` or `graph():`");
    }
    return std::move(programs_);
  }

 private:
  struct Enclosing {
    size_t indentation;
    std::string path;
  };

  void scan_line() {
    const std::string_view text = trim(dump_.line(line_));
    if (text.starts_with("def forward(")) {
      begin_function();
      parse_forward(dump_, line_, *builder_);
    } else if (text.starts_with("graph(") && text.ends_with("):")) {
      open_program();
      parse_node_list(dump_, ++line_, *builder_);
      close_program();
    } else if (text.starts_with("Graph signature:") && builder_) {
      close_program();
      parse_signature(dump_, line_, programs_.at(latest_));
    } else {
      if (auto name = class_name(text)) class_name_ = std::move(*name);
      if (text.starts_with("=====")) {
        close_program();
        next_is_backward_ = text.find("Backward graph") != npos;
      }
      ++line_;
    }
  }

  // Pasting often loses the first line's indentation, so nesting goes by the `def` lines.
  void begin_function() {
    const size_t width = indentation(dump_.line(line_));
    while (!enclosing_.empty() && enclosing_.back().indentation >= width) enclosing_.pop_back();
    std::string path;
    if (enclosing_.empty() || class_name_.empty()) {
      open_program();
    } else {
      const std::string& parent = enclosing_.back().path;
      path = parent.empty() ? class_name_ : parent + "." + class_name_;
      builder_->begin_graph(path);
    }
    enclosing_.push_back({width, path});
    class_name_.clear();
  }

  void open_program() {
    close_program();
    builder_.emplace().begin_graph("");
    compile_id_ = dump_.lines()[line_].compile_id;
    is_backward_ = std::exchange(next_is_backward_, false) && !programs_.empty();
  }

  void close_program() {
    if (!builder_) return;
    Program program = builder_->finish();
    builder_.reset();
    enclosing_.clear();
    if (is_backward_) {
      drop_saved_values(programs_[latest_], program);
      return;
    }
    // A compile id is "<frame>/<attempt>".
    const std::string frame = compile_id_.substr(0, compile_id_.find('/'));
    const auto earlier = frame.empty() ? frames_.end() : std::ranges::find(frames_, frame);
    latest_ = earlier - frames_.begin();
    if (earlier == frames_.end()) {
      frames_.push_back(frame);
      programs_.push_back(std::move(program));
      return;
    }
    notice(fmt::format("the log compiles frame {} again as [{}]; using the later graph", frame,
                       compile_id_));
    programs_[latest_] = std::move(program);
  }

  DumpText dump_;
  size_t line_ = 0;
  std::string class_name_;
  bool next_is_backward_ = false;

  std::optional<DumpBuilder> builder_;
  std::vector<Enclosing> enclosing_;
  std::string compile_id_;
  bool is_backward_ = false;

  std::vector<Program> programs_;
  std::vector<std::string> frames_;  // of each program
  size_t latest_ = 0;
};

}  // namespace

std::vector<Program> parse_dump(std::string_view text) {
  return DumpScanner(text).scan();
}

}  // namespace graphc::fx
