#include <algorithm>

#include "air/opt/inline.h"
#include "air/opt/passes.h"
#include "air/opt/pattern.h"

namespace air::opt {
namespace {

// A product of 16-bit floats widens its operands and rounds its sum.
NODE_PTR Without_half_cast(NODE_PTR value) {
  const bool converts = value.Is(OPCODE::CAST) && (Is_half(value.Dtype()) || Is_half(value.Operand(0).Dtype()));
  return converts ? value.Operand(0) : value;
}

// The dot of a node that is a plain product over one axis.
NODE_PTR Plain_dot(NODE_PTR node) {
  if (!node.Is(OPCODE::CONTRACT)) return {};
  const NODE_PTR dot = Without_half_cast(node.Func().Last().Operand(0));
  const bool is_plain = dot.Is(OPCODE::DOT) && dot.Operand_count() == 3 &&
                        Without_half_cast(dot.Operand(0)).Is(OPCODE::LOAD) &&
                        Without_half_cast(dot.Operand(1)).Is(OPCODE::LOAD);
  return is_plain ? dot : NODE_PTR();
}

// The nodes from `scores` back to the product of queries and keys, if nothing else uses any of them.
NODES Score_chain(const MATCH& match, NODE_PTR scores, int steps_left) {
  if (match.Users(scores) != 1 || !match.May_absorb(scores) || steps_left == 0) return {};
  if (Plain_dot(scores)) return {scores};
  if (!scores.Is(OPCODE::MAP)) return {};
  const BODY body(scores.Func());
  for (const NODE_PTR operand : scores.Operands()) {
    const NODES loads = Loads_of(scores, body, operand);
    if (loads.size() != 1 || !loads[0].As<LOAD>().guard.empty()) continue;
    // Scores may be broadcast at run time, which in the usual case repeats none.
    const bool may_repeat = body.Is_view() && body.Free(loads[0]) == body.Free(body.Axes());
    if (operand.Type().Elements() != scores.Type().Elements() && !may_repeat) continue;
    NODES chain = Score_chain(match, operand, steps_left - 1);
    if (chain.empty()) continue;
    chain.push_back(scores);
    return chain;
  }
  return {};
}

// The x of where(is_nan(x), 0, x), which PyTorch adds for rows that are masked out whole.
NODE_PTR Guarded(const MATCH& match, NODE_PTR weights) {
  const PATTERN guard(match, weights);
  const PATTERN test = guard.Operand(OPCODE::SELECT, 0);
  const PATTERN x = test.Operand(OPCODE::IS_NAN, 0);
  const bool is_guard = x == guard.Operand(OPCODE::SELECT, 2) && guard.Operand(OPCODE::SELECT, 1).Is(0) &&
                        x.Tensor().Shape() == weights.Shape() && match.Users(test.Tensor()) == 1 &&
                        match.Users(x.Tensor()) == 2;
  return is_guard ? x.Tensor() : NODE_PTR();
}

std::optional<NODE_PTR> Replace(const MATCH& match, TENSOR_BUILDER& build) {
  constexpr int MAX_CHAIN = 8;
  const NODE_PTR node = match.Node();
  const NODE_PTR dot = Plain_dot(node);
  if (!dot) return std::nullopt;
  const BODY product(node.Func());
  const NODE_PTR key_axis = dot.Operand(2);
  const LOAD load = Without_half_cast(dot.Operand(0)).As<LOAD>();
  const NODE_PTR weights = node.Operand(product.Position(load.tensor));
  const NODE_PTR guarded = Guarded(match, weights);
  const NODE_PTR softmax = guarded ? guarded : weights;
  if (!softmax.Is(OPCODE::SOFTMAX) || match.Users(weights) != 1 || softmax.Ints().size() != 1 ||
      !match.May_absorb(softmax))
    return std::nullopt;

  // The product must run along the softmax's axis, and along no other.
  const auto along = static_cast<size_t>(softmax.Ints()[0]);
  const auto uses_keys = [&](EXPR at) { return at.Uses(key_axis.Id()); };
  if (!load.guard.empty() || load.index[along] != key_axis.Var() || key_axis.Type().Bound() != softmax.Shape()[along] ||
      std::ranges::count_if(load.index, uses_keys) > 1 || Loads_of(node, product, weights).size() != 1) {
    return std::nullopt;
  }
  const NODES chain = Score_chain(match, softmax.Operand(0), MAX_CHAIN);
  if (chain.empty()) return std::nullopt;

  build.Declare(node.Type().Tensor_attrs());
  return build.Compute(node.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    SPLICE::LOADER loader = [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
      const bool is_inside = std::find(chain.begin(), chain.end(), operand) != chain.end();
      return is_inside ? SPLICE(body, operand, loader).Element(at) : body.Load(match.Image(operand), at, guard);
    };
    const AXES keys = body.New_axes(Extents({key_axis}));
    SPLICE splice(body, node, loader);
    splice.Bind(product.Axes(), index);
    splice.Bind({key_axis}, keys.index);
    const SCALAR score = loader(chain.back(), splice.Indices(load.index), {});
    return Cast(body.Attend(score, splice.Value(dot.Operand(1)), keys.nodes[0], static_cast<bool>(guarded)),
                node.Dtype());
  });
}

}  // namespace

FUNC_SCOPE Match_attention(const FUNC_SCOPE& func) { return Rewrite(func, Replace); }

}  // namespace air::opt
