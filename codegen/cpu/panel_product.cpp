// for each matrix of a stack, with the rows that pick it:
//   for each block of rows:
//     stage the rows in this thread's scratch memory     as floats, or rounded to 8 bits
//     for each of this thread's panels:                  it is fetched once for the whole block
//       sums = rows * panel                              a micro-kernel for the format
//       store epilogue(sums)
//
// One row, as in decoding, is a block too: then the weights are simply streamed.
#include <algorithm>

#include "codegen/cpu/block_kernel.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/picked_rows.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t PANEL = FORMAT::PANEL;
constexpr int64_t GROUP = BLOCK_KERNEL::GROUP;
// Up to this many rows of floats each decode a panel's blocks in registers. More share a decoded copy.
constexpr int64_t MAX_DECODING_ROWS = 2;
// With this few rows the time goes into reading the weights. A core reads a few streams of floats faster than one.
// Blocks are read as one stream.
constexpr int64_t FEW_ROWS = 16;
// A kernel for up to this many rows is a decode step's, which often has only one. That gets loops of its own.
constexpr int64_t MAX_STEP_ROWS = 64;

// A SCHEDULE stores `block_rows`.
struct PANEL_PLAN : PRODUCT {
  PANEL_PLAN(const BODY& body, const TARGET& cpu, PRODUCT matched, int64_t rows_in_block)
      : PRODUCT(std::move(matched)),
        target(cpu),
        format(*Format()),
        mma(Choose_mma(target, format)),
        block_rows(rows_in_block),
        list_words(PICKED_ROWS::List_words(body, *this)),
        row_count(Volume(body, PICKED_ROWS::Axes(body, *this))),
        columns(column.Type().Bound()),
        steps(Volume(body, depth)) {}

  bool Rounds_rows() const { return mma.left != DTYPE::F32; }
  // A microcontroller has no room for the copy.
  bool Decodes_panels() const {
    return format.Has_blocks() && !Rounds_rows() && block_rows > MAX_DECODING_ROWS && target.lanes > 1;
  }
  // How many panels are read side by side. For one row, the registers hold the sums of them all.
  int64_t Streams() const {
    if (block_rows > FEW_ROWS || format.Has_blocks()) return 1;
    const int64_t most = std::clamp<int64_t>(Ceil_div(columns, PANEL).Range().max, 1, target.weight_streams);
    return std::min(most, block_rows == 1 ? (target.registers - 2) / (Tile(1).columns / target.lanes) : 2);
  }
  // Rows that lie a constant apart share one pointer, so then only the vector registers limit a tile's height.
  TILE Tile(int64_t most_rows) const {
    const TILE tile = Widest_tile(target, steps.Lift(most_rows), PANEL);
    const int64_t vectors = tile.columns / target.lanes;
    if (!steps.Constant()) return tile;
    return {std::clamp((target.registers - vectors - 1) / vectors, tile.rows, most_rows), tile.columns};
  }
  // Rows of floats take an odd number of lines, so that those of a tile fall in different sets of the cache.
  EXPR Staged_row_floats() const {
    return Rounds_rows() ? Ceil_div(steps, GROUP) * BLOCK_KERNEL::Rounded_floats(format)
                         : Round_up(steps, 2 * LINE_FLOATS) + LINE_FLOATS;
  }

  // Floats of scratch memory, in the order in which they lie.
  struct SCRATCH {
    EXPR Total() const { return sums + unrounded + decoded + staged + list; }

    EXPR sums;       // Of a block of rows.
    EXPR unrounded;  // One row, before it is rounded.
    EXPR decoded;    // One panel.
    EXPR staged;     // The rows.
    EXPR list;       // Of the rows that take one matrix.
  };
  SCRATCH Scratch() const {
    const EXPR none = steps.Lift(0);
    return {none + Streams() * block_rows * PANEL, Rounds_rows() ? Round_up(steps, GROUP) : none,
            Decodes_panels() ? Round_up(steps, GROUP) * PANEL : none, Staged_row_floats() * block_rows, list_words};
  }

  const TARGET& target;
  const FORMAT& format;
  const MMA& mma;
  int64_t block_rows;
  EXPR list_words, row_count, columns, steps;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  // The sums of the most rows take half of a first cache. The fewest make it worth fetching a panel.
  constexpr int64_t MIN_ROWS = 24;
  constexpr int64_t MAX_ROWS = 132;
  const auto product = PRODUCT::Of_encoded(body);
  if (!product) return std::nullopt;
  PANEL_PLAN plan(body, target, *product, 1);
  const int64_t row_bytes = std::max<int64_t>(plan.Staged_row_floats().Range().max, 1) * Size_of(DTYPE::F32);
  const int64_t tile_rows = plan.Tile(MAX_ROWS).rows;
  const int64_t fitting = std::clamp(target.cache_bytes * 5 / 8 / row_bytes, MIN_ROWS, MAX_ROWS);
  plan.block_rows =
      std::clamp<int64_t>(plan.row_count.Range().max, 1, (fitting + tile_rows - 1) / tile_rows * tile_rows);
  return SCHEDULE{.family = {},
                  .tile = {plan.block_rows},
                  .scratch = plan.Scratch().Total() * Size_of(DTYPE::F32),
                  .tasks = Ceil_div(plan.columns, PANEL)};
}

class PANEL_BUILDER : PANEL_PLAN {
 public:
  PANEL_BUILDER(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule)
      : PANEL_PLAN(body, loop.Target(), PRODUCT::Of_encoded(body).value(), schedule.tile[0]),
        _loop(loop),
        _body(body),
        _zero(steps.Lift(0)),
        _sums(loop.Scratch()),
        _unrounded(loop.Advance(_sums, Scratch().sums)),
        _decoded(loop.Advance(_unrounded, Scratch().unrounded)),
        _staged(loop.Advance(_decoded, Scratch().decoded)),
        _rows(loop, body, *this, _staged, Scratch().staged) {}

  void Build() const {
    _rows.For_each_matrix([&](EXPR which, EXPR total) {
      if (block_rows == 1 || block_rows > MAX_STEP_ROWS || total.Constant() || _loop.Lanes() == 1)
        return Multiply_rows(which, total);
      PANEL_BUILDER alone = *this;
      alone.block_rows = 1;
      _loop.If(total <= 1, [&] { alone.Multiply_rows(which, Min(total, 1)); });
      _loop.If(total > 1, [&] { Multiply_rows(which, total); });
    });
  }

 private:
  void Multiply_rows(EXPR which, EXPR total) const {
    _loop.Serial(Ceil_div(total, block_rows), [&](EXPR block) {
      const EXPR first = block * block_rows;
      const EXPR count = _loop.Let(Min(total - first, block_rows), _zero + (block_rows + 1));
      For_each_row(count, [&](EXPR offset) { Stage(_rows.Row(first + offset), offset); });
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
        if (format.Has_blocks()) {
          Multiply_blocks(_rows.Panel(which, leader), count);
        } else {
          // A stream that has run out repeats the last panel.
          NODES weights = {_rows.Panel(which, leader)};
          for (int64_t stream = 1; stream < Streams(); ++stream)
            weights.push_back(_rows.Panel(which, _loop.Let(Min(leader + run * stream, to - 1), panels)));
          Multiply_floats(weights, count);
        }
        _loop.Serial(streams, [&](EXPR stream) { Finish(panel(stream), Sums(stream), first, count); });
      });
    });
  }

  NODE_PTR Sums(EXPR stream) const { return _loop.Advance(_sums, stream * (block_rows * PANEL)); }

  void Finish(EXPR panel, NODE_PTR sums, EXPR first, EXPR count) const {
    For_each_row(count, [&](EXPR offset) {
      const LOWERING row = _rows.Row(first + offset);
      _loop.Vectorised(panel * PANEL, Min(panel * PANEL + PANEL, columns), columns, [&](EXPR at) {
        row.At({column}, at).With(dot, _loop.Read(sums, (offset - panel) * PANEL + at)).Store();
      });
    });
  }

  void For_each_row(EXPR count, const LOOP_BUILDER::BLOCK& block) const {
    _loop.Range(_zero, count, _zero + block_rows, block);
  }

  BLOCK_KERNEL Kernel() const { return {_loop, format, mma, steps}; }
  NODE_PTR Staged_row(EXPR offset) const { return _loop.Advance(_staged, offset * Staged_row_floats()); }

  // Floats lie row by row. Rounded rows lie group by group, as the micro-kernel reads them.
  void Stage(LOWERING row, EXPR offset) const {
    const NODE_PTR floats = Rounds_rows() ? _unrounded : Staged_row(offset);
    row.Hoist(left);
    const auto axes = Split_tail(depth, [&](const NODES& tail) { return Is_contiguous(_body, left, tail); });
    const EXPR length = Volume(_body, axes.second);
    _loop.Serial(Volume(_body, axes.first), [&](EXPR outer) {
      const LOWERING line = row.At(axes.first, outer);
      _loop.Vectorised(length,
                       [&](EXPR k) { _loop.Write(floats, outer * length + k, line.At(axes.second, k).Value(left)); });
    });
    if (!format.Has_blocks()) return;
    const EXPR padded = Round_up(steps, GROUP);
    _loop.Range(steps, padded, padded, [&](EXPR k) { _loop.Write(floats, k, Literal(_loop, DTYPE::F32, 0)); });
    if (!Rounds_rows()) return;
    _loop.Serial(padded / GROUP, [&](EXPR group) {
      Kernel().Round_group(_loop.Advance(_staged, (group * block_rows + offset) * BLOCK_KERNEL::Rounded_floats(format)),
                           _loop.Advance(floats, group * GROUP));
    });
  }

  void Multiply_blocks(NODE_PTR weights, EXPR count) const {
    // Said outright, a single row lets the C compiler drop the loops over rows.
    if (block_rows == 1) count = _zero + 1;
    if (Rounds_rows()) return Kernel().Multiply_rounded(_sums, weights, _staged, block_rows, count);
    const SCALAR are_many =
        Decodes_panels() ? Within_guard(_loop, count > MAX_DECODING_ROWS) : Literal(_loop, DTYPE::BOOL, 0);
    _loop.If(are_many, [&] {
      Kernel().Decode(weights, [&](EXPR step, EXPR at, const SCALARS& quad) {
        for (int64_t i = 0; i < QUAD; ++i) _loop.Write(_decoded, (step + i) * PANEL + at, quad[static_cast<size_t>(i)]);
      });
      Multiply_floats({_decoded}, count);
    });
    _loop.If(Not(are_many), [&] {
      For_each_row(count, [&](EXPR offset) {
        Kernel().Multiply_row(_loop.Advance(_sums, offset * PANEL), weights, Staged_row(offset));
      });
    });
  }

  // Whole tiles, and then the rest in tiles of about half the height each.
  void Multiply_floats(const NODES& weights, EXPR count) const {
    EXPR done = _zero;
    for (TILE tile = Tile(block_rows);; tile = Tile((tile.rows + 1) / 2)) {
      const EXPR tiles = _loop.Let((count - done) / tile.rows, _zero + (block_rows + 1));
      const int64_t parts = PANEL / tile.columns;
      // If a panel is read many times, each pass fetches its share of the next.
      const bool prefetches = Streams() == 1 && !format.Has_blocks() && done == 0 && _loop.Lanes() > 1;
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
    const int64_t width = streams == 1 ? tile.columns : std::min(tile.columns, LINE_BYTES / Size_of(format.Unit()));
    std::vector<REGISTER_TILE> sums;
    const int64_t pieces = tile.columns / width * streams;
    sums.reserve(static_cast<size_t>(pieces));
    for (int64_t i = 0; i < pieces; ++i) sums.emplace_back(_loop, TILE{tile.rows, width});
    const auto for_each_piece = [&](const std::function<void(const REGISTER_TILE&, EXPR, int64_t)>& work) {
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        work(sums[static_cast<size_t>(i)], first_column + i / streams * width, first_stream + i % streams);
    };
    REGISTER_TILE::Summation(sums).Serial(steps, 1, [&](EXPR k) {
      if (prefetched) _loop.Prefetch(weights[0], prefetched + k * prefetch_step);
      // These are several streams already.
      const bool asks_ahead = block_rows <= FEW_ROWS && !format.Has_blocks() && target.prefetch_streams == 1;
      for (int64_t stream = 0; asks_ahead && stream < streams; ++stream)
        _loop.Stream(weights[static_cast<size_t>(first_stream + stream)], k * PANEL + first_column, tile.columns);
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
  NODE_PTR _sums, _unrounded, _decoded, _staged;
  PICKED_ROWS _rows;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  PANEL_BUILDER(loop, body, schedule).Build();
}

}  // namespace

FAMILY Panel_family() { return {"panel", Plan, Build, true}; }

}  // namespace air::codegen::cpu
