// Maps, and reductions that are short or whose loads are contiguous along the result. The innermost axes are merged as
// far as the loads allow, and cut into chunks.
//
// parallel for each position of the outer axes, and each chunk:
//   compute what the outer axes decide
//   for each piece of a concatenation or a pad, and each vector of its chunk:
//     compute the reductions, a result in each lane
//     for each position of the axes that share them, or unrolled for the axes that choose: store
#include <algorithm>
#include <bit>

#include "codegen/cpu/families.h"
#include "codegen/cpu/pieces.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {
namespace {

// Short axes that choose among values, most of whose loads they share. Unrolled, they load once and choose nothing.
NODES Choosing_axes(const BODY& body) {
  constexpr int64_t MAX_EXTENT = 8;
  constexpr int64_t MAX_COPIES = 64;
  AXIS_SET choosing = 0;
  for (const NODE_PTR test : body.Func().Nodes(OPCODE::WITHIN)) {
    if (std::has_single_bit(body.Free(test))) choosing |= body.Free(test);
  }
  NODES axes = Axes_in(body, body.Axes(), choosing & ~body.Free(body.Innermost_axis()));
  const NODES loads = body.Loads();
  std::erase_if(axes, [&](NODE_PTR axis) {
    const auto moved = std::ranges::count_if(loads, [&](NODE_PTR load) { return body.Depends(load, axis); });
    return axis.Type().Bound().Constant().value_or(MAX_EXTENT + 1) > MAX_EXTENT || 2 * moved >= std::ssize(loads);
  });
  return body.Folds().empty() && Volume(body, axes).Range().max <= MAX_COPIES ? axes : NODES();
}

void Store_unrolled(LOWERING at, const BODY& body, std::span<const NODE_PTR> axes) {
  if (axes.empty()) return at.Store();
  for (int64_t i = 0; i < axes[0].Type().Bound().Range().max; ++i)
    Store_unrolled(at.At({axes[0]}, axes[0].Var().Lift(i)).Hoist(body.Value()), body, axes.subspan(1));
}

struct NEST {
  explicit NEST(const BODY& body) : unrolled(Choosing_axes(body)) {
    NODES own;
    std::tie(own, shared) = Split_by_folds(body);
    std::tie(outer, inner) = Split_tail(Axes_in(body, own, ~body.Free(unrolled)), [&](const NODES& tail) {
      return std::equal(tail.rbegin(), tail.rend(), Axes_in(body, body.Axes()).rbegin()) &&
             Is_contiguous(body, body.Value(), tail);
    });
  }

  NODES unrolled;
  NODES outer;
  NODES inner;
  NODES shared;
};

struct POINTWISE_PLAN {
  static POINTWISE_PLAN Of(const SCHEDULE& schedule) { return {schedule.tile.at(0)}; }

  int64_t elements_per_chunk;
};

// Whether no axis of a reduction fills a vector, as in a small window. Then strided loads along the result cost less.
bool Is_short(const BODY& body, NODE_PTR reduction, const NODES& inner, const TARGET& target) {
  const int64_t limit = std::min<int64_t>(target.lanes, Volume(body, inner).Range().max);
  return std::ranges::all_of(reduction.As<FOLD>().axes,
                             [&](NODE_PTR axis) { return axis.Type().Bound().Range().max < limit; });
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const NEST nest(body);
  const NODES reductions = body.Folds();
  // A vector cannot be stored at positions that data gives to each lane.
  if (Data_moves_place(body, body.Free(nest.inner))) return std::nullopt;
  if (!reductions.empty()) {
    const auto suits = [&](NODE_PTR reduction) {
      return Is_contiguous(body, reduction, nest.inner) ||
             (!reduction.Is(OPCODE::ATTEND) && Is_short(body, reduction, nest.inner, target));
    };
    const bool is_innermost = !nest.inner.empty() && NODES{nest.inner.back()} == body.Innermost_axis();
    if (!is_innermost || !Suits_vectors(body) || !std::ranges::all_of(reductions, suits)) return std::nullopt;
  }
  const POINTWISE_PLAN plan{reductions.empty() ? 4096 : 256};
  const EXPR tasks = Volume(body, nest.outer) * Ceil_div(Volume(body, nest.inner), plan.elements_per_chunk);
  return SCHEDULE{.family = {}, .tile = {plan.elements_per_chunk}, .scratch = tasks.Lift(0), .tasks = tasks};
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  const NEST nest(body);
  const int64_t chunk = POINTWISE_PLAN::Of(schedule).elements_per_chunk;
  const EXPR length = Volume(body, nest.inner);
  const EXPRS grid = {Volume(body, nest.outer), Ceil_div(length, chunk)};
  const std::vector<PIECE> pieces =
      nest.inner.size() == 1 ? Pieces_of(body, nest.inner[0]) : std::vector{PIECE{{length.Lift(0), length}, {}}};
  loop.Parallel(grid[0] * grid[1], [&](EXPR task) {
    const EXPRS at = Delinearize(task, grid);
    LOWERING row = LOWERING(loop, body).At(nest.outer, loop.Let(at[0], grid[0]));
    row.Hoist(body.Value());
    const EXPR from = loop.Let(at[1], grid[1]) * chunk;
    for (const PIECE& piece : pieces) {
      LOWERING own = row;
      for (const auto& [guard, holds] : piece.guards) own.Assume(guard, holds);
      const auto element = [&](EXPR index) {
        LOWERING column = own.At(nest.inner, piece.span.from + index);
        if (!nest.unrolled.empty()) return Store_unrolled(column.Hoist(body.Value()), body, nest.unrolled);
        if (!nest.shared.empty()) column.Hoist(body.Value());
        loop.Serial(Volume(body, nest.shared), [&](EXPR rest) { column.At(nest.shared, rest).Store(); });
      };
      const EXPR size = piece.span.size;
      loop.If(size == length ? CONDITION{{size.Lift(0)}} : from < size, [&] {
        if (Suits_vectors(body)) return loop.Vectorised(from, Min(from + chunk, size), size, element);
        loop.Range(from, Min(from + chunk, size), size, element);
      });
    }
  });
}

}  // namespace

FAMILY Pointwise_family() { return {"pointwise", Plan, Build, true}; }

bool Suits_vectors(const BODY& body) {
  const auto is_narrow = [](NODE_PTR value) {
    return !value.Type().Is(TYPE_KIND::SCALAR) || Size_of(value.Dtype()) <= 4;
  };
  const bool gives_masks = body.Value().Dtype() == DTYPE::BOOL && std::ranges::all_of(Subtree(body.Value()), is_narrow);
  return (gives_masks || Has_lanes(body.Value().Dtype())) &&
         std::ranges::all_of(body.Folds(), Has_lanes, &NODE_PTR::Dtype);
}

bool Is_all_f32(const BODY& body) {
  const auto is_f32 = [](NODE_PTR node) { return node.Dtype() == DTYPE::F32; };
  return is_f32(body.Value()) && std::ranges::all_of(body.Folds(), is_f32);
}

}  // namespace air::codegen::cpu
