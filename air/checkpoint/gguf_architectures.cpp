// What each `general.architecture` is in transformers' terms. Where a file is silent, llama.cpp's choice holds.
#include <algorithm>
#include <cmath>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/checkpoint/description.h"
#include "air/checkpoint/gguf_conversion.h"
#include "air/checkpoint/source.h"

namespace air::checkpoint::gguf {
namespace {

using NAMES = GGUF_CONVERSION::NAMES;

// Layers at the end that only draft further tokens are left out.
int64_t Layers(GGUF_CONVERSION& file) { return file.Size("block_count") - file.Size("nextn_predict_layers", 0, 0); }

int64_t Layer_of(const std::string& tensor) {
  return tensor.starts_with("blk.") ? std::strtol(tensor.c_str() + tensor.find('.') + 1, nullptr, 10) : -1;
}

void Read_sizes(GGUF_CONVERSION& file, const char* model_type) {
  std::erase_if(file.tensors, [&, layers = Layers(file)](const auto& entry) {
    return Layer_of(entry.first) >= layers && Layer_of(entry.first) < file.Size("block_count");
  });
  file.config = {{"model_type", model_type},
                 {"num_hidden_layers", Layers(file)},
                 {"hidden_size", file.Size("embedding_length")},
                 {"num_attention_heads", file.Size("attention.head_count")},
                 {"max_position_embeddings", file.Size("context_length")},
                 {"tie_word_embeddings", !file.tensors.contains("output.weight")}};
  const auto table = file.tensors.find("token_embd.weight");
  if (table == file.tensors.end()) Fail("the tensor 'token_embd.weight' is missing");
  file.config["vocab_size"] = table->second.shape[0];
  for (const char* key : {"vocab_size", "rope.scaling.finetuned"}) file.Value(key);
  if (file.Value("attention.causal") == false) Fail("its attention is not causal, so it is not a decoder");
}

// `rotated` is how many elements of a head turn.
PARSED_JSON Rope_parameters(GGUF_CONVERSION& file, int64_t head_size, int64_t rotated) {
  PARSED_JSON rope = {{"rope_theta", file.Real("rope.freq_base", 1e4)}};
  file.Copy({{"rope.scale_linear", "factor"},
             {"rope.scaling.factor", "factor"},
             {"rope.scaling.original_context_length", "original_max_position_embeddings"},
             {"rope.scaling.attn_factor", "attention_factor"},
             {"rope.scaling.yarn_attn_factor", "attention_factor"},
             {"rope.scaling.yarn_beta_fast", "beta_fast"},
             {"rope.scaling.yarn_beta_slow", "beta_slow"},
             {"rope.scaling.yarn_truncate", "truncate"}},
            rope);
  const PARSED_JSON& type = file.Value("rope.scaling.type");
  rope["rope_type"] = type == "none" || !rope.contains("factor") ? "default" : type.is_null() ? "linear" : type;
  // The half keeps the product from rounding down.
  if (rotated != head_size)
    rope["partial_rotary_factor"] = (static_cast<double>(rotated) + 0.5) / static_cast<double>(head_size);
  // Llama 3's scaling has become a divisor for each frequency, which is longrope with one list.
  if (const std::vector<double> divisors = file.Take_values("rope_freqs.weight"); !divisors.empty()) {
    if (rope["rope_type"] != "default") Fail("it has both rope_freqs and a rope.scaling.type");
    rope.update(
        {{"rope_type", "longrope"}, {"short_factor", divisors}, {"long_factor", divisors}, {"attention_factor", 1}});
  }
  if (const std::vector<double> divisors = file.Take_values("rope_factors_long.weight"); !divisors.empty()) {
    rope.update({{"rope_type", "longrope"},
                 {"short_factor", file.Take_values("rope_factors_short.weight")},
                 {"long_factor", divisors}});
  }
  return rope;
}

// Gives the size of a head.
int64_t Read_attention(GGUF_CONVERSION& file) {
  const int64_t heads = file.Size("attention.head_count");
  const int64_t size = file.Size("attention.key_length", std::max<int64_t>(file.Size("embedding_length") / heads, 1));
  if (file.Size("attention.value_length", size) != size) Fail("its keys and values differ in length");
  file.config["head_dim"] = size;
  file.config["num_key_value_heads"] = heads;
  file.config["attention_bias"] = file.Has_in_layers("attn_output.bias");
  file.config["rope_parameters"] = Rope_parameters(file, size, file.Size("rope.dimension_count", size));
  file.config["rms_norm_eps"] = file.Real("attention.layer_norm_rms_epsilon");
  file.Copy({{"attention.head_count_kv", "num_key_value_heads"}, {"feed_forward_length", "intermediate_size"}});
  return size;
}

void Rename_like_llama(GGUF_CONVERSION& file, NAMES in_layers = {}, NAMES others = {}) {
  in_layers.insert(in_layers.end(), {{"attn_norm", "input_layernorm"},
                                     {"attn_q", "self_attn.q_proj"},
                                     {"attn_k", "self_attn.k_proj"},
                                     {"attn_v", "self_attn.v_proj"},
                                     {"attn_q_norm", "self_attn.q_norm"},
                                     {"attn_k_norm", "self_attn.k_norm"},
                                     {"attn_output", "self_attn.o_proj"},
                                     {"post_attention_norm", "post_attention_layernorm"},
                                     {"ffn_norm", "post_attention_layernorm"},
                                     {"ffn_gate", "mlp.gate_proj"},
                                     {"ffn_up", "mlp.up_proj"},
                                     {"ffn_down", "mlp.down_proj"},
                                     {"post_ffw_norm", "post_feedforward_layernorm"},
                                     {"ffn_gate_inp", "mlp.gate"},
                                     {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"},
                                     {"ffn_gate_exps", "mlp.experts.*.gate_proj"},
                                     {"ffn_up_exps", "mlp.experts.*.up_proj"}});
  in_layers.emplace_back(file.Has_in_layers("ffn_gate_up_exps.weight")
                             ? std::pair{"ffn_down_exps.weight", "mlp.experts.down_proj"}
                             : std::pair{"ffn_down_exps", "mlp.experts.*.down_proj"});
  others.insert(others.end(),
                {{"token_embd", "model.embed_tokens"}, {"output_norm", "model.norm"}, {"output", "lm_head"}});
  file.Rename("model.layers", in_layers, others);
}

// The converter has put the two elements that turn together side by side.
void Like_llama(GGUF_CONVERSION& file, const char* model_type) {
  Read_sizes(file, model_type);
  const int64_t size = Read_attention(file);
  file.config["mlp_bias"] = file.Has_in_layers("ffn_down.bias");
  for (const char* name : {".attn_q.weight", ".attn_q.bias", ".attn_k.weight", ".attn_k.bias"}) {
    file.Change(name, [&](const std::string&, STORED_TENSOR& tensor) {
      if (size % 2 != 0 || tensor.shape[0] % size != 0) Fail("its {} rows are not heads of {}", tensor.shape[0], size);
      Reorder_rows(tensor,
                   [&](int64_t row) { return row / size * size + row % (size / 2) * 2 + row % size / (size / 2); });
    });
  }
  Rename_like_llama(file);
}

void Read_experts(GGUF_CONVERSION& file) {
  file.Copy({{"expert_count", "num_local_experts"},
             {"expert_used_count", "num_experts_per_tok"},
             {"expert_feed_forward_length", "moe_intermediate_size"}});
}

void Read_windows(GGUF_CONVERSION& file, int64_t period) {
  const int64_t window = file.Size("attention.sliding_window", 0, 0);
  file.config["layer_types"] = file.Layer_types("attention.sliding_window_pattern", period,
                                                window == 0 ? "full_attention" : "sliding_attention", "full_attention");
  file.config["sliding_window"] = window == 0 ? PARSED_JSON() : PARSED_JSON(window);
}

// Only the layers of full attention have the file's scaling.
void Read_two_ropes(GGUF_CONVERSION& file, double sliding_theta) {
  const PARSED_JSON full = file.config["rope_parameters"];
  file.config["rope_parameters"] = {
      {"full_attention", full},
      {"sliding_attention",
       {{"rope_type", "default"}, {"rope_theta", file.Real("rope.freq_base_swa", sliding_theta)}}}};
}

double Minus_one(double value) { return value - 1; }

void Llama(GGUF_CONVERSION& file) {
  Like_llama(file, file.Size("expert_count", 0, 0) == 0 ? "llama" : "mixtral");
  Read_experts(file);
}

void Qwen2(GGUF_CONVERSION& file) {
  Read_sizes(file, file.Architecture().c_str());
  Read_attention(file);
  Rename_like_llama(file);
}

void Qwen3_moe(GGUF_CONVERSION& file) {
  Read_sizes(file, "qwen3_moe");
  Read_attention(file);
  Read_experts(file);
  file.config["norm_topk_prob"] = true;
  file.Change(".ffn_down.weight", [&](const std::string& name, STORED_TENSOR&) {
    file.config["mlp_only_layers"].push_back(Layer_of(name));
  });
  Rename_like_llama(file);
}

void Phi3(GGUF_CONVERSION& file) {
  Read_sizes(file, "phi3");
  Read_attention(file);
  file.Copy({{"rope.scaling.original_context_length", "original_max_position_embeddings"}});
  if (const int64_t window = file.Size("attention.sliding_window", 0, 0)) file.config["sliding_window"] = window;
  Rename_like_llama(file, {{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}});
}

void Gemma3(GGUF_CONVERSION& file) {
  // The file lacks the scores' scale. Only the largest model, with this many layers, has one of its own.
  constexpr int64_t LARGEST = 62;
  Read_sizes(file, "gemma3_text");
  const int64_t size = Read_attention(file);
  file.config["query_pre_attn_scalar"] =
      file.Size("block_count") == LARGEST ? file.Size("embedding_length") / file.Size("attention.head_count") : size;
  if (const double cap = file.Real("final_logit_softcapping", 0); cap != 0)
    file.config["final_logit_softcapping"] = cap;
  Read_windows(file, 6);
  Read_two_ropes(file, 1e4);
  file.Change_values("norm.weight", Minus_one);
  Rename_like_llama(file, {{"ffn_norm", "pre_feedforward_layernorm"}});
}

void Gpt2(GGUF_CONVERSION& file) {
  Read_sizes(file, "gpt2");
  file.Copy({{"feed_forward_length", "n_inner"}, {"attention.layer_norm_epsilon", "layer_norm_epsilon"}});
  for (const char* name : {".attn_qkv.weight", ".attn_output.weight", ".ffn_up.weight", ".ffn_down.weight"}) {
    file.Change(name, [](const std::string&, STORED_TENSOR& tensor) {
      std::ranges::reverse(tensor.shape);
      tensor.is_transposed = tensor.shape.size() == 2;
    });
  }
  file.Rename("transformer.h",
              {{"attn_norm", "ln_1"},
               {"attn_qkv", "attn.c_attn"},
               {"attn_output", "attn.c_proj"},
               {"ffn_norm", "ln_2"},
               {"ffn_up", "mlp.c_fc"},
               {"ffn_down", "mlp.c_proj"}},
              {{"token_embd", "transformer.wte"},
               {"position_embd", "transformer.wpe"},
               {"output_norm", "transformer.ln_f"},
               {"output", "lm_head"}});
}

void Smollm3(GGUF_CONVERSION& file) {
  Like_llama(file, "smollm3");
  for (const std::string& type : file.Layer_types("attention.rope_pattern", 4, "rope", "none"))
    file.config["no_rope_layers"].push_back(type == "rope" ? 1 : 0);
}

void Granite(GGUF_CONVERSION& file) {
  Like_llama(file, "granite");
  file.config["attention_multiplier"] =
      file.Real("attention.scale", 1 / std::sqrt(file.config["head_dim"].get<double>()));
  file.Copy({{"embedding_scale", "embedding_multiplier"},
             {"residual_scale", "residual_multiplier"},
             {"logit_scale", "logits_scaling"}});
}

// OLMo 2 is OLMo 3 without windows.
void Olmo(GGUF_CONVERSION& file) {
  Read_sizes(file, "olmo3");
  Read_attention(file);
  Read_windows(file, 4);
  Read_two_ropes(file, file.Real("rope.freq_base", 1e4));
  Rename_like_llama(file);
}

// The converter drops the axis of size 1 from a depthwise filter.
void Restore_filters(GGUF_CONVERSION& file, const std::string& name) {
  file.Change(name, [](const std::string&, STORED_TENSOR& filter) {
    filter.shape.insert(filter.shape.begin() + 1, 3 - std::min<size_t>(filter.shape.size(), 3), 1);
  });
}

// A layer without heads for keys is a convolution.
void Lfm2(GGUF_CONVERSION& file) {
  Read_sizes(file, "lfm2");
  Read_attention(file);
  const PARSED_JSON& heads = file.Value("attention.head_count_kv");
  if (!heads.is_array() || heads.empty()) Fail("lfm2.attention.head_count_kv is not a list");
  file.config.update({{"layer_types", file.Layer_types("attention.head_count_kv", 1, "full_attention", "conv")},
                      {"num_key_value_heads", std::max(*std::max_element(heads.begin(), heads.end()), PARSED_JSON(1))},
                      {"norm_eps", file.config["rms_norm_eps"]},
                      {"block_auto_adjust_ff_dim", false},
                      {"conv_L_cache", file.Size("shortconv.l_cache")},
                      {"conv_bias", file.Has_in_layers("shortconv.conv.bias")}});
  Restore_filters(file, ".shortconv.conv.weight");
  Rename_like_llama(file,
                    {{"attn_norm", "operator_norm"},
                     {"attn_q_norm", "self_attn.q_layernorm"},
                     {"attn_k_norm", "self_attn.k_layernorm"},
                     {"attn_output", "self_attn.out_proj"},
                     {"shortconv.conv", "conv.conv"},
                     {"shortconv.in_proj", "conv.in_proj"},
                     {"shortconv.out_proj", "conv.out_proj"},
                     {"ffn_norm", "ffn_norm"},
                     {"ffn_gate", "feed_forward.w1"},
                     {"ffn_up", "feed_forward.w3"},
                     {"ffn_down", "feed_forward.w2"}},
                    {{"token_embd_norm", "model.embedding_norm"}});
}

// The value heads stay in the file's order, since the blocks of the output's matrix could not follow another.
void Qwen35(GGUF_CONVERSION& file) {
  Read_sizes(file, "qwen3_5_text");
  Read_attention(file);
  file.Value("rope.dimension_sections");  // For text, all sections have one position.
  const int64_t heads = file.Size("ssm.time_step_rank");
  const int64_t width = file.Size("ssm.inner_size");
  auto types = file.Layer_types("attention.recurrent_layers", file.Size("full_attention_interval", 4),
                                "linear_attention", "full_attention");
  types.resize(std::min(types.size(), static_cast<size_t>(Layers(file))));
  file.config.update({{"partial_rotary_factor", 1},
                      {"layer_types", types},
                      {"linear_conv_kernel_dim", file.Size("ssm.conv_kernel")},
                      {"linear_key_head_dim", file.Size("ssm.state_size")},
                      {"linear_num_key_heads", file.Size("ssm.group_count")},
                      {"linear_num_value_heads", heads},
                      {"linear_value_head_dim", width / heads},
                      {CYCLING_HEADS_KEY, true}});
  for (const char* name :
       {"attn_norm.weight", "attention_norm.weight", "q_norm.weight", "k_norm.weight", "output_norm.weight"})
    file.Change_values(name, Minus_one);
  file.Change_values(".ssm_a", [](double rate) { return std::log(-rate); });
  Restore_filters(file, ".ssm_conv1d.weight");
  file.Split("attn_qkv_gate", "attn_qkv", "attn_gate", width);
  file.Split("ssm_beta_alpha", "ssm_beta", "ssm_alpha", heads);
  Rename_like_llama(file, {{"attn_qkv", "linear_attn.in_proj_qkv"},
                           {"attn_gate", "linear_attn.in_proj_z"},
                           {"ssm_alpha", "linear_attn.in_proj_a"},
                           {"ssm_beta", "linear_attn.in_proj_b"},
                           {"ssm_a", "linear_attn.A_log"},
                           {"ssm_dt.bias", "linear_attn.dt_bias"},
                           {"ssm_conv1d", "linear_attn.conv1d"},
                           {"ssm_norm", "linear_attn.norm"},
                           {"ssm_out", "linear_attn.out_proj"}});
}

void Gpt_oss(GGUF_CONVERSION& file) {
  Read_sizes(file, "gpt_oss");
  Read_attention(file);
  Read_experts(file);
  Read_windows(file, 2);
  // Older files do not say that this family never truncates.
  file.config["rope_parameters"].emplace("truncate", false);
  Rename_like_llama(file, {{"attn_sinks.weight", "self_attn.sinks"},
                           {"ffn_gate_inp", "mlp.router"},
                           {"ffn_gate_exps.bias", "mlp.experts.gate_proj_bias"},
                           {"ffn_up_exps.bias", "mlp.experts.up_proj_bias"},
                           {"ffn_down_exps.bias", "mlp.experts.down_proj_bias"}});
}

void Deepseek(GGUF_CONVERSION& file) {
  constexpr int SIGMOID = 2;
  Read_sizes(file, "deepseek_v3");
  const int64_t rotated = file.Size("rope.dimension_count");
  file.Value("attention.head_count_kv");  // The cache has one head, and the checkpoint as many as for queries.
  PARSED_JSON rope = Rope_parameters(file, rotated, rotated);
  rope["mscale"] = rope["mscale_all_dim"] = 10 * file.Real("rope.scaling.yarn_log_multiplier", 0);
  file.config.update(
      {{"rope_parameters", rope},
       {"num_key_value_heads", nullptr},
       {"q_lora_rank", file.Value("attention.q_lora_rank")},
       {"qk_rope_head_dim", rotated},
       {"qk_nope_head_dim", file.Size("attention.key_length_mla", file.Size("attention.key_length")) - rotated},
       {"v_head_dim", file.Size("attention.value_length_mla", file.Size("attention.value_length"))},
       {"attention_bias", file.Has_in_layers("attn_output.bias")},
       {"first_k_dense_replace", file.Size("leading_dense_block_count", 0, 0)},
       {"n_shared_experts", file.Size("expert_shared_count", 0, 0)},
       {"scoring_func", file.Size("expert_gating_func", SIGMOID) == SIGMOID ? "sigmoid" : "softmax"},
       {"norm_topk_prob", file.Value("expert_weights_norm") == true},
       {"routed_scaling_factor", file.Real("expert_weights_scale", 1)},
       {"n_group", file.Size("expert_group_count", 1)},
       {"topk_group", file.Size("expert_group_used_count", 1)}});
  file.Copy({{"attention.kv_lora_rank", "kv_lora_rank"},
             {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
             {"feed_forward_length", "intermediate_size"}});
  Read_experts(file);
  Rename_like_llama(file, {{"attn_q_a", "self_attn.q_a_proj"},
                           {"attn_q_a_norm", "self_attn.q_a_layernorm"},
                           {"attn_q_b", "self_attn.q_b_proj"},
                           {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
                           {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
                           {"attn_kv_b", "self_attn.kv_b_proj"},
                           {"attn_k_b.weight", "self_attn.kv_b_proj.keys"},
                           {"attn_v_b.weight", "self_attn.kv_b_proj.values"},
                           {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
                           {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
                           {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
                           {"ffn_down_shexp", "mlp.shared_experts.down_proj"}});
}

// The plain keys are those of the layers without a window.
void Gemma4(GGUF_CONVERSION& file) {
  Read_sizes(file, "gemma4_text");
  Read_attention(file);
  Read_windows(file, 6);
  Read_two_ropes(file, 1e4);
  PARSED_JSON& config = file.config;
  const auto of_layer = [](const PARSED_JSON& value, size_t layer) {
    return value.is_array() && layer < value.size() ? value[layer] : value;
  };
  const int64_t size = file.Size("attention.key_length_swa");
  if (file.Size("attention.value_length_swa", size) != size || file.Size("rope.dimension_count_swa", size) != size)
    Fail("its windows' keys, values and RoPE differ in length");
  const PARSED_JSON heads = config["num_key_value_heads"];
  const PARSED_JSON widths = config["intermediate_size"];
  config.update({{"num_key_value_heads", of_layer(heads, 0)},
                 {"intermediate_size", of_layer(widths, 0)},
                 {"use_double_wide_mlp", widths.is_array() && !widths.empty() && widths.back() != widths.front()},
                 {"num_kv_shared_layers", file.Size("attention.shared_kv_layers", 0, 0)},
                 {"hidden_size_per_layer_input", file.Size("embedding_length_per_layer_input", 0, 0)},
                 {"enable_moe_block", file.Size("expert_count", 0, 0) != 0}});
  for (size_t i = 0; i < config["layer_types"].size(); ++i) {
    config["per_layer_config"][std::to_string(i)] = {
        {"head_dim", config["layer_types"][i] == "full_attention" ? config["head_dim"] : PARSED_JSON(size)},
        {"num_key_value_heads", of_layer(heads, i)}};
    const auto has = [&](const char* name) { return file.tensors.contains(fmt::format("blk.{}.{}.weight", i, name)); };
    if (has("attn_k") && !has("attn_v")) config["attention_k_eq_v"] = true;
  }
  file.Change("per_layer_token_embd.weight",
              [&](const std::string&, STORED_TENSOR& table) { config["vocab_size_per_layer_input"] = table.shape[0]; });
  file.Copy({{"final_logit_softcapping", "final_logit_softcapping"},
             {"expert_count", "num_experts"},
             {"expert_used_count", "top_k_experts"},
             {"expert_feed_forward_length", "moe_intermediate_size"}});
  Rename_like_llama(file,
                    {{"ffn_norm", "pre_feedforward_layernorm"},
                     {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
                     {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
                     {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
                     {"ffn_gate_inp.scale", "router.scale"},
                     {"ffn_gate_inp", "router.proj"},
                     {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
                     {"ffn_down_exps.weight", "experts.down_proj"},
                     {"ffn_down_exps.scale", "router.per_expert_scale"},
                     {"layer_output_scale.weight", "layer_scalar"},
                     {"inp_gate", "per_layer_input_gate"},
                     {"proj", "per_layer_projection"},
                     {"post_norm", "post_per_layer_input_norm"}},
                    {{"per_layer_token_embd", "model.embed_tokens_per_layer"},
                     {"per_layer_model_proj", "model.per_layer_model_projection"},
                     {"per_layer_proj_norm", "model.per_layer_projection_norm"}});
}

using ARCHITECTURE = std::pair<std::string_view, void (*)(GGUF_CONVERSION&)>;
constexpr auto ARCHITECTURES = std::to_array<ARCHITECTURE>({
    {"deepseek2", Deepseek},
    {"gemma3", Gemma3},
    {"gemma4", Gemma4},
    {"gpt-oss", Gpt_oss},
    {"gpt2", Gpt2},
    {"granite", Granite},
    {"lfm2", Lfm2},
    {"llama", Llama},
    {"olmo2", Olmo},
    {"phi3", Phi3},
    {"qwen2", Qwen2},
    {"qwen3", Qwen2},
    {"qwen35", Qwen35},
    {"qwen3moe", Qwen3_moe},
    {"smollm3", Smollm3},
});

// A file lacks generation_config.json's list, so the control tokens that end a turn count too.
PARSED_JSON Generation_settings(const PARSED_JSON& metadata) {
  constexpr int CONTROL = 3;
  constexpr auto TURN_ENDS = std::to_array<std::string_view>(
      {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<end_of_turn>", "<turn|>", "<|return|>", "<|call|>", "<|end|>"});
  PARSED_JSON settings = {{"eos_token_id", PARSED_JSON::array()}};
  for (const char* role : {"eos", "eot", "eom"}) {
    const auto found = metadata.find(fmt::format("tokenizer.ggml.{}_token_id", role));
    if (found != metadata.end()) settings["eos_token_id"].push_back(*found);
  }
  const auto tokens = metadata.find("tokenizer.ggml.tokens");
  const auto types = metadata.find("tokenizer.ggml.token_type");
  const bool has_types = tokens != metadata.end() && types != metadata.end() && tokens->is_array() && types->is_array();
  // Beside <|return|>, an <|end|> only closes one of a turn's messages.
  const bool has_messages = has_types && std::count(tokens->begin(), tokens->end(), PARSED_JSON("<|return|>")) != 0;
  for (size_t i = 0; has_types && i < std::min(tokens->size(), types->size()); ++i) {
    const auto* text = (*tokens)[i].get_ptr<const std::string*>();
    if ((*types)[i] == CONTROL && text != nullptr &&
        std::count(TURN_ENDS.begin(), TURN_ENDS.end() - (has_messages ? 1 : 0), *text) != 0)
      settings["eos_token_id"].push_back(i);
  }
  for (const auto& [key, own] : NAMES{{"penalty_repeat", "repetition_penalty"}, {"min_p", "min_p"}}) {
    if (metadata.contains("general.sampling." + key)) settings[own] = metadata["general.sampling." + key];
  }
  return settings;
}

}  // namespace
}  // namespace air::checkpoint::gguf

namespace air::checkpoint {

SOURCE Gguf_source(const std::string& path) {
  using gguf::ARCHITECTURES;
  GGUF_FILE read = Read_gguf(path);
  const PARSED_JSON generation = gguf::Generation_settings(read.metadata);
  GGUF_CONVERSION file(std::move(read));
  const auto* found = std::ranges::find(ARCHITECTURES, file.Architecture(), &gguf::ARCHITECTURE::first);
  if (found == ARCHITECTURES.end()) {
    Fail("the architecture {} is unknown; airc knows {}", Quote(file.Architecture()),
         Join(ARCHITECTURES, ", ", [](const gguf::ARCHITECTURE& own) { return std::string(own.first); }));
  }
  found->second(file);
  file.Check_keys();
  file.config.update(generation);
  return {CONFIG::Of(std::move(file.config)), "its metadata", [tensors = std::move(file.tensors)] { return tensors; }};
}

}  // namespace air::checkpoint
