#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "air/base/text.h"
#include "air/checkpoint/families.h"

namespace air::checkpoint {
namespace {

constexpr int64_t MAX_LAYERS = 1024;
constexpr int64_t MAX_EXPERTS = 4096;

SCALAR Gelu(SCALAR x) { return Apply(OPCODE::GELU, {x}); }
SCALAR Tanh(SCALAR x) { return Apply(OPCODE::TANH, {x}); }

SCALAR Gelu_by_tanh(SCALAR x) {
  return 0.5 * x * (1 + Tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

}  // namespace

ACTIVATION Find_activation(const std::string& name) {
  const std::map<std::string_view, ACTIVATION> known = {
      {"silu", Silu},
      {"swish", Silu},
      {"gelu", Gelu},
      {"gelu_python", Gelu},
      {"gelu_new", Gelu_by_tanh},
      {"gelu_pytorch_tanh", Gelu_by_tanh},
      {"gelu_fast", Gelu_by_tanh},
      {"gelu_accurate", Gelu_by_tanh},
      {"quick_gelu", [](SCALAR x) { return x / (1 + Exp(-1.702 * x)); }},
      {"relu", [](SCALAR x) { return Max(x, 0); }},
      {"relu2", [](SCALAR x) { return Max(x, 0) * Max(x, 0); }},
      {"tanh", Tanh},
  };
  const auto found = known.find(name);
  if (found != known.end()) return found->second;
  Fail("the activation {} is unknown; airc knows {}", Quote(name),
       Join(known, ", ", [](const auto& entry) { return std::string(entry.first); }));
}

double Inverse_root(double size) { return 1 / std::sqrt(size); }

void Set_layers(DESCRIPTION& model, int64_t count) {
  if (count > MAX_LAYERS) Fail("{} layers are past the limit of {}", count, MAX_LAYERS);
  if (model.head_size == 0) Fail("{} heads do not fit a hidden size of {}", model.heads, model.hidden);
  if (model.heads % model.kv_heads != 0)
    Fail("{} heads cannot share {} key and value heads evenly", model.heads, model.kv_heads);
  model.layers.assign(static_cast<size_t>(count), {.score_scale = Inverse_root(static_cast<double>(model.head_size)),
                                                   .kv_heads = model.kv_heads,
                                                   .head_size = model.head_size});
}

DESCRIPTION Sizes_like_llama(const CONFIG& config, const char* stem, const DEFAULTS& usual) {
  DESCRIPTION model;
  model.stem = stem;
  model.vocabulary = config.Size("vocab_size", usual.vocabulary);
  model.hidden = config.Size("hidden_size", usual.hidden);
  model.intermediate = config.Size("intermediate_size", usual.intermediate);
  model.heads = config.Size("num_attention_heads", usual.heads);
  const bool shares_heads = usual.kv_heads != 0 && !config.Is_null("num_key_value_heads");
  model.kv_heads = config.Size("num_key_value_heads", shares_heads ? usual.kv_heads : model.heads);
  const bool has_own_size = usual.head_size != 0 && !config.Is_null("head_dim");
  model.head_size = config.Size("head_dim", has_own_size ? usual.head_size : model.hidden / model.heads);
  model.max_positions = config.Size("max_position_embeddings", usual.max_positions);
  model.epsilon = config.Real("rms_norm_eps", usual.epsilon, true);
  model.is_tied = config.Flag("tie_word_embeddings", false);
  Set_layers(model, config.Size("num_hidden_layers", usual.layers));
  return model;
}

CONFIG Rope_parameters(const CONFIG& config) {
  const CONFIG older = config.Child("rope_scaling");
  CONFIG parameters = older.Is_empty() ? config.Child("rope_parameters") : older;
  if (parameters.Has("full_attention") || parameters.Has("sliding_attention"))
    Fail("this family cannot have RoPE parameters for each layer type");
  return parameters;
}

ROPE_DEFAULTS Rope_defaults(const DESCRIPTION& model, const CONFIG& config, double theta) {
  return {config.Real("rope_theta", theta), model.head_size, model.max_positions,
          config.Size("original_max_position_embeddings", 0), config.Real("partial_rotary_factor", 1)};
}

DESCRIPTION Like_llama(const CONFIG& config, const char* stem, const DEFAULTS& usual, bool is_phi3) {
  DESCRIPTION model = Sizes_like_llama(config, stem, usual);
  model.activation = Find_activation(config.Text("hidden_act", "silu"));
  const CONFIG parameters = Rope_parameters(config);
  ROPE_DEFAULTS defaults = Rope_defaults(model, config, usual.theta);
  defaults.is_phi3 = is_phi3;
  if (is_phi3 && defaults.original_positions == 0) defaults.original_positions = 4096;
  model.ropes = {Read_rope(parameters, defaults)};
  return model;
}

CONFIG Rope_parameters_by_layer_type(const CONFIG& config) {
  CONFIG by_type = config.Child("rope_parameters");
  if (!by_type.Is_empty() && !by_type.Has("full_attention") && !by_type.Has("sliding_attention"))
    Fail("this family's rope_parameters must stand under full_attention and sliding_attention");
  return by_type;
}

void Set_ropes_by_layer_type(DESCRIPTION& model, const CONFIG& config, double full_theta, double sliding_theta) {
  const CONFIG by_type = Rope_parameters_by_layer_type(config);
  const CONFIG full = config.Child("rope_scaling").Over(by_type.Child("full_attention"));
  model.ropes = {Read_rope(full, {full_theta, model.head_size, model.max_positions}),
                 Read_rope(by_type.Child("sliding_attention"), {sliding_theta, model.head_size, model.max_positions})};
  for (LAYER& layer : model.layers) layer.rope = layer.window == 0 ? 0 : 1;
}

void Set_attention_biases(DESCRIPTION& model, const CONFIG& config, bool absent) {
  for (PART* part : {&model.query, &model.key, &model.value, &model.output})
    part->has_bias = config.Flag("attention_bias", absent);
}

void Add_head_norms(DESCRIPTION& model) {
  model.query_norm = {"q_norm", "*RMSNorm"};
  model.key_norm = {"k_norm", "*RMSNorm"};
}

int64_t Window(const CONFIG& config, int64_t absent) {
  return config.Is_null("sliding_window") ? 0 : config.Size("sliding_window", absent);
}

std::vector<bool> Layers_of_type(const DESCRIPTION& model, const CONFIG& config, std::string_view other,
                                 const std::function<bool(int64_t)>& is_other) {
  const std::vector<std::string> types = config.Texts("layer_types");
  if (!types.empty() && types.size() != model.layers.size())
    Fail("layer_types has {} entries for {} layers", types.size(), model.layers.size());
  for (const std::string& type : types) {
    if (type != other && type != "full_attention") Fail("the layer type {} is unknown", Quote(type));
  }
  std::vector<bool> found(model.layers.size());
  for (size_t i = 0; i < found.size(); ++i)
    found[i] = types.empty() ? is_other(static_cast<int64_t>(i)) : types[i] == other;
  return found;
}

void Set_windows(DESCRIPTION& model, const CONFIG& config, int64_t window, const std::function<bool(int64_t)>& slides) {
  const std::vector<bool> is_sliding = Layers_of_type(model, config, "sliding_attention", slides);
  for (size_t i = 0; i < model.layers.size(); ++i) {
    if (!is_sliding[i]) continue;
    if (window == 0 && config.Is_active("layer_types"))
      Fail("layer {} is sliding_attention, but there is no sliding_window in use", i);
    model.layers[i].window = window;
  }
}

void Find_cache_limits(DESCRIPTION& model, const CONFIG& config, std::initializer_list<const char*> keys) {
  const std::vector<std::string> types = config.Texts("layer_types");
  if (types.empty() || std::ranges::count(types, "full_attention") != std::ssize(types)) model.cache_limits = keys;
}

void Slide_everywhere(DESCRIPTION& model, const CONFIG& config, int64_t window) {
  for (LAYER& layer : model.layers) layer.window = window;
  if (window == 0) Find_cache_limits(model, config, {"attention_chunk_size"});
}

void Set_experts(DESCRIPTION& model, int64_t count, int64_t routed) {
  model.experts = count;
  model.routed_experts = routed;
  if (model.experts > MAX_EXPERTS) Fail("{} experts are past the limit of {}", model.experts, MAX_EXPERTS);
  if (model.experts != 0 && model.routed_experts > model.experts)
    Fail("a token cannot go to {} of {} experts", model.routed_experts, model.experts);
  for (LAYER& layer : model.layers) layer.has_experts = model.experts != 0;
}

}  // namespace air::checkpoint
