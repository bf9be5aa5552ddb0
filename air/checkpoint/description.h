#pragma once

#include "air/checkpoint/config.h"
#include "air/tensor/body_builder.h"

namespace air::checkpoint {

// Rotary position embedding. Pair i of a head, its elements i and i + pairs, turns by the position times a frequency.
struct ROPE {
  int64_t Pairs() const { return std::ssize(frequencies); }

  std::vector<double> frequencies;
  double gain = 1;  // Of the cosines and sines.
  // Once a sequence is longer than `threshold`, longrope takes these, and dynamic raises its base by this factor.
  int64_t threshold = 0;
  std::vector<double> long_frequencies = {};
  double dynamic_factor = 0;
};

// What the model's configuration supplies where `parameters` is silent.
struct ROPE_DEFAULTS {
  double theta;
  int64_t head_size;
  int64_t max_positions;
  int64_t original_positions = 0;  // This one wins over `parameters`, if it is set.
  double rotated_part = 1;
  bool is_phi3 = false;  // It rotates part of a head, and has older names for longrope.
};

ROPE Read_rope(const CONFIG& parameters, const ROPE_DEFAULTS& defaults);

// `table` holds the frequencies as f32, followed by any long ones.
SCALAR Frequency(BODY_BUILDER& body, const ROPE& rope, NODE_PTR table, EXPR pair, SCALAR sequence_length);

using ACTIVATION = SCALAR (*)(SCALAR);

// A submodule's attribute name and its class. A `*` in the class stands for the family's stem, such as "Llama". The
// model lacks a part whose name is empty.
struct PART {
  explicit operator bool() const { return !name.empty(); }

  std::string name = {};
  std::string type = {};
  bool has_bias = false;
};

struct LAYER {
  // Whether the two take the same time and memory.
  bool Is_like(const LAYER& other) const { return window == other.window && has_experts == other.has_experts; }

  int64_t window = 0;  // How many keys a query sees, counting its own. 0 is all.
  size_t rope = 0;
  double score_scale = 1;
  bool has_experts = false;
};

// A decoder, as the shared blocks need it. The defaults are Llama's.
struct DESCRIPTION {
  std::string stem;
  PART root = {"", "*ForCausalLM"};
  PART base = {"model", "*Model"};
  PART tokens = {"embed_tokens", "Embedding"};
  PART positions = {};
  PART layer = {"layers", "*DecoderLayer"};
  PART final_norm = {"norm", "*RMSNorm"};

  PART norm_before_attention = {"input_layernorm", "*RMSNorm"};
  PART attention = {"self_attn", "*Attention"};
  PART query = {"q_proj", "Linear"};
  PART key = {"k_proj", "Linear"};
  PART value = {"v_proj", "Linear"};
  PART query_key_value = {};  // One product in place of the three.
  PART query_norm = {};
  PART key_norm = {};
  PART output = {"o_proj", "Linear"};
  PART norm_after_attention = {};

  PART norm_before_mlp = {"post_attention_layernorm", "*RMSNorm"};
  PART mlp = {"mlp", "*MLP"};
  PART gate = {"gate_proj", "Linear"};
  PART up = {"up_proj", "Linear"};
  PART gate_up = {};  // One product in place of the two.
  PART activation_part = {"act_fn", "Activation"};
  PART down = {"down_proj", "Linear"};
  PART norm_after_mlp = {};

  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t max_positions = 0;
  std::vector<LAYER> layers;
  std::vector<ROPE> ropes;
  ACTIVATION activation = nullptr;
  double epsilon = 0;
  double norm_offset = 0;  // Added to each norm's weights.
  double embedding_scale = 1;
  double logit_cap = 0;
  bool is_tied = false;
  // Keys that the family's attention does not read, but that make transformers' cache keep only that many tokens.
  std::vector<const char*> cache_limits;

  int64_t experts = 0;
  int64_t routed_experts = 0;
  int64_t expert_width = 0;
  bool renormalises_routes = true;
};

DESCRIPTION Describe(const CONFIG& config);

}  // namespace air::checkpoint
