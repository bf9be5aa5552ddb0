// for each block: a few rows and a strip of columns
//   for each dot, and each chunk of its depth:
//     stage the rows in shared memory
//     for this thread's steps of the chunk: sums += rows[:, step] * matrix[step, this thread's columns]
//   add up the threads' sums, and store epilogue(sums)
//
// A thread reads neighbouring columns in one access. So every byte of the matrix is read once, and a block format
// becomes floats only in registers. If there are few strips of a deep matrix, several blocks split the chunks of each,
// and the last to arrive adds up their sums.
#include <algorithm>
#include <bit>

#include "air/base/lists.h"
#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"
#include "codegen/loop/block_reader.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t GROUP = FORMAT::MAX_GROUP;
constexpr int64_t PANEL = FORMAT::PANEL;
constexpr int64_t QUAD = FORMAT::QUAD;

constexpr int64_t THREADS = 256;
constexpr int64_t WARPS = THREADS / WARP;
constexpr int64_t MAX_STAGED_FLOATS = 8192;

// Whether the dot's right operand is an encoded matrix whose panels line up with the result's columns.
bool Reads_panels(NODE_PTR dot, NODE_PTR column) {
  const NODE_PTR right = dot.Operand(1);
  if (!right.Is(OPCODE::LOAD) || !right.Operand(0).Type().Is_encoded() || dot.Operand_count() != 3) return false;
  const LOAD load = right.As<LOAD>();
  const auto shift = (load.index[load.index.size() - 2] - column.Var()).Constant();
  const auto uses_depth = [&](EXPR part) { return part.Uses(dot.Operand(2).Id()); };
  return load.index.back() == dot.Operand(2).Var() && shift && *shift % PANEL == 0 &&
         std::ranges::none_of(load.guard, uses_depth);
}

// Columns that a thread reads at once. A panel is filled up with zeros, so its last run needs no care.
int64_t Width(const BODY& body, const PRODUCT& product, int64_t rows) {
  int64_t width = rows > QUAD ? QUAD : 2 * QUAD;
  for (const NODE_PTR dot : product.dots) {
    const NODE_PTR right = dot.Operand(1);
    width = std::min(width, !Reads_panels(dot, product.column) ? Run_width(body, {right}, {product.column})
                            : Is_half(right.Operand(0).Type().Storage_dtype()) ? 2 * QUAD
                                                                               : QUAD);
  }
  return width;
}

EXPRS Blocks(const BODY& body, const PRODUCT& product, int64_t rows, int64_t columns) {
  return {Volume(body, product.batch), Ceil_div(product.column.Type().Bound(), columns),
          Ceil_div(Volume(body, product.rows), rows)};
}

// What a SCHEDULE stores of the plan, after the threads.
struct GEMV_SIZES {
  static GEMV_SIZES Of(std::span<const int64_t> list) {
    return {list[1], list[2], list[3], list.size() > 4 ? list[4] : 1};
  }
  std::vector<int64_t> List() const {
    const std::vector<int64_t> list = {THREADS, rows, columns, thread_columns};
    return splits == 1 ? list : Joined(list, {splits});
  }

  int64_t rows, columns, thread_columns;
  int64_t splits;  // Of the depth.
};

// As many as give each multiprocessor two blocks. It depends on no symbolic size, and so neither does the rounding.
int64_t Splits(const BODY& body, const PRODUCT& product, EXPR blocks, const TARGET& target) {
  constexpr int64_t MIN_SHARE = 512;
  constexpr int64_t MAX_SPLITS = 16;
  int64_t splits = std::min(int64_t{2} * target.multiprocessors / std::max<int64_t>(blocks.Range().max, 1), MAX_SPLITS);
  for (const NODE_PTR dot : product.dots)
    splits = std::min(splits, Volume(body, dot.As<FOLD>().axes).Constant().value_or(0) / MIN_SHARE);
  return std::max<int64_t>(splits, 1);
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  // One for each multiprocessor of a large GPU.
  constexpr int64_t ENOUGH_BLOCKS = 128;
  const auto product = Gemv_product(body);
  if (!product) return std::nullopt;
  const auto most_rows = static_cast<uint64_t>(std::clamp<int64_t>(Volume(body, product->rows).Range().max, 1, WARPS));
  const auto rows = static_cast<int64_t>(std::bit_ceil(most_rows));
  const int64_t width = Width(body, *product, rows);
  const auto blocks = [&](int64_t columns) {
    return body.Func().Glob().Product(Blocks(body, *product, rows, columns));
  };
  // Memory comes in pieces of two accesses, so a narrower strip would read what it does not use.
  int64_t columns = PANEL;
  while (columns > 2 * std::max(width, QUAD) && Likely(blocks(columns)) < ENOUGH_BLOCKS) columns /= 2;
  const int64_t splits = Splits(body, *product, blocks(columns), target);
  SCHEDULE schedule = Grid(blocks(columns) * splits, GEMV_SIZES{rows, columns, width, splits}.List());
  if (splits > 1) {
    const int64_t floats = schedule.tasks.Range().max * std::ssize(product->dots) * rows * columns;
    schedule.scratch = schedule.tasks.Lift(floats * Size_of(DTYPE::F32));
  }
  return schedule;
}

// Release 0.1 never split the depth.
bool Is_unsplit(const SCHEDULE& stored, const SCHEDULE& planned) {
  return stored.scratch == 0 && stored.tile == std::vector(planned.tile.begin(), planned.tile.begin() + 4);
}

class GEMV_BUILDER {
 public:
  GEMV_BUILDER(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule)
      : _product(Gemv_product(body).value()),
        _loop(loop),
        _gpu(loop, body, schedule),
        _rows(GEMV_SIZES::Of(schedule.tile).rows),
        _columns(GEMV_SIZES::Of(schedule.tile).columns),
        _width(GEMV_SIZES::Of(schedule.tile).thread_columns),
        _splits(GEMV_SIZES::Of(schedule.tile).splits),
        _place(_gpu.Block_position(Joined(Blocks(body, _product, _rows, _columns), {_gpu.Int(_splits)}))),
        _batch(LOWERING(loop, body).At(_product.batch, _place[0])),
        _slice(_gpu.Team(_columns / _width)),
        _row_team(_gpu.Team(THREADS / _rows)) {
    for (const NODE_PTR dot : _product.dots) _chunk = std::max(_chunk, Depth(dot).Range().max);
    const int64_t share = (_chunk + _splits - 1) / _splits;
    _chunk = (std::min(share, MAX_STAGED_FLOATS / _rows) + GROUP - 1) / GROUP * GROUP;
    _staged = _gpu.Shared(DTYPE::F32, _rows * _chunk);
    _parts = _gpu.Shared(DTYPE::F32, WARPS * _rows * _columns);
  }

  void Build() {
    const BODY& body = _gpu.body;
    const EXPR row_count = Volume(body, _product.rows);
    // A team past the last row repeats it, so that all get to the barriers.
    LOWERING row =
        _batch.At(_product.rows, _loop.Let(Min(_place[2] * _rows + _row_team.number, row_count - 1), row_count));
    std::vector<VARIABLE> totals;
    for (const NODE_PTR dot : _product.dots) {
      _gpu.Reduce_together(_row_team, row, dot.Operand(0));
      row.Hoist(dot.Operand(0));
      _batch.Hoist(dot.Operand(1));
      const VARIABLE& total = totals.emplace_back(_gpu.Real(0));
      _loop.If(Is_needed(dot), [&] { Add_up(Multiply(dot, row), total); });
    }
    if (_splits == 1) return Store(totals);
    Add_up_splits(totals);
  }

 private:
  void Add_up_splits(const std::vector<VARIABLE>& totals) const {
    const int64_t cells = _rows * _columns;
    const EXPR strip = _gpu.block / _splits;
    const auto for_own_sums = [&](EXPR block, const std::function<void(const VARIABLE&, EXPR)>& work) {
      EXPR at = block * (std::ssize(totals) * cells) + _gpu.thread;
      _gpu.If_below({_gpu.thread}, {_gpu.Int(cells)}, [&] {
        for (const VARIABLE& total : totals) work(total, std::exchange(at, at + cells));
      });
    };
    for_own_sums(_gpu.block, [&](const VARIABLE& total, EXPR at) { _loop.Write(_loop.Scratch(), at, total.Get()); });
    _loop.If(_gpu.Arrive(strip, _gpu.Int(_splits)), [&] {
      for (const VARIABLE& total : totals) total.Set(_gpu.Real(0));
      _loop.Serial(_gpu.Int(_splits), [&](EXPR split) {
        for_own_sums(strip * _splits + split,
                     [&](const VARIABLE& total, EXPR at) { total.Set(total.Get() + _loop.Read(_loop.Scratch(), at)); });
      });
      Store(totals);
    });
  }

  void Store(const std::vector<VARIABLE>& totals) const {
    const EXPR row_count = Volume(_gpu.body, _product.rows);
    const TEAM line = _gpu.Team(_columns);
    const EXPRS at = {_place[2] * _rows + line.number, _place[1] * _columns + line.member};
    const EXPRS ends = {row_count, _product.column.Type().Bound()};
    _gpu.If_below({line.number, at[0], at[1]}, {_gpu.Int(_rows), ends[0], ends[1]}, [&] {
      LOWERING element =
          _batch.At(_product.rows, _loop.Let(at[0], ends[0])).At({_product.column}, _loop.Let(at[1], ends[1]));
      for (size_t i = 0; i < _product.dots.size(); ++i) element.With(_product.dots[i], totals[i].Get());
      element.Store();
    });
  }

  NODES Depth_axes(NODE_PTR dot) const { return Axes_in(_gpu.body, dot.As<FOLD>().axes); }
  EXPR Depth(NODE_PTR dot) const { return Volume(_gpu.body, Depth_axes(dot)); }

  // False if a guard keeps the whole block from the matrix: the columns are another dot's, or the expert is elsewhere.
  SCALAR Is_needed(NODE_PTR dot) const {
    EXPRS guard;
    const NODE_PTR right = dot.Operand(1);
    for (const EXPR part : right.Is(OPCODE::LOAD) ? right.As<LOAD>().guard : EXPRS()) {
      const auto slope = Flat_stride(_gpu.body, part, {_product.column});
      if (!slope || !slope->Constant() || (_gpu.body.Free(part) & _gpu.body.Free(Depth_axes(dot))) != 0) continue;
      const EXPR likeliest = _place[1] * _columns + (*slope->Constant() > 0 ? _columns - 1 : 0);
      guard.push_back(_batch.At({_product.column}, likeliest).Index(part));
    }
    return Within_guard(_loop, guard);
  }

  REGISTERS Multiply(NODE_PTR dot, const LOWERING& row) {
    const REGISTERS sums(_gpu, _rows, _width);
    const EXPR run = _place[1] * (_columns / _width) + _slice.member;
    const EXPR runs = Ceil_div(_product.column.Type().Bound(), _width);
    const bool has_panels = Reads_panels(dot, _product.column);
    const bool is_quantised = has_panels && Has_blocks(dot.Operand(1).Operand(0).Type().Encoding());
    const bool has_blocks = is_quantised && _width == QUAD;
    const SUMMATION summation(_loop, OPCODE::DOT, sums.Variables(), PRODUCT_CHAINS);
    const EXPR chunks = Max(Ceil_div(Depth(dot), _chunk), 1);
    const auto first_chunk = [&](EXPR split) { return chunks * split / _splits; };
    const int64_t terms = _chunk * _slice.size / THREADS;
    summation.Range(first_chunk(_place[3]), first_chunk(_place[3] + 1), chunks, terms, [&](EXPR chunk) {
      const EXPR first = chunk * _chunk;
      const EXPR steps = Min(Depth(dot) - first, _chunk);
      _gpu.Barrier();
      Stage(dot, row, first, has_blocks ? Round_up(steps, GROUP) : steps);
      _gpu.Barrier();
      _gpu.If_below({run}, {runs}, [&] {
        const EXPR own = _loop.Let(run, runs);
        if (has_blocks) return Multiply_blocks(dot, own, first, steps, sums);
        For_slice(steps, _chunk, [&](EXPR step) {
          SCALARS left;
          for (int64_t i = 0; i < _rows; ++i) left.push_back(_loop.Read(_staged, step + i * _chunk));
          const LOWERING at = _batch.At(Depth_axes(dot), first + step);
          sums.Add_outer_product(left, has_panels && !is_quantised
                                           ? Read_panel(dot, at.At({_product.column}, own * _width))
                                           : RUN(_gpu, at, {_product.column}, own, _width).Values(dot.Operand(1)));
        });
      });
    });
    return sums;
  }

  // This thread's share of `count` pieces of depth, which are at most `bound`.
  void For_slice(EXPR count, int64_t bound, const LOOP_BUILDER::BLOCK& work) const {
    _loop.For(_slice.number, count, _gpu.Int(THREADS / _slice.size), _gpu.Int(bound), work);
  }

  void Stage(NODE_PTR dot, const LOWERING& row, EXPR first, EXPR steps) const {
    const NODE_PTR left = dot.Operand(0);
    const int64_t width = Run_width(_gpu.body, {left}, Depth_axes(dot), _row_team.size, Size_of(DTYPE::F32));
    const EXPR runs = Depth(dot) / width;
    _loop.For(_row_team.member, steps / width, _gpu.Int(_row_team.size), _gpu.Int(_chunk / width), [&](EXPR own) {
      const EXPR cell = _row_team.number * _chunk + own * width;
      const EXPR run = first / width + own;
      _gpu.If_below({run}, {runs}, [&] {
        _gpu.Write(_staged, cell, RUN(_gpu, row, Depth_axes(dot), _loop.Let(run, runs), width).Values(left));
      });
      if (steps == Min(Depth(dot) - first, _chunk)) return;
      _loop.If(run >= runs, [&] { _gpu.Write(_staged, cell, SCALARS(static_cast<size_t>(width), _gpu.Real(0))); });
    });
  }

  static EXPRS Guard(NODE_PTR load, LOWERING& at) {
    return Mapped(load.As<LOAD>().guard, [&](EXPR part) { return at.Index(part); });
  }

  SCALARS Read_panel(NODE_PTR dot, LOWERING at) const {
    const NODE_PTR load = dot.Operand(1);
    SCALARS values = _gpu.Read(at.Pointer(load), at.Offset(load), _width, Guard(load, at));
    std::ranges::transform(values, values.begin(), Widen);
    return values;
  }

  // One access holds a word of levels for each of four columns.
  void Multiply_blocks(NODE_PTR dot, EXPR run, EXPR first, EXPR steps, const REGISTERS& sums) const {
    const NODE_PTR load = dot.Operand(1);
    const FORMAT& format = Format_of(load.Operand(0).Type().Encoding());
    const int64_t words = format.Group_words();
    For_slice(Ceil_div(steps, format.Group()) * words, _chunk / format.Group() * words, [&](EXPR piece) {
      const EXPR start = _gpu.Let(piece / words) * format.Group();
      const EXPR word = _gpu.Let(piece % words);
      LOWERING at = _batch.At(Depth_axes(dot), first + start).At({_product.column}, run * QUAD);
      const EXPR in_panel = run * QUAD % PANEL;
      const BLOCK_READER block(_loop, format, at.Pointer(load), at.Offset(load));
      // For each column, its values from the arrays.
      const auto read = [&](const BLOCK_READER::ARRAYS& arrays) {
        std::vector<SCALARS> columns(QUAD);
        for (const BLOCK_READER::ARRAY from : arrays) {
          const SCALARS values = _gpu.Read(from.pointer, from.at, QUAD, Guard(load, at));
          for (size_t i = 0; i < QUAD; ++i) columns[i].push_back(values[i]);
        }
        return columns;
      };
      const EXPR in_block = (first + start) % format.block;
      const EXPR number = format.Level_position(in_block).word + word;
      const auto levels = Mapped(read(block.Word_arrays(number, in_panel)),
                                 [&](const SCALARS& own) { return block.Word(number, own); });
      for (int64_t part = 0; part < format.Group(); part += format.Scaled_steps()) {
        const auto scalings = Mapped(read(block.Scaling_arrays(in_block + part, in_panel)),
                                     [&](const SCALARS& own) { return block.Scaling(own); });
        for (int64_t row = 0; row < _rows; ++row) {
          SCALARS dots(QUAD);
          for (int64_t quad = part; quad < part + format.Scaled_steps(); quad += words * QUAD) {
            const SCALARS activations = _gpu.Read(_staged, start + word * QUAD + (row * _chunk + quad), QUAD);
            for (size_t i = 0; i < QUAD * QUAD; ++i) {
              const size_t own = i / QUAD;
              const SCALAR level = block.Level(levels[own], _gpu.Int(quad + static_cast<int64_t>(i % QUAD)));
              const SCALAR term = activations[i % QUAD] *
                                  (format.has_offsets ? scalings[own].Weight(level) : level - scalings[own].zero);
              dots[own] = dots[own] ? dots[own] + term : term;
            }
          }
          for (size_t own = 0; own < QUAD; ++own) {
            const VARIABLE& total = sums.At(row, static_cast<int64_t>(own));
            total.Set(total.Get() + (format.has_offsets ? dots[own] : dots[own] * scalings[own].scale));
          }
        }
      }
    });
  }

  // Over the slices: within each warp, and then across them. Thread i gets cell i of the block's rows and columns.
  void Add_up(const REGISTERS& sums, const VARIABLE& total) const {
    const int64_t cells = _rows * _columns;
    const TEAM warp = _gpu.Team(WARP);
    for (int64_t row = 0; row < _rows; ++row) {
      SCALARS values = sums.Part(row, 0, _width);
      for (SCALAR& value : values) value = _gpu.Combine_in_warp(OPCODE::ADD, value, _slice.size);
      _gpu.If_below({warp.member}, {_gpu.Int(_slice.size)}, [&] {
        for (int64_t i = 0; i < _width; ++i) {
          _loop.Write(_parts, warp.number * cells + _slice.member * _width + (row * _columns + i),
                      values[static_cast<size_t>(i)]);
        }
      });
    }
    _gpu.Barrier();
    _gpu.If_below({_gpu.thread}, {_gpu.Int(cells)}, [&] {
      _loop.Serial(_gpu.Int(WARPS),
                   [&](EXPR other) { total.Set(total.Get() + _loop.Read(_parts, other * cells + _gpu.thread)); });
    });
  }

  PRODUCT _product;
  LOOP_BUILDER& _loop;
  BLOCK_BUILDER _gpu;
  int64_t _rows, _columns, _width, _splits;
  EXPRS _place;
  LOWERING _batch;
  TEAM _slice;         // Threads that are at one step of depth.
  TEAM _row_team;      // Threads that stage one row.
  int64_t _chunk = 1;  // Steps that are staged at a time.
  NODE_PTR _staged, _parts;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  GEMV_BUILDER(loop, body, schedule).Build();
}

}  // namespace

std::optional<PRODUCT> Gemv_product(const BODY& body) {
  if (body.Innermost_axis().empty() || !body.Func().Nodes(OPCODE::ATTEND).empty()) return std::nullopt;
  const NODE_PTR column = body.Innermost_axis()[0];
  const NODES dots = Filtered(body.Folds(), [&](NODE_PTR fold) { return body.Depends(fold, column); });
  const auto product = PRODUCT::Around(body, dots);
  const auto is_streamed = [&](NODE_PTR load) { return load.Operand(0).Type().Is_encoded() || Is_along(load, column); };
  const auto suits = [&](NODE_PTR dot) {
    return dot.Dtype() == DTYPE::F32 && (body.Free(dot) & ~body.Free(body.Axes())) == 0 &&
           Folds_in(dot.Operand(1)).empty() && std::ranges::any_of(Direct_loads({dot.Operand(1)}), is_streamed);
  };
  const bool is_thin = product && product->column == column && dots.size() <= MAX_GEMV_DOTS &&
                       Volume(body, product->rows).Range().max <= MAX_GEMV_ROWS;
  return is_thin && std::ranges::all_of(dots, suits) ? product : std::nullopt;
}

FAMILY Gemv_family() {
  return {.name = "gemv", .plan = Plan, .build = Build, .uses_vectors = false, .can_build = Is_unsplit};
}

}  // namespace air::codegen::gpu
