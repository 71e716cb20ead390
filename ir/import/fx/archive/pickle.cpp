#include "ir/import/fx/archive/pickle.h"

#include <unordered_map>

#include "core/support/error.h"
#include "core/support/limits.h"

namespace graphc::fx {
namespace {

// The binary opcodes of protocols 2 to 5, named as in Python's pickletools.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobalName = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

}  // namespace

class Pickle::Reader {
 public:
  Reader(Pickle& pickle, std::string_view bytes) : pickle_(pickle), bytes_(bytes) {}

  const Item* read() {
    int64_t steps = 0;
    for (auto opcode = number(1); opcode != kStop; opcode = number(1)) {
      limits::kPickleSteps.check(++steps);
      if (!read_literal(opcode) && !read_container(opcode) && !read_bookkeeping(opcode)) {
        throw InputError("the pickle has opcode {:#04x} at byte {}, which tensors never need",
                         opcode, position_ - 1);
      }
    }
    return pop();
  }

 private:
  bool read_literal(uint64_t opcode) {
    switch (opcode) {
      case kNone: return push({});
      case kBinFloat: take(8); return push({});
      case kNewFalse: return push_integer(0);
      case kNewTrue: return push_integer(1);
      case kBinInt1: return push_integer(static_cast<int64_t>(number(1)));
      case kBinInt2: return push_integer(static_cast<int64_t>(number(2)));
      case kBinInt: return push_signed(4);
      case kLong1: return push_signed(number(1));
      case kShortBinBytes:
      case kShortBinString:
      case kShortBinUnicode: return push({.kind = Kind::kString, .text = take(number(1))});
      case kBinBytes:
      case kBinString:
      case kBinUnicode: return push({.kind = Kind::kString, .text = take(number(4))});
      case kGlobalName: {
        const std::string_view module = line();
        return push_global(module, line());
      }
      case kStackGlobal: {
        const std::string_view name = pop()->text;
        return push_global(pop()->text, name);
      }
      default: return false;
    }
  }

  bool read_container(uint64_t opcode) {
    switch (opcode) {
      case kEmptyTuple:
      case kEmptyList:
      case kEmptySet: return push({.kind = Kind::kSequence});
      case kEmptyDict: return push({.kind = Kind::kDict});
      case kTuple1:
      case kTuple2:
      case kTuple3: return push({.kind = Kind::kSequence, .items = pop_many(opcode - kTuple1 + 1)});
      case kTuple:
      case kFrozenSet: return push({.kind = Kind::kSequence, .items = pop_to_mark()});
      case kAppend: return extend(pop_many(1));
      case kSetItem: return extend(pop_many(2));
      case kAppends:
      case kAddItems:
      case kSetItems: return extend(pop_to_mark());
      case kBinPersId: return push({.kind = Kind::kPersistent, .arguments = pop()});
      case kReduce:
      case kNewObj: {
        const Item* arguments = pop();
        return push({.kind = Kind::kCall, .callee = pop(), .arguments = arguments});
      }
      default: return false;
    }
  }

  bool read_bookkeeping(uint64_t opcode) {
    switch (opcode) {
      case kProto: take(1); break;
      case kFrame: take(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kPopMark: pop_to_mark(); break;
      case kPop:
      case kBuild: pop(); break;  // an object's attributes say nothing of its tensors
      case kBinPut: memo_[number(1)] = top(); break;
      case kLongBinPut: memo_[number(4)] = top(); break;
      case kMemoize: memo_.emplace(memo_.size(), top()); break;
      case kBinGet:
      case kLongBinGet: {
        const auto found = memo_.find(number(opcode == kBinGet ? 1 : 4));
        if (found == memo_.end()) fail();
        stack_.push_back(found->second);
        break;
      }
      default: return false;
    }
    return true;
  }

  [[noreturn]] void fail() const {
    throw InputError("the pickle is damaged at byte {}", position_);
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - position_) fail();
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  // Little-endian.
  uint64_t number(uint64_t width) {
    const std::string_view bytes = take(width);
    uint64_t value = 0;
    for (size_t i = width; i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
    return value;
  }

  std::string_view line() {
    const size_t end = bytes_.find('\n', position_);
    if (end == std::string_view::npos) fail();
    const std::string_view text = take(end - position_);
    take(1);
    return text;
  }

  bool push(Item item) {
    stack_.push_back(&pickle_.items_.emplace_back(std::move(item)));
    return true;
  }

  bool push_integer(int64_t value) { return push({.kind = Kind::kInteger, .integer = value}); }

  bool push_signed(uint64_t width) {
    const uint64_t bits = number(width);
    if (width > 8) return push({});
    const uint64_t unused = (64 - 8 * width) % 64;
    return push_integer(static_cast<int64_t>(bits << unused) >> unused);
  }

  bool push_global(std::string_view module, std::string_view name) {
    constexpr size_t kLongestName = 200;
    if (module.size() > kLongestName || name.size() > kLongestName) fail();
    return push({.kind = Kind::kGlobal,
                 .text = pickle_.names_.emplace_back(fmt::format("{}.{}", module, name))});
  }

  Item* top() const {
    if (stack_.empty()) fail();
    return stack_.back();
  }

  const Item* pop() { return pop_many(1).front(); }

  std::vector<const Item*> pop_many(size_t count) {
    if (count > stack_.size()) fail();
    std::vector<const Item*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<const Item*> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop_many(count);
  }

  bool extend(const std::vector<const Item*>& more) {
    top()->items.insert(top()->items.end(), more.begin(), more.end());
    return true;
  }

  Pickle& pickle_;
  std::string_view bytes_;
  size_t position_ = 0;
  std::vector<Item*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Item*> memo_;
};

Pickle::Pickle(std::string_view bytes) {
  root_ = Reader(*this, bytes).read();
}

}  // namespace graphc::fx
