#include "air/grad/sweep.h"

#include <algorithm>
#include <cmath>

#include "air/base/lists.h"
#include "air/grad/composite_rules.h"
#include "air/grad/normalise.h"
#include "air/grad/transpose_dot.h"
#include "air/grad/transpose_scatter.h"
#include "air/ir/field_views.h"
#include "air/ir/section.h"
#include "air/ir/verify.h"
#include "air/tensor/control.h"

namespace air::grad {
namespace {

// A view or a pad.
bool Only_moves(NODE_PTR node) {
  return node.Is(OPCODE::MAP) && BODY(node.Func()).Value().Is(OPCODE::LOAD) && node.Func().Nodes(OPCODE::CHECK).empty();
}

// The same load, of what such a node reads.
LOAD_SITE Through(LOAD_SITE site, NODE_PTR view) {
  const BODY body(view.Func());
  const LOAD load = body.Value().As<LOAD>();
  const auto composed = [&](EXPR expr) {
    return expr.Substitute([&](NODE_ID var) {
      return site.at
          .index[static_cast<size_t>(std::ranges::find(body.Axes(), var, &NODE_PTR::Id) - body.Axes().begin())];
    });
  };
  site.at = {Mapped(load.index, composed), Simplify_guard(Joined(site.at.guard, Mapped(load.guard, composed)))};
  site.tensor = load.tensor.Type();
  return site;
}

// Whether a reduction slides along one of the result's axes.
bool Is_window(const BODY& body, NODE_PTR fold) {
  return std::ranges::any_of(body.Loads(), [&](NODE_PTR load) {
    return std::ranges::any_of(load.As<LOAD>().index, [&](EXPR at) {
      return (body.Free(at) & body.Free(body.Axes())) != 0 && (body.Free(at) & body.Free(fold.As<FOLD>().axes)) != 0;
    });
  });
}

}  // namespace

REVERSE_SWEEP::REVERSE_SWEEP(const FUNC_SCOPE& func, FORWARD forward, TENSOR_BUILDER& build, const NODES& sources)
    : _func(func), _forward(std::move(forward)), _build(build), _activity(func, sources), _repeats(func), _uses(func) {
  for (const NODE_PTR source : sources) _is_source[source.Id()] = true;
  for (const NODE_PTR node : func.Nodes()) {
    const NODE_PTR root = node.Is(OPCODE::SCATTER) ? _roots[Scatter_base(node.Func(), node.Operands()).Id()] : node;
    _roots[node.Id()] = root;
    const bool is_derived = node.Meta().Has(PROP_EXPR) && std::ranges::all_of(node.Operands(), [&](NODE_PTR operand) {
                              return _is_weight[operand.Id()];
                            });
    _is_weight[node.Id()] = is_derived || Is_variable(node);
  }
}

void REVERSE_SWEEP::Seed(NODE_PTR node, NODE_PTR cotangent) {
  _activity.Check_differentiable(node);
  if (_activity.Is_active(node)) Slot(node).Add(_build, cotangent);
}

void REVERSE_SWEEP::Run(const ON_GRADIENT& on_gradient) {
  // A gradient waits for the next product, so that what comes between can still be fused with the last one.
  NODES complete;
  const auto report = [&] {
    for (const NODE_PTR source : std::exchange(complete, {})) on_gradient(source, Cotangent(source));
  };
  for (size_t end = _func.Size(); end > 0; end = Step(end - 1)) {
    const NODE_PTR node = _func.Node(NODE_ID(end - 1));
    if (node.Is(OPCODE::CONTRACT)) report();
    if (_is_source[node.Id()]) complete.push_back(node);
  }
  report();
}

size_t REVERSE_SWEEP::Step(size_t id) {
  const NODE_PTR node = _func.Node(NODE_ID(id));
  if (node.Is(OPCODE::END_REPEAT)) {
    Reverse_repeat(_repeats.Around(node));
    return _repeats.Around(node).Id().Value();
  }
  if (!_activity.Is_active(node) || node.Operand_count() == 0 || !Slot(node) || node.Type().Elements() == 0) return id;
  // A product keeps its kind and its precision.
  node.Is(OPCODE::CONTRACT) ? _build.Bind(node) : _build.Bind(node.Origin());
  Within([&] { return Describe_origin(node); }, [&] { Transpose(node, Slot(node).Sum()); });
  return id;
}

void REVERSE_SWEEP::Reverse_repeat(NODE_PTR repeat) {
  const size_t first = repeat.Id().Value() + 1;
  const size_t end = _repeats.End(repeat).Id().Value();
  NODES lasting;  // Their cotangents go from round to round.
  NODES leaving;  // The last round's values of these are used after the repeat.
  bool is_reached = false;
  for (size_t id = first; id < end; ++id) {
    const NODE_PTR node = _func.Node(NODE_ID(id));
    if (!_activity.Is_active(node)) continue;
    is_reached = is_reached || Slot(node);
    const bool is_stack = node.Operand_count() == 0 && _repeats.Around(node) == repeat;
    if (node.Is(OPCODE::MUTABLE) && Slot(node)) (is_stack ? lasting : leaving).push_back(node);
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_PTR root = _roots[operand.Id()];
      if (_activity.Is_active(operand) && root.Id() < repeat.Id()) lasting.push_back(root);
      if (root.Is(OPCODE::MUTABLE) && root.Operand_count() == 0 && _repeats.Around(root) == repeat &&
          _roots[node.Id()] != root)
        Fail("{} cannot be differentiated: a round reads a blank mutable", Describe_origin(repeat));
    }
  }
  if (!is_reached) return;

  _build.Bind(repeat.Origin());
  for (const NODE_PTR node : lasting) Slot(node).Keep_in_place(_build, _forward.Image(node).Type());
  const EXPR rounds = _forward.Rounds(repeat);
  const std::string name = _func.Glob().Dims()[_repeats.End(repeat).As<CONTROL>().dim.As_dim().Value()].name;
  REPEAT_BUILDER reverse(_build, name + ".backward", {rounds}, {});
  _forward.Replay(repeat, rounds - 1 - reverse.Counter(), [&] {
    _build.Bind(repeat.Origin());
    for (const NODE_PTR node : leaving) {
      const NODE_PTR after = std::exchange(Slot(node), {}).Sum();
      Slot(node).Add(_build, _build.Compute(_forward.Image(node).Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
        return body.Load(after, index, Joined(Inside(index, after.Shape()), {-reverse.Counter()}));
      }));
    }
    for (size_t rest = end; rest > first;) rest = Step(rest - 1);
  });
  _build.Bind(repeat.Origin());
  reverse.Finish({});
}

void REVERSE_SWEEP::Transpose(NODE_PTR node, NODE_PTR cotangent) {
  const NODE_PTR image = _forward.Image(node);
  if (node.Is(OPCODE::SCATTER)) return Transpose_places(node);
  if (node.Meta().Has(PROP_BODY)) {
    const NODE_PTR value = BODY(image.Func()).Value();
    const NODE_PTR fold = Unconverted(value);
    if (fold.Is(OPCODE::DOT)) return Transpose_dot(node, fold, cotangent);
    if (fold.Is(OPCODE::GREATEST) || fold.Is(OPCODE::LEAST)) return Transpose_extreme(node, fold, cotangent);
    return Transpose_elements(node, fold.Is(OPCODE::SUM) ? fold.Operand(0) : value, cotangent);
  }
  const NODE_PTR operand = node.Operand(0);
  if (!_activity.Is_active(operand)) return;
  switch (node.Opcode()) {
    case OPCODE::MUTABLE: return Slot(operand).Add(_build, cotangent);
    case OPCODE::TRANSFER:
      return Slot(operand).Add(_build, _build.Transfer(cotangent, operand.Type().Tensor_attrs().device));
    case OPCODE::SOFTMAX: return Slot(operand).Add(_build, Softmax_cotangent(_build, image, cotangent));
    case OPCODE::LAYER_NORM:
      return Slot(operand).Add(_build,
                               Layer_norm_cotangent(_build, image, _forward.Inverse_deviation(node), cotangent));
    default: Fail("a `{}` cannot be differentiated", node.Meta().name);
  }
}

NODE_PTR REVERSE_SWEEP::Active_operand(NODE_PTR node, NODE_PTR load) const {
  if (!load.Is(OPCODE::LOAD)) return {};
  const NODE_PTR operand = node.Operand(BODY(node.Func()).Position(load.Operand(0)));
  return _activity.Is_active(operand) ? operand : NODE_PTR();
}

void REVERSE_SWEEP::Transpose_loads(NODE_PTR node, const NODES& loads, NODE_PTR root,
                                    const std::function<ADJOINT(BODY_BUILDER&, SPLICE&, const EXPRS&)>& seed) {
  for (const NODE_PTR load : loads) {
    const NODE_PTR operand = Active_operand(node, load);
    if (!operand) continue;
    const auto adjoint = [&](BODY_BUILDER& body, SPLICE& splice, const EXPRS& guard) {
      const ADJOINT own = seed(body, splice, guard);
      return Load_adjoint(splice, root, {Cast(own.value, Wide(root.Dtype())), own.gate}, load);
    };
    Add_transposed(_build, _forward, {_forward.Image(node), load}, adjoint, Slot(operand));
  }
}

// Of a map, or of a sum of `root`.
void REVERSE_SWEEP::Transpose_elements(NODE_PTR node, NODE_PTR root, NODE_PTR cotangent) {
  const NODE_PTR image = _forward.Image(node);
  const BODY body(image.Func());
  Transpose_loads(node, Smooth_loads(root), root, [&](BODY_BUILDER& into, SPLICE& splice, const EXPRS& guard) {
    const EXPRS index = splice.Indices(Vars_of(body.Axes()));
    if (root == body.Value()) splice.Replace(root, into.Load(image, index, guard));
    return into.Load(cotangent, index, guard);
  });
}

// As in PyTorch, the first extreme of a window takes the cotangent, and those of a whole axis share it. They are found
// again here, since the forward kernel may have compared values that were never rounded to their type.
void REVERSE_SWEEP::Transpose_extreme(NODE_PTR node, NODE_PTR fold, NODE_PTR cotangent) {
  const NODE_PTR image = _forward.Image(node);
  const BODY body(image.Func());
  const NODE_PTR value = fold.Operand(0);
  const NODES taps = fold.As<FOLD>().axes;
  const auto over_taps = [&](BODY_BUILDER& into, const EXPRS& index, OPCODE opcode, const auto& term) {
    return into.Fold(opcode, Extents(taps), [&](const EXPRS& along) {
      SPLICE splice = _forward.Splice(into, image);
      splice.Bind(Joined(body.Axes(), taps), Joined(index, along));
      return term(splice);
    });
  };
  const auto extreme = [&](BODY_BUILDER& into, const EXPRS& index) {
    return over_taps(into, index, fold.Opcode(), [&](SPLICE& splice) { return splice.Value(value); });
  };
  const auto number = [&](BODY_BUILDER& into, SPLICE& splice) {
    const EXPR flat = _build.Glob().Tensor_type(DTYPE::BOOL, Extents(taps)).Offset(splice.Indices(Vars_of(taps)));
    return Cast(Value_of(into, flat), DTYPE::F32);
  };
  const bool is_window = Is_window(body, fold);
  const NODE_PTR winners = _build.Compute(image.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
    const SCALAR peak = extreme(into, index);
    return !is_window ? peak : over_taps(into, index, OPCODE::LEAST, [&](SPLICE& splice) {
      return Select(Equal(splice.Value(value), peak), number(into, splice), Literal(into, DTYPE::F32, HUGE_VAL));
    });
  });
  const NODE_PTR shares =
      is_window ? cotangent : _build.Compute(image.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
        return into.Load(cotangent, index) / over_taps(into, index, OPCODE::SUM, [&](SPLICE& splice) {
                 return Cast(Equal(splice.Value(value), into.Load(winners, index)), cotangent.Dtype());
               });
      });
  Transpose_loads(node, Smooth_loads(value), value, [&](BODY_BUILDER& into, SPLICE& splice, const EXPRS& guard) {
    const EXPRS index = splice.Indices(Vars_of(body.Axes()));
    const SCALAR own = is_window ? number(into, splice) : splice.Value(value);
    const SCALAR wins = Equal(own, into.Load(winners, index, guard));
    return ADJOINT(into.Load(shares, index, guard), wins);
  });
}

void REVERSE_SWEEP::Transpose_dot(NODE_PTR node, NODE_PTR dot, NODE_PTR cotangent) {
  const BODY body(node.Func());
  for (const size_t side : {1U, 0U}) {
    const NODE_PTR load = Unconverted(dot.Operand(side));
    NODE_PTR operand = Active_operand(node, load);
    if (!operand) continue;
    // Nobody needs the gradient of padding, and that of a view is best made in the order of what it views.
    LOAD_SITE site(_forward.Image(node), load);
    while (Only_moves(operand) && _uses.Users(operand) == 1 && _repeats.Around(operand) == _repeats.Around(node)) {
      const LOAD_SITE further = Through(site, _forward.Image(operand));
      if (!further.Inverse()) break;
      site = further;
      operand = operand.Operand(0);
    }
    const NODE_PTR other = dot.Operand(1 - side);
    const bool other_is_weight = std::ranges::all_of(Subtree(other), [&](NODE_PTR part) {
      return !part.Is(OPCODE::CAPTURE) || _is_weight[node.Operand(body.Position(part)).Id()];
    });
    Add_transposed_dot(_build, _forward, {site, dot, other, _is_weight[operand.Id()], other_is_weight}, cotangent,
                       Slot(operand));
  }
}

void REVERSE_SWEEP::Transpose_places(NODE_PTR node) {
  const NODE_PTR image = _forward.Image(node);
  const BODY body(image.Func());
  const PLACED_VALUES placed = Transpose_scatter(_build, _forward, image, Slot(node));
  const auto seed = [&](BODY_BUILDER& into, SPLICE& splice, const EXPRS& guard) {
    const EXPRS point = splice.Indices(Vars_of(body.Axes()));
    for (const auto& [load, values] : placed.seen) splice.Replace(load, into.Load(values, point, guard));
    return into.Load(placed.cotangents, point, guard);
  };
  Transpose_loads(node, placed.loads, body.Value().As<PLACE>().value, seed);
}

}  // namespace air::grad
