#include "air/checkpoint/blocks.h"

#include "air/base/lists.h"
#include "air/tensor/encode.h"

namespace air::checkpoint {

std::vector<VALUE> BLOCKS::With_places(std::vector<VALUE> inputs) const {
  inputs.insert(inputs.end(), _rows.places.begin(), _rows.places.end());
  return inputs;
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

  VALUE x = Embed(base, table(own_table, own_head));
  for (size_t number = 0; number < _model.layers.size(); ++number)
    x = Layer(_build.Child(base, _model.layer, number), number, x);
  x = Norm(base, _model.final_norm, x, _rows.out);
  const VALUE matrix = table(own_head, own_table);
  const double cap = _model.logit_cap;
  VALUE logits = _build.Operation(
      head, "Linear", {x, matrix}, [&] { return Product(x.node, matrix.node, sharding::HEAD); }, "LMHead",
      cap == 0 ? name : "");
  if (cap == 0) return logits;
  const auto capped = [&](const SCALARS& logit) { return cap * Apply(OPCODE::TANH, {logit[0] / cap}); };
  return _build.Operation(
      _build.Root(), "SoftCap", {logits}, [&] { return Each({logits}, capped); }, {}, name);
}

VALUE BLOCKS::Float_matrix(const std::string& name, int64_t columns) {
  VALUE matrix =
      _build.Matrix(name, columns, _model.hidden, Has_blocks(_options.weights) ? ENCODING::NONE : _options.weights);
  matrix.node.Set_attr(KEEPS_FLOATS_KEY, true);
  return matrix;
}

VALUE BLOCKS::Embed(const MODULE& base, const VALUE& table) {
  const auto look_up = [&](const PART& part, const VALUE& rows, std::vector<VALUE> inputs, const TOKEN_ROWS::QUERY& row,
                           double scale) {
    inputs.push_back(rows);
    return _build.Operation(_build.Child(base, part), "Embedding", inputs, [&] {
      return _build.Compute({_rows.count, Int(_model.hidden)}, [&](BODY_BUILDER& body, const EXPRS& at) {
        const SCALAR element = body.Load(rows.node, {body.Checked(row(body, at[0]), rows.node.Shape()[0]), at[1]});
        return scale == 1 ? element : element * scale;
      });
    });
  };
  const auto token = [&](BODY_BUILDER& body, EXPR row) { return body.Load(_rows.tokens.node, {row}); };
  VALUE x = look_up(_model.tokens, table, {_rows.tokens}, token, _model.embedding_scale);
  x.node.Set_attr(sharding::ROLE_KEY, sharding::TABLE);
  if (!_model.positions) return x;
  // The table of positions is small and is never multiplied, so blocks would only lose precision.
  const VALUE positions = Float_matrix(_build.Child(base, _model.positions).name + ".weight", _model.max_positions);
  return Add(base, "Add", x, look_up(_model.positions, positions, _rows.places, _rows.position, 1));
}

VALUE BLOCKS::Layer(const MODULE& module, size_t number, VALUE x) {
  const VALUE attended = Attention(module, number, Norm(module, _model.norm_before_attention, x));
  x = Add(module, "Add_attention", x, Norm(module, _model.norm_after_attention, attended));
  const VALUE normed = Norm(module, _model.norm_before_mlp, x);
  const VALUE fed = _model.layers[number].has_experts ? Experts(module, normed) : Mlp(module, normed);
  x = Add(module, "Add_mlp", x, Norm(module, _model.norm_after_mlp, fed));
  x.node.Set_attr(sharding::LAYER_KEY, static_cast<int64_t>(number));
  return x;
}

NODE_PTR BLOCKS::Each(const std::vector<VALUE>& inputs, const std::function<SCALAR(const SCALARS&)>& function) {
  return _build.Compute(inputs[0].node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return function(Mapped(inputs, [&](const VALUE& input) { return body.Load(input.node, at); }));
  });
}

VALUE BLOCKS::Add(const MODULE& module, const std::string& name, const VALUE& a, const VALUE& b) {
  return _build.Operation(module, name, {a, b}, [&] {
    return Each({a, b}, [](const SCALARS& x) { return x[0] + x[1]; });
  });
}

VALUE BLOCKS::Multiply(const MODULE& module, const VALUE& a, const VALUE& b) {
  return _build.Operation(module, "Mul", {a, b}, [&] {
    return Each({a, b}, [](const SCALARS& x) { return x[0] * x[1]; });
  });
}

VALUE BLOCKS::Norm(const MODULE& parent, const PART& part, const VALUE& x, const std::optional<VALUE>& picks) {
  if (!part) return x;
  const MODULE module = _build.Child(parent, part);
  const bool is_centred = part.type == "LayerNorm";
  EXPRS shape = x.node.Shape();
  const int64_t length = shape.back().Evaluate({});
  std::vector<VALUE> inputs = {x, _build.Vector(module.name + ".weight", length, _model.norm_offset)};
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
    const SCALAR scale = 1 / Sqrt(mean([&](SCALAR value) { return centred(value) * centred(value); }) + _model.epsilon);
    const SCALAR scaled = centred(body.Load(x.node, at)) * scale * body.Load(inputs[1].node, {at.back()});
    return part.has_bias ? scaled + body.Load(inputs[2].node, {at.back()}) : scaled;
  };
  return _build.Operation(
      module, is_centred ? "LayerNorm" : "RMSNorm", inputs, [&] { return _build.Compute(shape, element); }, "Norm");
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
      _build.Child(mlp, _model.activation_part), "Activation", {x},
      [&] { return Each({x}, [&](const SCALARS& element) { return _model.activation(element[0]); }); }, "Activation");
}

VALUE BLOCKS::Mlp(const MODULE& layer, const VALUE& x) {
  const MODULE mlp = _build.Child(layer, _model.mlp);
  const int64_t width = _model.intermediate;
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
