// A map that reads along one axis and writes along another, as a change of layout does.
//
// parallel for each position of the other axes, and each block of those two:   the block stays in L1
//   for each square of lanes x lanes:
//     compute its vectors along the axis that is read, transpose them in registers, and store them
//   for what the squares leave: compute vectors along the axis that is written, lane by lane
#include <algorithm>

#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t BLOCK = 64;

struct TRANSPOSE_NEST {
  static std::optional<TRANSPOSE_NEST> Of(const BODY& body, const TARGET& target);

  EXPRS Grid(const BODY& body) const {
    return {Volume(body, outer), Ceil_div(Volume(body, written), BLOCK), Ceil_div(Volume(body, read), BLOCK)};
  }

  NODES outer;
  NODES read;     // Neighbours that some load takes as one contiguous axis.
  NODES written;  // The last axes.
};

std::optional<TRANSPOSE_NEST> TRANSPOSE_NEST::Of(const BODY& body, const TARGET& target) {
  const NODE_PTR value = body.Value();
  const NODES axes = Axes_in(body, body.Axes());
  if (target.lanes == 1 || axes.size() < 2 || !body.Folds().empty() || Data_moves_place(body, body.Free(axes)) ||
      !Has_lanes(value.Dtype()))
    return std::nullopt;
  for (const NODE_PTR load : body.Loads()) {
    const EXPR offset = load.As<LOAD>().Offset();
    const auto step = Flat_stride(body, offset, {axes.back()});
    const auto along =
        std::ranges::find_if(axes, [&](NODE_PTR axis) { return Flat_stride(body, offset, {axis}) == offset.Lift(1); });
    if (!step || step->Range().max <= 2 || along == axes.end()) continue;
    const auto is_flat = [&](const NODES& tail) { return Is_flat(body, value, tail); };
    auto [before, read] = Split_tail({axes.begin(), along + 1}, is_flat);
    auto [between, written] = Split_tail({along + 1, axes.end()}, is_flat);
    if (Volume(body, written).Range().max >= target.lanes)
      return TRANSPOSE_NEST{Joined(before, between), read, written};
  }
  return std::nullopt;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto nest = TRANSPOSE_NEST::Of(body, target);
  if (!nest) return std::nullopt;
  const EXPR tasks = body.Func().Glob().Product(nest->Grid(body));
  return SCHEDULE{.family = {}, .tile = {BLOCK}, .scratch = tasks.Lift(0), .tasks = tasks};
}

// Each step swaps the blocks on either side of the diagonals of squares that are twice as large as before.
void Transpose(LOOP_BUILDER& loop, SCALARS& rows) {
  const int64_t lanes = loop.Lanes();
  for (int64_t side = 1; side < lanes; side *= 2) {
    std::vector<int64_t> upper;
    std::vector<int64_t> lower;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      upper.push_back(lane / side % 2 == 0 ? lane : lanes + lane - side);
      lower.push_back(upper.back() + side);
    }
    for (int64_t row = 0; row < lanes; ++row) {
      if (row / side % 2 != 0) continue;
      SCALAR& first = rows[static_cast<size_t>(row)];
      SCALAR& second = rows[static_cast<size_t>(row + side)];
      second = loop.Permute(std::exchange(first, loop.Permute(first, second, upper)), second, lower);
    }
  }
}

void Store_square(LOOP_BUILDER& loop, const BODY& body, const TRANSPOSE_NEST& nest, const LOWERING& plane, EXPR row,
                  EXPR column) {
  const DTYPE dtype = body.Value().Dtype();
  SCALARS vectors;
  while (std::ssize(vectors) < loop.Lanes()) {
    const SCALAR value =
        plane.At(nest.read, row + loop.Lane()).At(nest.written, column + std::ssize(vectors)).Value(plane.Result());
    vectors.push_back(Splat(Cast(value, Word_of(dtype)), loop.Lanes()));
  }
  Transpose(loop, vectors);
  for (int64_t i = 0; i < loop.Lanes(); ++i) {
    const EXPR offset = plane.At(nest.read, row + i).At(nest.written, column + loop.Lane()).Result_offset();
    loop.Write(loop.Destination(), offset, Cast(vectors[static_cast<size_t>(i)], dtype));
  }
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  // A square has a copy of the body for each lane.
  constexpr size_t MAX_NODES = 40;
  const TRANSPOSE_NEST nest = TRANSPOSE_NEST::Of(body, loop.Target()).value();
  const EXPRS grid = nest.Grid(body);
  const EXPR height = Volume(body, nest.read);
  const EXPR width = Volume(body, nest.written);
  const int64_t lanes = loop.Lanes();
  const bool has_squares =
      Is_contiguous(body, LOWERING(loop, body).Result(), nest.read) && body.Func().Size() <= MAX_NODES;
  loop.Parallel(grid[0] * grid[1] * grid[2], [&](EXPR task) {
    const EXPRS at = Delinearize(task, grid);
    const LOWERING plane = LOWERING(loop, body).At(nest.outer, loop.Let(at[0], grid[0]));
    const EXPR left = loop.Let(at[1], grid[1]) * BLOCK;
    const EXPR top = loop.Let(at[2], grid[2]) * BLOCK;
    const EXPR right = Min(left + BLOCK, width);
    const EXPR bottom = Min(top + BLOCK, height);
    const EXPR squares_end = has_squares ? bottom / lanes * lanes : top;
    loop.Range(top / lanes, squares_end / lanes, height / lanes, [&](EXPR row) {
      loop.Range(left / lanes, right / lanes, width / lanes,
                 [&](EXPR column) { Store_square(loop, body, nest, plane, row * lanes, column * lanes); });
      if (width % lanes == 0) return;
      loop.Range(right / lanes * lanes, right, width,
                 [&](EXPR column) { plane.At(nest.read, row * lanes + loop.Lane()).At(nest.written, column).Store(); });
    });
    if (has_squares && height % lanes == 0) return;
    loop.Range(squares_end, bottom, height, [&](EXPR row) {
      const LOWERING line = plane.At(nest.read, row);
      loop.Vectorised(left, right, width, [&](EXPR column) { line.At(nest.written, column).Store(); });
    });
  });
}

}  // namespace

FAMILY Transpose_family() { return {"transpose", Plan, Build, true}; }

}  // namespace air::codegen::cpu
