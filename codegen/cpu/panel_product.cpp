// Each thread stages a block of rows in its own scratch memory, and takes its share of the panels past them, so a panel
// is fetched once for a whole block. One row, as in decoding, is a block too: then the weights are simply streamed.
#include <algorithm>

#include "air/tensor/builder.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {
namespace {

using encoding::BLOCK;
using encoding::PANEL;

// The floats that an airc_rounded of codegen/prelude/isa/blocks.h takes.
constexpr int64_t ROUNDED_FLOATS = 10;
// With this few rows the time goes into reading the weights. A core reads a few streams of floats faster than one. On
// Zen 4 it reads blocks fastest as one stream, and prefetch instructions gain nothing.
constexpr int64_t FEW_ROWS = 16;
constexpr int64_t MAX_STREAMS = 4;

struct PANEL_PRODUCT {
  static std::optional<PANEL_PRODUCT> Of(const BODY& body);

  NODE_PTR dot, left, right;
  NODES row_axes;
  NODE_PTR column, depth;
  EXPR matrix;  // Which of a stack each row takes. Unset if there is only one.
};

std::optional<PANEL_PRODUCT> PANEL_PRODUCT::Of(const BODY& body) {
  const NODES folds = body.Folds();
  if (folds.size() != 1 || !folds[0].Is(OPCODE::DOT) || folds[0].Operand_count() != 3 || !Is_all_f32(body) ||
      body.Value().Is(OPCODE::PLACE))
    return std::nullopt;
  PANEL_PRODUCT found{folds[0], folds[0].Operand(0), folds[0].Operand(1), {}, {}, folds[0].Operand(2), {}};
  if (!found.right.Is(OPCODE::LOAD) || !found.right.Operand(0).Type().Is_encoded()) return std::nullopt;
  const LOAD load = found.right.As<LOAD>();
  const NODES innermost = body.Innermost_axis();
  if (innermost.empty() || load.index[load.index.size() - 2] != innermost[0].Var() ||
      load.index.back() != found.depth.Var() || body.Depends(found.left, innermost[0]))
    return std::nullopt;
  found.column = innermost[0];
  found.row_axes = Axes_in(body, body.Axes(), ~body.Free(found.column));
  if (load.index.size() == 3) found.matrix = load.index[0];
  // A guard may only say that the stack lacks the matrix.
  if (!load.guard.empty() && (!found.matrix || load.guard != Inside({found.matrix}, {load.tensor.Shape()[0]})))
    return std::nullopt;
  if (found.matrix && (body.Free(found.matrix) & ~body.Free(found.row_axes)) != 0) return std::nullopt;
  return found;
}

// The schedule's tile is {rows in a block}.
struct PANEL_PLAN : PANEL_PRODUCT {
  PANEL_PLAN(const BODY& body, const TARGET& cpu, PANEL_PRODUCT matched, int64_t rows_in_block)
      : PANEL_PRODUCT(std::move(matched)),
        target(cpu),
        format(right.Operand(0).Type().Encoding()),
        block_rows(rows_in_block),
        rows(Volume(body, row_axes)),
        columns(column.Type().Bound()),
        steps(depth.Type().Bound()) {}

  // How many panels are read side by side. For one row, the registers hold the sums of them all.
  int64_t Streams() const {
    if (block_rows > FEW_ROWS || Has_blocks(format)) return 1;
    const int64_t most = std::clamp<int64_t>(Ceil_div(columns, PANEL).Range().max, 1, MAX_STREAMS);
    return std::min(most, block_rows == 1 ? (target.registers - 2) / (Tile(1).columns / target.lanes) : 2);
  }
  // Rows that lie a constant apart share one pointer, so then only the vector registers limit a tile's height.
  TILE Tile(int64_t most_rows) const {
    const TILE tile = Widest_tile(target, rows.Lift(most_rows), PANEL);
    const int64_t vectors = tile.columns / target.lanes;
    if (!steps.Constant()) return tile;
    return {std::clamp((target.registers - vectors - 1) / vectors, tile.rows, most_rows), tile.columns};
  }
  // Rows of floats take an odd number of lines, so that those of a tile fall in different sets of the cache.
  EXPR Staged_row_floats() const {
    return Has_blocks(format) ? Ceil_div(steps, BLOCK) * ROUNDED_FLOATS
                              : Round_up(steps, 2 * LINE_FLOATS) + LINE_FLOATS;
  }
  // Floats of scratch for a block's sums, a row before it is rounded, the staged rows, and the list of a matrix's rows.
  EXPRS Regions() const {
    return {rows.Lift(Streams() * block_rows * PANEL), Has_blocks(format) ? Round_up(steps, BLOCK) : rows.Lift(0),
            Staged_row_floats() * block_rows, matrix ? rows : rows.Lift(0)};
  }

  const TARGET& target;
  ENCODING format;
  int64_t block_rows;
  EXPR rows, columns, steps;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  // The sums of the most rows take half of a first cache. The fewest make it worth fetching a panel.
  constexpr int64_t MIN_ROWS = 24;
  constexpr int64_t MAX_ROWS = 132;
  const auto product = PANEL_PRODUCT::Of(body);
  if (!product) return std::nullopt;
  PANEL_PLAN plan(body, target, *product, 1);
  const int64_t row_bytes = std::max<int64_t>(plan.Staged_row_floats().Range().max, 1) * Size_of(DTYPE::F32);
  const int64_t tile_rows = plan.Tile(MAX_ROWS).rows;
  const int64_t fitting = std::clamp(target.cache_bytes * 5 / 8 / row_bytes, MIN_ROWS, MAX_ROWS);
  plan.block_rows = std::clamp<int64_t>(plan.rows.Range().max, 1, (fitting + tile_rows - 1) / tile_rows * tile_rows);
  EXPR floats = plan.rows.Lift(0);
  for (const EXPR region : plan.Regions()) floats = floats + region;
  return SCHEDULE{.family = {},
                  .tile = {plan.block_rows},
                  .scratch = floats * Size_of(DTYPE::F32),
                  .tasks = Ceil_div(plan.columns, PANEL)};
}

class PANEL_BUILDER : PANEL_PLAN {
 public:
  PANEL_BUILDER(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule)
      : PANEL_PLAN(body, loop.Target(), PANEL_PRODUCT::Of(body).value(), schedule.tile[0]),
        _loop(loop),
        _body(body),
        _zero(rows.Lift(0)) {
    const EXPRS regions = Regions();
    _sums = loop.Scratch();
    _unrounded = loop.Advance(_sums, regions[0]);
    _staged = loop.Advance(_unrounded, regions[1]);
    if (matrix) _list = loop.Advance_as(DTYPE::I32, _staged, regions[2]);
  }

  void Build() {
    if (!matrix) return Multiply_rows(_zero, rows);
    // A matrix that no row picks is never read.
    _loop.Serial(right.Operand(0).Shape()[0], [&](EXPR which) {
      const VARIABLE count(Literal(_loop, DTYPE::I64, 0));
      _loop.Serial(rows, [&](EXPR row) {
        const EXPR picked = LOWERING(_loop, _body).At(row_axes, row).Index(matrix);
        _loop.If(Equal(Value_of(_loop, picked), Value_of(_loop, which)), [&] {
          _loop.Write(_list, _loop.Checked(count.Get(), rows), Cast(Value_of(_loop, row), DTYPE::I32));
          count.Set(count.Get() + 1);
        });
      });
      Multiply_rows(which, _loop.Checked(count.Get(), rows + 1));
    });
    const EXPRS guard = right.As<LOAD>().guard;
    if (guard.empty()) return;
    _loop.Parallel(rows, [&](EXPR position) {
      LOWERING row = LOWERING(_loop, _body).At(row_axes, position);
      EXPRS inside;
      for (const EXPR part : guard) inside.push_back(row.Index(part));
      _loop.If(Not(Within_guard(_loop, inside)), [&] {
        _loop.Vectorised(columns,
                         [&](EXPR at) { row.At({column}, at).With(dot, Literal(_loop, DTYPE::F32, 0)).Store(); });
      });
    });
  }

 private:
  // The lowering of one of the rows that take the current matrix.
  LOWERING Row(EXPR position) const {
    const EXPR row = matrix ? _loop.Checked(_loop.Read(_list, position), rows) : _loop.Let(position, rows);
    return LOWERING(_loop, _body).At(row_axes, row);
  }

  void Multiply_rows(EXPR which, EXPR total) {
    _loop.Serial(Ceil_div(total, block_rows), [&](EXPR block) {
      const EXPR first = block * block_rows;
      const EXPR count = _loop.Let(Min(total - first, block_rows), _zero + (block_rows + 1));
      For_each_row(count, [&](EXPR offset) { Stage(Row(first + offset), offset); });
      // Each stream takes its own run of this thread's panels. The last runs may be short or empty.
      const EXPR panels = Ceil_div(columns, PANEL);
      const std::pair<EXPR, EXPR> share = _loop.Share(panels);
      const EXPR from = _loop.Let(share.first, panels + 1);
      const EXPR to = _loop.Let(share.second, panels + 1);
      const EXPR run = _loop.Let(Ceil_div(to - from, Streams()), panels + 1);
      _loop.Range(from, from + run, panels, [&](EXPR leader) {
        const EXPR streams =
            Streams() == 1 ? _zero + 1 : _loop.Let((to - leader - 1) / Max(run, 1) + 1, _zero + (Streams() + 1));
        const auto panel = [&](EXPR stream) { return _loop.Let(leader + stream * run, panels); };
        if (Has_blocks(format)) {
          Multiply_blocks(Weights(which, leader), count);
        } else {
          // A stream that has run out repeats the last panel.
          NODES weights = {Weights(which, leader)};
          for (int64_t stream = 1; stream < Streams(); ++stream)
            weights.push_back(Weights(which, _loop.Let(Min(leader + run * stream, to - 1), panels)));
          Multiply_floats(weights, count);
        }
        _loop.Serial(streams, [&](EXPR stream) { Finish(panel(stream), Sums(stream), first, count); });
      });
    });
  }

  NODE_PTR Weights(EXPR which, EXPR panel) const {
    EXPRS corner = {panel * PANEL, _zero};
    if (matrix) corner.insert(corner.begin(), which);
    return _loop.Advance(LOWERING(_loop, _body).Pointer(right), right.Operand(0).Type().Offset(corner));
  }

  NODE_PTR Sums(EXPR stream) const { return _loop.Advance(_sums, stream * (block_rows * PANEL)); }

  void Finish(EXPR panel, NODE_PTR sums, EXPR first, EXPR count) const {
    For_each_row(count, [&](EXPR offset) {
      const LOWERING row = Row(first + offset);
      _loop.Vectorised(panel * PANEL, Min(panel * PANEL + PANEL, columns), columns, [&](EXPR at) {
        row.At({column}, at).With(dot, _loop.Read(sums, (offset - panel) * PANEL + at)).Store();
      });
    });
  }

  void For_each_row(EXPR count, const LOOP_BUILDER::BLOCK& block) const {
    _loop.Range(_zero, count, _zero + block_rows, block);
  }

  // Floats lie row by row. Rounded blocks lie step by step, as Multiply_block reads them.
  void Stage(LOWERING row, EXPR offset) const {
    const NODE_PTR floats = Has_blocks(format) ? _unrounded : _loop.Advance(_staged, offset * Staged_row_floats());
    row.Hoist(left);
    _loop.Vectorised(steps, [&](EXPR k) { _loop.Write(floats, k, row.At({depth}, k).Value(left)); });
    if (!Has_blocks(format)) return;
    const EXPR padded = Round_up(steps, BLOCK);
    _loop.Range(steps, padded, padded, [&](EXPR k) { _loop.Write(floats, k, Literal(_loop, DTYPE::F32, 0)); });
    _loop.Serial(padded / BLOCK, [&](EXPR block) {
      _loop.Round_block(_loop.Advance(_staged, (block * block_rows + offset) * ROUNDED_FLOATS),
                        _loop.Advance(floats, block * BLOCK));
    });
  }

  void Multiply_blocks(NODE_PTR weights, EXPR count) const {
    // Said outright, a single row lets the C compiler drop the loops over rows.
    if (block_rows == 1) count = _zero + 1;
    _loop.Vectorised(count * PANEL, [&](EXPR at) { _loop.Write(_sums, at, Literal(_loop, DTYPE::F32, 0)); });
    _loop.Serial(Ceil_div(steps, BLOCK), [&](EXPR block) {
      const NODE_PTR rounded = _loop.Advance(_staged, block * (block_rows * ROUNDED_FLOATS));
      _loop.Multiply_block(format, _sums, _loop.Advance(weights, block * Block_bytes(format)), rounded, count);
    });
  }

  // Whole tiles, and then the rest in tiles of about half the height each.
  void Multiply_floats(const NODES& weights, EXPR count) const {
    EXPR done = _zero;
    for (TILE tile = Tile(block_rows);; tile = Tile((tile.rows + 1) / 2)) {
      const EXPR tiles = _loop.Let((count - done) / tile.rows, _zero + (block_rows + 1));
      const int64_t parts = PANEL / tile.columns;
      // If a panel is read many times, each pass fetches its share of the next.
      const bool prefetches = Streams() == 1 && done == 0 && _loop.Lanes() > 1;
      const EXPR share = prefetches ? _loop.Let((tiles * parts + (PANEL - 1)) / Max(tiles * parts, 1)) : EXPR();
      _loop.Serial(tiles, [&](EXPR which) {
        const EXPR first = _loop.Let(done + which * tile.rows, _zero + block_rows);
        _loop.Serial(_zero + parts, [&](EXPR part) {
          const EXPR next = prefetches ? _loop.Let(steps * ((which * parts + part) * share + PANEL)) : EXPR();
          // The registers hold the sums of all streams only for one row.
          const int64_t together = tile.rows == 1 ? Streams() : 1;
          for (int64_t stream = 0; stream < Streams(); stream += together)
            Multiply_tile(tile, first, part * tile.columns, weights, stream, together, next, share);
        });
      });
      if (tile.rows == 1) return;
      done = _loop.Let(done + tiles * tile.rows, _zero + (block_rows + 1));
    }
  }

  void Multiply_tile(TILE tile, EXPR first_row, EXPR first_column, const NODES& weights, int64_t first_stream,
                     int64_t streams, EXPR prefetched, EXPR prefetch_step) const {
    const NODE_PTR staged = _loop.Advance(_staged, first_row * Staged_row_floats());
    // Streams take turns by the line here too.
    const int64_t width = streams == 1 ? tile.columns : std::min(tile.columns, LINE_BYTES / Size_of(Unit_of(format)));
    std::vector<REGISTER_TILE> sums;
    for (int64_t i = 0; i < tile.columns / width * streams; ++i) sums.emplace_back(_loop, TILE{tile.rows, width});
    const auto for_each_piece = [&](const std::function<void(const REGISTER_TILE&, EXPR, int64_t)>& work) {
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        work(sums[static_cast<size_t>(i)], first_column + i / streams * width, first_stream + i % streams);
    };
    REGISTER_TILE::Summation(sums).Serial(steps, 1, [&](EXPR k) {
      if (prefetched) _loop.Prefetch(weights[0], prefetched + k * prefetch_step);
      for_each_piece([&](const REGISTER_TILE& own, EXPR start, int64_t stream) {
        own.Multiply_add([&](int64_t row) { return _loop.Read(staged, Staged_row_floats() * row + k); },
                         weights[static_cast<size_t>(stream)], k * PANEL + start);
      });
    });
    for_each_piece([&](const REGISTER_TILE& own, EXPR start, int64_t stream) {
      own.Store(Sums(_zero + stream), first_row * PANEL + start, _zero + PANEL);
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  EXPR _zero;
  NODE_PTR _sums, _unrounded, _staged, _list;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  PANEL_BUILDER(loop, body, schedule).Build();
}

}  // namespace

FAMILY Panel_family() { return {"panel", Plan, Build, true}; }

}  // namespace air::codegen::cpu
