#pragma once

#include "air/checkpoint/import.h"
#include "air/checkpoint/token_rows.h"
#include "air/format/format.h"

namespace air::checkpoint {

// The blocks that every family is made of, for one phase.
class BLOCKS {
 public:
  // `options.max_context` is settled.
  BLOCKS(MODULE_BUILDER& build, const DESCRIPTION& model, const IMPORT_OPTIONS& options, const DECODER_INFO& info,
         TOKEN_ROWS rows)
      : _build(build), _model(model), _options(options), _info(info), _rows(std::move(rows)) {}

  VALUE Logits(const std::string& name);

 private:
  EXPR Int(int64_t value) const { return _build.Glob().Int(value); }
  // The rows, and then these.
  EXPRS Row_shape(const std::vector<int64_t>& sizes) const;
  EXPR Sequence(BODY_BUILDER& body, EXPR row) const;
  EXPR Position(BODY_BUILDER& body, EXPR row) const;
  std::vector<VALUE> With_places(std::vector<VALUE> inputs) const;
  // The parent itself, if the model lacks the part.
  MODULE Child_or_parent(const MODULE& parent, const PART& part) const;
  // An operation of one node.
  VALUE Compute(const MODULE& module, const std::string& name, const std::vector<VALUE>& inputs, const EXPRS& shape,
                const TENSOR_BUILDER::ELEMENT& element);
  // Splits the columns of `flat` into axes of these sizes.
  VALUE Heads(const MODULE& module, const std::string& name, const VALUE& flat, const std::vector<int64_t>& sizes);
  // The next part of the cache. Both phases must ask for the same ones in the same order.
  NODE_PTR State(const std::string& name, DTYPE dtype, const std::vector<int64_t>& shape);
  ENCODING Table_encoding() const { return Finer_encoding(_options.weights); }

  // Stays as it is stored where others are put into blocks.
  VALUE Float_matrix(const std::string& name, int64_t columns);

  VALUE Embed(const MODULE& base, const VALUE& table);
  VALUE Look_up(const MODULE& module, const std::string& name, const VALUE& table, int64_t first, int64_t count,
                double scale);
  VALUE Layer(const MODULE& module, size_t number, VALUE x);
  VALUE Mixer(const MODULE& layer, size_t number, const VALUE& x);
  VALUE Feed_forward(const MODULE& layer, size_t number, const VALUE& x);
  VALUE Layer_input(const MODULE& layer, size_t number, const VALUE& x);
  // Map without broadcasting, which would take a batch of at most one token for a size of 1.
  NODE_PTR Each(const std::vector<VALUE>& inputs, const std::function<SCALAR(const SCALARS&)>& function);
  VALUE Add(const MODULE& module, const std::string& name, const VALUE& a, const VALUE& b, double b_scale = 1);
  // Over the last axis. With `picks`, of those rows only.
  VALUE Norm(const MODULE& parent, const PART& part, const VALUE& x, const std::optional<VALUE>& picks = {}) {
    return Norm_with({_model.epsilon, _model.norm_offset}, parent, part, x, picks);
  }
  struct NORM_OPTIONS {
    double epsilon;
    double offset = 0;  // Added to the weights.
    bool has_weights = true;
    std::string suffix = {};  // Of the operation's name, where a module runs more than once.
  };
  VALUE Norm_with(const NORM_OPTIONS& options, const MODULE& parent, const PART& part, const VALUE& x,
                  const std::optional<VALUE>& picks = {});
  // Each row of `x` is all that follows its first axis.
  NODE_PTR Product(NODE_PTR x, NODE_PTR matrix, std::string_view shard_role = {});
  VALUE Linear(const MODULE& parent, const PART& part, const VALUE& x, int64_t columns,
               std::string_view shard_role = {}) {
    return Linear_part(parent, part, "Linear", x, {0, columns, columns}, shard_role);
  }
  // Where a checkpoint stores several products as one, each is still a product of its own, which can be cut on its own.
  struct COLUMNS {
    int64_t first, count, total;
  };
  VALUE Linear_part(const MODULE& parent, const PART& part, const std::string& name, const VALUE& x, COLUMNS columns,
                    std::string_view shard_role = {});
  VALUE Activate(const MODULE& mlp, const VALUE& x);
  VALUE Multiply(const MODULE& module, const VALUE& a, const VALUE& b);
  VALUE Mlp(const MODULE& mlp, const VALUE& x, int64_t width);

  // In kv_cache.cpp.
  struct CACHE_NAMES {
    std::string operation, state;
    bool is_key = false;
  };
  struct CACHED {
    std::vector<VALUE> States() const { return scales.node ? std::vector{elements, scales} : std::vector{elements}; }

    VALUE elements = {};
    VALUE scales = {};  // Only of a quantised cache.
    bool is_key = false;
    size_t table = 0;
  };
  int64_t Capacity() const;
  EXPRS Cache_index(BODY_BUILDER& body, const CACHED& cached, EXPR row, const EXPRS& head, EXPR position,
                    std::optional<EXPR> element) const;
  CACHED Remember(const MODULE& module, const LAYER& layer, const CACHE_NAMES& names, const VALUE& x);
  SCALAR Recall(BODY_BUILDER& body, const CACHED& cached, EXPR row, const EXPRS& head, EXPR position, EXPR element,
                const EXPRS& guard = {}) const;
  EXPRS Key_range(BODY_BUILDER& body, EXPR row, EXPR start, EXPR end) const;

  // In attention.cpp.
  struct KV_CACHE {
    CACHED keys, values;
  };
  VALUE Attention(const MODULE& parent, size_t number, const VALUE& x);
  VALUE Project(const MODULE& module, const PART& part, const std::string& name, const VALUE& x, COLUMNS columns);
  VALUE Normed_heads(const MODULE& module, const PART& norm, const std::string& name, const VALUE& flat,
                     const std::vector<int64_t>& sizes);
  KV_CACHE Fill_cache(const MODULE& module, size_t number, const VALUE& x);
  VALUE Attend(const MODULE& module, const LAYER& layer, const VALUE& query, const KV_CACHE& cache);
  const VALUE& Rotation(size_t number);
  VALUE Rotate(const MODULE& module, const std::string& name, const VALUE& x, const LAYER& layer);

  // In latent_attention.cpp.
  VALUE Latent_attention(const MODULE& parent, const LAYER& layer, const VALUE& x);
  VALUE Rotate_tail(const MODULE& module, const std::string& name, const VALUE& x, const LAYER& layer);
  VALUE Join_elements(const MODULE& module, const std::string& name, const VALUE& a, const VALUE& b);
  VALUE Per_head_matrices(const MODULE& module, bool is_key);
  VALUE Per_head_product(const MODULE& module, bool is_key, const VALUE& x);

  // In convolution.cpp.
  VALUE Short_convolution(const MODULE& layer, const VALUE& x);
  // `x` has these of the module's channels. `suffix` tells such parts apart.
  VALUE Convolve(const MODULE& module, const std::string& suffix, const VALUE& x, COLUMNS channels,
                 ACTIVATION activation);

  // In gated_delta.cpp.
  struct DELTA_INPUTS {
    VALUE query, key;  // [rows, key heads, key size]
    VALUE value;       // [rows, value heads, value size]
    VALUE log_decay;   // [rows, value heads]
    VALUE rate;        // The same.
  };
  VALUE Gated_delta(const MODULE& layer, const VALUE& x);
  NODE_PTR Delta_state(const MODULE& module);
  VALUE Delta_step(const MODULE& module, const DELTA_INPUTS& in);
  VALUE Delta_chunk(const MODULE& module, const DELTA_INPUTS& in);

  // In experts.cpp.
  VALUE Experts(const MODULE& layer, const VALUE& x);
  std::string Stored_block(const MODULE& layer) const;
  VALUE Expert_matrices(const MODULE& layer, size_t which);
  VALUE Router_scores(const MODULE& router, const std::string& stored, const VALUE& x);
  VALUE Within_best_groups(const MODULE& router, const std::string& stored, const VALUE& scores);
  VALUE Route(const MODULE& router, const VALUE& probabilities);

  MODULE_BUILDER& _build;
  const DESCRIPTION& _model;
  const IMPORT_OPTIONS& _options;
  const DECODER_INFO& _info;
  TOKEN_ROWS _rows;
  std::map<size_t, VALUE> _rotations;
  std::map<int64_t, KV_CACHE> _latest_caches;  // By their layers' windows.
  VALUE _embedded;
  int64_t _cache_bytes = 0;
};

}  // namespace air::checkpoint
