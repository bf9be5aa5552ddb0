#pragma once

#include <tuple>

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
  bool may_rotate_part = false;
  const char* type = "default";
  double yarn_factor = 0;  // 0 is the growth of the context.
  bool truncates_yarn = true;
};

ROPE Read_rope(const CONFIG& parameters, const ROPE_DEFAULTS& defaults);

// `table` holds the frequencies as f32, followed by any long ones.
SCALAR Frequency(BODY_BUILDER& body, const ROPE& rope, NODE_PTR table, EXPR pair, SCALAR sequence_length);

using ACTIVATION = SCALAR (*)(SCALAR);

inline SCALAR Sigmoid(SCALAR x) { return 1 / (1 + Exp(-x)); }
inline SCALAR Silu(SCALAR x) { return x / (1 + Exp(-x)); }

// A submodule's attribute name and its class. A `*` in the class stands for the family's stem, such as "Llama". The
// model lacks a part whose name is empty.
struct PART {
  explicit operator bool() const { return !name.empty(); }

  std::string name = {};
  std::string type = {};
  bool has_bias = false;
};

// The block through which a token sees the earlier ones.
enum class MIXER : uint8_t { ATTENTION, LATENT_ATTENTION, CONVOLUTION, GATED_DELTA };

struct LAYER {
  // Whether the two take the same time and memory.
  bool Is_like(const LAYER& other) const {
    const auto structure = [](const LAYER& layer) {
      return std::tie(layer.window, layer.has_experts, layer.mixer, layer.kv_heads, layer.head_size, layer.shares_cache,
                      layer.takes_keys_as_values, layer.mlp_factor);
    };
    return structure(*this) == structure(other);
  }

  int64_t window = 0;  // How many keys a query sees, counting its own. 0 is all.
  size_t rope = 0;
  double score_scale = 1;
  bool has_experts = false;
  MIXER mixer = MIXER::ATTENTION;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  bool has_rope = true;
  bool shares_cache = false;  // It reads the keys and values of the last layer with its window that has its own.
  bool takes_keys_as_values = false;
  int64_t mlp_factor = 1;  // Of the model's `intermediate`.
};

// DeepSeek's attention, whose keys and values are both linear in one short vector for each token.
struct LATENT_SIZES {
  int64_t query_rank = 0;  // 0 if the queries come from one product.
  int64_t rank = 0;
  int64_t unrotated = 0;  // The elements of a query or a key beside the `head_size` that RoPE turns.
  int64_t value_size = 0;
  bool interleaves_pairs = false;
};

// No checkpoint has this key. A GGUF file's value heads go round the key heads, and do not lie together for each.
constexpr const char* CYCLING_HEADS_KEY = "airc_value_heads_cycle";

struct DELTA_SIZES {
  EXPR Key_head(EXPR value_head) const {
    return cycles ? value_head % key_heads : value_head / (value_heads / key_heads);
  }

  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  bool cycles = false;
};

enum class ROUTER : uint8_t {
  SOFTMAX,
  SCALED_SOFTMAX,   // Gemma's: with a norm and learnt scales before it, and a learnt scale for each expert after it.
  GROUPED_SIGMOID,  // DeepSeek's: it picks by score plus a learnt bias, and only within the best groups.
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
  PART expert_block = {"mlp", "*SparseMoeBlock"};  // Without one, the router and the experts are the layer's own.
  PART router = {"gate", "*TopKRouter"};
  PART expert_stack = {"experts", "*Experts"};
  ROUTER routing = ROUTER::SOFTMAX;
  int64_t expert_groups = 1;
  int64_t routed_groups = 1;
  double route_scale = 1;
  int64_t shared_expert_width = 0;
  bool has_experts_beside_mlp = false;
  // If it is set, the experts are gpt-oss's: transposed, with biases, and with gates and ups in alternate columns.
  double swiglu_limit = 0;
  double swiglu_alpha = 0;

  bool norms_span_heads = false;  // Those of the queries and keys.
  bool norms_values = false;
  bool gates_attention = false;  // Each head's query is followed by as many gates for its result.
  bool has_sinks = false;
  double residual_scale = 1;  // Of what each block adds.
  double logit_scale = 1;
  bool scales_layers = false;  // Each one's output, by its `layer_scalar`.
  // Each layer also takes this many features from a second embedding, which has this many rows.
  int64_t layer_input_size = 0;
  int64_t layer_input_vocabulary = 0;

  LATENT_SIZES latent;
  DELTA_SIZES delta;
  int64_t taps = 0;  // Of the causal convolutions.
  bool has_convolution_biases = false;
  int64_t max_chunk = INT64_MAX;  // The most tokens that the blocks should take in one run of the prefill.
};

DESCRIPTION Describe(const CONFIG& config);

}  // namespace air::checkpoint
