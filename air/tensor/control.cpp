#include "air/tensor/control.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"

namespace air {
namespace {

EXPR New_measured_dim(GLOB_SCOPE& glob, const std::string& name, EXPR bound) {
  const bool is_taken = std::ranges::count(glob.Dims(), name, &DIM_DATA::name) != 0;
  bound = bound.Upper_bound();
  if (bound.Range().max > DIM_DATA::LIMIT && !bound.As_dim()) bound = Min(bound, DIM_DATA::LIMIT);
  return glob.New_dim({.name = is_taken ? fmt::format("{}#{}", name, glob.Dims().size()) : name,
                       .max = std::max<int64_t>(bound.Range().max, 1),
                       .bound = bound.Id()});
}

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

// Writes `value` over the part of `base` whose first indices are `at`.
NODE_PTR Assign(TENSOR_BUILDER& build, NODE_PTR base, const EXPRS& at, NODE_PTR value) {
  if (base.Type().Elements() == 0) return base;
  return build.Compute(value.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS place = at;
    place.insert(place.end(), index.begin(), index.end());
    return body.Place(base, place, body.Load(value, index));
  });
}

}  // namespace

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

REPEAT_BUILDER::REPEAT_BUILDER(TENSOR_BUILDER& build, std::string name, const LIMITS& limits, const NODES& carried)
    : _build(build),
      _name(std::move(name)),
      _bound(limits.bound ? Min(limits.bound, limits.rounds) : limits.rounds),
      _has_condition(static_cast<bool>(limits.condition)) {
  for (const NODE_PTR initial : carried) _carried.push_back(Mutable(build, initial));
  if (_has_condition) _carried.push_back(Mutable(build, As_scalar(build, limits.condition, DTYPE::BOOL)));
  _counter = Begin(build, _name, limits.rounds, _bound, _has_condition ? NODES{_carried.back()} : NODES());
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
  if (_has_condition) next.push_back(As_scalar(_build, condition, DTYPE::BOOL));
  RESULTS results;
  for (const NODE_PTR row : rows) results.stacked.push_back(Stack(row));
  // All new values are complete before any old one is overwritten.
  for (size_t i = 0; i < _carried.size(); ++i) {
    const NODE_PTR old = _carried[i];
    const NODE_PTR value = next.at(i);
    if (value == old) continue;
    const auto complaint = [&] {
      return fmt::format("a carried value must keep its shape, but {} becomes {}", old.Type().Text(),
                         value.Type().Text());
    };
    if (value.Dtype() != old.Dtype() || value.Rank() != old.Rank()) Fail("{}", complaint());
    for (size_t axis = 0; axis < old.Rank(); ++axis) _build.Unify(old.Shape()[axis], value.Shape()[axis], complaint);
    next[i] = Mutable(_build, _build.View(value, old.Shape(), [](EXPRS index) { return index; }));
  }
  for (size_t i = 0; i < _carried.size(); ++i)
    results.carried.push_back(next[i] == _carried[i] ? next[i] : Assign(_build, _carried[i], {}, next[i]));
  results.count = End(_build, _name, _bound);
  if (_has_condition) {
    results.carried.pop_back();
  } else {
    results.count = _bound;  // A run that would pass it has failed.
  }
  for (NODE_PTR& stacked : results.stacked) {
    EXPRS shape = stacked.Shape();
    shape[0] = results.count;
    stacked = _build.View(stacked, shape, [](EXPRS index) { return index; });
  }
  return results;
}

// A branch is a repeat of one round or none, so its count tells afterwards whether it ran.
NODES Choose(TENSOR_BUILDER& build, NODE_PTR condition, const BRANCH& if_true, const BRANCH& if_false,
             const std::string& name) {
  const EXPR one = build.Glob().Int(1);
  const auto run = [&](NODE_PTR is_taken, const BRANCH& branch, const std::string& own_name) {
    Begin(build, own_name, one, one, {is_taken});
    const NODES results = Mapped(branch(), [&](NODE_PTR result) { return Mutable(build, result); });
    return std::pair(results, End(build, own_name, one));
  };
  condition = As_scalar(build, condition, DTYPE::BOOL);
  const std::pair<NODES, EXPR> first = run(condition, if_true, name + ".then");
  const std::pair<NODES, EXPR> second = run(build.Map({condition}, Not), if_false, name + ".else");
  if (first.first.size() != second.first.size()) Fail("its branches differ in their number of results");
  NODES chosen;
  for (size_t i = 0; i < first.first.size(); ++i) {
    const NODE_PTR a = first.first[i];
    const NODE_PTR b = second.first[i];
    if (a.Dtype() != b.Dtype() || a.Rank() != b.Rank())
      Fail("its branches give {} and {}, but a dtype and a rank are fixed at compile time", a.Type().Text(),
           b.Type().Text());
    EXPRS shape = a.Shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != b.Shape()[axis])
        shape[axis] = Max(first.second * shape[axis], second.second * b.Shape()[axis]);
    }
    chosen.push_back(build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
      const EXPRS is_first = {first.second - 1};
      return Select(Within_guard(body, is_first), body.Load(a, index, is_first), body.Load(b, index, {-first.second}));
    }));
  }
  return chosen;
}

}  // namespace air
