#include "codegen/gpu/run.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/expr_tab.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr NODE_ID LANE = LOOP_BUILDER::LANE;

// Visits the roots and what they need, as far as `enter` lets it.
void Walk(NODES pending, const std::function<bool(NODE_PTR)>& enter) {
  ID_MAP<NODE_ID, bool> is_seen;
  while (!pending.empty()) {
    const NODE_PTR node = pending.back();
    pending.pop_back();
    if (std::exchange(is_seen[node.Id()], true) || node.Is(OPCODE::AXIS) || node.Is(OPCODE::CAPTURE) || !enter(node))
      continue;
    for (const NODE_PTR input : node.Inputs()) pending.push_back(input);
  }
}

}  // namespace

NODES Direct_loads(const NODES& roots) {
  NODES loads;
  Walk(roots, [&](NODE_PTR node) {
    if (node.Is(OPCODE::LOAD)) loads.push_back(node);
    return !node.Meta().Has(PROP_FOLD);
  });
  return loads;
}

bool Is_along(NODE_PTR load, NODE_PTR axis) {
  const LOAD access = load.As<LOAD>();
  if (Has_blocks(access.tensor.Type().Encoding())) return false;
  // The first step decides, so that an axis that is stored in pieces counts too.
  const auto at = [&](int64_t step) {
    return access.Offset().Substitute([&](NODE_ID var) { return var == axis.Id() ? axis.Glob().Int(step) : EXPR(); });
  };
  return at(1) - at(0) == 1;
}

int64_t Run_width(const BODY& body, const NODES& roots, const NODES& axes, int64_t threads, int64_t bytes) {
  if (axes.empty()) return 1;
  for (const NODE_PTR load : Direct_loads(roots)) {
    if (Is_along(load, axes.back())) bytes = std::max(bytes, Size_of(load.Operand(0).Type().Storage_dtype()));
  }
  const EXPR count = Volume(body, axes);
  int64_t width = bytes == 0 ? 1 : ACCESS_BYTES / bytes;
  while (width > 1 && (count % width != 0 || count.Range().max < threads * width)) width /= 2;
  return width;
}

RUN::RUN(const BLOCK_BUILDER& gpu, const LOWERING& outer, const NODES& axes, EXPR index, int64_t width)
    : _gpu(gpu),
      _axes(gpu.body.Free(axes)),
      _width(width),
      _any(outer.At(axes, index * width + index.Tab().Var(LANE, gpu.Int(width)))) {
  for (int64_t i = 0; i < width; ++i) _elements.push_back(outer.At(axes, index * width + i));
}

RUN& RUN::With(NODE_PTR node, const SCALARS& values) {
  for (size_t i = 0; i < values.size(); ++i) _elements[i].With(node, values[i]);
  return *this;
}

SCALARS RUN::Values(NODE_PTR node) {
  Prepare(node);
  return Mapped(_elements, [&](LOWERING& element) { return element.Value(node); });
}

void RUN::Store() {
  const NODE_PTR result = _any.Result();
  const NODE_PTR target = result == _gpu.body.Value() ? NODE_PTR() : _gpu.body.Value().As<PLACE>().target;
  const SCALARS values = Values(result);
  for (const NODE_PTR input : target ? target.Inputs() : NODES()) Prepare(input);
  if (_width > 1 && !(target && Has_data_index(target)) && Is_one_access(_any.Result_offset(), result.Dtype()))
    return _gpu.Write(_gpu.loop.Destination(), _elements[0].Result_offset(), values);
  for (LOWERING& element : _elements) element.Store();
}

bool RUN::Has_data_index(NODE_PTR load) const {
  return std::ranges::any_of(load.Inputs(), [&](NODE_PTR input) {
    return !input.Is(OPCODE::AXIS) && Varies(input) && !_any.Has_value(input);
  });
}

bool RUN::Is_one_access(EXPR offset, DTYPE dtype) const {
  if (_width == 1) return true;
  return offset.Stride(LANE) == offset.Lift(1) && LOOP_BUILDER::At_lane(offset, 0) % _width == 0 &&
         _width * Size_of(dtype) <= ACCESS_BYTES;
}

// Computes once what all the elements share, and then reads what they can read together.
void RUN::Prepare(NODE_PTR root) {
  if (_width == 1) return;
  NODES loads;
  Walk({root}, [&](NODE_PTR node) {
    if (_elements.back().Has_value(node)) return false;
    if (Varies(node)) {
      if (node.Is(OPCODE::LOAD)) loads.push_back(node);
      return !node.Meta().Has(PROP_FOLD);
    }
    const SCALAR value = _elements[0].Value(node);
    _any.With(node, value);
    With(node, SCALARS(_elements.size(), value));
    return false;
  });
  for (const NODE_PTR load : loads) Read_at_once(load);
}

std::optional<RUN::ACCESS> RUN::Access(NODE_PTR load) {
  const TYPE_PTR type = load.Operand(0).Type();
  if (Has_blocks(type.Encoding()) || Has_data_index(load) || !Is_one_access(_any.Offset(load), type.Storage_dtype()))
    return std::nullopt;
  EXPRS guard;
  for (const EXPR part : load.As<LOAD>().guard) {
    const EXPR open = _any.Index(part);
    const EXPR first = guard.emplace_back(LOOP_BUILDER::At_lane(open, 0));
    // A guard that moves must change its answer only between runs.
    const bool is_steady = !open.Uses(LANE) || open.Is_nonnegative() ||
                           (open.Stride(LANE) == open.Lift(1) && first % _width == 0) ||
                           (open.Stride(LANE) == open.Lift(-1) && (first + 1) % _width == 0);
    if (!is_steady) return std::nullopt;
  }
  return ACCESS{_any.Pointer(load), _elements[0].Offset(load), guard};
}

void RUN::Read_at_once(NODE_PTR load) {
  const auto access = Access(load);
  if (!access) return;
  SCALARS values = _gpu.Read(access->pointer, access->at, _width, access->guard);
  if (load.Operand(0).Type().Is_encoded()) std::ranges::transform(values, values.begin(), Widen);
  With(load, values);
}

}  // namespace air::codegen::gpu
