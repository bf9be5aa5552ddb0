#include <algorithm>
#include <cmath>

#include "air/base/text.h"
#include "air/checkpoint/families.h"

namespace air::checkpoint {
namespace {

void Read_experts(DESCRIPTION& model, const CONFIG& config, int64_t count, int64_t routed) {
  count = config.Size("num_local_experts", config.Size("num_experts", count, 0), 0);
  Set_experts(model, count, config.Size("num_experts_per_tok", routed));
}

void Read_grouped_router(DESCRIPTION& model, const CONFIG& config) {
  // transformers reads none of these, but the code that such checkpoints come with does.
  for (const auto& [key, only] : {std::pair{"scoring_func", "sigmoid"}, {"topk_method", "noaux_tc"}}) {
    if (config.Text(key, only) != only) Fail("{} is not supported; only {} is", config.Assignment(key), only);
  }
  if (config.Is_active("moe_layer_freq", 1)) Fail("{} is not supported", config.Assignment("moe_layer_freq"));
  model.routing = ROUTER::GROUPED_SIGMOID;
  model.expert_groups = config.Size("n_group", 8);
  model.routed_groups = config.Size("topk_group", 4);
  model.route_scale = config.Real("routed_scaling_factor", 2.5);
  model.renormalises_routes = config.Flag("norm_topk_prob", !config.Is_null("norm_topk_prob"));
  const int64_t size = model.experts / model.expert_groups;
  if (size < 2 || model.experts % model.expert_groups != 0)
    Fail("n_group: {} experts do not make {} equal groups of two or more", model.experts, model.expert_groups);
  if (model.routed_groups > model.expert_groups || model.routed_groups * size < model.routed_experts) {
    Fail("topk_group: a token cannot go to {} experts in {} of {} groups", model.routed_experts, model.routed_groups,
         model.expert_groups);
  }
}

}  // namespace

DESCRIPTION Mixtral(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Mixtral", {32000, 4096, 14336, 32, 32, 8, 0, 131072, 1e-5, 1e6});
  Slide_everywhere(model, config, Window(config, 0));
  Read_experts(model, config, 8, 2);
  model.expert_width = model.intermediate;
  return model;
}

DESCRIPTION Qwen3_moe(const CONFIG& config) {
  DESCRIPTION model = Like_llama(config, "Qwen3Moe", {151936, 2048, 6144, 24, 32, 4, 0, 32768});
  Set_attention_biases(model, config);
  Add_head_norms(model);
  Slide_everywhere(model, config, config.Flag("use_sliding_window", false) ? Window(config, 4096) : 0);
  Read_experts(model, config, 128, 8);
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

DESCRIPTION Gpt_oss(const CONFIG& config) {
  DESCRIPTION model = Sizes_like_llama(config, "GptOss", {201088, 2880, 2880, 36, 64, 8, 64, 131072, 1e-5});
  ROPE_DEFAULTS rope = Rope_defaults(model, config, 150000);
  if (!config.Has("rope_parameters") && config.Child("rope_scaling").Is_empty()) {
    rope.type = "yarn";
    rope.yarn_factor = 32;
    rope.truncates_yarn = false;
    if (rope.original_positions == 0) rope.original_positions = 4096;
  }
  model.ropes = {Read_rope(Rope_parameters(config), rope)};
  model.has_sinks = true;
  Set_attention_biases(model, config, true);
  Set_windows(model, config, Window(config, 128), [](int64_t layer) { return layer % 2 == 0; });

  Read_experts(model, config, 128, 4);
  if (model.experts == 0) Fail("num_local_experts cannot be 0 in this family");
  model.expert_block.type = "*MLP";
  model.router = {"router", "*TopKRouter", true};
  model.expert_width = model.intermediate;
  model.swiglu_limit = config.Real("swiglu_limit", 7);
  model.swiglu_alpha = config.Real("swiglu_alpha", 1.702);
  return model;
}

DESCRIPTION Deepseek_v3(const CONFIG& config) {
  DESCRIPTION model = Sizes_like_llama(config, "DeepseekV3", {129280, 7168, 18432, 61, 128, 128, 64, 4096});
  if (model.kv_heads != model.heads) Fail("num_key_value_heads must equal num_attention_heads in this family");
  model.activation = Find_activation(config.Text("hidden_act", "silu"));
  model.head_size = config.Size("qk_rope_head_dim", 64);
  if (config.Size("head_dim", model.head_size) != model.head_size) Fail("head_dim must equal qk_rope_head_dim");
  model.latent = {.query_rank = config.Is_null("q_lora_rank") ? 0 : config.Size("q_lora_rank", 1536),
                  .rank = config.Size("kv_lora_rank", 512),
                  .unrotated = config.Size("qk_nope_head_dim", 128),
                  .value_size = config.Size("v_head_dim", 128),
                  .interleaves_pairs = config.Flag("rope_interleave", !config.Is_null("rope_interleave"))};
  model.output.has_bias = config.Flag("attention_bias", false);
  const CONFIG rope = Rope_parameters(config);
  model.ropes = {Read_rope(rope, Rope_defaults(model, config, 1e4))};
  const bool is_stretched = rope.Text("rope_type", rope.Text("type", "default")) != "default";
  const double weight = is_stretched ? rope.Real("mscale_all_dim", 0, true) : 0;
  const double gain = weight == 0 ? 1 : 1 + 0.1 * weight * std::log(std::max(rope.Real("factor"), 1.0));

  Set_experts(model, config.Size("num_local_experts", config.Size("n_routed_experts", 256)),
              config.Size("num_experts_per_tok", 8));
  model.expert_block.type = "*MoE";
  model.router.type = "*TopkRouter";
  model.expert_width = config.Size("moe_intermediate_size", 2048);
  model.shared_expert_width = model.expert_width * config.Size("n_shared_experts", 1, 0);
  const int64_t dense = config.Size("first_k_dense_replace", 3, 0);
  if (dense < std::ssize(model.layers)) Read_grouped_router(model, config);
  for (int64_t number = 0; LAYER & layer : model.layers) {
    layer.mixer = MIXER::LATENT_ATTENTION;
    layer.score_scale = gain * gain * Inverse_root(static_cast<double>(model.latent.unrotated + model.head_size));
    layer.has_experts = number++ >= dense;
  }
  Find_cache_limits(model, config, {"sliding_window", "attention_chunk_size"});
  return model;
}

}  // namespace air::checkpoint
