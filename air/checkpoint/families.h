#pragma once

#include <functional>

#include "air/checkpoint/description.h"

// What each `model_type` means. Defaults are those of transformers' configuration classes.
namespace air::checkpoint {

// In family_keys.cpp: the keys that several families read alike.

// 0 stands for what the other sizes imply.
struct DEFAULTS {
  int64_t vocabulary, hidden, intermediate, layers, heads, kv_heads, head_size, max_positions;
  double epsilon = 1e-6;
  double theta = 1e4;
};

double Inverse_root(double size);
// By transformers' name for it.
ACTIVATION Find_activation(const std::string& name);
// From the model's sizes.
void Set_layers(DESCRIPTION& model, int64_t count);
DESCRIPTION Sizes_like_llama(const CONFIG& config, const char* stem, const DEFAULTS& usual);
// With the activation and RoPE too.
DESCRIPTION Like_llama(const CONFIG& config, const char* stem, const DEFAULTS& usual, bool is_phi3 = false);
// Of a family whose layers all rotate alike.
CONFIG Rope_parameters(const CONFIG& config);
ROPE_DEFAULTS Rope_defaults(const DESCRIPTION& model, const CONFIG& config, double theta);
// Of a family with one RoPE for the layers that have a window, which are set, and one for the others.
CONFIG Rope_parameters_by_layer_type(const CONFIG& config);
void Set_ropes_by_layer_type(DESCRIPTION& model, const CONFIG& config, double full_theta, double sliding_theta);
void Set_attention_biases(DESCRIPTION& model, const CONFIG& config, bool absent = false);
void Add_head_norms(DESCRIPTION& model);
int64_t Window(const CONFIG& config, int64_t absent);
// For each layer, whether it is of the type `other` and not full_attention. `layer_types` says so if it is there, and
// otherwise `is_other` does.
std::vector<bool> Layers_of_type(const DESCRIPTION& model, const CONFIG& config, std::string_view other,
                                 const std::function<bool(int64_t)>& is_other);
void Set_windows(DESCRIPTION& model, const CONFIG& config, int64_t window, const std::function<bool(int64_t)>& slides);
void Find_cache_limits(DESCRIPTION& model, const CONFIG& config, std::initializer_list<const char*> keys);
// For families that mask every layer alike, whatever `layer_types` says.
void Slide_everywhere(DESCRIPTION& model, const CONFIG& config, int64_t window);
// In every layer, unless the count is 0.
void Set_experts(DESCRIPTION& model, int64_t count, int64_t routed);

// In families_with_experts.cpp.
DESCRIPTION Mixtral(const CONFIG& config);
DESCRIPTION Qwen3_moe(const CONFIG& config);
DESCRIPTION Gpt_oss(const CONFIG& config);
DESCRIPTION Deepseek_v3(const CONFIG& config);

// In families_of_gemma.cpp.
DESCRIPTION Gemma3(const CONFIG& config);
DESCRIPTION Gemma4(const CONFIG& config);

// In families_with_recurrence.cpp.
DESCRIPTION Lfm2(const CONFIG& config);
DESCRIPTION Qwen3_5(const CONFIG& config);

}  // namespace air::checkpoint
