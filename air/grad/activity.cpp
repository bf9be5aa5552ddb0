#include "air/grad/activity.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/grad/rules.h"
#include "air/ir/verify.h"

namespace air::grad {

void ACTIVITY::REACH::Add(const REACH& other) {
  is_smooth = is_smooth || other.is_smooth;
  is_rounded = is_rounded || other.is_rounded;
  lost_in = std::min(lost_in, other.lost_in);
}

ACTIVITY::ACTIVITY(const FUNC_SCOPE& func, const NODES& sources) {
  for (const NODE_PTR source : sources) _reach[source.Id()].is_smooth = true;
  const REPEATS repeats(func);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const NODE_PTR node : func.Nodes()) {
      if (node.Operand_count() == 0 || !node.Type().Is(TYPE_KIND::TENSOR)) continue;
      REACH reach = _reach[node.Id()];
      reach.Add(node.Meta().Has(PROP_BODY) ? Through_body(node) : _reach[node.Operand(0).Id()]);
      const NODE_PTR base = node.Is(OPCODE::SCATTER) ? Scatter_base(node.Func(), node.Operands()) : NODE_PTR();
      if (base) reach.Add(_reach[base.Id()]);
      _reach[node.Id()] = reach;
      // The next round reads in the base what this one has written.
      if (base && repeats.Around(node) && std::exchange(_reach[base.Id()], reach) != reach) has_changed = true;
    }
  }
}

ACTIVITY::REACH ACTIVITY::Through_body(NODE_PTR node) const {
  if (std::ranges::all_of(node.Operands(), [&](NODE_PTR operand) { return _reach[operand.Id()] == REACH(); }))
    return {};
  const BODY body(node.Func());
  ID_MAP<NODE_ID, REACH> reaches;
  for (const NODE_PTR scalar : node.Func().Nodes()) {
    if (scalar.Is(OPCODE::CAPTURE)) reaches[scalar.Id()] = _reach[node.Operand(body.Position(scalar)).Id()];
    if (scalar.Operand_count() == 0 || scalar.Dtype() == DTYPE::BOOL || scalar.Is(OPCODE::RANKED)) continue;
    REACH reach;
    for (size_t i = 0; i < scalar.Operand_count(); ++i) {
      REACH operand = reaches[scalar.Operand(i).Id()];
      if (operand.is_smooth && !Is_smooth_in(scalar, i)) operand = {false, true, operand.lost_in};
      reach.Add(operand);
    }
    // Levels may be looked up in a table.
    for (const NODE_PTR input : scalar.Inputs()) reach.Add({.lost_in = reaches[input.Id()].lost_in});
    const bool quantises = scalar.Is(OPCODE::CAST) && !Is_float(scalar.Dtype()) && Size_of(scalar.Dtype()) <= 2;
    if (reach.is_rounded && (quantises || scalar.Is(OPCODE::BITCAST))) reach.Add({.lost_in = node.Id()});
    reaches[scalar.Id()] = reach;
  }
  return reaches[body.Value().Id()];
}

void ACTIVITY::Check_differentiable(NODE_PTR value) const {
  if (const NODE_ID culprit = _reach[value.Id()].lost_in) {
    Fail(
        "{} cannot be differentiated: it turns floats into quantised levels or bits; only what comes after the last "
        "such layer has gradients",
        Describe_origin(value.Sibling(culprit)));
  }
}

std::string Describe_origin(NODE_PTR node) {
  const SOURCE_TAB& sources = node.Glob().Sources();
  std::vector<SOURCE_ID> named = sources.Flatten(node.Origin());
  std::stable_partition(named.begin(), named.end(), [&](SOURCE_ID id) { return sources[id].Is_operation(); });
  return sources[named.at(0)].Describe();
}

}  // namespace air::grad
