#include <algorithm>
#include <charconv>
#include <cmath>

#include "air/base/text.h"
#include "air/checkpoint/families.h"

namespace air::checkpoint {
namespace {

DESCRIPTION Like_gemma(const CONFIG& config, const char* stem, const DEFAULTS& usual) {
  DESCRIPTION model = Sizes_like_llama(config, stem, usual);
  model.base.type = "*TextModel";
  model.tokens.type = "*TextScaledWordEmbedding";
  model.norm_after_attention = model.norm_before_mlp;
  model.norm_before_mlp.name = "pre_feedforward_layernorm";
  model.norm_after_mlp = {"post_feedforward_layernorm", "*RMSNorm"};
  model.embedding_scale = std::sqrt(static_cast<double>(model.hidden));
  model.logit_cap = config.Real("final_logit_softcapping", 0);
  model.is_tied = config.Flag("tie_word_embeddings", true);
  model.activation = Find_activation(config.Text("hidden_activation", "gelu_pytorch_tanh"));
  Set_attention_biases(model, config);
  Add_head_norms(model);
  return model;
}

// Newer configs list each layer that differs. Older ones have keys for all the layers without a window.
void Set_gemma4_heads(DESCRIPTION& model, const CONFIG& config) {
  const bool has_list = config.Has("per_layer_config") || config.Is_null("per_layer_config");
  for (LAYER& layer : model.layers) {
    if (layer.window != 0) continue;
    layer.takes_keys_as_values = config.Flag("attention_k_eq_v", false);
    if (has_list) continue;
    layer.head_size = config.Size("global_head_dim", 512);
    if (layer.takes_keys_as_values) layer.kv_heads = config.Size("num_global_key_value_heads", model.kv_heads);
  }
  const CONFIG list = config.Child("per_layer_config");
  for (const std::string& name : list.Keys()) {
    size_t number = model.layers.size();
    if (std::from_chars(name.data(), name.data() + name.size(), number).ptr != name.data() + name.size() ||
        number >= model.layers.size())
      Fail("per_layer_config has the key {}, which is not the number of a layer", Quote(name));
    const CONFIG own = list.Child(name.c_str());
    for (const std::string& key : own.Keys()) {
      if (key != "head_dim" && key != "num_key_value_heads") Fail("per_layer_config cannot set {}", Quote(key));
    }
    model.layers[number].head_size = own.Size("head_dim", model.head_size);
    model.layers[number].kv_heads = own.Size("num_key_value_heads", model.kv_heads);
  }
  for (const LAYER& layer : model.layers) {
    const LAYER& first = *std::ranges::find(model.layers, layer.window, &LAYER::window);
    if (layer.head_size != first.head_size || layer.kv_heads != first.kv_heads)
      Fail("per_layer_config must give the same heads to all layers of one type");
    if (model.heads % layer.kv_heads != 0)
      Fail("{} heads cannot share {} key and value heads evenly", model.heads, layer.kv_heads);
  }
}

void Set_gemma4_ropes(DESCRIPTION& model, const CONFIG& config) {
  if (!config.Child("rope_scaling").Is_empty()) Fail("this family takes rope_parameters, not rope_scaling");
  const CONFIG by_type = Rope_parameters_by_layer_type(config);
  model.ropes.resize(2);
  for (LAYER& layer : model.layers) {
    const bool is_full = layer.window == 0;
    layer.rope = is_full ? 0 : 1;
    if (model.ropes[layer.rope].Pairs() != 0) continue;
    const char* type = is_full ? "full_attention" : "sliding_attention";
    ROPE_DEFAULTS defaults = {is_full ? 1e6 : 1e4, layer.head_size, model.max_positions};
    if (!by_type.Is_empty() && !by_type.Has(type)) Fail("rope_parameters.{} is missing", type);
    if (by_type.Is_empty() && is_full) {
      defaults.type = "proportional";
      defaults.rotated_part = 0.25;
    }
    model.ropes[layer.rope] = Read_rope(by_type.Child(type), defaults);
  }
}

void Share_last_caches(DESCRIPTION& model, const CONFIG& config) {
  const int64_t count = std::min(config.Size("num_kv_shared_layers", 0, 0), int64_t{std::ssize(model.layers)});
  const auto first = model.layers.end() - count;
  for (auto layer = first; layer != model.layers.end(); ++layer) {
    if (std::ranges::find(model.layers.begin(), first, layer->window, &LAYER::window) == first)
      Fail("num_kv_shared_layers leaves layer {} no layer of its type to share with", layer - model.layers.begin());
    layer->shares_cache = true;
    if (config.Flag("use_double_wide_mlp", false)) layer->mlp_factor = 2;
  }
}

}  // namespace

DESCRIPTION Gemma3(const CONFIG& config) {
  if (config.Flag("use_bidirectional_attention", false)) Fail("use_bidirectional_attention makes it an encoder");
  DESCRIPTION model = Like_gemma(config, "Gemma3", {262208, 2304, 9216, 26, 8, 4, 256, 131072});
  model.norm_offset = 1;
  const int64_t period = config.Size("sliding_window_pattern", 6);
  Set_windows(model, config, Window(config, 4096), [&](int64_t layer) { return (layer + 1) % period != 0; });
  Set_ropes_by_layer_type(model, config, config.Real("rope_theta", 1e6), config.Real("rope_local_base_freq", 1e4));
  for (LAYER& layer : model.layers) layer.score_scale = Inverse_root(config.Real("query_pre_attn_scalar", 256));
  return model;
}

DESCRIPTION Gemma4(const CONFIG& config) {
  // "vision" concerns only the tokens of images.
  if (config.Text("use_bidirectional_attention", "vision") != "vision")
    Fail("use_bidirectional_attention makes it an encoder");
  DESCRIPTION model = Like_gemma(config, "Gemma4", {262144, 2304, 9216, 30, 8, 4, 256, 131072});
  model.layer.type = "*TextDecoderLayer";
  model.attention.type = "*TextAttention";
  model.mlp.type = "*TextMLP";
  model.norms_values = model.scales_layers = true;
  for (LAYER& layer : model.layers) layer.score_scale = 1;
  Set_windows(model, config, config.Size("sliding_window", 512), [](int64_t layer) { return (layer + 1) % 6 != 0; });
  model.layers.back().window = 0;  // Whatever its type.
  Set_gemma4_heads(model, config);
  Set_gemma4_ropes(model, config);
  Share_last_caches(model, config);

  model.layer_input_size = config.Size("hidden_size_per_layer_input", 256, 0);
  model.layer_input_vocabulary = config.Size("vocab_size_per_layer_input", 262144, 0);
  if (model.layer_input_size != 0 && model.layer_input_vocabulary < model.vocabulary)
    Fail("vocab_size_per_layer_input is less than vocab_size, so some tokens would have no embedding");
  if (!config.Flag("enable_moe_block", false)) return model;
  Set_experts(model, config.Size("num_experts"), config.Size("top_k_experts"));
  model.expert_width = config.Size("moe_intermediate_size");
  model.has_experts_beside_mlp = true;
  model.expert_block = {};
  model.router = {"router", "*TextRouter"};
  model.expert_stack.type = "*TextExperts";
  model.routing = ROUTER::SCALED_SOFTMAX;
  return model;
}

}  // namespace air::checkpoint
