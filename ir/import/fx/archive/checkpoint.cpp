#include "ir/import/fx/archive/checkpoint.h"

#include <cctype>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/archive/pickle.h"

namespace graphc::fx {
namespace {

using Item = Pickle::Item;
using Kind = Pickle::Kind;

std::string_view callee_name(const Item& item) {
  return item.kind == Kind::kCall ? item.callee->text : "";
}

bool is_dict(const Item& item) {
  return item.kind == Kind::kDict || callee_name(item) == "collections.OrderedDict";
}

const Item& element(const Item* sequence, size_t position, std::optional<Kind> kind = {}) {
  if (!sequence || position >= sequence->items.size() ||
      (kind && sequence->items[position]->kind != *kind)) {
    throw InputError("the pickle holds a malformed tensor");
  }
  return *sequence->items[position];
}

std::vector<int64_t> integers(const Item& sequence) {
  limits::kRank.check(sequence.items.size());
  std::vector<int64_t> values(sequence.items.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = element(&sequence, i, Kind::kInteger).integer;
  }
  return values;
}

// "float" for "torch.FloatStorage", and "uint16" for "torch.uint16".
std::string dtype_name(std::string_view global) {
  std::string name(global.substr(global.rfind('.') + 1));
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name.substr(0, name.find("storage"));
}

class CheckpointReader {
 public:
  explicit CheckpointReader(const ZipArchive& archive)
      : archive_(archive), root_(find_root(archive, "data.pkl").value_or("")) {}

  StateDict read() {
    if (archive_.contains(root_ + "byteorder") &&
        archive_.read(root_ + "byteorder").text() != "little") {
      throw InputError("the tensors are big-endian; load and save them again on this machine");
    }
    const SharedBytes bytes = archive_.read(root_ + "data.pkl");
    const Pickle pickle(bytes.text());
    if (!is_dict(pickle.root())) {
      StoredTensor lone = tensor(pickle.root());
      if (!lone.problem.empty()) throw InputError("{}; save model.state_dict()", lone.problem);
      return {{"", std::move(lone)}};
    }
    const Item& dict = innermost_state(pickle.root());
    StateDict tensors;
    for (size_t i = 0; i + 1 < dict.items.size(); i += 2) {
      if (dict.items[i]->kind != Kind::kString) continue;
      tensors.emplace(dict.items[i]->text, tensor(*dict.items[i + 1]));
    }
    return tensors;
  }

 private:
  static const Item& innermost_state(const Item& dict) {
    for (size_t i = 0; i + 1 < dict.items.size(); i += 2) {
      const std::string_view key = dict.items[i]->text;
      const bool names_model = key == "state_dict" || key == "model_state_dict" || key == "model";
      if (names_model && is_dict(*dict.items[i + 1])) return *dict.items[i + 1];
    }
    return dict;
  }

  StoredTensor tensor(const Item& outer) {
    const Item* item = &outer;
    if (callee_name(*item).starts_with("torch._utils._rebuild_parameter")) {
      item = &element(item->arguments, 0);
    }
    std::string_view callee = callee_name(*item);
    const Item* arguments = item->arguments;
    // A plain tensor that carries Python attributes.
    if (callee == "torch._tensor._rebuild_from_type_v2" &&
        element(arguments, 1).text == "torch.Tensor") {
      callee = element(arguments, 0).text;
      arguments = &element(arguments, 2);
    }
    const bool names_dtype = callee == "torch._utils._rebuild_tensor_v3";
    if (!names_dtype && callee != "torch._utils._rebuild_tensor_v2") {
      if (callee.empty()) return {.problem = "the saved value is no tensor"};
      return {.problem = fmt::format(
                  "the pickle asks to run {}, and graphc reads plain tensors only", callee)};
    }

    const Item* storage_id = element(arguments, 0, Kind::kPersistent).arguments;
    const std::string_view type =
        (names_dtype ? element(arguments, 6) : element(storage_id, 1)).text;
    const std::optional<DType> part = parse_complex_part(dtype_name(type));
    const std::optional<DType> dtype = part ? part : parse_torch_dtype(dtype_name(type));
    if (!dtype) return {.problem = fmt::format("graphc has no element type for {}", type)};
    const StoredTensor stored = {.dtype = *dtype,
                                 .sizes = integers(element(arguments, 2, Kind::kSequence)),
                                 .strides = integers(element(arguments, 3, Kind::kSequence)),
                                 .offset = element(arguments, 1, Kind::kInteger).integer,
                                 .storage = storage(element(storage_id, 2, Kind::kString).text)};
    return part ? stored.as_pairs() : stored;
  }

  // Tensors that share a storage must share its bytes, even if the archive is compressed.
  const SharedBytes& storage(std::string_view key) {
    const auto [entry, is_new] = storages_.try_emplace(std::string(key));
    if (is_new) entry->second = archive_.read(root_ + "data/" + entry->first);
    return entry->second;
  }

  const ZipArchive& archive_;
  std::string root_;
  std::map<std::string, SharedBytes> storages_;
};

}  // namespace

std::optional<std::string> find_root(const ZipArchive& archive, std::string_view entry) {
  for (const std::string& name : archive.names()) {
    if (name == entry) return "";
    const size_t start = name.find('/') + 1;
    if (std::string_view(name).substr(start) == entry) return name.substr(0, start);
  }
  return std::nullopt;
}

bool is_checkpoint(const ZipArchive& archive) {
  return find_root(archive, "data.pkl").has_value();
}

StateDict read_checkpoint(const ZipArchive& archive) {
  return CheckpointReader(archive).read();
}

}  // namespace graphc::fx
