#include "air/tensor/body.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/verify.h"

namespace air {

BODY::BODY(const FUNC_SCOPE& func) : _func(&func), _axes(func.Last().Operands(1)) {
  AXIS_SET next = 1;
  _free[func.Last().Id()] = 0;  // Makes room for all.
  for (size_t id = 0; id < func.Size(); ++id) {
    const NODE_PTR node = func.Node(NODE_ID(id));
    if (node.Is(OPCODE::CAPTURE)) {
      _position[node.Id()] = _captures.size();
      _captures.push_back(node);
    }
    AXIS_SET free = 0;
    for (size_t i = 0; i < node.Operand_count(); ++i) free |= Free(node.Operand(i));
    for (const EXPR expr : node.All_exprs()) free |= Free(expr);
    if (node.Is(OPCODE::AXIS) && (!node.Type().Bound() || node.Type().Bound() != 1))
      free = std::exchange(next, next << 1U);
    if (node.Meta().Has(PROP_FOLD)) free &= ~Free(node.As<FOLD>().axes);
    _free[node.Id()] = free;
  }
}

NODES BODY::Innermost_axis() const {
  const auto last = std::find_if(_axes.rbegin(), _axes.rend(), [&](NODE_PTR axis) { return Free(axis) != 0; });
  return last == _axes.rend() ? NODES{} : NODES{*last};
}

size_t BODY::Serial_axes() const {
  if (Value().Is(OPCODE::RANKED)) return 1;
  return Value().Is(OPCODE::PLACE) ? Value().As<PLACE>().serial : 0;
}

NODES BODY::Folds() const {
  return Filtered(_func->Nodes(), [](NODE_PTR node) { return node.Meta().Has(PROP_FOLD); });
}

TYPE_PTR BODY::Result_type() const { return Yielded_type(*_func); }

EXPR BODY::Points() const { return _func->Glob().Product(Extents(_axes)); }

AXIS_SET BODY::Free(const NODES& nodes) const {
  AXIS_SET free = 0;
  for (const NODE_PTR node : nodes) free |= Free(node);
  return free;
}

AXIS_SET BODY::Free(EXPR expr) const {
  AXIS_SET free = 0;
  for (const NODE_ID var : expr.Vars()) free |= _free[var];
  return free;
}

EXPR BODY::Volume(AXIS_SET axes) const {
  EXPR volume = _func->Glob().Int(1);
  for (const NODE_PTR axis : _func->Nodes(OPCODE::AXIS)) {
    if ((Free(axis) & axes) != 0) volume = volume * axis.Type().Bound();
  }
  return volume;
}

EXPR BODY::Work() const {
  EXPR work = _func->Glob().Int(0);
  for (const NODE_PTR node : _func->Nodes()) {
    if (node.Meta().Is_arithmetic()) work = work + Volume(Free(node));
    if (!node.Meta().Has(PROP_FOLD)) continue;
    const FOLD fold = node.As<FOLD>();
    constexpr int64_t SORT_STEPS = 8;  // For each key, about.
    work = work + (node.Is(OPCODE::RANKED) ? Volume(Free(fold.values)) * SORT_STEPS
                                           : Volume(Free(node) | Free(fold.axes)) * std::ssize(fold.values));
  }
  return work;
}

bool BODY::Is_view() const {
  return Value().Is(OPCODE::LOAD) && Value().As<LOAD>().guard.empty() && _func->Nodes(OPCODE::CHECK).empty();
}

bool BODY::Is_permutation(NODE_PTR load) const {
  const LOAD access = load.As<LOAD>();
  const EXPRS shape = access.tensor.Shape();
  AXIS_SET seen = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1 && access.index[i] == 0) continue;
    const NODE_ID var = access.index[i].As_var();
    if (!var || !_func->Node(var).Is(OPCODE::AXIS) || _func->Node(var).Type().Bound() != shape[i]) return false;
    if ((seen & _free[var]) != 0) return false;
    seen |= _free[var];
  }
  return access.guard.empty() && seen == Free(_axes);
}

EXPRS Extents(const NODES& axes) {
  return Mapped(axes, [](NODE_PTR axis) { return axis.Type().Bound(); });
}

NODES Subtree(NODE_PTR root) {
  NODES nodes;
  ID_MAP<NODE_ID, bool> is_needed;
  is_needed[root.Id()] = true;
  for (size_t i = root.Id().Value() + 1; i-- > 0;) {
    if (!is_needed[NODE_ID(i)]) continue;
    nodes.push_back(root.Sibling(NODE_ID(i)));
    for (const NODE_PTR input : nodes.back().Inputs()) is_needed[input.Id()] = true;
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

}  // namespace air
