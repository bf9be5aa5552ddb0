#include "air/opt/reference.h"

#include <algorithm>

#include "air/ir/field_views.h"
#include "air/tensor/builder.h"

namespace air::opt {
namespace {

using SELECTOR = bool (*)(NODE_PTR value);
using REPLACER = std::function<SCALAR(BODY_BUILDER& body, SPLICE& splice, NODE_PTR value)>;

bool Is_f32_sum(NODE_PTR value) {
  return (value.Is(OPCODE::SUM) || value.Is(OPCODE::DOT) || value.Is(OPCODE::ATTEND)) && value.Dtype() == DTYPE::F32;
}

bool Is_rounding(NODE_PTR value) { return value.Is(OPCODE::ROUND); }

bool Has_selected(NODE_PTR node, SELECTOR is_selected) {
  return node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::SCATTER) &&
         std::ranges::any_of(node.Func().Nodes(), is_selected);
}

// Builds the matched node again, with other values in place of the selected ones.
NODE_PTR With_replaced(const MATCH& match, TENSOR_BUILDER& build, SELECTOR is_selected, const REPLACER& replace) {
  const NODE_PTR node = match.Node();
  build.Declare(node.Type().Tensor_attrs());
  return build.Compute(node.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    SPLICE splice(body, node, [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
      return body.Load(match.Image(operand), at, guard);
    });
    splice.Bind(splice.Body().Axes(), index);
    for (const NODE_PTR value : node.Func().Nodes()) {
      if (is_selected(value)) splice.Replace(value, replace(body, splice, value));
    }
    return splice.Value(splice.Body().Value());
  });
}

SCALAR Widened_sum(BODY_BUILDER& body, SPLICE& splice, NODE_PTR sum) {
  const FOLD fold = sum.As<FOLD>();
  SCALARS terms;
  for (const NODE_PTR value : fold.values) terms.push_back(Cast(splice.Value(value), DTYPE::F64));
  NODES axes;
  for (const NODE_PTR axis : fold.axes) axes.push_back(splice.Value(axis).Node());
  return Cast(sum.Is(OPCODE::ATTEND) ? body.Attend(terms[0], terms[1], axes[0], sum.As<ATTEND>().zeroes_nan,
                                                   splice.Indices(sum.As<ATTEND>().range))
                                     : body.Fold(sum.Opcode(), terms, axes),
              DTYPE::F32);
}

}  // namespace

FUNC_SCOPE Widen_sums(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    if (is_constant[match.Node().Id()] || !Has_selected(match.Node(), Is_f32_sum)) return std::nullopt;
    return With_replaced(match, build, Is_f32_sum, Widened_sum);
  });
}

bool Rounds_values(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  return std::ranges::any_of(func.Nodes(),
                             [&](NODE_PTR node) { return !is_constant[node.Id()] && Has_selected(node, Is_rounding); });
}

FUNC_SCOPE Nudge_rounding(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  NODE_PTR nudge;
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    if (!nudge) nudge = build.Param("airc_nudge", build.Glob().Tensor_type(DTYPE::F32, EXPRS()));
    if (is_constant[match.Node().Id()] || !Has_selected(match.Node(), Is_rounding)) return std::nullopt;
    return With_replaced(match, build, Is_rounding, [&](BODY_BUILDER& body, SPLICE& splice, NODE_PTR rounded) {
      return Apply(OPCODE::ROUND, {splice.Value(rounded.Operand(0)) + Cast(body.Load(nudge, {}), rounded.Dtype())});
    });
  });
}

}  // namespace air::opt
