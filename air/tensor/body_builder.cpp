#include "air/tensor/body_builder.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/ir/verify.h"

namespace air {

AXES BODY_BUILDER::New_axes(std::span<const EXPR> extents) {
  AXES axes;
  for (const EXPR extent : extents) {
    axes.nodes.push_back(Make(OPCODE::AXIS, Glob().Index_type(extent)));
    axes.index.push_back(axes.nodes.back().Var());
  }
  return axes;
}

SCALAR BODY_BUILDER::Load(NODE_PTR tensor, const EXPRS& index, const EXPRS& guard) {
  const DTYPE dtype = tensor.Dtype();
  const EXPRS kept = Simplify_guard(guard);
  if ((!kept.empty() && kept[0] == -1) || tensor.Type().Elements() == 0) return Literal(*this, dtype, 0);
  if (kept.empty() && tensor.Is(OPCODE::CONSTANT) && tensor.Type().Elements() == 1 &&
      tensor.Type() == tensor.Type().Bare()) {
    return Literal(*this, dtype, Read_element(dtype, tensor.Constant().Bytes().data()));
  }
  auto known =
      std::find_if(_captures.begin(), _captures.end(), [&](const auto& entry) { return entry.first == tensor; });
  if (known == _captures.end())
    known = _captures.emplace(known, tensor, Make(OPCODE::CAPTURE, tensor.Type().Storage_type()));
  return {*this, Make(OPCODE::LOAD, Glob().Scalar_type(dtype), {known->second}, Fields().Exprs(index).Exprs(kept))};
}

EXPR BODY_BUILDER::Checked(SCALAR index, EXPR extent) {
  if (const auto known = Literal_value(index.Node())) {
    const EXPR value = Glob().Int(known->integer);
    const std::string reason =
        fmt::format("index {} is out of range for an axis of size {}", known->integer, extent.Text());
    Glob().Require(value, reason);
    Glob().Require(extent - value - 1, reason);
    return value;
  }
  return Make(OPCODE::CHECK, Glob().Index_type(extent), {Cast(index, DTYPE::I64).Node()}).Var();
}

SCALAR BODY_BUILDER::Fold(OPCODE opcode, const SCALARS& values, const NODES& axes) {
  NODES operands;
  for (const SCALAR value : values) {
    if (value.Dtype() != values[0].Dtype()) {
      Fail("the operands are {} and {}, but must have one type", Name_of(values[0].Dtype()), Name_of(value.Dtype()));
    }
    if (value.Dtype() == DTYPE::BOOL && Fold_combiner(opcode) == OPCODE::ADD) Fail("bools cannot be summed");
    operands.push_back(Widen(value).Node());
  }
  operands.insert(operands.end(), axes.begin(), axes.end());
  return {*this, Make(opcode, operands[0].Type(), operands, opcode == OPCODE::DOT ? Fields().Int(0) : Fields())};
}

SCALAR BODY_BUILDER::Fold(OPCODE opcode, std::span<const EXPR> extents,
                          const std::function<SCALAR(const EXPRS&)>& value) {
  const AXES axes = New_axes(extents);
  return Fold(opcode, {value(axes.index)}, axes.nodes);
}

SCALAR BODY_BUILDER::Attend(SCALAR score, SCALAR value, NODE_PTR axis, bool zero_nan, const EXPRS& range) {
  const NODES operands = {Widen(score).Node(), Widen(value).Node(), axis};
  return {*this, Make(OPCODE::ATTEND, operands[1].Type(), operands, Fields().Int(zero_nan ? 1 : 0).Exprs(range))};
}

SCALAR BODY_BUILDER::Place(NODE_PTR state, const EXPRS& index, SCALAR value, size_t serial) {
  const NODE_PTR target = Load(state, index).Node();
  return {*this, Make(OPCODE::PLACE, target.Type(), {target, Cast(value, state.Dtype()).Node()},
                      Fields().Int(static_cast<int64_t>(serial)))};
}

BODY_BUILDER::CLOSURE BODY_BUILDER::Finish(SCALAR value, const AXES& axes) {
  NODES yielded = {value.Node()};
  yielded.insert(yielded.end(), axes.nodes.begin(), axes.nodes.end());
  Make(OPCODE::YIELD, Glob().None_type(), yielded);
  const auto is_live = Func().Live_nodes();
  NODES operands;
  for (const auto& [tensor, capture] : _captures) {
    if (is_live[capture.Id()]) operands.push_back(tensor);
  }
  FUNC_SCOPE body = Compact(std::move(Func()));
  if (body.Size() > MAX_BODY_NODES || body.Nodes(OPCODE::AXIS).size() > MAX_BODY_AXES) {
    Fail("one element takes more than {} operations or {} axes", MAX_BODY_NODES, MAX_BODY_AXES);
  }
  GLOB_SCOPE& glob = body.Glob();
  return {&glob.Intern_func(std::move(body)), operands};
}

SPLICE::SPLICE(BODY_BUILDER& into, NODE_PTR node, LOADER loader)
    : _into(&into), _node(node), _body(node.Func()), _loader(std::move(loader)) {}

void SPLICE::Bind(const NODES& axes, const EXPRS& index) {
  for (size_t i = 0; i < axes.size(); ++i) _bindings[axes[i].Id()] = index[i];
}

SCALAR SPLICE::Value(NODE_PTR old) {
  if (!_values[old.Id()]) Replace(old, Copy(old));
  return _values[old.Id()];
}

SCALAR SPLICE::Copy(NODE_PTR old) {
  if (old.Is(OPCODE::LOAD)) {
    const LOAD load = old.As<LOAD>();
    const NODE_PTR operand = _node.Operand(_body.Position(load.tensor));
    const EXPRS index = Indices(load.index);
    EXPRS guard = Indices(load.guard);
    guard.insert(guard.end(), _guard.begin(), _guard.end());
    return _loader ? _loader(operand, index, Simplify_guard(guard)) : _into->Load(operand, index, guard);
  }
  if (old.Is(OPCODE::WITHIN)) return Within_guard(*_into, Indices(old.Exprs()));
  const NODES operands = Mapped(old.Operands(), [&](NODE_PTR operand) { return Value(operand).Node(); });
  if (old.Is(OPCODE::SELECT)) return Select({*_into, operands[0]}, {*_into, operands[1]}, {*_into, operands[2]});
  return {*_into, _into->Copy(old, operands, [&](NODE_ID var) { return Index(old.Sibling(var).Var()); })};
}

EXPR SPLICE::Index(EXPR old) {
  return old.Substitute([&](NODE_ID var) {
    const EXPR bound = _bindings[var];
    return bound ? bound : Value(_body.Func().Node(var)).Node().Var();
  });
}

EXPRS SPLICE::Indices(EXPRS old) {
  for (EXPR& expr : old) expr = Index(expr);
  return old;
}

SCALAR SPLICE::Element(const EXPRS& index, const EXPRS& guard) {
  Bind(_body.Axes(), index);
  _guard = guard;
  const SCALAR value = Value(_body.Value());
  if (guard.empty() || _body.Value().Is(OPCODE::LOAD)) return value;
  return Select(Within_guard(*_into, guard), value, value.Like(0));
}

}  // namespace air
