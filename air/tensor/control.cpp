#include "air/tensor/control.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/ir/expr_facts.h"

namespace air {
namespace {

NODE_PTR As_scalar(TENSOR_BUILDER& build, NODE_PTR value, DTYPE dtype) {
  return build.Map({build.Reshape(value, {})}, [&](SCALAR x) { return Cast(x, dtype); });
}

EXPR Begin(TENSOR_BUILDER& build, const std::string& name, EXPR rounds, EXPR bound, const NODES& condition) {
  const EXPR counter = New_measured_dim(build.Glob(), name + ".round", bound - 1);
  build.Make(OPCODE::REPEAT, build.Glob().None_type(), condition, build.Fields().Expr(counter).Expr(rounds));
  return counter;
}

EXPR End(TENSOR_BUILDER& build, const std::string& name, EXPR bound) {
  const EXPR count = New_measured_dim(build.Glob(), name, bound);
  build.Make(OPCODE::END_REPEAT, build.Glob().None_type(), {}, build.Fields().Expr(count));
  return count;
}

NODE_PTR Front_of(TENSOR_BUILDER& build, NODE_PTR tensor, const EXPRS& shape) {
  return build.View(tensor, shape, [](EXPRS index) { return index; });
}

}  // namespace

EXPR New_measured_dim(GLOB_SCOPE& glob, const std::string& name, EXPR limit) {
  const bool is_taken = std::ranges::count(glob.Dims(), name, &DIM_DATA::name) != 0;
  const bool is_open = Is_unbounded(limit);
  EXPR bound = is_open ? limit.Lift(DIM_DATA::LIMIT) : limit.Upper_bound();
  if (bound.Range().max > DIM_DATA::LIMIT && !bound.As_dim()) bound = Min(bound, DIM_DATA::LIMIT);
  const EXPR dim = glob.New_dim({.name = is_taken ? fmt::format("{}#{}", name, glob.Dims().size()) : name,
                                 .max = std::max<int64_t>(bound.Range().max, 1),
                                 .bound = bound.Id()});
  // Its limit may get a bound later, which then follows from this.
  if (is_open) glob.Require(limit - dim, fmt::format("{} is at most {}", dim.Text(), limit.Text()));
  return dim;
}

NODE_PTR Assign(TENSOR_BUILDER& build, NODE_PTR base, const EXPRS& corner, NODE_PTR value) {
  if (base.Type().Elements() == 0 || value.Type().Elements() == 0) return base;
  return build.Compute(value.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS place = corner;
    place.resize(base.Rank(), body.Glob().Int(0));
    for (size_t back = 1; back <= index.size(); ++back)
      place[place.size() - back] = place[place.size() - back] + index[index.size() - back];
    return body.Place(base, place, body.Load(value, index));
  });
}

NODE_PTR Mutable(TENSOR_BUILDER& build, NODE_PTR initial) {
  return build.Make(OPCODE::MUTABLE, initial.Type().Bare(), {initial});
}

EXPR Measure(TENSOR_BUILDER& build, NODE_PTR value, EXPR bound, const std::string& name) {
  value = As_scalar(build, value, DTYPE::I64);
  if (value.Is(OPCODE::CONSTANT)) {
    const int64_t known = Read_element(DTYPE::I64, value.Constant().Bytes().data()).integer;
    if (known >= 0 && known <= bound.Range().min) return bound.Lift(known);
  }
  const EXPR dim = New_measured_dim(build.Glob(), name, bound);
  build.Make(OPCODE::MEASURE, build.Glob().None_type(), {value}, build.Fields().Expr(dim));
  return dim;
}

REPEAT_BUILDER::REPEAT_BUILDER(TENSOR_BUILDER& build, std::string name, const LIMITS& limits, const NODES& carried,
                               const std::vector<EXPRS>& capacities)
    : _build(build),
      _name(std::move(name)),
      _bound(limits.bound ? Min(limits.bound, limits.rounds) : limits.rounds),
      _has_condition(static_cast<bool>(limits.condition)) {
  NODES initial = carried;
  for (size_t i = 0; i < capacities.size(); ++i) {
    const EXPRS shape = carried[i].Shape();
    const EXPRS none(shape.size(), build.Glob().Int(0));
    EXPRS spare = none;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!capacities[i][axis]) continue;
      spare[axis] = capacities[i][axis] - shape[axis];
      build.Glob().Require(spare[axis], "a carried value starts out past its bound");
      _varying.push_back({i, axis, initial.size()});
      initial.push_back(build.Sizes(DTYPE::I64, {}, {shape[axis]}));
    }
    if (spare != none) initial[i] = build.Pad(carried[i], none, spare);
  }
  if (_has_condition) initial.push_back(As_scalar(build, limits.condition, DTYPE::BOOL));
  for (const NODE_PTR value : initial) _carried.push_back(Mutable(build, value));
  _counter = Begin(build, _name, limits.rounds, _bound, _has_condition ? NODES{_carried.back()} : NODES());
  _current = In_use(_carried);
}

NODES REPEAT_BUILDER::In_use(NODES buffers) const {
  std::vector<EXPRS> shapes = Mapped(buffers, &NODE_PTR::Shape);
  for (const VARYING_AXIS& each : _varying) {
    EXPR& size = shapes[each.value][each.axis];
    size = Measure(_build, buffers[each.size], size, _name + ".size");
  }
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i] = Front_of(_build, buffers[i], shapes[i]);
  return buffers;
}

REPEAT_BUILDER::CHANGE REPEAT_BUILDER::Change_of(size_t position, NODE_PTR value) {
  const NODE_PTR old = _current[position];
  const auto complaint = [&] {
    return fmt::format("a carried value must keep its shape, but {} becomes {}", old.Type().Text(),
                       value.Type().Text());
  };
  if (value.Dtype() != old.Dtype() || value.Rank() != old.Rank()) Fail("{}", complaint());
  EXPRS shape = old.Shape();
  std::vector<size_t> changed;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const EXPR size = value.Shape()[axis];
    const EXPR room = _carried[position].Shape()[axis];
    if (size == shape[axis]) continue;
    if (room == shape[axis]) {
      _build.Unify(shape[axis], size, complaint);
    } else {
      _build.Glob().Require(room - size, "a carried value grows past its bound");
      changed.push_back(axis);
      shape[axis] = size;
    }
  }
  EXPRS corner(shape.size(), _counter.Lift(0));
  const auto part = [&](const EXPRS& sizes) {
    return _build.Compute(sizes, [&](BODY_BUILDER& body, EXPRS index) {
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] + corner[axis];
      return SPLICE(body, value).Element(index);
    });
  };
  // A value that is only appended to is not copied again, which would take quadratic time.
  if (changed.size() == 1 && value.Is(OPCODE::MAP) && (shape[changed[0]] - old.Shape()[changed[0]]).Is_nonnegative() &&
      part(old.Shape()) == old) {
    corner[changed[0]] = old.Shape()[changed[0]];
    shape[changed[0]] = shape[changed[0]] - corner[changed[0]];
    return {Mutable(_build, part(shape)), corner};
  }
  return {Mutable(_build, Front_of(_build, value, shape)), corner};
}

NODE_PTR REPEAT_BUILDER::Stack(NODE_PTR row) {
  EXPRS shape = row.Shape();
  for (const EXPR size : shape) {
    if (std::ranges::any_of(size.Dims(), [&](DIM_ID dim) { return dim >= _counter.As_dim(); }))
      Fail("the rows that it stacks have the shape {}, which may change from round to round", Shape_text(shape));
  }
  shape.insert(shape.begin(), _bound);
  return Assign(_build, _build.Make(OPCODE::MUTABLE, _build.Glob().Tensor_type(row.Dtype(), shape)), {_counter}, row);
}

REPEAT_BUILDER::RESULTS REPEAT_BUILDER::Finish(NODES next, const NODES& rows, NODE_PTR condition) {
  const size_t values = next.size();
  for (const VARYING_AXIS& each : _varying) {
    if (next.at(each.value).Rank() <= each.axis) Fail("a carried value must keep its rank");
    next.push_back(_build.Sizes(DTYPE::I64, {}, {next[each.value].Shape()[each.axis]}));
  }
  if (_has_condition) next.push_back(As_scalar(_build, condition, DTYPE::BOOL));
  RESULTS results;
  for (const NODE_PTR row : rows) results.stacked.push_back(Stack(row));
  // All new values are complete before any old one is overwritten.
  std::vector<CHANGE> changes(_carried.size());
  for (size_t i = 0; i < _carried.size(); ++i) {
    if (next.at(i) != _current[i]) changes[i] = Change_of(i, next[i]);
  }
  for (size_t i = 0; i < _carried.size(); ++i)
    results.carried.push_back(changes[i].part ? Assign(_build, _carried[i], changes[i].corner, changes[i].part)
                                              : _carried[i]);
  results.count = End(_build, _name, _bound);
  if (!_has_condition) results.count = _bound;  // A run that would pass it has failed.
  results.carried = In_use(results.carried);
  results.carried.resize(values);
  for (NODE_PTR& stacked : results.stacked) {
    EXPRS shape = stacked.Shape();
    shape[0] = results.count;
    stacked = Front_of(_build, stacked, shape);
  }
  return results;
}

BRANCH_BUILDER::BRANCH_BUILDER(TENSOR_BUILDER& build, std::string name, NODE_PTR condition)
    : _build(build), _name(std::move(name)), _condition(As_scalar(build, condition, DTYPE::BOOL)) {}

void BRANCH_BUILDER::Add(const std::function<NODES(EXPR counter)>& branch) {
  const EXPR one = _build.Glob().Int(1);
  const std::string name = _name + (_results.empty() ? ".then" : ".else");
  const EXPR counter = Begin(_build, name, one, one, {_results.empty() ? _condition : _build.Map({_condition}, Not)});
  _results.push_back(Mapped(branch(counter), [&](NODE_PTR result) { return Mutable(_build, result); }));
  _counts.push_back(End(_build, name, one));
}

NODES BRANCH_BUILDER::Finish() const {
  if (_results.at(0).size() != _results.at(1).size()) Fail("its branches differ in their number of results");
  NODES chosen;
  for (size_t i = 0; i < _results[0].size(); ++i) {
    const NODE_PTR a = _results[0][i];
    const NODE_PTR b = _results[1][i];
    if (a.Dtype() != b.Dtype() || a.Rank() != b.Rank())
      Fail("its branches give {} and {}, but a dtype and a rank are fixed at compile time", a.Type().Text(),
           b.Type().Text());
    EXPRS shape = a.Shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != b.Shape()[axis]) shape[axis] = Max(_counts[0] * shape[axis], _counts[1] * b.Shape()[axis]);
    }
    chosen.push_back(_build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
      const EXPRS is_first = _counts[0] > 0;
      return Select(Within_guard(body, is_first), body.Load(a, index, is_first), body.Load(b, index, _counts[0] <= 0));
    }));
  }
  return chosen;
}

}  // namespace air
