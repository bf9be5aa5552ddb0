// What each `model_type` means. Defaults are those of transformers' configuration classes.
#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "air/base/text.h"
#include "air/checkpoint/description.h"
#include "air/checkpoint/import.h"

namespace air::checkpoint {
namespace {

SCALAR Silu(SCALAR x) { return x / (1 + Exp(-x)); }
SCALAR Gelu(SCALAR x) { return Apply(OPCODE::GELU, {x}); }
SCALAR Tanh(SCALAR x) { return Apply(OPCODE::TANH, {x}); }

SCALAR Gelu_by_tanh(SCALAR x) {
  return 0.5 * x * (1 + Tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

// By transformers' name for it.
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

constexpr int64_t MAX_LAYERS = 1024;
constexpr int64_t MAX_EXPERTS = 4096;

// 0 stands for what the other sizes imply.
struct DEFAULTS {
  int64_t vocabulary, hidden, intermediate, layers, heads, kv_heads, head_size, max_positions;
  double epsilon = 1e-6;
  double theta = 1e4;
};

double Inverse_root(double size) { return 1 / std::sqrt(size); }

void Set_layers(DESCRIPTION& model, int64_t count) {
  if (count > MAX_LAYERS) Fail("{} layers are past the limit of {}", count, MAX_LAYERS);
  if (model.head_size == 0) Fail("{} heads do not fit a hidden size of {}", model.heads, model.hidden);
  if (model.heads % model.kv_heads != 0)
    Fail("{} heads cannot share {} key and value heads evenly", model.heads, model.kv_heads);
  model.layers.assign(static_cast<size_t>(count), {.score_scale = Inverse_root(static_cast<double>(model.head_size))});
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

DESCRIPTION Like_llama(const CONFIG& config, const char* stem, const DEFAULTS& usual, bool is_phi3 = false) {
  DESCRIPTION model = Sizes_like_llama(config, stem, usual);
  model.activation = Find_activation(config.Text("hidden_act", "silu"));
  const CONFIG older = config.Child("rope_scaling");
  const CONFIG parameters = older.Is_empty() ? config.Child("rope_parameters") : older;
  if (parameters.Has("full_attention") || parameters.Has("sliding_attention"))
    Fail("this family cannot have RoPE parameters for each layer type");
  model.ropes = {Read_rope(parameters, {config.Real("rope_theta", usual.theta), model.head_size, model.max_positions,
                                        config.Size("original_max_position_embeddings", is_phi3 ? 4096 : 0),
                                        config.Real("partial_rotary_factor", 1), is_phi3})};
  return model;
}

void Set_attention_biases(DESCRIPTION& model, const CONFIG& config) {
  for (PART* part : {&model.query, &model.key, &model.value, &model.output})
    part->has_bias = config.Flag("attention_bias", false);
}

void Add_head_norms(DESCRIPTION& model) {
  model.query_norm = {"q_norm", "*RMSNorm"};
  model.key_norm = {"k_norm", "*RMSNorm"};
}

int64_t Window(const CONFIG& config, int64_t absent) {
  return config.Is_null("sliding_window") ? 0 : config.Size("sliding_window", absent);
}

// `layer_types` says which layers slide if it is there, and otherwise `slides` does.
template <typename SLIDES>
void Set_windows(DESCRIPTION& model, const CONFIG& config, int64_t window, const SLIDES& slides) {
  const std::vector<std::string> types = config.Texts("layer_types");
  if (!types.empty() && types.size() != model.layers.size())
    Fail("layer_types has {} entries for {} layers", types.size(), model.layers.size());
  for (size_t i = 0; i < model.layers.size(); ++i) {
    if (types.empty() ? !slides(static_cast<int64_t>(i)) : types[i] == "full_attention") continue;
    if (!types.empty() && types[i] != "sliding_attention") Fail("the layer type {} is unknown", Quote(types[i]));
    if (!types.empty() && window == 0) Fail("layer {} is sliding_attention, but there is no sliding_window in use", i);
    model.layers[i].window = window;
  }
}

void Find_cache_limits(DESCRIPTION& model, const CONFIG& config, std::initializer_list<const char*> keys) {
  const std::vector<std::string> types = config.Texts("layer_types");
  if (types.empty() || std::ranges::count(types, "full_attention") != std::ssize(types)) model.cache_limits = keys;
}

// These families mask every layer alike, whatever `layer_types` says.
void Slide_everywhere(DESCRIPTION& model, const CONFIG& config, int64_t window) {
  for (LAYER& layer : model.layers) layer.window = window;
  if (window == 0) Find_cache_limits(model, config, {"attention_chunk_size"});
}

void Set_qwen_windows(DESCRIPTION& model, const CONFIG& config) {
  const bool is_used = config.Flag("use_sliding_window", config.Has("layer_types"));
  const int64_t first = config.Size("max_window_layers", 28, 0);
  Set_windows(model, config, is_used ? Window(config, 4096) : 0, [&](int64_t layer) { return layer >= first; });
}

void Set_experts(DESCRIPTION& model, const CONFIG& config, int64_t count, int64_t routed) {
  model.experts = config.Size("num_local_experts", config.Size("num_experts", count, 0), 0);
  model.routed_experts = config.Size("num_experts_per_tok", routed);
  if (model.experts > MAX_EXPERTS) Fail("{} experts are past the limit of {}", model.experts, MAX_EXPERTS);
  if (model.experts != 0 && model.routed_experts > model.experts)
    Fail("a token cannot go to {} of {} experts", model.routed_experts, model.experts);
  for (LAYER& layer : model.layers) layer.has_experts = model.experts != 0;
}

DESCRIPTION Llama(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Llama", {32000, 4096, 11008, 32, 32, 0, 0, 2048});
  Set_attention_biases(model, config);
  for (PART* part : {&model.gate, &model.up, &model.down}) part->has_bias = config.Flag("mlp_bias", false);
  Find_cache_limits(model, config, {"sliding_window", "attention_chunk_size"});
  return model;
}

DESCRIPTION Mistral(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Mistral", {32000, 4096, 14336, 32, 32, 8, 0, 131072});
  // With layer_types, transformers loads it as Ministral.
  if (config.Has("layer_types")) {
    Set_windows(model, config, Window(config, 4096), [](int64_t) { return true; });
  } else {
    Slide_everywhere(model, config, Window(config, 4096));
  }
  return model;
}

DESCRIPTION Qwen2(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Qwen2", {151936, 4096, 22016, 32, 32, 32, 0, 32768});
  model.query.has_bias = model.key.has_bias = model.value.has_bias = true;
  Set_qwen_windows(model, config);
  return model;
}

DESCRIPTION Qwen3(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Qwen3", {151936, 4096, 22016, 32, 32, 32, 128, 32768});
  Set_attention_biases(model, config);
  Add_head_norms(model);
  Set_qwen_windows(model, config);
  return model;
}

DESCRIPTION Phi3(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Phi3", {32064, 3072, 8192, 32, 32, 0, 0, 4096, 1e-5}, true);
  model.query_key_value = {"qkv_proj", "Linear"};
  model.gate_up = {"gate_up_proj", "Linear"};
  model.activation_part.name = "activation_fn";
  Slide_everywhere(model, config, Window(config, 0));
  return model;
}

DESCRIPTION Gemma3(const CONFIG& config) {
  if (config.Flag("use_bidirectional_attention", false)) Fail("use_bidirectional_attention makes it an encoder");
  DESCRIPTION model = Sizes_like_llama(config, "Gemma3", {262208, 2304, 9216, 26, 8, 4, 256, 131072});
  model.base.type = "*TextModel";
  model.tokens.type = "*TextScaledWordEmbedding";
  model.norm_after_attention = model.norm_before_mlp;
  model.norm_before_mlp.name = "pre_feedforward_layernorm";
  model.norm_after_mlp = {"post_feedforward_layernorm", "*RMSNorm"};
  model.norm_offset = 1;
  model.embedding_scale = std::sqrt(static_cast<double>(model.hidden));
  model.logit_cap = config.Real("final_logit_softcapping", 0);
  model.is_tied = config.Flag("tie_word_embeddings", true);
  model.activation = Find_activation(config.Text("hidden_activation", "gelu_pytorch_tanh"));
  Set_attention_biases(model, config);
  Add_head_norms(model);

  const CONFIG by_type = config.Child("rope_parameters");
  const CONFIG full = config.Child("rope_scaling").Over(by_type.Child("full_attention"));
  if (!by_type.Is_empty() && !by_type.Has("full_attention") && !by_type.Has("sliding_attention"))
    Fail("this family's rope_parameters must stand under full_attention and sliding_attention");
  model.ropes = {Read_rope(full, {config.Real("rope_theta", 1e6), model.head_size, model.max_positions}),
                 Read_rope(by_type.Child("sliding_attention"),
                           {config.Real("rope_local_base_freq", 1e4), model.head_size, model.max_positions})};
  const int64_t period = config.Size("sliding_window_pattern", 6);
  Set_windows(model, config, Window(config, 4096), [&](int64_t layer) { return (layer + 1) % period != 0; });
  for (LAYER& layer : model.layers) {
    layer.rope = layer.window == 0 ? 0 : 1;
    layer.score_scale = Inverse_root(config.Real("query_pre_attn_scalar", 256));
  }
  return model;
}

DESCRIPTION Gpt2(const CONFIG& config) {
  if (config.Flag("add_cross_attention", false)) Fail("add_cross_attention needs an encoder");
  DESCRIPTION model;
  model.stem = "GPT2";
  model.root.type = "*LMHeadModel";
  model.base.name = "transformer";
  model.tokens.name = "wte";
  model.positions = {"wpe", "Embedding"};
  model.layer = {"h", "*Block"};
  model.final_norm = {"ln_f", "LayerNorm", true};
  model.norm_before_attention = {"ln_1", "LayerNorm", true};
  model.norm_before_mlp = {"ln_2", "LayerNorm", true};
  model.attention.name = "attn";
  model.query_key_value = {"c_attn", "Conv1D", true};
  model.output = model.down = {"c_proj", "Conv1D", true};
  model.gate = {};
  model.up = {"c_fc", "Conv1D", true};
  model.activation_part.name = "act";

  model.vocabulary = config.Size("vocab_size", 50257);
  model.hidden = config.Size("hidden_size", config.Size("n_embd", 768));
  model.intermediate = config.Size("n_inner", 4 * model.hidden);
  model.heads = model.kv_heads = config.Size("num_attention_heads", config.Size("n_head", 12));
  model.head_size = model.hidden % model.heads == 0 ? model.hidden / model.heads : 0;
  model.max_positions = config.Size("max_position_embeddings", config.Size("n_positions", 1024));
  model.epsilon = config.Real("layer_norm_epsilon", 1e-5, true);
  model.is_tied = config.Flag("tie_word_embeddings", true);
  model.activation = Find_activation(config.Text("activation_function", "gelu_new"));
  Set_layers(model, config.Size("num_hidden_layers", config.Size("n_layer", 12)));
  double depth = 0;
  for (LAYER& layer : model.layers) {
    if (!config.Flag("scale_attn_weights", true)) layer.score_scale = 1;
    if (config.Flag("scale_attn_by_inverse_layer_idx", false)) layer.score_scale /= ++depth;
  }
  Find_cache_limits(model, config, {"sliding_window", "attention_chunk_size"});
  return model;
}

DESCRIPTION Mixtral(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Mixtral", {32000, 4096, 14336, 32, 32, 8, 0, 131072, 1e-5, 1e6});
  Slide_everywhere(model, config, Window(config, 0));
  Set_experts(model, config, 8, 2);
  model.expert_width = model.intermediate;
  return model;
}

DESCRIPTION Qwen3_moe(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Qwen3Moe", {151936, 2048, 6144, 24, 32, 4, 0, 32768});
  Set_attention_biases(model, config);
  Add_head_norms(model);
  Slide_everywhere(model, config, config.Flag("use_sliding_window", false) ? Window(config, 4096) : 0);
  Set_experts(model, config, 128, 8);
  model.expert_width = config.Size("moe_intermediate_size", 768);
  model.renormalises_routes = config.Flag("norm_topk_prob", false);
  const std::vector<int64_t> dense = config.Integers("mlp_only_layers");
  const int64_t period = config.Size("decoder_sparse_step", 1);
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if ((i + 1) % period != 0 || std::ranges::count(dense, i) != 0)
      model.layers[static_cast<size_t>(i)].has_experts = false;
  }
  return model;
}

using FAMILY = std::pair<std::string_view, DESCRIPTION (*)(const CONFIG&)>;
constexpr std::array<FAMILY, 9> FAMILIES = {{{"gemma3_text", Gemma3},
                                             {"gpt2", Gpt2},
                                             {"llama", Llama},
                                             {"mistral", Mistral},
                                             {"mixtral", Mixtral},
                                             {"phi3", Phi3},
                                             {"qwen2", Qwen2},
                                             {"qwen3", Qwen3},
                                             {"qwen3_moe", Qwen3_moe}}};

}  // namespace

std::vector<std::string_view> Families() { return Mapped(FAMILIES, &FAMILY::first); }

DESCRIPTION Describe(const CONFIG& config) {
  const std::string type = config.Text("model_type");
  const auto* family = std::ranges::find(FAMILIES, type, &FAMILY::first);
  if (family == FAMILIES.end()) Fail("the model_type {} is unknown; airc knows {}", Quote(type), Join(Families()));
  for (const char* key : {"quantization_config", "quantization"}) {
    if (!config.Has(key)) continue;
    Fail("the checkpoint is already quantised ({}: {}); take the original, and quantise it with --weights q8 or q4",
         key, Printable(config.Child(key).Text("quant_method", "no method named")));
  }
  if (!config.Flag("is_causal", true)) Fail("is_causal is false, so it is not a decoder");
  if (config.Has("per_layer_config")) Fail("per_layer_config is not supported");
  return family->second(config);
}

}  // namespace air::checkpoint
