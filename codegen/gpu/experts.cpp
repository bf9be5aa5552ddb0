// for each expert, and each tile of columns:      a block
//   list the rows that have picked the expert     in shared memory, by a scan
//   for each tile of that list:
//     multiply its rows by the expert's matrix, and store epilogue(sums)
//
// So a matrix is read once for each tile of rows, not for each row, and no other launch has to sort the tokens.
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/tile_product.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = PRODUCT_TILE::THREADS;
// The rows that one block looks through.
constexpr int64_t SEGMENT = 4096;
constexpr DTYPE LIST_TYPE = DTYPE::I16;

struct EXPERTS_PLAN : PRODUCT {
  EXPERTS_PLAN(const BODY& body, const TARGET& target, PRODUCT product)
      : PRODUCT(std::move(product)),
        row_count(Volume(body, rows)),
        experts(right.Operand(0).Shape()[0]),
        segment(std::min(row_count.Range().max, SEGMENT)),
        tile(*this, target, PRODUCT_TILE::MIN_ROWS, PRODUCT_TILE::MIN_COLUMNS),
        // One more group has the rows whose expert is on another device.
        grid{Ceil_div(row_count, segment), experts + (right.As<LOAD>().guard.empty() ? 0 : 1),
             Ceil_div(column.Type().Bound(), tile.columns)} {
    const PRODUCT_TILE taller(*this, target, 2 * tile.rows, tile.columns);
    const int64_t list_bytes = (segment + THREADS) * Size_of(LIST_TYPE);
    if (segment > tile.rows * experts.Range().max && taller.Fits(target, list_bytes)) tile = taller;
  }

  EXPR row_count, experts;
  int64_t segment;
  PRODUCT_TILE tile;
  EXPRS grid;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto product = Experts_product(body);
  if (!product) return std::nullopt;
  const EXPERTS_PLAN plan(body, target, *product);
  const PRODUCT_TILE& tile = plan.tile;
  return Grid(body.Func().Glob().Product(plan.grid), {THREADS, tile.rows, tile.columns, tile.steps, tile.stages});
}

// Returns how many there are.
EXPR List_rows(BLOCK_BUILDER& gpu, const EXPERTS_PLAN& plan, EXPR first, EXPR group, NODE_PTR list) {
  LOOP_BUILDER& loop = gpu.loop;
  const EXPR rows = Min(plan.row_count - first, plan.segment);
  const VARIABLE count(Literal(loop, DTYPE::I32, 0.0));
  loop.Range(gpu.Int(0), Ceil_div(rows, THREADS), Ceil_div(gpu.Int(plan.segment), THREADS), [&](EXPR round) {
    const EXPR own = round * THREADS + gpu.thread;
    LOWERING row =
        LOWERING(loop, gpu.body).At(plan.rows, loop.Let(Min(first + own, plan.row_count - 1), plan.row_count));
    const EXPR picked = row.Index(plan.Picked_matrix());
    const EXPR own_group = Select(picked >= 0 && picked < plan.experts, picked, plan.experts);
    const SCALAR is_listed = Within_guard(loop, own < rows && Equal(own_group, group));
    const BLOCK_BUILDER::PREFIX listed = gpu.Scan(gpu.Team(THREADS), OPCODE::ADD, Cast(is_listed, DTYPE::I32));
    loop.If(is_listed, [&] {
      loop.Write(list, loop.Checked(count.Get() + listed.own - 1, gpu.Int(plan.segment)),
                 Cast(Value_of(loop, own), LIST_TYPE));
    });
    count.Set(count.Get() + listed.total);
  });
  gpu.Barrier();
  return loop.Checked(count.Get(), gpu.Int(plan.segment + 1));
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const EXPERTS_PLAN plan(body, loop.Target(), Experts_product(body).value());
  const PRODUCT_TILE& tile = plan.tile;
  const EXPRS at = gpu.Block_position(plan.grid);
  const EXPR first = at[0] * plan.segment;
  const NODE_PTR list = gpu.Shared(LIST_TYPE, plan.segment);
  const EXPR count = List_rows(gpu, plan, first, at[1], list);
  const EXPR stages = Select(at[1] < plan.experts, Ceil_div(Volume(body, plan.depth), tile.steps), gpu.Int(0));
  // A position past the end repeats the last row.
  const auto listed_row = [&](EXPR position) {
    const EXPR own = loop.Checked(loop.Read(list, Min(position, count - 1)), gpu.Int(plan.segment));
    return LOWERING(loop, body).At(plan.rows, loop.Let(first + own, plan.row_count));
  };
  loop.Range(gpu.Int(0), Ceil_div(count, tile.rows), Ceil_div(gpu.Int(plan.segment), tile.rows), [&](EXPR number) {
    const EXPR first_row = number * tile.rows;
    const EXPR first_column = at[2] * tile.columns;
    const LOWERING expert = listed_row(first_row).Hoist(plan.right);
    const TILE_SUMS sums =
        Multiply_tile(gpu, plan, tile, {expert, {first_row, count}, first_column, gpu.Int(0), stages, listed_row});
    sums.Store(
        gpu, plan.dot, count - first_row, [&](EXPR own) { return listed_row(first_row + own); }, plan.column,
        first_column);
  });
}

}  // namespace

std::optional<PRODUCT> Experts_product(const BODY& body) {
  auto product = body.Folds().size() == 1 ? PRODUCT::Of_encoded(body) : std::nullopt;
  if (!product || !product->Picked_matrix() || !OPERAND{product->left, {}, product->depth}.Runs_along_depth())
    return std::nullopt;
  const auto is_data = [&](NODE_ID var) { return body.Func().Node(var).Is(OPCODE::CHECK); };
  const auto has_many = [](NODE_PTR axis) { return axis.Type().Bound().Range().max > MAX_GEMV_ROWS; };
  if (std::ranges::none_of(product->Picked_matrix().Vars(), is_data) || std::ranges::none_of(product->batch, has_many))
    return std::nullopt;
  product->rows = Axes_in(body, body.Axes(), ~body.Free(product->column));
  product->batch.clear();
  return product;
}

FAMILY Experts_family() { return {"experts", Plan, Build, false}; }

}  // namespace air::codegen::gpu
