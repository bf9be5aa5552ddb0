// What PEFT's merge_and_unload does: weight += alpha / rank * B A.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <regex>

#include "air/base/diagnostic.h"
#include "air/base/json.h"
#include "air/base/text.h"
#include "air/checkpoint/safetensors.h"
#include "air/checkpoint/source.h"
#include "air/format/floats.h"

namespace air::checkpoint {
namespace {

// A setting that is not listed may be one of PEFT's many variants, which merge in other ways.
void Check_is_plain_lora(const CONFIG& config) {
  if (config.Text("peft_type") != "LORA") Fail("{}, and airc merges only LORA", config.Assignment("peft_type"));
  constexpr auto KNOWN = std::to_array<std::string_view>(
      {"peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "fan_in_fan_out",
       // The tensors tell what these have done.
       "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save", "bias",
       // These do not change a merged weight.
       "auto_mapping", "base_model_name_or_path", "revision", "task_type", "inference_mode", "peft_version",
       "lora_dropout", "megatron_core", "qalora_group_size", "runtime_config", "init_lora_weights", "eva_config"});
  for (const std::string& key : config.Keys()) {
    if (std::ranges::count(KNOWN, key) == 0 && config.Is_active(key.c_str(), 0) && !config.Is_empty_object(key.c_str()))
      Fail("{} is a variant of LoRA that airc does not know", Printable(config.Assignment(key.c_str())));
  }
  // The others, such as PiSSA, also change the base model's weights.
  const std::string start = config.Assignment("init_lora_weights");
  if (start.ends_with('"') && !std::regex_search(start, std::regex("=.(gaussian|eva|orthogonal).$")))
    Fail("{} makes an adapter for other weights than the model's; have PEFT convert it into a plain LoRA", start);
}

// The keys of each object among the settings, in the file's order, which a CONFIG does not keep.
using KEY_ORDERS = std::map<std::string, std::vector<std::string>>;

KEY_ORDERS Key_orders(const std::string& path) {
  KEY_ORDERS orders;
  std::string setting;
  const auto note = [&](int depth, PARSED_JSON::parse_event_t event, const PARSED_JSON& key) {
    if (event == PARSED_JSON::parse_event_t::key && depth == 1) orders[setting = key.get<std::string>()].clear();
    if (event == PARSED_JSON::parse_event_t::key && depth == 2) orders[setting].push_back(key.get<std::string>());
    return true;
  };
  if (PARSED_JSON::parse(BLOB::Map_file(path).Text(), note, false).is_discarded())
    Fail("it is not strict JSON in UTF-8");
  return orders;
}

// The first pattern that matches the end of the module's name gives its value.
double Setting_of(const CONFIG& config, const KEY_ORDERS& orders, const char* key, const char* patterns,
                  const std::string& module) {
  constexpr size_t MAX_LENGTH = 1000;  // std::regex recurses for each character.
  constexpr double USUAL = 8;
  const CONFIG own = config.Child(patterns);
  for (const std::string& pattern : own.Is_empty() ? std::vector<std::string>() : orders.at(patterns)) {
    if (pattern.size() + module.size() > MAX_LENGTH) Fail("{} has a pattern that is too long", patterns);
    try {
      if (std::regex_match(module, std::regex("(.*\\.)?(" + pattern + ")"))) return own.Real(pattern.c_str(), {}, true);
    } catch (const std::regex_error&) {
      Fail("{} in {} is not a regular expression that airc knows", Quote(pattern), patterns);
    }
  }
  return config.Real(key, USUAL, true);
}

// Row-major f32, of a matrix or of its transpose.
std::vector<float> Floats_of(STORED_TENSOR matrix, bool transposes) {
  if (transposes) {
    std::swap(matrix.shape[0], matrix.shape[1]);
    matrix.is_transposed = !matrix.is_transposed;
  }
  const HOST_TENSOR tensor = matrix.Floats();
  std::vector<float> values(tensor.Elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = Read_float(tensor.dtype, tensor.bytes.Bytes().data(), i);
  matrix.bytes.Evict();
  return values;
}

// `is_transposed` if the weight is [inputs, outputs], as an embedding and GPT-2's Conv1D have it.
STORED_TENSOR Merged(const STORED_TENSOR& weight, const STORED_TENSOR& a, const STORED_TENSOR& b, bool is_transposed,
                     double scale) {
  std::vector<int64_t> shape = {b.shape[0], a.shape[1]};
  if (is_transposed) std::swap(shape[0], shape[1]);
  if (weight.shape != shape) Fail("it is for a weight [{}], but the model's is [{}]", Join(shape), Join(weight.shape));
  std::vector<float> sums = Floats_of(weight, false);
  const std::vector<float> left = Floats_of(is_transposed ? a : b, is_transposed);
  const std::vector<float> right = Floats_of(is_transposed ? b : a, is_transposed);
  const auto rank = static_cast<size_t>(a.shape[0]);
  const auto width = static_cast<size_t>(shape[1]);
  for (size_t i = 0; i < left.size(); ++i) {
    const auto factor = static_cast<float>(scale * left[i]);
    float* const row = &sums[i / rank * width];
    const float* const term = &right[i % rank * width];
    for (size_t k = 0; k < width; ++k) row[k] += factor * term[k];
  }
  const auto bytes = std::as_bytes(std::span(sums));
  return STORED_TENSOR::Of({DTYPE::F32, shape, BLOB({bytes.begin(), bytes.end()})});
}

class LORA_MERGER {
 public:
  LORA_MERGER(const CONFIG& config, const KEY_ORDERS& orders, STORED_TENSORS& tensors, const std::string& base,
              const std::string& table)
      : _config(config), _orders(orders), _tensors(tensors), _base(base + "."), _table(table) {}

  void Merge(const STORED_TENSORS& adapter) {
    constexpr std::array<std::string_view, 4> PAIRS = {".lora_A.weight", ".lora_B.weight", ".lora_embedding_A",
                                                       ".lora_embedding_B"};
    std::map<std::string, std::array<const STORED_TENSOR*, PAIRS.size()>> modules;
    for (const auto& entry : adapter) {
      const std::string name = Without(Without(entry.first, "base_model.model."), "base_layer.");
      const auto* end = std::ranges::find_if(PAIRS, [&](std::string_view own) { return name.ends_with(own); });
      if (end != PAIRS.end()) {
        modules[name.substr(0, name.size() - end->size())][static_cast<size_t>(end - PAIRS.begin())] = &entry.second;
      } else {
        Weight(name) = entry.second;  // A module that was trained whole, or a bias.
      }
    }
    if (modules.empty()) Fail("it has no lora_A or lora_B");
    for (const auto& entry : modules) {
      const auto& parts = entry.second;
      const bool is_table = parts[0] == nullptr && parts[1] == nullptr;
      Within([&] { return "the module " + Quote(entry.first); },
             [&] { Merge_module(entry.first, parts[is_table ? 2 : 0], parts[is_table ? 3 : 1], is_table); });
    }
  }

 private:
  static std::string Without(std::string name, std::string_view part) {
    const size_t at = name.find(part);
    return at == std::string::npos ? name : name.erase(at, part.size());
  }

  STORED_TENSORS::iterator Find(const std::string& name) const {
    const auto found = _tensors.find(name);
    return found == _tensors.end() && name.starts_with(_base) ? _tensors.find(name.substr(_base.size())) : found;
  }

  // An adapter changes only one of a tied embedding and head, so they part.
  STORED_TENSOR& Weight(const std::string& given) {
    const std::string name = Without(given, "language_model.");
    const std::string head = "lm_head.weight";
    if (!_table.empty() && (name == _table || name == head)) {
      const auto stored = Find(_table) != _tensors.end() ? Find(_table) : Find(head);
      for (const std::string& own : {_table, head}) {
        if (stored != _tensors.end() && Find(own) == _tensors.end()) _tensors.emplace(own, stored->second);
      }
    }
    if (Find(name) == _tensors.end())
      Fail("the model has no tensor {}; is this an adapter for another model?", Quote(name));
    return Find(name)->second;
  }

  void Merge_module(const std::string& module, const STORED_TENSOR* a, const STORED_TENSOR* b, bool is_table) {
    if (a == nullptr || b == nullptr) Fail("it has only one of its two matrices");
    const double rank = Setting_of(_config, _orders, "r", "rank_pattern", module);
    if (a->shape.size() != 2 || b->shape.size() != 2 || a->shape[0] != b->shape[1] || rank == 0 ||
        static_cast<double>(a->shape[0]) != rank)
      Fail("its matrices are [{}] and [{}], but its rank is {}", Join(a->shape), Join(b->shape), rank);
    const double alpha = Setting_of(_config, _orders, "lora_alpha", "alpha_pattern", module);
    STORED_TENSOR& weight = Weight(module + ".weight");
    // PEFT goes by the module's class, whatever fan_in_fan_out says.
    const bool is_conv1d = module.ends_with(".c_attn") || module.ends_with(".c_proj") || module.ends_with(".c_fc");
    weight = Merged(weight, *a, *b, is_table || is_conv1d,
                    alpha / (_config.Flag("use_rslora", false) ? std::sqrt(rank) : rank));
  }

  const CONFIG& _config;
  const KEY_ORDERS& _orders;
  STORED_TENSORS& _tensors;
  std::string _base, _table;
};

}  // namespace

void Merge_lora(const std::string& folder, STORED_TENSORS& tensors, const std::string& base, const std::string& table) {
  std::string settings = std::filesystem::path(folder) / "adapter_config.json";
  std::string weights = std::filesystem::path(folder) / "adapter_model.safetensors";
  const CONFIG config = Within([&] { return settings; }, [&] { return CONFIG::Read(settings); });
  Within([&] { return settings; }, [&] { Check_is_plain_lora(config); });
  const KEY_ORDERS orders = Within([&] { return settings; }, [&] { return Key_orders(settings); });
  Within([&] { return weights; },
         [&] { LORA_MERGER(config, orders, tensors, base, table).Merge(Parse_safetensors(BLOB::Map_file(weights))); });
}

}  // namespace air::checkpoint
