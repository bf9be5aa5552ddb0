#include "air/checkpoint/blocks.h"

#include <cmath>
#include <numbers>

#include "air/base/lists.h"
#include "air/tensor/encode.h"

namespace air::checkpoint {

std::vector<VALUE> BLOCKS::With_places(std::vector<VALUE> inputs) const {
  inputs.insert(inputs.end(), _rows.places.begin(), _rows.places.end());
  return inputs;
}

EXPRS BLOCKS::Row_shape(const std::vector<int64_t>& sizes) const {
  return Joined(EXPRS{_rows.count}, _build.Glob().Ints(sizes));
}

EXPR BLOCKS::Sequence(BODY_BUILDER& body, EXPR row) const {
  return body.Checked(_rows.sequence(body, row), Int(_options.max_batch));
}

EXPR BLOCKS::Position(BODY_BUILDER& body, EXPR row) const {
  return body.Checked(_rows.position(body, row), Int(_options.max_context));
}

MODULE BLOCKS::Child_or_parent(const MODULE& parent, const PART& part) const {
  return part ? _build.Child(parent, part) : parent;
}

VALUE BLOCKS::Compute(const MODULE& module, const std::string& name, const std::vector<VALUE>& inputs,
                      const EXPRS& shape, const TENSOR_BUILDER::ELEMENT& element) {
  return _build.Operation(module, name, inputs, [&] { return _build.Compute(shape, element); });
}

VALUE BLOCKS::Heads(const MODULE& module, const std::string& name, const VALUE& flat,
                    const std::vector<int64_t>& sizes) {
  return _build.Operation(module, "Heads_" + name, {flat}, [&] { return _build.Reshape(flat.node, Row_shape(sizes)); });
}

NODE_PTR BLOCKS::State(const std::string& name, DTYPE dtype, const std::vector<int64_t>& shape) {
  constexpr int64_t LINE_BYTES = 64;
  const TYPE_PTR type = _build.Glob().Tensor_type(dtype, _build.Glob().Ints(shape));
  const int64_t bytes = Round_up(type.Bytes(), LINE_BYTES).Evaluate({});
  return _build.State(name, type, std::exchange(_cache_bytes, _cache_bytes + bytes));
}

VALUE BLOCKS::Logits(const std::string& name) {
  const MODULE base = _build.Child(_build.Root(), _model.base);
  const MODULE head = _build.Child(_build.Root(), {"lm_head", "Linear"});
  // A tied head is usually left out, and sometimes the embedding is. What is stored is used.
  const std::string own_table = _build.Child(base, _model.tokens).name + ".weight";
  const std::string own_head = head.name + ".weight";
  const auto table = [&](const std::string& own, const std::string& other) {
    const bool borrows = _model.is_tied && !_build.Has_weight(own) && _build.Has_weight(other);
    return _build.Matrix(borrows ? other : own, _model.vocabulary, _model.hidden, Table_encoding());
  };

  VALUE x = _embedded = Embed(base, table(own_table, own_head));
  for (size_t number = 0; number < _model.layers.size(); ++number)
    x = Layer(_build.Child(base, _model.layer, number), number, x);
  x = Norm(base, _model.final_norm, x, _rows.out);
  const VALUE matrix = table(own_head, own_table);
  const double cap = _model.logit_cap;
  const bool is_final = cap == 0 && _model.logit_scale == 1;
  VALUE logits = _build.Operation(
      head, "Linear", {x, matrix}, [&] { return Product(x.node, matrix.node, sharding::HEAD); }, "LMHead",
      is_final ? name : "");
  if (is_final) return logits;
  const auto adjusted = [&](const SCALARS& logit) {
    const SCALAR scaled = _model.logit_scale == 1 ? logit[0] : logit[0] * _model.logit_scale;
    return cap == 0 ? scaled : cap * Apply(OPCODE::TANH, {scaled / cap});
  };
  return _build.Operation(
      _build.Root(), cap == 0 ? "Mul" : "SoftCap", {logits}, [&] { return Each({logits}, adjusted); }, {}, name);
}

VALUE BLOCKS::Float_matrix(const std::string& name, int64_t columns) {
  VALUE matrix =
      _build.Matrix(name, columns, _model.hidden, Has_blocks(_options.weights) ? ENCODING::NONE : _options.weights);
  matrix.node.Set_attr(KEEPS_FLOATS_KEY, true);
  return matrix;
}

// These features of each token's row.
VALUE BLOCKS::Look_up(const MODULE& module, const std::string& name, const VALUE& table, int64_t first, int64_t count,
                      double scale) {
  VALUE x = Compute(module, name, {_rows.tokens, table}, Row_shape({count}), [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPR token = body.Checked(body.Load(_rows.tokens.node, {at[0]}), table.node.Shape()[0]);
    const SCALAR element = body.Load(table.node, {token, at[1] + first});
    return scale == 1 ? element : element * scale;
  });
  x.node.Set_attr(sharding::ROLE_KEY, sharding::TABLE);
  return x;
}

VALUE BLOCKS::Embed(const MODULE& base, const VALUE& table) {
  VALUE x = Look_up(_build.Child(base, _model.tokens), "Embedding", table, 0, _model.hidden, _model.embedding_scale);
  if (!_model.positions) return x;
  const MODULE module = _build.Child(base, _model.positions);
  // The table of positions is small and is never multiplied, so blocks would only lose precision.
  const VALUE positions = Float_matrix(module.name + ".weight", _model.max_positions);
  std::vector<VALUE> inputs = _rows.places;
  inputs.push_back(positions);
  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Load(positions.node, {body.Checked(_rows.position(body, at[0]), Int(_model.max_positions)), at[1]});
  };
  return Add(base, "Add", x, Compute(module, "Embedding", inputs, x.node.Shape(), element));
}

VALUE BLOCKS::Layer(const MODULE& module, size_t number, VALUE x) {
  const VALUE mixed = Mixer(module, number, Norm(module, _model.norm_before_attention, x));
  x = Add(module, "Add_attention", x, Norm(module, _model.norm_after_attention, mixed), _model.residual_scale);
  const VALUE fed = Feed_forward(module, number, x);
  x = Add(module, "Add_mlp", x, Norm(module, _model.norm_after_mlp, fed), _model.residual_scale);
  if (_model.layer_input_size != 0) x = Add(module, "Add_input", x, Layer_input(module, number, x));
  if (_model.scales_layers) {
    const VALUE scale = _build.Vector(module.name + ".layer_scalar", 1);
    x = Compute(module, "Mul_scalar", {x, scale}, x.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(x.node, at) * body.Load(scale.node, {Int(0)});
    });
  }
  x.node.Set_attr(sharding::LAYER_KEY, static_cast<int64_t>(number));
  return x;
}

VALUE BLOCKS::Mixer(const MODULE& layer, size_t number, const VALUE& x) {
  switch (_model.layers[number].mixer) {
    case MIXER::LATENT_ATTENTION: return Latent_attention(layer, _model.layers[number], x);
    case MIXER::CONVOLUTION: return Short_convolution(layer, x);
    case MIXER::GATED_DELTA: return Gated_delta(layer, x);
    default: return Attention(layer, number, x);
  }
}

VALUE BLOCKS::Feed_forward(const MODULE& layer, size_t number, const VALUE& x) {
  const LAYER& own = _model.layers[number];
  const VALUE normed = Norm(layer, _model.norm_before_mlp, x);
  if (own.has_experts && !_model.has_experts_beside_mlp) return Experts(layer, normed);
  VALUE dense = Mlp(_build.Child(layer, _model.mlp), normed, _model.intermediate * own.mlp_factor);
  if (!own.has_experts) return dense;
  dense = Norm(layer, {"post_feedforward_layernorm_1", "*RMSNorm"}, dense);
  return Add(layer, "Add_experts", dense, Norm(layer, {"post_feedforward_layernorm_2", "*RMSNorm"}, Experts(layer, x)));
}

// Each layer makes its own share of the second embedding, so that a stage of a pipeline holds only its layers' shares.
VALUE BLOCKS::Layer_input(const MODULE& layer, size_t number, const VALUE& x) {
  const MODULE base = _build.Child(_build.Root(), _model.base);
  const int64_t size = _model.layer_input_size;
  const COLUMNS own = {static_cast<int64_t>(number) * size, size, std::ssize(_model.layers) * size};
  const std::string suffix = fmt::format("_{}", number);
  const MODULE tokens = _build.Child(base, {"embed_tokens_per_layer", _model.tokens.type});
  const VALUE table =
      _build.Matrix(tokens.name + ".weight", _model.layer_input_vocabulary, own.total, Table_encoding());
  const VALUE stored = Look_up(tokens, "Embedding" + suffix, table, own.first, size, std::sqrt(size));
  // Scaling a norm's input down by the root of the hidden size is scaling its epsilon up by that size.
  const VALUE projected =
      Norm_with({.epsilon = _model.epsilon * static_cast<double>(_model.hidden), .suffix = suffix}, base,
                {"per_layer_projection_norm", "*RMSNorm"},
                Linear_part(base, {"per_layer_model_projection", "Linear"}, "Linear" + suffix, _embedded, own));
  const VALUE gate = Activate(layer, Linear(layer, {"per_layer_input_gate", "Linear"}, x, size));
  const VALUE gated = _build.Operation(layer, "Mul_input", {gate, projected, stored}, [&] {
    return Each({gate, projected, stored},
                [](const SCALARS& v) { return v[0] * ((v[1] + v[2]) * (1 / std::numbers::sqrt2)); });
  });
  return Norm(layer, {"post_per_layer_input_norm", "*RMSNorm"},
              Linear(layer, {"per_layer_projection", "Linear"}, gated, _model.hidden));
}

NODE_PTR BLOCKS::Each(const std::vector<VALUE>& inputs, const std::function<SCALAR(const SCALARS&)>& function) {
  return _build.Compute(inputs[0].node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return function(Mapped(inputs, [&](const VALUE& input) { return body.Load(input.node, at); }));
  });
}

VALUE BLOCKS::Add(const MODULE& module, const std::string& name, const VALUE& a, const VALUE& b, double b_scale) {
  return _build.Operation(module, name, {a, b}, [&] {
    return Each({a, b}, [&](const SCALARS& x) { return x[0] + (b_scale == 1 ? x[1] : x[1] * b_scale); });
  });
}

VALUE BLOCKS::Multiply(const MODULE& module, const VALUE& a, const VALUE& b) {
  return _build.Operation(module, "Mul", {a, b}, [&] {
    return Each({a, b}, [](const SCALARS& x) { return x[0] * x[1]; });
  });
}

VALUE BLOCKS::Norm_with(const NORM_OPTIONS& options, const MODULE& parent, const PART& part, const VALUE& x,
                        const std::optional<VALUE>& picks) {
  if (!part) return x;
  const MODULE module = _build.Child(parent, part);
  const bool is_centred = part.type == "LayerNorm";
  EXPRS shape = x.node.Shape();
  const int64_t length = shape.back().Evaluate({});
  std::vector<VALUE> inputs = {x};
  if (options.has_weights) inputs.push_back(_build.Vector(module.name + ".weight", length, options.offset));
  if (part.has_bias) inputs.push_back(_build.Vector(module.name + ".bias", length));
  if (picks) shape[0] = inputs.emplace_back(*picks).node.Shape()[0];

  const auto element = [&](BODY_BUILDER& body, EXPRS at) {
    if (picks) at[0] = body.Checked(body.Load(picks->node, {at[0]}), _rows.count);
    const auto mean = [&](const std::function<SCALAR(SCALAR)>& term) {
      const SCALAR sum = body.Fold(OPCODE::SUM, {&shape.back(), 1}, [&](const EXPRS& along) {
        EXPRS other = at;
        other.back() = along[0];
        return term(body.Load(x.node, other));
      });
      return sum / static_cast<double>(length);
    };
    const SCALAR centre = is_centred ? mean([](SCALAR value) { return value; }) : SCALAR();
    const auto centred = [&](SCALAR value) { return is_centred ? value - centre : value; };
    const SCALAR scale =
        1 / Sqrt(mean([&](SCALAR value) { return centred(value) * centred(value); }) + options.epsilon);
    const SCALAR unit = centred(body.Load(x.node, at)) * scale;
    const SCALAR scaled = options.has_weights ? unit * body.Load(inputs[1].node, {at.back()}) : unit;
    return part.has_bias ? scaled + body.Load(inputs[2].node, {at.back()}) : scaled;
  };
  return _build.Operation(
      module, (is_centred ? "LayerNorm" : "RMSNorm") + options.suffix, inputs,
      [&] { return _build.Compute(shape, element); }, "Norm");
}

NODE_PTR BLOCKS::Product(NODE_PTR x, NODE_PTR matrix, std::string_view shard_role) {
  const NODE_PTR rows = _build.Reshape(x, {x.Shape()[0], matrix.Shape()[1]});
  const NODE_PTR product = _build.Compute({x.Shape()[0], matrix.Shape()[0]}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES k = body.New_axes(EXPRS{rows.Shape()[1]});
    return body.Fold(OPCODE::DOT, {body.Load(rows, {at[0], k.index[0]}), body.Load(matrix, {at[1], k.index[0]})},
                     k.nodes);
  });
  if (!shard_role.empty()) product.Set_attr(sharding::ROLE_KEY, shard_role);
  if (x.Rank() > 2) product.Set_attr(sharding::UNIT_KEY, x.Shape().back().Evaluate({}));
  return product;
}

VALUE BLOCKS::Linear_part(const MODULE& parent, const PART& part, const std::string& name, const VALUE& x,
                          COLUMNS columns, std::string_view shard_role) {
  const MODULE module = _build.Child(parent, part);
  const EXPRS shape = x.node.Shape();
  const int64_t depth = _build.Glob().Product(std::span(shape).subspan(1)).Evaluate({});
  const auto own = [&](const VALUE& whole) { return _build.Part(whole, columns.first, columns.count); };
  std::vector<VALUE> inputs = {
      x, own(_build.Matrix(module.name + ".weight", columns.total, depth, _options.weights, part.type == "Conv1D"))};
  if (part.has_bias) inputs.push_back(own(_build.Vector(module.name + ".bias", columns.total)));
  return _build.Operation(module, name, inputs, [&] {
    const NODE_PTR product = Product(x.node, inputs[1].node, shard_role);
    if (!part.has_bias) return product;
    // Apart, so that it is added once when the product is a sum over devices.
    return _build.Compute(product.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(product, at) + body.Load(inputs[2].node, {at[1]});
    });
  });
}

VALUE BLOCKS::Activate(const MODULE& mlp, const VALUE& x) {
  return _build.Operation(
      Child_or_parent(mlp, _model.activation_part), "Activation", {x},
      [&] { return Each({x}, [&](const SCALARS& element) { return _model.activation(element[0]); }); }, "Activation");
}

VALUE BLOCKS::Mlp(const MODULE& mlp, const VALUE& x, int64_t width) {
  VALUE inner;
  if (_model.gate_up) {
    const VALUE gate = Activate(mlp, Linear_part(mlp, _model.gate_up, "Linear_gate", x, {0, width, 2 * width}));
    inner = Multiply(mlp, gate, Linear_part(mlp, _model.gate_up, "Linear_up", x, {width, width, 2 * width}));
  } else if (_model.gate) {
    const VALUE gate = Activate(mlp, Linear(mlp, _model.gate, x, width));
    inner = Multiply(mlp, gate, Linear(mlp, _model.up, x, width));
  } else {
    inner = Activate(mlp, Linear(mlp, _model.up, x, width));
  }
  return Linear(mlp, _model.down, inner, _model.hidden, sharding::DEPTH);
}

}  // namespace air::checkpoint
