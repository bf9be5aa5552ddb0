#pragma once

#include "air/checkpoint/import.h"
#include "air/checkpoint/module_builder.h"
#include "air/format/format.h"

namespace air::checkpoint {

// The tokens of one phase. Each function gives an integer for the token in a row.
struct TOKEN_ROWS {
  using QUERY = std::function<SCALAR(BODY_BUILDER& body, EXPR row)>;

  EXPR count;
  VALUE tokens;
  std::vector<VALUE> places;  // The inputs that the three below read.
  QUERY sequence;
  QUERY position;
  QUERY length;              // Of its sequence, once all that the caller gave with it is in.
  std::optional<VALUE> out;  // The rows that get logits, if not all.
};

// `options.max_context` is settled.
void Check_cache_size(const DESCRIPTION& model, const IMPORT_OPTIONS& options);

// The blocks that every family is made of, for one phase.
class BLOCKS {
 public:
  // `options.max_context` is settled.
  BLOCKS(MODULE_BUILDER& build, const DESCRIPTION& model, const IMPORT_OPTIONS& options, TOKEN_ROWS rows)
      : _build(build), _model(model), _options(options), _rows(std::move(rows)) {}

  VALUE Logits(const std::string& name);

 private:
  EXPR Int(int64_t value) const { return _build.Glob().Int(value); }
  std::vector<VALUE> With_places(std::vector<VALUE> inputs) const;
  ENCODING Table_encoding() const { return Finer_encoding(_options.weights); }

  // Stays as it is stored where others are put into blocks.
  VALUE Float_matrix(const std::string& name, int64_t columns);

  VALUE Embed(const MODULE& base, const VALUE& table);
  VALUE Layer(const MODULE& module, size_t number, VALUE x);
  // Map without broadcasting, which would take a batch of at most one token for a size of 1.
  NODE_PTR Each(const std::vector<VALUE>& inputs, const std::function<SCALAR(const SCALARS&)>& function);
  VALUE Add(const MODULE& module, const std::string& name, const VALUE& a, const VALUE& b);
  // Over the last axis. With `picks`, of those rows only.
  VALUE Norm(const MODULE& parent, const PART& part, const VALUE& x, const std::optional<VALUE>& picks = {});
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
  VALUE Mlp(const MODULE& layer, const VALUE& x);

  // In attention.cpp.
  VALUE Attention(const MODULE& parent, size_t number, const VALUE& x);
  const VALUE& Rotation(size_t number);
  VALUE Rotate(const MODULE& module, const std::string& name, const VALUE& x, size_t rope);
  VALUE Remember(const MODULE& module, size_t layer, bool is_key, const VALUE& x);
  EXPRS Cache_index(BODY_BUILDER& body, bool is_key, EXPR row, EXPR head, EXPR position, EXPR element) const;
  int64_t Capacity() const;

  // In experts.cpp.
  VALUE Experts(const MODULE& layer, const VALUE& x);
  VALUE Expert_matrices(const MODULE& layer, size_t which);
  VALUE Route(const MODULE& router, const VALUE& probabilities);

  MODULE_BUILDER& _build;
  const DESCRIPTION& _model;
  const IMPORT_OPTIONS& _options;
  TOKEN_ROWS _rows;
  std::map<size_t, VALUE> _rotations;
};

}  // namespace air::checkpoint
