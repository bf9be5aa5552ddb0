#include "air/checkpoint/safetensors.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/base/json.h"
#include "air/base/text.h"

namespace air::checkpoint {
namespace {

namespace fs = std::filesystem;

std::vector<int64_t> Sizes(const PARSED_JSON& entry, const char* key) {
  const auto is_size = [](const PARSED_JSON& item) { return item.is_number_unsigned() && item <= uint64_t{INT64_MAX}; };
  if (!entry.contains(key) || !entry[key].is_array() || !std::all_of(entry[key].begin(), entry[key].end(), is_size))
    Fail("its {} is not a list of sizes", key);
  return entry[key].get<std::vector<int64_t>>();
}

[[noreturn]] void Fail_for_lack_of_weights(const fs::path& folder) {
  std::set<std::string> others;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    for (const char* extension : {".bin", ".pt", ".pth", ".gguf", ".h5", ".msgpack", ".safetensors"}) {
      if (entry.path().extension() == extension) others.insert(entry.path().filename());
    }
  }
  const auto gguf = std::ranges::find_if(others, [](const std::string& name) { return name.ends_with(".gguf"); });
  if (gguf != others.end())
    Fail("there is no model.safetensors; for {}, give that file and not its folder", Quote(*gguf));
  if (others.empty()) Fail("there is no model.safetensors or model.safetensors.index.json");
  if (std::ranges::any_of(others, [](const std::string& name) { return name.ends_with(".safetensors"); }))
    Fail("there is no model.safetensors, and no model.safetensors.index.json to say which files are the shards");
  Fail(
      "there is no model.safetensors, only {}; airc reads no pickles or other formats. Load the model with "
      "transformers and call save_pretrained",
      Quote(*others.begin()));
}

// Shards are named from the folder of `referrer`, wherever the index is.
STORED_TENSORS Read_shards(const PARSED_JSON& index, const std::string& index_name, const fs::path& referrer) {
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) Fail("{} has no weight_map", index_name);
  std::set<std::string> shards;
  for (const auto& item : index["weight_map"].items()) {
    if (!item.value().is_string()) Fail("{} names no file for {}", index_name, Quote(item.key()));
    shards.insert(item.value().get<std::string>());
  }
  STORED_TENSORS tensors;
  for (const std::string& shard : shards) {
    STORED_TENSORS own = Within([&] { return "shard " + Quote(shard); },
                                [&] { return Parse_safetensors(Map_companion(referrer, shard)); });
    tensors.merge(own);
    if (!own.empty()) Fail("the tensor {} is in two shards, one of them {}", Quote(own.begin()->first), Quote(shard));
  }
  for (const auto& item : index["weight_map"].items()) {
    if (!tensors.contains(item.key()))
      Fail("the tensor {} is missing from the shard {}", Quote(item.key()), Quote(item.value().get<std::string>()));
  }
  return tensors;
}

}  // namespace

STORED_TENSORS Parse_safetensors(const BLOB& file) {
  constexpr uint64_t MAX_HEADER = 100'000'000;
  Refuse_lfs_pointer(file);
  uint64_t length = 0;
  if (file.Size() <= sizeof length) Fail("the file is empty or truncated");
  std::memcpy(&length, file.Bytes().data(), sizeof length);
  if (length > MAX_HEADER || file.Text()[sizeof length] != '{') Fail("this is not a safetensors file");
  const PARSED_JSON header =
      Within([] { return "its header"; }, [&] { return Parse_json(file.Slice(sizeof length, length).Text()); });
  const BLOB data = file.Slice(sizeof length + length, file.Size() - sizeof length - length);

  STORED_TENSORS tensors;
  std::vector<std::vector<int64_t>> extents;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    Within([&] { return "tensor " + Quote(item.key()); },
           [&] {
             const PARSED_JSON& entry = item.value();
             const std::vector<int64_t>& ends = extents.emplace_back(Sizes(entry, "data_offsets"));
             if (ends.size() != 2 || ends[0] > ends[1]) Fail("its data_offsets are not a start and an end");
             if (!entry.contains("dtype") || !entry["dtype"].is_string()) Fail("it has no dtype");
             tensors[item.key()] = {entry["dtype"].get<std::string>(), Sizes(entry, "shape"),
                                    data.Slice(static_cast<size_t>(ends[0]), static_cast<size_t>(ends[1] - ends[0]))};
           });
  }
  std::sort(extents.begin(), extents.end());
  int64_t covered = 0;
  for (const std::vector<int64_t>& ends : extents) {
    if (std::exchange(covered, ends[1]) != ends[0])
      Fail("its tensors overlap or leave a gap, at byte {} of the data", ends[0]);
  }
  if (covered != std::ssize(data.Bytes()))
    Fail("it has {} bytes after its last tensor", std::ssize(data.Bytes()) - covered);
  return tensors;
}

STORED_TENSORS Read_weights(const std::string& folder, const std::string& named) {
  if (!named.empty()) {
    const fs::path config = fs::path(folder) / "config.json";
    return Within([&] { return "transformers_weights " + Quote(named); },
                  [&] {
                    if (named.ends_with(".safetensors")) return Parse_safetensors(Map_companion(config, named));
                    if (!named.ends_with(".safetensors.index.json"))
                      Fail("it must name a .safetensors or a .safetensors.index.json file");
                    return Read_shards(Parse_json(Map_companion(config, named).Text()), "the index", config);
                  });
  }
  const char* const whole = "model.safetensors";
  const char* const index_name = "model.safetensors.index.json";
  const fs::path index_path = fs::path(folder) / index_name;
  std::error_code ignored;
  // transformers prefers the single file too.
  if (fs::exists(fs::symlink_status(fs::path(folder) / whole, ignored)))
    return Within([&] { return whole; }, [&] { return Parse_safetensors(BLOB::Map_file(fs::path(folder) / whole)); });
  if (!fs::exists(fs::symlink_status(index_path, ignored))) Fail_for_lack_of_weights(folder);
  return Read_shards(Within([&] { return index_name; }, [&] { return Read_json(index_path); }), index_name, index_path);
}

}  // namespace air::checkpoint
