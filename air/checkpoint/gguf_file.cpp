#include "air/checkpoint/gguf_file.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/checkpoint/import.h"
#include "air/format/ggml.h"

namespace air::checkpoint {
namespace {

constexpr std::string_view GGUF_MAGIC = "GGUF";

// Refuses a count before anything is allocated for it.
class GGUF_CURSOR {
 public:
  explicit GGUF_CURSOR(std::string_view bytes) : _rest(bytes) {}

  size_t Left() const { return _rest.size(); }
  std::string_view Take(uint64_t size) {
    if (size > Left()) Fail("it needs {} more bytes, but only {} are left; is the file truncated?", size, Left());
    return std::exchange(_rest, _rest.substr(size)).substr(0, size);
  }
  template <typename T>
  T Number() {
    T value;
    const std::string_view bytes = Take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }
  std::string Text() {
    const std::string_view text = Take(Number<uint64_t>());
    _text_bytes += text.size();
    if (_text_bytes > MAX_TEXT_BYTES) Fail("its strings are past the limit of {} bytes", MAX_TEXT_BYTES);
    return std::string(text);
  }
  uint64_t Count(std::string_view of, uint64_t limit) {
    const auto count = Number<uint64_t>();
    if (count > limit) Fail("{} {} are past the limit of {}", count, of, limit);
    if (count > Left()) Fail("{} {} cannot fit in {} bytes; is the file truncated?", count, of, Left());
    return count;
  }

  PARSED_JSON Value(uint32_t type) {
    enum TYPE : uint8_t { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64 };
    switch (type) {
      case U8: return Number<uint8_t>();
      case I8: return Number<int8_t>();
      case U16: return Number<uint16_t>();
      case I16: return Number<int16_t>();
      case U32: return Number<uint32_t>();
      case I32: return Number<int32_t>();
      case F32: return Number<float>();
      case BOOL: return Number<uint8_t>() != 0;
      case STRING: return Text();
      case U64: return Number<uint64_t>();
      case I64: return Number<int64_t>();
      case F64: return Number<double>();
      case ARRAY: break;
      default: Fail("the type {} is unknown", type);
    }
    const auto item_type = Number<uint32_t>();
    if (item_type == ARRAY) Fail("it is an array of arrays");
    PARSED_JSON::array_t items(Count("items", _items_left));
    _items_left -= items.size();
    for (PARSED_JSON& item : items) item = Value(item_type);
    return items;
  }

 private:
  static constexpr size_t MAX_TEXT_BYTES = 100'000'000;

  std::string_view _rest;
  size_t _text_bytes = 0;
  uint64_t _items_left = uint64_t{1} << 22U;  // The largest vocabularies take a third of it.
};

struct GGUF_ENTRY {
  std::string name;
  STORED_TENSOR tensor;
  uint64_t offset, size;
};

GGUF_ENTRY Read_entry(GGUF_CURSOR& cursor, std::string name) {
  constexpr uint64_t MAX_ELEMENTS = uint64_t{1} << 40U;
  const auto rank = cursor.Number<uint32_t>();
  if (rank == 0 || rank > 4) Fail("it has {} axes, not 1 to 4", rank);
  STORED_TENSOR tensor;
  uint64_t elements = 1;
  while (tensor.shape.size() < rank) {
    const auto size = cursor.Number<uint64_t>();
    if (size == 0 || size > MAX_ELEMENTS / elements) Fail("a size of {} is out of range", size);
    elements *= size;
    tensor.shape.insert(tensor.shape.begin(), static_cast<int64_t>(size));
  }
  const auto type = cursor.Number<uint32_t>();
  const auto blocks = std::ranges::find(Ggml_blocks(), type, &GGML_BLOCK::number);
  if (blocks != Ggml_blocks().end()) {
    tensor.dtype = blocks->name;
    tensor.blocks = Find_encoding(blocks->format).value();
    const int64_t block = Format_of(tensor.blocks).block;
    if (tensor.shape.back() % block != 0)
      Fail("its rows of {} are not whole blocks of {}", tensor.shape.back(), tensor.dtype);
    const uint64_t size = elements / static_cast<uint64_t>(block) * static_cast<uint64_t>(blocks->bytes);
    return {std::move(name), tensor, cursor.Number<uint64_t>(), size};
  }
  const std::map<uint32_t, const char*> floats = {{0, "F32"}, {1, "F16"}, {30, "BF16"}};
  if (!floats.contains(type)) {
    const std::map<uint32_t, const char*> others = {{10, "Q2_K"},    {11, "Q3_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"},
                                                    {18, "IQ3_XXS"}, {19, "IQ1_S"}, {21, "IQ3_S"},   {22, "IQ2_S"},
                                                    {29, "IQ1_M"},   {34, "TQ1_0"}, {35, "TQ2_0"}};
    Fail("its type is {}; airc reads F32, F16, BF16, {}",
         others.contains(type) ? others.at(type) : std::to_string(type),
         Join(Ggml_blocks(), ", ", [](const GGML_BLOCK& own) { return std::string(own.name); }));
  }
  tensor.dtype = floats.at(type);
  return {std::move(name), tensor, cursor.Number<uint64_t>(), elements * (type == 0 ? 4 : 2)};
}

int64_t Whole_number(const PARSED_JSON& metadata, const char* key, int64_t absent) {
  if (!metadata.contains(key)) return absent;
  if (!metadata[key].is_number_integer()) Fail("{} is not a whole number", key);
  return metadata[key].get<int64_t>();
}

}  // namespace

GGUF_FILE Parse_gguf(const BLOB& file) {
  constexpr uint64_t MAX_TENSORS = 1U << 17U;
  constexpr uint64_t MAX_KEYS = 1U << 16U;
  Refuse_lfs_pointer(file);
  if (!file.Text().starts_with(GGUF_MAGIC))
    Fail("{}", file.Size() == 0 ? "the file is empty" : "this is not a GGUF file");
  GGUF_CURSOR cursor(file.Text().substr(GGUF_MAGIC.size()));
  const auto version = cursor.Number<uint32_t>();
  if (version != 0 && version % (1U << 24U) == 0) Fail("the file is big-endian");
  if (version != 2 && version != 3) Fail("it has version {} of GGUF, and airc reads 2 and 3", version);
  const uint64_t tensor_count = cursor.Count("tensors", MAX_TENSORS);
  GGUF_FILE parsed;
  for (uint64_t keys = cursor.Count("keys", MAX_KEYS); keys > 0; --keys) {
    const std::string key = cursor.Text();
    if (parsed.metadata.contains(key)) Fail("the key {} stands twice", Quote(key));
    parsed.metadata[key] =
        Within([&] { return "the key " + Quote(key); }, [&] { return cursor.Value(cursor.Number<uint32_t>()); });
  }
  std::vector<GGUF_ENTRY> entries;
  while (entries.size() < tensor_count) {
    const std::string name = cursor.Text();
    entries.push_back(Within([&] { return "the tensor " + Quote(name); }, [&] { return Read_entry(cursor, name); }));
  }

  const auto alignment = static_cast<uint64_t>(Whole_number(parsed.metadata, "general.alignment", 32));
  if (!std::has_single_bit(alignment) || alignment > UINT32_MAX) Fail("general.alignment is not a power of two");
  const size_t start = std::min((file.Size() - cursor.Left() + alignment - 1) / alignment * alignment, file.Size());
  const BLOB data = file.Slice(start, file.Size() - start);
  std::ranges::sort(entries, {}, &GGUF_ENTRY::offset);
  uint64_t covered = 0;
  for (GGUF_ENTRY& entry : entries) {
    Within([&] { return "the tensor " + Quote(entry.name); },
           [&] {
             if (entry.offset < covered) Fail("it overlaps the one before it");
             if (entry.offset % alignment != 0) Fail("its offset is no multiple of the alignment, {}", alignment);
             entry.tensor.bytes = data.Slice(entry.offset, entry.size);
             if (!parsed.tensors.emplace(entry.name, entry.tensor).second) Fail("it stands twice");
           });
    covered = entry.offset + entry.size;
  }
  return parsed;
}

std::vector<std::string> Gguf_parts(const std::string& path) {
  constexpr size_t SUFFIX = std::string_view("-00001-of-00002.gguf").size();
  const size_t stem = path.size() - std::min(SUFFIX, path.size());
  const std::string suffix = path.substr(stem);
  std::smatch found;
  if (!std::regex_match(suffix, found, std::regex(R"(-\d{5}-of-(\d{5})\.gguf)")) || std::stoi(found[1]) == 0)
    return {path};
  std::vector<std::string> parts(std::stoul(found[1]));
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = fmt::format("{}-{:05}-of-{:05}.gguf", path.substr(0, stem), i + 1, parts.size());
  return parts;
}

GGUF_FILE Read_gguf(const std::string& path) {
  const std::vector<std::string> paths = Gguf_parts(path);
  GGUF_FILE whole;
  for (size_t i = 0; i < paths.size(); ++i) {
    const auto add_part = [&] {
      GGUF_FILE part = Parse_gguf(BLOB::Map_file(paths[i]));
      const int64_t number = Whole_number(part.metadata, "split.no", 0);
      const int64_t count = std::max<int64_t>(Whole_number(part.metadata, "split.count", 1), 1);
      if (std::cmp_not_equal(number, i) || std::cmp_not_equal(count, paths.size())) {
        Fail("it is part {} of {}, so its name must end in -{:05}-of-{:05}.gguf", static_cast<uint64_t>(number) + 1,
             count, static_cast<uint64_t>(number) + 1, count);
      }
      if (i == 0) whole.metadata = std::move(part.metadata);
      whole.tensors.merge(part.tensors);
      if (!part.tensors.empty()) Fail("the tensor {} is in an earlier part too", Quote(part.tensors.begin()->first));
    };
    paths.size() == 1
        ? add_part()
        : Within([&] { return "part " + Quote(std::filesystem::path(paths[i]).filename().string()); }, add_part);
  }
  const int64_t promised = Whole_number(whole.metadata, "split.tensors.count", std::ssize(whole.tensors));
  if (paths.size() > 1 && promised != std::ssize(whole.tensors))
    Fail("its parts have {} tensors, but should have {}", whole.tensors.size(), promised);
  return whole;
}

bool Is_gguf(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return false;
  std::string start(GGUF_MAGIC.size(), ' ');
  if (std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return path.ends_with(".gguf") || start == GGUF_MAGIC;
}

}  // namespace air::checkpoint
