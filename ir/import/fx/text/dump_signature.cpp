#include <algorithm>
#include <charconv>

#include "core/support/error.h"
#include "ir/import/fx/text/dump_parsers.h"

namespace graphc::fx {
namespace {

// The text between `opener` and the next `closer`, or nothing.
std::string_view between(std::string_view text, std::string_view opener, char closer) {
  const size_t at = text.find(opener);
  if (at == npos) return {};
  text.remove_prefix(at + opener.size());
  return text.substr(0, text.find(closer));
}

// "int_oo" and the bounds of floats leave a side open.
int64_t bound_from(std::string_view text, int64_t open) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? value : open;
}

// {2*s0: VR[4, 64], s0: VR[2, int_oo]}
void read_ranges(const DumpText& dump, std::string_view rest, Program& program) {
  constexpr std::string_view kOpener = ": VR[";
  for (size_t at = rest.find(kOpener); at != npos; at = rest.find(kOpener)) {
    const size_t comma = rest.find(',', at);
    const size_t close = rest.find(']', at);
    if (close == npos || comma > close) {
      throw InputError("{}: expected a range such as VR[2, 64]",
                       dump.locate(rest.data() + at - dump.text().data()));
    }
    const size_t low = at + kOpener.size();
    program.ranges[std::string(trim(rest.substr(1, at - 1)))] = {
        bound_from(trim(rest.substr(low, comma - low)), -kUnbounded),
        bound_from(trim(rest.substr(comma + 1, close - comma - 1)), kUnbounded)};
    rest.remove_prefix(close + 1);
  }
}

class SignatureReader {
 public:
  explicit SignatureReader(Program& program) : program_(program) {}

  void add(std::string_view name, std::string_view kind, std::string_view target) {
    if (kind.ends_with("_MUTATION")) program_.mutations[outputs_] = target;
    if (kind.ends_with("_MUTATION") || kind.ends_with("_OUTPUT") || kind.starts_with("GRADIENT")) {
      ++outputs_;
      return;
    }
    const auto input = std::ranges::find_if(
        program_.inputs, [&](const ProgramInput& other) { return other.record.name == name; });
    if (input == program_.inputs.end()) return;
    if (kind == "PARAMETER" || kind == "BUFFER" || kind == "CONSTANT_TENSOR") {
      input->role = ProgramInput::Role::kWeight;
      input->target = target;
    } else {
      input->role = ProgramInput::Role::kData;
    }
  }

  // p_w: PARAMETER target='w'
  void read_entry(std::string_view line) {
    const size_t colon = line.find(':');
    add(line.substr(0, colon), between(line, ": ", ' '), between(line, "target='", '\''));
  }

  // PyTorch 2.6 prints the signature on one line, as Spec(kind=<InputKind.PARAMETER: 1>, ...).
  void read_repr(std::string_view line) {
    constexpr std::string_view kOpener = "Spec(kind=<";
    for (size_t at = line.find(kOpener); at != npos;) {
      const size_t next = line.find(kOpener, at + 1);
      const std::string_view spec = line.substr(at, next - at);
      add(between(spec, "name='", '\''), between(spec, "Kind.", ':'),
          between(spec, "target='", '\''));
      at = next;
    }
  }

 private:
  Program& program_;
  size_t outputs_ = 0;
};

}  // namespace

void parse_signature(const DumpText& dump, size_t& line, Program& program) {
  SignatureReader reader(program);
  reader.read_repr(dump.line(line));
  for (++line; line < dump.lines().size(); ++line) {
    const std::string_view text = trim(dump.line(line));
    if (text.starts_with("Range constraints:")) {
      read_ranges(dump, text.substr(std::min(text.find('{'), text.size())), program);
      ++line;
      return;
    }
    if (text.empty() || text.starts_with('#')) continue;
    if (text.find(": ") == npos) return;
    reader.read_entry(text);
  }
}

}  // namespace graphc::fx
