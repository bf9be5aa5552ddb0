#include "air/opt/reference.h"

#include <algorithm>
#include <set>

#include "air/base/lists.h"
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
  const SCALARS terms = Mapped(fold.values, [&](NODE_PTR value) { return Cast(splice.Value(value), DTYPE::F64); });
  const NODES axes = Mapped(fold.axes, [&](NODE_PTR axis) { return splice.Value(axis).Node(); });
  return Cast(sum.Is(OPCODE::ATTEND) ? body.Attend(terms[0], terms[1], axes[0], sum.As<ATTEND>().zeroes_nan,
                                                   splice.Indices(sum.As<ATTEND>().range))
                                     : body.Fold(sum.Opcode(), terms, axes),
              DTYPE::F32);
}

// For each operation, its nodes that none of its other nodes reads. Those hold its outputs, in order.
ID_MAP<SOURCE_ID, NODES> Final_nodes(const FUNC_SCOPE& func) {
  ID_MAP<SOURCE_ID, NODES> finals;
  const REPEATS repeats(func);
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::END_PHASE)) break;  // Later phases repeat the operations.
    if (node.Meta().category == OPR_CAT::STMT) continue;
    const NODES operands = node.Operands();
    for (const SOURCE_ID id : func.Glob().Sources().Flatten(node.Origin())) {
      std::erase_if(finals[id], [&](NODE_PTR earlier) { return std::ranges::count(operands, earlier) != 0; });
      if (!repeats.Around(node) || node.Is(OPCODE::SCATTER)) finals[id].push_back(node);
    }
  }
  return finals;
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

FUNC_SCOPE Expose_tensors(const FUNC_SCOPE& func, const tag::DATA_FLOW& flow, const tag::TENSOR_IDS& tensors) {
  FUNC_SCOPE exposed = Compact(func);
  const auto finals = Final_nodes(exposed);
  std::set<std::string_view> names;
  for (const NODE_PTR result : exposed.Nodes(OPCODE::RESULT)) names.insert(result.Sym().Name());
  TENSOR_BUILDER build(exposed);
  for (const tag::TENSOR_ID wanted : tensors) {
    tag::TENSOR_ID id = wanted;
    while (flow[id].producer && flow.Sources().Removal(flow[id].producer) == REMOVAL::IDENTITY)
      id = flow.Inputs(flow[id].producer).at(0);
    if (!flow[id].producer) continue;
    const tag::TENSOR_IDS& outputs = flow.Outputs(flow[id].producer);
    const NODES& nodes = finals[flow[id].producer];
    if (nodes.size() != outputs.size() || !names.insert(flow[wanted].name).second) continue;
    const NODE_PTR value = nodes[static_cast<size_t>(std::ranges::find(outputs, id) - outputs.begin())];
    build.Bind(value.Origin());
    build.Result(flow[wanted].name, value);
  }
  return exposed;
}

}  // namespace air::opt
