#include <algorithm>

#include "air/base/text.h"
#include "air/checkpoint/families.h"

namespace air::checkpoint {
namespace {

// Each tap is written out in the kernel.
int64_t Read_taps(const CONFIG& config, const char* key, int64_t absent) {
  constexpr int64_t MAX_TAPS = 64;
  const int64_t taps = config.Size(key, absent);
  if (taps > MAX_TAPS) Fail("{} is past the limit of {}", config.Assignment(key), MAX_TAPS);
  return taps;
}

void Set_mixers(DESCRIPTION& model, MIXER mixer, const std::vector<bool>& has_it) {
  for (size_t i = 0; i < model.layers.size(); ++i) {
    if (has_it[i]) model.layers[i].mixer = mixer;
  }
}

int64_t Lfm2_mlp_width(const CONFIG& config, int64_t stated) {
  if (!config.Flag("block_auto_adjust_ff_dim", true)) return stated;
  const int64_t reduced = 2 * stated / 3;
  const bool is_rounded = !config.Is_null("block_ffn_dim_multiplier");
  const double scaled = config.Real("block_ffn_dim_multiplier", 1) * static_cast<double>(reduced);
  if (scaled < 1 || scaled > 0x1p24)
    Fail("block_ff_dim and block_ffn_dim_multiplier give an MLP of {} features", scaled);
  const int64_t unit = is_rounded ? config.Size("block_multiple_of", 256) : 1;
  return (static_cast<int64_t>(scaled) + unit - 1) / unit * unit;
}

}  // namespace

DESCRIPTION Lfm2(const CONFIG& config) {
  DESCRIPTION model = Sizes_like_llama(config, "Lfm2", {65536, 2560, 12288, 32, 32, 8, 0, 128000});
  model.final_norm.name = "embedding_norm";
  model.norm_before_attention.name = "operator_norm";
  model.query_norm = {"q_layernorm", "*RMSNorm"};
  model.key_norm = {"k_layernorm", "*RMSNorm"};
  model.output.name = "out_proj";
  model.norm_before_mlp.name = "ffn_norm";
  model.mlp.name = "feed_forward";
  model.gate.name = "w1";
  model.up.name = "w3";
  model.down.name = "w2";
  model.activation_part = {};
  model.activation = Silu;

  model.intermediate = Lfm2_mlp_width(config, config.Size("block_ff_dim", model.intermediate));
  model.epsilon = config.Real("norm_eps", 1e-5, true);
  model.is_tied = config.Flag("tie_embedding", config.Flag("tie_word_embeddings", true));
  model.ropes = {Read_rope(Rope_parameters(config), Rope_defaults(model, config, 1e6))};
  model.taps = Read_taps(config, "conv_L_cache", 3);
  model.has_convolution_biases = config.Flag("conv_bias", false);
  const std::vector<int64_t> attending = config.Integers("full_attn_idxs");
  Set_mixers(model, MIXER::CONVOLUTION, Layers_of_type(model, config, "conv", [&](int64_t layer) {
               return config.Has("full_attn_idxs") && std::ranges::count(attending, layer) == 0;
             }));
  return model;
}

// With text alone the three positions of its multimodal RoPE are equal, so `mrope_section` changes nothing.
DESCRIPTION Qwen3_5(const CONFIG& config) {
  DESCRIPTION model = Sizes_like_llama(config, "Qwen3_5", {248320, 4096, 12288, 32, 16, 4, 256, 32768});
  model.base.type = "*TextModel";
  model.activation = Find_activation(config.Text("hidden_act", "silu"));
  model.norm_offset = 1;
  model.gates_attention = true;
  if (!config.Flag("attn_output_gate", true)) Fail("attn_output_gate=false is not supported");
  Set_attention_biases(model, config);
  Add_head_norms(model);
  ROPE_DEFAULTS rope = Rope_defaults(model, config, 1e4);
  rope.rotated_part = config.Real("partial_rotary_factor", config.Is_null("partial_rotary_factor") ? 1 : 0.25);
  rope.may_rotate_part = true;
  model.ropes = {Read_rope(Rope_parameters(config), rope)};

  model.taps = Read_taps(config, "linear_conv_kernel_dim", 4);
  model.delta = {.key_heads = config.Size("linear_num_key_heads", 16),
                 .value_heads = config.Size("linear_num_value_heads", 32),
                 .key_size = config.Size("linear_key_head_dim", 128),
                 .value_size = config.Size("linear_value_head_dim", 128),
                 .cycles = config.Flag(CYCLING_HEADS_KEY, false)};
  if (model.delta.value_heads % model.delta.key_heads != 0)
    Fail("linear_num_value_heads must be a multiple of linear_num_key_heads");
  const int64_t period = config.Size("full_attention_interval", 4);
  Set_mixers(model, MIXER::GATED_DELTA, Layers_of_type(model, config, "linear_attention", [&](int64_t layer) {
               return (layer + 1) % period != 0;
             }));
  // The work for each token grows with its chunk, and so does the rounding of the decays within it.
  model.max_chunk = 64;
  return model;
}

}  // namespace air::checkpoint
