// The table of families, and those whose layers are plain attention and an MLP.
#include "air/checkpoint/families.h"

#include <algorithm>
#include <array>

#include "air/base/text.h"
#include "air/checkpoint/import.h"

namespace air::checkpoint {
namespace {

void Set_qwen_windows(DESCRIPTION& model, const CONFIG& config) {
  const bool is_used = config.Flag("use_sliding_window", config.Has("layer_types"));
  const int64_t first = config.Size("max_window_layers", 28, 0);
  Set_windows(model, config, is_used ? Window(config, 4096) : 0, [&](int64_t layer) { return layer >= first; });
}

void Set_mlp_biases(DESCRIPTION& model, const CONFIG& config) {
  for (PART* part : {&model.gate, &model.up, &model.down}) part->has_bias = config.Flag("mlp_bias", false);
}

DESCRIPTION Llama(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Llama", {32000, 4096, 11008, 32, 32, 0, 0, 2048});
  Set_attention_biases(model, config);
  Set_mlp_biases(model, config);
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

DESCRIPTION Smollm3(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "SmolLM3", {128256, 2048, 11008, 36, 16, 4, 0, 32768, 1e-6, 2e6});
  model.is_tied = config.Flag("tie_word_embeddings", true);
  Set_attention_biases(model, config);
  Set_mlp_biases(model, config);
  // In spite of its name, a 1 in this list means that the layer has RoPE.
  const std::vector<int64_t> listed = config.Integers("no_rope_layers");
  if (config.Has("no_rope_layers") && listed.size() < model.layers.size())
    Fail("no_rope_layers has {} entries for {} layers", listed.size(), model.layers.size());
  const auto period = static_cast<size_t>(config.Size("no_rope_layer_interval", 4));
  for (size_t i = 0; i < model.layers.size(); ++i)
    model.layers[i].has_rope = listed.empty() ? (i + 1) % period != 0 : listed[i] != 0;
  const bool slides = config.Flag("use_sliding_window", false);
  Set_windows(model, config, Window(config, 0),
              [&](int64_t layer) { return slides && !model.layers[static_cast<size_t>(layer)].has_rope; });
  return model;
}

DESCRIPTION Granite(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Granite", {32000, 4096, 11008, 32, 32, 0, 0, 2048});
  Set_attention_biases(model, config);
  Set_mlp_biases(model, config);
  model.embedding_scale = config.Real("embedding_multiplier", 1);
  model.residual_scale = config.Real("residual_multiplier", 1);
  model.logit_scale = 1 / config.Real("logits_scaling", 1);
  for (LAYER& layer : model.layers) layer.score_scale = config.Real("attention_multiplier", 1);
  Find_cache_limits(model, config, {"sliding_window", "attention_chunk_size"});
  return model;
}

DESCRIPTION Olmo3(const CONFIG& config) {
  constexpr double THETA = 5e5;
  DESCRIPTION model = Sizes_like_llama(config, "Olmo3", {50304, 4096, 11008, 32, 32, 0, 0, 2048, 1e-5});
  model.activation = Find_activation(config.Text("hidden_act", "silu"));
  model.norm_after_attention = std::exchange(model.norm_before_mlp, {});
  model.norm_before_attention = {};
  model.norm_after_mlp = {"post_feedforward_layernorm", "*RMSNorm"};
  model.norms_span_heads = true;
  Set_attention_biases(model, config);
  Add_head_norms(model);
  Set_windows(model, config, Window(config, 4096), [](int64_t layer) { return (layer + 1) % 4 != 0; });
  // transformers gives rope_theta only to the layers without a window.
  Set_ropes_by_layer_type(model, config, config.Real("rope_theta", THETA), THETA);
  return model;
}

using FAMILY = std::pair<std::string_view, DESCRIPTION (*)(const CONFIG&)>;
constexpr auto FAMILIES = std::to_array<FAMILY>({
    {"deepseek_v3", Deepseek_v3},
    {"gemma3_text", Gemma3},
    {"gemma4_text", Gemma4},
    {"gpt2", Gpt2},
    {"gpt_oss", Gpt_oss},
    {"granite", Granite},
    {"lfm2", Lfm2},
    {"llama", Llama},
    {"mistral", Mistral},
    {"mixtral", Mixtral},
    {"olmo3", Olmo3},
    {"phi3", Phi3},
    {"qwen2", Qwen2},
    {"qwen3", Qwen3},
    {"qwen3_5_text", Qwen3_5},
    {"qwen3_moe", Qwen3_moe},
    {"smollm3", Smollm3},
});

}  // namespace

std::vector<std::string_view> Families() { return Mapped(FAMILIES, &FAMILY::first); }

DESCRIPTION Describe(const CONFIG& config) {
  const std::string type = config.Text("model_type");
  const auto* family = std::ranges::find(FAMILIES, type, &FAMILY::first);
  if (family == FAMILIES.end()) Fail("the model_type {} is unknown; airc knows {}", Quote(type), Join(Families()));
  for (const char* key : {"quantization_config", "quantization"}) {
    if (!config.Has(key) || (family->second == Gpt_oss && config.Child(key).Text("quant_method", "") == "mxfp4"))
      continue;
    Fail("the checkpoint is already quantised ({}: {}); take the original, and quantise it with --weights q8 or q4",
         key, Printable(config.Child(key).Text("quant_method", "no method named")));
  }
  if (!config.Flag("is_causal", true)) Fail("is_causal is false, so it is not a decoder");
  if (config.Has("per_layer_config") && family->second != Gemma4) Fail("per_layer_config is not supported");
  return family->second(config);
}

}  // namespace air::checkpoint
