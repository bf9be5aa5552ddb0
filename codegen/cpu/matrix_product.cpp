// for each of this thread's blocks of rows, of each batch or each matrix of a stack:
//   stage the rows                             any prologue, window or padding; they stay in the second cache
//   for each of this thread's panels:          staged too, unless it was packed at compile time
//     for each tile of rows:
//       sums = tile * panel                    and meanwhile: store epilogue(the sums of the tile before)
//
// Where the weights are small and the rows many, a block is one tile. That stays in the first cache, the weights stay
// in the second, and activations are read and written in order.
#include <algorithm>

#include "codegen/cpu/block_kernel.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/matrix_kernel.h"
#include "codegen/cpu/picked_rows.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/stager.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t SIDE = MATRIX_FORM::SIDE;
constexpr int64_t WORD_BYTES = 4;

// A SCHEDULE stores the tile's sides and `tiles_per_block`.
struct MATRIX_PLAN : PRODUCT {
  static std::optional<MATRIX_PLAN> Of(const BODY& body, const TARGET& target) {
    auto product = PRODUCT::Of_plain(body, DTYPE::I32);
    if (!product) product = PRODUCT::Of_plain(body);
    if (!product) product = PRODUCT::Of_encoded(body);
    if (!product || product->depth.empty() || body.Value().Is(OPCODE::PLACE)) return std::nullopt;
    const auto form = MATRIX_FORM::Of(target, *product, product->bits);
    if (!form || (product->Has_bytes() ? !form->Packed_load(body, *product) : product->bits == 0)) return std::nullopt;
    return MATRIX_PLAN(body, target, *product, *form);
  }

  MATRIX_PLAN(const BODY& body, const TARGET& target, PRODUCT matched, MATRIX_FORM chosen)
      : PRODUCT(std::move(matched)),
        form(chosen),
        format(Format()),
        packed(form.Packed_load(body, *this)),
        row_count(Volume(body, format != nullptr ? PICKED_ROWS::Axes(body, *this) : rows)),
        batches(format != nullptr ? row_count.Lift(1) : Volume(body, batch)),
        columns(column.Type().Bound()),
        panels(Ceil_div(columns, SIDE)),
        length(Volume(body, depth)),
        tile_words(form.Tile_words(length)),
        panel_words(form.Panel_words(length)) {
    constexpr int64_t MAX_TILES = 16;
    const int64_t fitting = target.cache_bytes / 2 / WORD_BYTES / std::max<int64_t>(tile_words.Range().max, 1);
    tiles_per_block = std::clamp<int64_t>(std::min(fitting, Ceil_div(row_count, SIDE).Range().max), 1, MAX_TILES);
    has_small_weights = packed && (panels * panel_words).Range().max <= target.cache_bytes / 4 / WORD_BYTES;
    // The layout of any other operand is free, so the rows choose it.
    if (!packed && format == nullptr) depth = Depth_along_left();
  }

  STAGER::OPERAND Right() const { return {right, {column}, depth}; }
  bool Decodes_blocks() const { return format != nullptr && format->Has_blocks(); }

  // Words of scratch memory, in the order in which they lie.
  struct SCRATCH {
    EXPR Total() const { return sums + spare + panel + tiles + list; }

    EXPR sums, spare, panel, tiles, list;
  };
  SCRATCH Scratch(const BODY& body) const {
    const EXPR none = length.Lift(0);
    const EXPR spare = packed || Decodes_blocks() ? none : STAGER::Panel_spare(body, form, Right());
    const EXPR tiles = Min(Ceil_div(row_count, SIDE).Upper_bound(), tiles_per_block);
    return {none + SIDE * SIDE, Max(spare, STAGER::Row_spare(length)), packed ? none : panel_words, tiles * tile_words,
            format != nullptr ? Round_up(PICKED_ROWS::List_words(body, *this), LINE_FLOATS) : none};
  }

  MATRIX_FORM form;
  const FORMAT* format;  // Of an encoded right operand.
  NODE_PTR packed;       // The load of one that is in panels already.
  EXPR row_count, batches, columns, panels, length, tile_words, panel_words;
  int64_t tiles_per_block;
  bool has_small_weights;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto plan = MATRIX_PLAN::Of(body, target);
  if (!plan) return std::nullopt;
  return SCHEDULE{.family = {},
                  .tile = {SIDE, SIDE, plan->tiles_per_block},
                  .scratch = plan->Scratch(body).Total() * WORD_BYTES,
                  .tasks = plan->batches * Ceil_div(plan->row_count, SIDE) * plan->panels};
}

class MATRIX_BUILDER : MATRIX_PLAN {
 public:
  MATRIX_BUILDER(LOOP_BUILDER& loop, const BODY& body)
      : MATRIX_PLAN(MATRIX_PLAN::Of(body, loop.Target()).value()),
        _loop(loop),
        _body(body),
        _zero(length.Lift(0)),
        _sums(loop.Advance_as(dot.Dtype(), loop.Scratch(), _zero)),
        _spare(loop.Advance_as(DTYPE::I32, loop.Scratch(), Scratch(body).sums)),
        _panel(loop.Advance(_spare, Scratch(body).spare)),
        _tiles(loop.Advance(_panel, Scratch(body).panel)),
        _stager(loop, body, form, _spare) {
    if (format != nullptr) _picked.emplace(loop, body, static_cast<const PRODUCT&>(*this), _tiles, Scratch(body).tiles);
  }

  void Build() const {
    With_matrix_unit(_loop, form, [&] {
      if (!_picked) return Multiply_rows(_zero, row_count);
      if (Decodes_blocks()) _stager.Clear_last_step(_panel, length);
      _picked->For_each_matrix([&](EXPR matrix, EXPR total) { Multiply_rows(matrix, total); });
    });
  }

 private:
  // What one thread does with one block of rows.
  struct TASK {
    EXPR matrix;  // Of the batch or of the stack.
    EXPR first_row, rows;
    EXPR first_panel, end_panel;
    CONDITION is_tall;  // Whether the activations pass the weights.
  };

  // One tile of sums, in a task.
  struct POSITION {
    EXPR panel, tile, rows;
  };

  LOWERING Row(const TASK& task, EXPR offset) const {
    if (_picked) return _picked->Row(task.first_row + offset);
    return LOWERING(_loop, _body).At(batch, task.matrix).At(rows, _loop.Let(task.first_row + offset, row_count));
  }

  // Each thread takes a run of all pairs of a block and a panel. So threads split the columns only of few blocks.
  void Multiply_rows(EXPR matrix, EXPR total) const {
    const CONDITION is_tall = has_small_weights ? total * (length + columns) > length * columns * 2 : _zero > 0;
    ROW_BLOCKS blocks(total, SIDE, tiles_per_block);
    blocks.Add_blocks(_loop, Select(is_tall, Ceil_div(total, SIDE), _zero));
    const EXPR count = _loop.Let(blocks.Count());
    // The groups of a convolution lie within each row of the result.
    const NODES& axes = _body.Axes();
    const bool has_inner_batch = !_picked && !batch.empty() && !rows.empty() &&
                                 std::ranges::find(axes, batch[0]) > std::ranges::find(axes, rows.back());
    const std::pair<EXPR, EXPR> share = _loop.Share(batches * count * panels);
    const EXPR from = _loop.Let(share.first);
    const EXPR to = _loop.Let(share.second);
    _loop.If(from < to, [&] {
      _loop.Range(from / panels, (to - 1) / panels + 1, batches * count, [&](EXPR item) {
        EXPRS at = Delinearize(item, has_inner_batch ? EXPRS{count, batches} : EXPRS{batches, count});
        if (has_inner_batch) std::swap(at[0], at[1]);
        const EXPR block = _loop.Let(at[1]);
        const EXPR first = _loop.Let(blocks.First_tile(block) * SIDE, row_count);
        const EXPR end = Min(blocks.First_tile(block + 1) * SIDE, total);
        Multiply_block({_picked ? matrix : _loop.Let(at[0], batches), first,
                        _loop.Let(end - first, _zero + (Min(row_count, SIDE * tiles_per_block).Range().max + 1)),
                        _loop.Let(Max(from - item * panels, 0), panels),
                        _loop.Let(Min(to - item * panels, panels), panels + 1), is_tall});
      });
    });
  }

  void Multiply_block(const TASK& task) const {
    _loop.Serial(task.rows, [&](EXPR offset) {
      _stager.Row(_loop.Advance(_tiles, offset / SIDE * tile_words), offset % SIDE, Row(task, offset), left, depth);
    });
    const EXPR tiles = tiles_per_block == 1 ? _zero + 1 : _loop.Let(Max(Ceil_div(task.rows, SIDE), 1));
    const EXPR rounds = _loop.Let((task.end_panel - task.first_panel) * tiles);
    const auto prefetch = Prefetcher(task, tiles);
    // One more round finishes the last tile.
    _loop.Serial(rounds + 1, [&](EXPR round) {
      const auto position = [&](EXPR of, const CONDITION& exists) {
        const EXPR own = _loop.Let(Select(exists, of, _zero));
        const EXPR tile = _loop.Let(own % tiles, _zero + tiles_per_block);
        const EXPR most = _zero + (Min(task.rows, SIDE).Range().max + 1);
        return POSITION{_loop.Let(task.first_panel + own / tiles, panels), tile,
                        _loop.Bounded(Select(exists, Min(task.rows - tile * SIDE, SIDE), _zero), most)};
      };
      const POSITION now = position(round, round < rounds);
      const POSITION before = position(round - 1, round > 0);
      if (!packed) _loop.If(now.tile <= 0 && now.rows > 0, [&] { Stage_panel(task, now.panel); });
      Multiply_matrices(_loop, form,
                        {.sums = _sums,
                         .sums_stride = _zero + SIDE,
                         .tile = _loop.Advance(_tiles, now.tile * tile_words),
                         .panel = packed ? Packed_panel(task, now.panel) : _panel,
                         .from = _zero,
                         .to = Ceil_div(length, form.Step()),
                         .rows = now.rows,
                         .streams_tile = !has_small_weights && form.Terms().size() == 1,
                         .prefetch = [&](EXPR step) { prefetch(now, step); },
                         .meanwhile = [&](EXPR first, EXPR end) { Finish(task, before, first, end); }});
    });
  }

  NODE_PTR Packed_panel(const TASK& task, EXPR panel) const {
    LOWERING corner = LOWERING(_loop, _body).At(batch, task.matrix).At({column}, panel * SIDE).At(depth, _zero);
    return _loop.Advance_as(DTYPE::I32, corner.Pointer(packed), corner.Offset(packed));
  }

  void Stage_panel(const TASK& task, EXPR panel) const {
    if (!Decodes_blocks()) return _stager.Panel(_panel, panel, Row(task, _zero).Hoist(right), Right());
    BLOCK_KERNEL(_loop, *format, *form.mma, length)
        .Decode(_picked->Panel(task.matrix, panel),
                [&](EXPR k, EXPR at, const SCALARS& quad) { _stager.Quad(_panel, k, at, quad); });
  }

  // At each step along the depth, fetches its share of whichever operand passes: the next panel, or the next rows.
  std::function<void(const POSITION&, EXPR)> Prefetcher(const TASK& task, EXPR tiles) const {
    const EXPR steps = Ceil_div(length, form.Step());
    const auto fetch = [this](NODE_PTR pointer, EXPR start, EXPR turn, EXPR lines) {
      const int64_t line = LINE_BYTES / Size_of(pointer.Dtype());
      _loop.Serial(lines, [&](EXPR i) { _loop.Prefetch(pointer, start + (turn * lines + i) * line); });
    };
    const auto share = [&](const CONDITION& passes, EXPR bytes, EXPR turns) {
      const EXPR count = Max(turns * steps, 1);
      return _loop.Let(Select(passes, (Ceil_div(bytes, LINE_BYTES) + count - 1) / count, _zero));
    };

    NODE_PTR weights;
    EXPR panel_size = _zero;
    if (packed) weights = Packed_panel(task, _zero), panel_size = panel_words;
    if (_picked) {
      weights = _picked->Panel(task.matrix, _zero);
      panel_size = format->Has_blocks() ? Ceil_div(length, format->block) * format->Block_bytes() : length * SIDE;
    }
    const EXPR weight_lines = weights ? share(!task.is_tall, panel_size * Size_of(weights.Dtype()), tiles) : _zero;

    const NODE_PTR load = Unwidened(left);
    const auto row_step = has_small_weights && !rows.empty() && batch.empty() && load.Is(OPCODE::LOAD)
                              ? Flat_stride(_body, load.As<LOAD>().Offset(), {rows.back()})
                              : std::nullopt;
    EXPR next_rows = _zero;
    EXPR row_lines = _zero;
    if (row_step && row_step->Vars().empty() && (length - *row_step).Is_nonnegative()) {
      // Of a window, only the last tap is new.
      const EXPR next = Min(task.first_row + SIDE, row_count - 1) - task.first_row;
      next_rows = _loop.Let(Max(Row(task, next).At(depth, length - 1).Offset(load) - *row_step, 0));
      row_lines = share(task.is_tall, *row_step * (SIDE * Size_of(load.Dtype())), panels);
    }
    return [=, this](const POSITION& now, EXPR step) {
      if (weights) fetch(weights, (now.panel + 1) * panel_size, now.tile * steps + step, weight_lines);
      if (row_lines != 0) fetch(LOWERING(_loop, _body).Pointer(load), next_rows, now.panel * steps + step, row_lines);
    };
  }

  void Finish(const TASK& task, const POSITION& done, EXPR first, EXPR end) const {
    const EXPR from = done.panel * SIDE;
    const EXPR ahead = _loop.Let(Select(task.is_tall, columns * SIDE, _zero + SIDE));
    _loop.Range(_loop.Let(first), _loop.Let(Min(end, done.rows)), _zero + SIDE, [&](EXPR offset) {
      const LOWERING row = Row(task, done.tile * SIDE + offset);
      _loop.Vectorised(from, Min(from + SIDE, columns), columns, [&](EXPR at) {
        LOWERING element = row.At({column}, at);
        Look_ahead(element, ahead);
        element.With(dot, _loop.Read(_sums, offset * SIDE + at - from)).Store();
      });
    });
  }

  // A processor does not foresee accesses that skip from row to row: those to the result, and to a residual.
  void Look_ahead(LOWERING& element, EXPR ahead) const {
    const auto fetch = [&](NODE_PTR pointer, EXPR at) {
      if (at.Stride(LOOP_BUILDER::LANE) == _zero + 1) _loop.Prefetch(pointer, LOOP_BUILDER::At_lane(at, 0) + ahead);
    };
    fetch(_loop.Destination(), element.Result_offset());
    for (const NODE_PTR load : _body.Loads()) {
      if (Is_direct_load(load) && _body.Free(load) == _body.Free(_body.Axes()) && !rows.empty())
        fetch(element.Pointer(load), element.Offset(load));
    }
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  EXPR _zero;
  NODE_PTR _sums, _spare, _panel, _tiles;
  STAGER _stager;
  std::optional<PICKED_ROWS> _picked;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) { MATRIX_BUILDER(loop, body).Build(); }

}  // namespace

FAMILY Matrix_family() { return {"matrix", Plan, Build, true}; }

}  // namespace air::codegen::cpu
