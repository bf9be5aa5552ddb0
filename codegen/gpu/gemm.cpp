// for each block: one tile of the result, and a share of the depth
//   multiply the tile
//   if the depth is split: write the sums to scratch memory; the last block to arrive adds up all the shares, in order
//   store epilogue(sums)
//
// A large tile reads less memory for each product, but a small product would leave most of the GPU idle with it. If a
// size is symbolic the kernel holds both tiles, and its launch has the blocks for the one that suits.
#include <algorithm>

#include "air/decoder/decoder_info.h"
#include "codegen/gpu/families.h"
#include "codegen/gpu/tile_product.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = PRODUCT_TILE::THREADS;
constexpr int64_t SMALL_ROWS = PRODUCT_TILE::MIN_ROWS;
constexpr int64_t SMALL_COLUMNS = PRODUCT_TILE::MIN_COLUMNS;

std::optional<PRODUCT> Match(const BODY& body) {
  constexpr int64_t MIN_COLUMNS = 4;
  auto product = body.Folds().size() == 1 ? PRODUCT::Of(body) : std::nullopt;
  if (!product) product = PRODUCT::Of_any_bytes(body);
  return product && product->column.Type().Bound().Range().max >= MIN_COLUMNS ? product : std::nullopt;
}

// Release 0.1 stored the threads, the rows, the columns and the steps of one tile.
bool Has_fixed_tile(const SCHEDULE& stored) {
  return stored.tile.size() == 4 && stored.tile[0] == THREADS && stored.tile[2] == SMALL_COLUMNS &&
         (stored.tile[1] == 32 || stored.tile[1] == 64 || stored.tile[1] == 128) && stored.scratch == 0;
}

struct GEMM_PLAN : PRODUCT {
  GEMM_PLAN(const BODY& kernel, const TARGET& gpu, PRODUCT product)
      : PRODUCT(std::move(product)),
        body(kernel),
        target(gpu),
        row_count(Volume(body, rows)),
        large(Largest_tile()),
        small(*this, target, SMALL_ROWS, SMALL_COLUMNS),
        uses_large(large.rows == SMALL_ROWS ? row_count.Lift(0) : Suits(large).Value()),
        splits(uses_large == 1 ? row_count.Lift(1) : Splits()) {}

  EXPRS Tiles(const PRODUCT_TILE& tile) const {
    return {Volume(body, batch), Ceil_div(row_count, tile.rows), Ceil_div(column.Type().Bound(), tile.columns)};
  }
  EXPR Tile_count(const PRODUCT_TILE& tile) const { return body.Func().Glob().Product(Tiles(tile)); }
  EXPR Blocks() const { return Select(uses_large > 0, Tile_count(large), Tile_count(small) * splits); }

  // There must be two tiles for each multiprocessor.
  CONDITION Suits(const PRODUCT_TILE& tile) const {
    return Tile_count(tile) >= int64_t{2} * target.multiprocessors && row_count > tile.rows / 2;
  }

  PRODUCT_TILE Largest_tile() const {
    // Elements that are fetched one by one each take registers for an address.
    const bool has_runs = Run_width(body, {left}, depth) > 1 || Run_width(body, {left}, rows) > 1;
    for (const auto& [tile_rows, tile_columns] : {std::pair{128, 128}, {128, 64}, {64, 64}}) {
      const PRODUCT_TILE tile(*this, target, tile_rows, tile_columns);
      const bool has_one_part = tile.form && tile.form->left_parts == 1 && tile.form->right_parts == 1;
      const bool has_totals = !tile.form && Volume(body, depth).Range().max > PRODUCT_TILE::MAX_PLAIN_DEPTH;
      if (tile.rows > 64 && (!has_runs || has_totals)) continue;
      if (tile.columns > SMALL_COLUMNS && (!has_one_part || column.Type().Bound().Range().max <= SMALL_COLUMNS))
        continue;
      if (tile.stages > 2 && tile.Fits(target) && Suits(tile).Value().Range().max > 0) return tile;
    }
    return {*this, target, SMALL_ROWS, SMALL_COLUMNS};
  }

  // As many as give each multiprocessor a block.
  EXPR Splits() const {
    constexpr int64_t MIN_SHARE = 512;
    constexpr int64_t MAX_SPLITS = 16;
    EXPR tiles = Tile_count(small);
    // The split decides how sums are rounded, and a sequence's logits must not depend on its batch.
    if (DECODER_INFO::Of(body.Func().Glob())) tiles = tiles.Lift(tiles.Range().max);
    const EXPR idle = tiles.Lift(target.multiprocessors) / Max(tiles, 1);
    const EXPR count = Max(Min(Min(idle, Volume(body, depth) / MIN_SHARE), MAX_SPLITS), 1);
    return count.Range().max == 1 ? count.Lift(1) : count;
  }

  const BODY& body;
  const TARGET& target;
  EXPR row_count;
  PRODUCT_TILE large, small;
  EXPR uses_large;  // 0 or 1.
  EXPR splits;      // Of the depth, with the small tile.
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto product = Match(body);
  if (!product) return std::nullopt;
  const GEMM_PLAN plan(body, target, *product);
  const PRODUCT_TILE& tile = plan.large;
  const int64_t other_rows = plan.uses_large.Constant() ? 0 : SMALL_ROWS;
  SCHEDULE schedule = Grid(
      plan.Blocks(), {THREADS, tile.rows, tile.columns, tile.steps, tile.stages, other_rows, plan.splits.Range().max});
  if (plan.splits != 1) {
    const int64_t blocks = std::min<int64_t>(schedule.tasks.Range().max, target.multiprocessors);
    schedule.scratch = schedule.tasks.Lift(blocks * SMALL_ROWS * SMALL_COLUMNS * Size_of(DTYPE::F32));
  }
  return schedule;
}

// True in the block that has the sums of the whole depth.
SCALAR Add_up_splits(BLOCK_BUILDER& gpu, const TILE_SUMS& sums, EXPR splits) {
  constexpr int64_t QUAD = 4;
  LOOP_BUILDER& loop = gpu.loop;
  const int64_t cells = sums.rows * sums.columns;
  const NODE_PTR scratch = loop.Advance_as(sums.memory.Dtype(), loop.Scratch(), gpu.Int(0));
  const auto for_own_quads = [&](const std::function<void(EXPR in_tile, EXPR in_shared)>& work) {
    gpu.Distribute(gpu.Team(THREADS), gpu.Int(cells / QUAD), [&](EXPR quad) {
      work(quad * QUAD, quad * QUAD / sums.columns * sums.pitch + quad * QUAD % sums.columns);
    });
  };
  const VARIABLE is_last(Literal(loop, DTYPE::BOOL, 1.0));
  loop.If(splits > 1, [&] {
    const EXPR block = loop.Bounded(gpu.block, gpu.Int(loop.Target().multiprocessors));
    const EXPR tile = gpu.Let(block / splits);
    for_own_quads([&](EXPR at, EXPR own) { gpu.Write(scratch, block * cells + at, gpu.Read(sums.memory, own, QUAD)); });
    is_last.Set(gpu.Arrive(tile, splits));
    loop.If(is_last.Get(), [&] {
      for_own_quads([&](EXPR at, EXPR own) {
        const REGISTERS totals(Literal(loop, sums.memory.Dtype(), 0.0), 1, QUAD);
        loop.Range(gpu.Int(0), splits, gpu.Int(splits.Range().max),
                   [&](EXPR split) { totals.Add(0, gpu.Read(scratch, (tile * splits + split) * cells + at, QUAD)); });
        gpu.Write(sums.memory, own, totals.Part(0, 0, QUAD));
      });
      gpu.Barrier();
    });
  });
  return is_last.Get();
}

void Build_tile(BLOCK_BUILDER& gpu, const GEMM_PLAN& plan, const PRODUCT_TILE& tile, EXPR split_count) {
  LOOP_BUILDER& loop = gpu.loop;
  const EXPR splits =
      split_count.Constant() ? split_count : loop.Let(split_count - 1, gpu.Int(split_count.Range().max)) + 1;
  const EXPRS at = gpu.Block_position(Joined(plan.Tiles(tile), {splits}));
  const EXPR stages = Ceil_div(Volume(gpu.body, plan.depth), tile.steps);
  const auto first_stage = [&](EXPR split) { return loop.Let(stages * split / splits, stages + 1); };
  const EXPR first_row = at[1] * tile.rows;
  const EXPR first_column = at[2] * tile.columns;
  const LOWERING batch = LOWERING(loop, gpu.body).At(plan.batch, at[0]).Hoist(plan.left).Hoist(plan.right);
  gpu.Reuse_shared(0);
  const TILE_SUMS sums = Multiply_tile(gpu, plan, tile,
                                       {batch,
                                        {first_row, plan.row_count},
                                        first_column,
                                        first_stage(at[3]),
                                        splits == 1 ? stages : first_stage(at[3] + 1)});
  const auto store = [&] {
    const auto row = [&](EXPR own) { return batch.At(plan.rows, loop.Let(first_row + own, plan.row_count)); };
    sums.Store(gpu, plan.dot, plan.row_count - first_row, row, plan.column, first_column);
  };
  splits == 1 ? store() : loop.If(Add_up_splits(gpu, sums, splits), store);
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const GEMM_PLAN plan(body, loop.Target(), Match(body).value());
  if (Has_fixed_tile(schedule))
    return Build_tile(gpu, plan, {plan, loop.Target(), schedule.tile[1], SMALL_COLUMNS}, gpu.Int(1));
  loop.If(plan.uses_large > 0, [&] { Build_tile(gpu, plan, plan.large, gpu.Int(1)); });
  loop.If(plan.uses_large < 1, [&] { Build_tile(gpu, plan, plan.small, plan.splits); });
}

}  // namespace

FAMILY Gemm_family() {
  return {.name = "gemm",
          .plan = Plan,
          .build = Build,
          .uses_vectors = false,
          .can_build = [](const SCHEDULE& stored, const SCHEDULE& /*planned*/) { return Has_fixed_tile(stored); }};
}

}  // namespace air::codegen::gpu
