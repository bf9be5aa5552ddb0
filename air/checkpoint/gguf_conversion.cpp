#include "air/checkpoint/gguf_conversion.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::checkpoint {
namespace {

// The tokenizer's are large.
PARSED_JSON Model_keys(const PARSED_JSON& metadata) {
  PARSED_JSON keys = PARSED_JSON::object();
  for (const auto& item : metadata.items()) {
    if (!item.key().starts_with("tokenizer.")) keys[item.key()] = item.value();
  }
  return keys;
}

}  // namespace

GGUF_CONVERSION::GGUF_CONVERSION(GGUF_FILE file)
    : tensors(std::move(file.tensors)),
      _values(Model_keys(file.metadata)),
      _checked(CONFIG::Of(_values)),
      _architecture(_checked.Text("general.architecture")) {
  if (_checked.Text("general.type", "model") != "model")
    Fail("this is no model: it has {}", _checked.Assignment("general.type"));
}

std::string GGUF_CONVERSION::Full_key(const std::string& key) {
  return *_asked.insert(_architecture + "." + key).first;
}

const PARSED_JSON& GGUF_CONVERSION::Value(const std::string& key) { return _values[Full_key(key)]; }

int64_t GGUF_CONVERSION::Size(const std::string& key, std::optional<int64_t> absent, int64_t least) {
  return _checked.Size(Full_key(key).c_str(), absent, least);
}

double GGUF_CONVERSION::Real(const std::string& key, std::optional<double> absent) {
  return _checked.Real(Full_key(key).c_str(), absent, true);
}

void GGUF_CONVERSION::Copy(const NAMES& keys, PARSED_JSON& to) {
  for (const auto& [key, own] : keys) {
    if (!Value(key).is_null()) to[own] = Value(key);
  }
}

std::vector<std::string> GGUF_CONVERSION::Layer_types(const std::string& key, int64_t period, const char* yes,
                                                      const char* no) {
  const PARSED_JSON& listed = Value(key);
  if (!listed.is_array()) period = Size(key, period);
  const int64_t count = listed.is_array() ? std::ssize(listed) : Size("block_count");
  std::vector<std::string> types;
  for (int64_t i = 0; i < std::min(count, std::ssize(tensors)); ++i) {
    const PARSED_JSON flag = listed.is_array() ? listed[static_cast<size_t>(i)] : PARSED_JSON((i + 1) % period);
    types.emplace_back(flag == false || flag == 0 ? no : yes);
  }
  return types;
}

void GGUF_CONVERSION::Check_keys() const {
  for (const std::string& key : _checked.Keys()) {
    if (key.starts_with(_architecture + ".") && !_asked.contains(key) && _checked.Is_active(key.c_str(), 0))
      Fail("airc does not know what {} does", Printable(_checked.Assignment(key.c_str())));
  }
}

bool GGUF_CONVERSION::Has_in_layers(const std::string& name) const {
  return std::ranges::any_of(tensors, [&](const auto& entry) { return entry.first.ends_with("." + name); });
}

std::vector<double> GGUF_CONVERSION::Take_values(const std::string& name) {
  const auto entry = tensors.extract(name);
  if (!entry) return {};
  if (entry.mapped().shape.size() != 1) Fail("the tensor {} is not a vector", Quote(name));
  const HOST_TENSOR floats = entry.mapped().Floats();
  std::vector<double> values(floats.Elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = floats.Real_at(i);
  return values;
}

void GGUF_CONVERSION::Change(const std::string& end,
                             const std::function<void(const std::string&, STORED_TENSOR&)>& change) {
  for (auto& entry : tensors) {
    if (entry.first.ends_with(end))
      Within([&] { return "the tensor " + Quote(entry.first); }, [&] { change(entry.first, entry.second); });
  }
}

// In f64, so that adding back what was subtracted gives the file's own value.
void GGUF_CONVERSION::Change_values(const std::string& end, double (*function)(double)) {
  Change(end, [&](const std::string&, STORED_TENSOR& tensor) {
    if (tensor.shape.size() != 1) Fail("it is not a vector");
    const HOST_TENSOR floats = tensor.Floats();
    std::vector<NUMBER> values(floats.Elements());
    for (size_t i = 0; i < values.size(); ++i) values[i].real = function(floats.Real_at(i));
    tensor = STORED_TENSOR::Of(HOST_TENSOR::Of(DTYPE::F64, tensor.shape, values));
  });
}

void GGUF_CONVERSION::Split(const std::string& whole, const std::string& first, const std::string& second,
                            int64_t rows) {
  const std::string end = "." + whole + ".weight";
  STORED_TENSORS parts;
  Change(end, [&](const std::string& name, STORED_TENSOR& tensor) {
    const int64_t cut = tensor.shape[0] - rows;
    if (tensor.shape.size() != 2 || cut <= 0) Fail("it is not a matrix of more than {} rows", rows);
    const std::string layer = name.substr(0, name.size() - end.size());
    parts[fmt::format("{}.{}.weight", layer, first)] = tensor.Rows(0, cut);
    parts[fmt::format("{}.{}.weight", layer, second)] = tensor.Rows(cut, rows);
  });
  std::erase_if(tensors, [&](const auto& entry) { return entry.first.ends_with(end); });
  tensors.merge(parts);
}

void GGUF_CONVERSION::Rename(const std::string& layers, const NAMES& in_layers, const NAMES& others) {
  constexpr int64_t MAX_TENSORS = 1 << 18;
  constexpr std::string_view LAYER_PREFIX = "blk.";
  STORED_TENSORS renamed;
  for (const auto& [name, tensor] : tensors) {
    const bool is_in_layer = name.starts_with(LAYER_PREFIX);
    const size_t start = is_in_layer ? name.find('.', LAYER_PREFIX.size()) + 1 : 0;
    const std::string rest = name.substr(start);
    const NAMES& names = is_in_layer ? in_layers : others;
    const auto found = std::ranges::find_if(
        names, [&](const auto& pair) { return rest == pair.first || rest.starts_with(pair.first + "."); });
    // llama.cpp would apply a scale that stands beside a weight.
    if (found == names.end() ||
        (rest != found->first && rest != found->first + ".weight" && rest != found->first + ".bias"))
      Fail("airc does not know what the tensor {} does", Quote(name));
    const std::string own =
        (is_in_layer ? layers + name.substr(LAYER_PREFIX.size() - 1, start + 1 - LAYER_PREFIX.size()) : "") +
        found->second + rest.substr(found->first.size());
    const size_t star = own.find('*');
    if (star == std::string::npos) {
      renamed.emplace(own, tensor);
      continue;
    }
    if (tensor.shape.size() < 2 || tensor.shape[0] + std::ssize(renamed) > MAX_TENSORS)
      Fail("the tensor {} is no stack, or has too many matrices", Quote(name));
    for (int64_t i = 0; i < tensor.shape[0]; ++i) {
      STORED_TENSOR& matrix = renamed[std::string(own).replace(star, 1, std::to_string(i))] = tensor.Rows(i, 1);
      matrix.shape.erase(matrix.shape.begin());
    }
  }
  tensors = std::move(renamed);
}

void Reorder_rows(STORED_TENSOR& tensor, const std::function<int64_t(int64_t)>& source) {
  if (tensor.shape.size() == 1) tensor = STORED_TENSOR::Of(tensor.Floats());
  const size_t size = tensor.bytes.Size() / static_cast<size_t>(tensor.shape[0]);
  std::vector<std::byte> bytes;
  bytes.reserve(tensor.bytes.Size());
  for (int64_t row = 0; row < tensor.shape[0]; ++row) {
    const BLOB own = tensor.bytes.Slice(static_cast<size_t>(source(row)) * size, size);
    bytes.insert(bytes.end(), own.Bytes().begin(), own.Bytes().end());
  }
  std::exchange(tensor.bytes, BLOB(std::move(bytes))).Evict();
}

}  // namespace air::checkpoint
