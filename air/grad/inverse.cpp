// Each of the tensor's axes gives an equation, `element = offset + the sum of stride * variable`. It has one solution
// if each stride is longer than the shorter ones can reach together, as with the digits of a number. Changes of
// variables bring it to that form:
//
//   a division or a remainder of a    a = m * quotient + rest
//   a negative stride                 a = extent - 1 - flipped
//   a window, place + tap             place = position - tap, and the tap is summed over
//   a window with a stride s          tap = s * step + phase first, so that no product is wasted on the gaps
#include "air/grad/inverse.h"

#include <algorithm>
#include <numeric>

#include "air/base/lists.h"
#include "air/ir/expr_tab.h"
#include "air/tensor/builder.h"

namespace air::grad {
namespace {

INVERSE::POINT Substituted(const INVERSE::POINT& point, const std::vector<NODE_ID>& vars, const EXPRS& values) {
  const auto substitute = [&](EXPR expr) {
    return expr.Substitute([&](NODE_ID var) {
      const auto found = std::ranges::find(vars, var);
      return found == vars.end() ? EXPR() : values[static_cast<size_t>(found - vars.begin())];
    });
  };
  return {Mapped(point.index, substitute), Simplify_guard(Mapped(point.guard, substitute))};
}

bool Is_linear(EXPR expr) {
  return std::ranges::all_of(expr.Vars(), [&](NODE_ID var) {
    const auto stride = expr.Stride(var);
    return stride && stride->Vars().empty();
  });
}

// A division or a remainder of something linear, by a size.
const ATOM* Find_division(EXPR expr) {
  EXPR_TAB& tab = expr.Tab();
  for (const TERM& term : tab.Terms(expr)) {
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      if ((atom.kind != ATOM_KIND::DIV && atom.kind != ATOM_KIND::MOD) || tab.Left(atom).Vars().empty()) continue;
      if (Is_linear(tab.Left(atom)) && tab.Right(atom).Vars().empty()) return &atom;
      if (const ATOM* inner = Find_division(tab.Left(atom))) return inner;
    }
  }
  return nullptr;
}

EXPR At_origin(EXPR expr) {
  return expr.Substitute([&](NODE_ID) { return expr.Lift(0); });
}

}  // namespace

class INDEX_SOLVER {
 public:
  INDEX_SOLVER(GLOB_SCOPE& glob, const EXPRS& shape) : _glob(glob), _shape(shape), _sizes(glob.Dims().size(), 1009) {}

  std::optional<INVERSE> Solve(const NODES& axes, size_t reduced, const INVERSE::POINT& load) {
    const std::vector<NODE_ID> ids = Mapped(axes, &NODE_PTR::Id);
    for (const EXPR expr : Joined(load.index, load.guard)) {
      if (std::ranges::any_of(expr.Vars(), [&](NODE_ID var) { return std::ranges::count(ids, var) == 0; })) return {};
    }
    for (size_t i = 0; i < axes.size(); ++i)
      _out._axes.index.push_back(New(axes[i].Type().Bound(), i + reduced >= axes.size() ? ROLE::TAP : ROLE::PLACE));
    _points = _glob.Product(Extents(axes));
    // That the index is inside the tensor goes without saying, once the tensor's elements are gone through.
    const EXPRS inside = Inside(load.index, _shape);
    const EXPRS guard = Filtered(load.guard, [&](EXPR part) { return std::ranges::count(inside, part) == 0; });
    _has_padding = guard.size() < load.guard.size();
    const INVERSE::POINT own = Substituted({load.index, guard}, ids, _out._axes.index);
    _index = own.index;
    _out._axes.guard = own.guard;
    for (const EXPR size : _shape) {
      _elements.push_back(New(size, ROLE::ELEMENT));
      _out._element.push_back(_elements.back().As_var());
    }
    if (!Make_linear()) return std::nullopt;

    std::vector<size_t> order(_index.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t axis) { return _index[axis].Vars().size(); });
    std::vector<std::vector<NODE_ID>> solved(_index.size());
    for (const size_t axis : order) {
      if (!Make_unique(axis)) return std::nullopt;
      solved[axis] = Solve_equation(axis);
    }
    for (const std::vector<NODE_ID>& vars : solved) _out._kept = Joined(_out._kept, vars);
    _out._source.index = Mapped(_out._kept, [&](NODE_ID var) { return _solutions[var]; });
    for (size_t id = 0; id < _roles.size(); ++id) {
      if (_roles[id] < ROLE::ELEMENT && !_solutions[NODE_ID(id)]) _out._summed.emplace_back(id);
    }
    _out._is_exact = load.guard.empty() && _out._axes.guard.empty();
    return _out;
  }

 private:
  // Where two variables overlap, the later role is summed over. The last two are no unknowns.
  enum class ROLE : uint8_t { POSITION, PLACE, TAP, ELEMENT, REPLACED };

  EXPR New(EXPR extent, ROLE role) {
    if (extent == 1) return _glob.Int(0);
    _out._extents.push_back(extent);
    _roles.push_back(role);
    return Var(NODE_ID(_roles.size() - 1));
  }
  EXPR Var(NODE_ID var) const { return _glob.Exprs().Var(var, Extent(var)); }
  EXPR Extent(NODE_ID var) const { return _out._extents[var.Value()]; }
  ROLE Role(NODE_ID var) const { return _roles[var.Value()]; }
  int64_t Typical(EXPR size) const { return size.Evaluate(_sizes); }

  // Unless the value `fits` the variable's range, the points where it does not are guarded off.
  void Replace(NODE_ID var, EXPR value, bool fits) {
    _index = Substituted({_index, {}}, {var}, {value}).index;
    _out._axes = Substituted(_out._axes, {var}, {value});
    if (!fits) _out._axes.guard = Joined(_out._axes.guard, Inside({value}, {Extent(var)}));
    _roles[var.Value()] = ROLE::REPLACED;
  }

  // var + shift = divisor * quotient + rest
  void Split(NODE_ID var, EXPR divisor, EXPR shift) {
    const EXPR length = Extent(var) + shift;
    const bool fits = shift == 0 && length % divisor == 0;
    const EXPR quotient = New(fits ? length / divisor : (length + divisor - 1) / divisor, Role(var));
    Replace(var, quotient * divisor + New(divisor, Role(var)) - shift, fits);
  }

  bool Make_linear() {
    constexpr int MAX_SPLITS = 8;
    if (std::ranges::all_of(_index, Is_linear)) return true;
    const TYPE_PTR type = _glob.Tensor_type(DTYPE::BOOL, _shape);
    // A reshape's divisions cancel in the offset. An index that may lie outside the tensor would alias there.
    if (Is_linear(type.Offset(_index)) && !_has_padding) {
      _index = {type.Offset(_index)};
      _elements = {type.Offset(_elements)};
      _shape = {type.Elements()};
      return true;
    }
    for (int splits = 0; splits < MAX_SPLITS; ++splits) {
      const auto bent = std::ranges::find_if_not(_index, Is_linear);
      if (bent == _index.end()) return true;
      const ATOM* division = Find_division(*bent);
      if (division == nullptr) return false;
      const EXPR dividend = _glob.Exprs().Left(*division);
      EXPR divisor = _glob.Exprs().Right(*division);
      const NODE_ID var =
          std::ranges::min(dividend.Vars(), {}, [&](NODE_ID own) { return Typical(Stride(dividend, own)); });
      const EXPR stride = Stride(dividend, var);
      if (stride.Constant() && divisor.Constant())
        divisor = divisor / std::gcd(stride.Range().max, divisor.Range().max);
      Split(var, divisor, stride == 1 ? At_origin(dividend) % divisor : _glob.Int(0));
    }
    return false;
  }

  static EXPR Stride(EXPR expr, NODE_ID var) { return expr.Stride(var).value(); }

  // The equation's unknowns, from the shortest stride up.
  std::vector<NODE_ID> Unknowns(size_t axis) const {
    const auto vars = _index[axis].Vars();
    auto unknowns = Filtered<NODE_ID>({vars.begin(), vars.end()}, [&](NODE_ID var) { return !_solutions[var]; });
    std::ranges::stable_sort(unknowns, {}, [&](NODE_ID var) { return Typical(Stride(_index[axis], var)); });
    return unknowns;
  }

  // As that of an axis which is broadcast at run time does. A stride that is 0 only in an empty tensor does no harm.
  bool May_vanish(EXPR stride) const {
    const EXPR length = stride.Is_nonnegative() ? stride : -stride;
    const auto is_factor_of = [&](EXPR product) { return product / length * length == product; };
    return !(length - 1).Is_nonnegative() && !is_factor_of(_glob.Product(_shape)) && !is_factor_of(_points);
  }

  bool Make_unique(size_t axis) {
    if (!Is_linear(_index[axis])) return false;
    for (const NODE_ID var : Unknowns(axis)) {
      const EXPR stride = Stride(_index[axis], var);
      if (May_vanish(stride)) return false;
      if (stride.Is_nonnegative()) continue;
      if (!(-stride).Is_nonnegative()) return false;
      Flip(var);
    }
    for (bool overlaps = true; std::exchange(overlaps, false);) {
      const std::vector<NODE_ID> vars = Unknowns(axis);
      EXPR reach = _glob.Int(1);
      for (size_t i = 0; i < vars.size() && !overlaps; ++i) {
        const EXPR stride = Stride(_index[axis], vars[i]);
        overlaps = i > 0 && !(stride - reach).Is_nonnegative();
        if (overlaps) Merge_window(axis, vars[i], vars[i - 1]);
        reach = reach + stride * (Extent(vars[i]) - 1);
      }
    }
    return true;
  }

  EXPR Flip(NODE_ID var) {
    const EXPR flipped = New(Extent(var), Role(var));
    Replace(var, Extent(var) - 1 - flipped, true);
    return flipped;
  }

  void Merge_window(size_t axis, NODE_ID place, NODE_ID tap) {
    const auto rank = [&](NODE_ID var) { return std::pair(Role(var), -Typical(Extent(var))); };
    if (rank(place) > rank(tap)) std::swap(place, tap);
    const EXPR stride = Stride(_index[axis], place);
    const EXPR dilation = Stride(_index[axis], tap);
    const EXPR last = Extent(tap) - 1;
    if (dilation % stride == 0) {
      // With the taps flipped, the transposed window runs forwards, as a convolution's does.
      const EXPR step = dilation / stride;
      const EXPR position = New(Max(Extent(place) + step * last, 0), ROLE::POSITION);
      const EXPR flipped = Flip(tap);
      return Replace(place, position - step * (last - flipped), false);
    }
    if (stride.Constant() && stride % dilation == 0 && (last - stride / dilation).Is_nonnegative())
      return Split(tap, stride / dilation, _glob.Int(0));
    const EXPR position = New(Max(stride * (Extent(place) - 1) + dilation * last + 1, 0), ROLE::POSITION);
    const EXPR gap = position - dilation * Var(tap);
    const EXPR merged = _index[axis] - stride * Var(place) + gap;
    Replace(place, gap / stride, false);
    _out._axes.guard.push_back(-(gap % stride));
    _index[axis] = merged;
  }

  // A window's positions include the padding, whose gradient nobody needs.
  void Trim(size_t axis, NODE_ID position) {
    const EXPR stride = Stride(_index[axis], position);
    const EXPR offset = At_origin(_index[axis]);
    const EXPR first = Max(-offset / stride, 0);
    const EXPR end = Min((_shape[axis] - offset - 1) / stride + 1, Extent(position));
    Replace(position, New(Max(end - first, 0), ROLE::POSITION) + first, true);
  }

  // Gives the variables that it solves for, from the longest stride down.
  std::vector<NODE_ID> Solve_equation(size_t axis) {
    std::vector<NODE_ID> vars = Unknowns(axis);
    if (!vars.empty() && Role(vars.back()) == ROLE::POSITION && vars.size() == _index[axis].Vars().size()) {
      Trim(axis, vars.back());
      vars = Unknowns(axis);
    }
    std::ranges::reverse(vars);
    EXPR rest = _elements[axis] -
                _index[axis].Substitute([&](NODE_ID var) { return _solutions[var] ? _solutions[var] : _glob.Int(0); });
    EXPRS& guard = _out._source.guard;
    guard.push_back(rest);
    EXPR room;  // What `rest` is less than.
    for (const NODE_ID var : vars) {
      const EXPR stride = Stride(_index[axis], var);
      const bool fills =
          room ? room == stride * Extent(var) : rest == _elements[axis] && _shape[axis] == stride * Extent(var);
      if (!fills) guard.push_back(stride * Extent(var) - 1 - rest);
      _solutions[var] = rest / stride;
      rest = rest % stride;
      room = stride;
    }
    guard.push_back(-rest);
    return vars;
  }

  GLOB_SCOPE& _glob;
  EXPRS _shape;
  EXPR _points;
  std::vector<int64_t> _sizes;  // Of the dimensions, to put symbolic strides in order.
  bool _has_padding = false;
  INVERSE _out;
  std::vector<ROLE> _roles;
  EXPRS _index, _elements;  // The two sides of each equation.
  ID_MAP<NODE_ID, EXPR> _solutions;
};

std::optional<INVERSE> INVERSE::Of(const NODES& axes, size_t reduced, const POINT& load, const EXPRS& shape,
                                   GLOB_SCOPE& glob) {
  return INDEX_SOLVER(glob, shape).Solve(axes, reduced, load);
}

EXPRS INVERSE::Extents_of(const VARS& vars) const {
  return Mapped(vars, [&](NODE_ID var) { return _extents[var.Value()]; });
}

INVERSE::POINT INVERSE::Axes_at(const EXPRS& kept, const EXPRS& summed) const {
  return Substituted(_axes, Joined(_kept, _summed), Joined(kept, summed));
}

INVERSE::POINT INVERSE::Kept_at(const EXPRS& element) const { return Substituted(_source, _element, element); }

}  // namespace air::grad
