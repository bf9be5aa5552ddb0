// for each head, block of queries and block of columns:    a block of threads, with its queries in shared memory
//   for each few queries:                                  a warp, with their accumulators in registers
//     for each tile of 32 keys:
//       each thread scores one key
//       rescale the accumulators if the maximum has grown  an online softmax, so no scores are stored
//       each thread adds weights * values for its columns
//     store epilogue(accumulators / sum of weights)
//
// With few queries, as in decoding, the warps of several blocks split the keys instead. Each writes a partial result,
// and the last block to finish combines them.
#include <algorithm>
#include <cmath>

#include "codegen/gpu/families.h"
#include "codegen/gpu/online_softmax.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t WARPS = 4;
constexpr int64_t THREADS = WARPS * WARP;
constexpr int64_t MAX_WARP_ROWS = 8;
constexpr int64_t MAX_DEPTH = 1024;
constexpr int64_t MAX_STAGED_DEPTH = 160;
constexpr int64_t QUERY_FLOATS = 4096;

struct ATTENTION_PLAN : ATTENTION {
  ATTENTION_PLAN(const BODY& body, ATTENTION matched)
      : ATTENTION(std::move(matched)),
        row_count(Volume(body, rows)),
        key_count(Volume(body, keys)),
        column_count(Volume(body, column)),
        depth_count(Volume(body, depth)),
        pitch(std::max<int64_t>((depth_count.Range().max + 3) / 4 * 4, 4)),
        is_split(!run && row_count.Range().max <= std::min(MAX_WARP_ROWS, QUERY_FLOATS / pitch)),
        warp_rows(is_split ? std::max<int64_t>(row_count.Range().max, 1)
                           : std::clamp<int64_t>(QUERY_FLOATS / WARPS / pitch, 1, MAX_WARP_ROWS)),
        block_rows(is_split ? warp_rows : warp_rows * WARPS),
        thread_columns(std::clamp<int64_t>((Likely(column_count) + WARP - 1) / WARP, 1, 4)),
        grid{Volume(body, heads), Ceil_div(row_count, block_rows), Ceil_div(column_count, thread_columns * WARP)} {
    constexpr int64_t MAX_SPLITS = 16;
    const int64_t tasks = std::max<int64_t>(body.Func().Glob().Product(grid).Range().max, 1);
    const int64_t rounds = Ceil_div(key_count, THREADS).Range().max;
    if (is_split) splits = std::clamp<int64_t>(std::min(2 * SCHEDULE::MAX_COUNTERS / tasks, rounds), 1, MAX_SPLITS);
    grid.push_back(depth_count.Lift(splits));
  }

  // The elements of a key that a thread reads at once.
  int64_t Key_width() const { return depth_count % 4 == 0 ? 4 : 1; }
  // An odd number of such reads, so that those of neighbouring keys fall into different banks.
  int64_t Key_pitch() const { return (pitch / Key_width() | 1) * Key_width(); }
  // A warp's partial result for a row: its accumulators, its greatest score, and the sum of its weights.
  int64_t Partial_floats() const { return thread_columns * WARP + 2; }

  EXPR row_count, key_count, column_count, depth_count;
  int64_t pitch;  // Of a staged query.
  bool is_split;  // The warps split the keys, not the rows.
  int64_t warp_rows, block_rows, thread_columns;
  int64_t splits = 1;  // The blocks that split the keys.
  EXPRS grid;
};

// Along each axis of the plan's grid.
struct BLOCK_INDEX {
  static BLOCK_INDEX Of(const EXPRS& index) { return {index[0], index[1], index[2], index[3]}; }

  EXPR head, rows, columns, split;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  const auto found = ATTENTION::Of(body);
  if (!found || Volume(body, found->depth).Range().max > MAX_DEPTH) return std::nullopt;
  const ATTENTION_PLAN plan(body, *found);
  SCHEDULE schedule = Grid(body.Func().Glob().Product(plan.grid),
                           {THREADS, plan.warp_rows, plan.thread_columns, plan.is_split ? plan.splits : 0});
  if (plan.splits > 1)
    schedule.scratch = schedule.tasks * (WARPS * plan.warp_rows * plan.Partial_floats() * Size_of(DTYPE::F32));
  return schedule;
}

class ATTENTION_BUILDER : ATTENTION_PLAN {
 public:
  ATTENTION_BUILDER(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule)
      : ATTENTION_PLAN(body, ATTENTION::Of(body).value()),
        _loop(loop),
        _gpu(loop, body, schedule),
        _warp(_gpu.Team(WARP)),
        _block(BLOCK_INDEX::Of(_gpu.Block_position(grid))),
        _head(LOWERING(loop, body).At(heads, _block.head)),
        _cache(_head),
        _first_row(is_split ? _gpu.Int(0) : _warp.number * warp_rows),
        _queries(_gpu.Shared(DTYPE::F32, block_rows * pitch)),
        _weights(_gpu.Shared(DTYPE::F32, THREADS * warp_rows)) {
    // Threads would read keys that are far apart. Every warp needs the same ones, so the block fetches them together.
    const auto is_along_keys = [&](NODE_PTR load) { return Is_along(load, keys[0]); };
    if (!is_split && !Has_range() && pitch <= MAX_STAGED_DEPTH &&
        std::ranges::none_of(Direct_loads({key}), is_along_keys))
      _keys = _gpu.Shared(DTYPE::F32, WARP * Key_pitch());
  }

  void Build() {
    const EXPR first = _block.rows * block_rows;
    For_each_run(_loop, _head, first, _loop.Let(Min(first + block_rows, row_count), row_count + 1),
                 [&](const LOWERING& cache, EXPR from, EXPR to) {
                   if (run) _gpu.Barrier();  // The run before may still be reading its queries.
                   Begin_run(cache, from, to);
                   Attend_run();
                 });
  }

 private:
  void Begin_run(const LOWERING& cache, EXPR first_row, EXPR end_row) {
    _cache = cache;
    _run_rows = {first_row, end_row};
    _sums.emplace(_gpu, warp_rows, thread_columns);
    for (int64_t i = 0; i < warp_rows; ++i) {
      const ONLINE_SOFTMAX& row =
          _own.emplace_back(_gpu, static_cast<const ATTENTION&>(*this), Row(_first_row + i), WARP);
      _from = _from ? Min(_from, row.from) : row.from;
      _to = _to ? Max(_to, row.to) : row.to;
    }
    _from = _loop.Let(_from, key_count + 1);
    _to = _loop.Let(_to, key_count + 1);
  }

  void Attend_run() {
    const EXPR first = _from / WARP;
    const EXPR end = Ceil_div(_to, WARP);
    const EXPR bound = Ceil_div(key_count, WARP);
    if (!is_split) {
      Stage_queries();
      _loop.Range(first, end, bound, [&](EXPR tile) { Accumulate_tile(tile); });
      return Store_own_rows();
    }
    const EXPR busy = _loop.Let(Max(Min(Ceil_div(end - first, WARPS), splits), 1), _gpu.Int(splits + 1));
    _gpu.If_below({_block.split}, {busy}, [&] {
      Stage_queries();
      _loop.For(first + _block.split * WARPS + _warp.number, end, busy * WARPS, bound,
                [&](EXPR tile) { Accumulate_tile(tile); });
      const int64_t block_floats = WARPS * warp_rows * Partial_floats();
      const EXPR task = _gpu.block / splits;
      const NODE_PTR partials = splits == 1 ? _gpu.Shared(DTYPE::F32, block_floats)
                                            : _loop.Advance(_loop.Scratch(), task * (splits * block_floats));
      Write_partial(partials);
      if (splits > 1) return _loop.If(_gpu.Arrive(task, busy), [&] { Combine_partials(partials, busy * WARPS); });
      _gpu.Barrier();
      Combine_partials(partials, _gpu.Int(WARPS));
    });
  }

  // A row or a column past the end repeats the last, and is not stored.
  LOWERING Row(EXPR in_block) const {
    return _head.At(rows, _loop.Let(Min(_run_rows.first + in_block, _run_rows.second - 1), row_count));
  }
  EXPR Column(EXPR in_block) const { return _block.columns * (thread_columns * WARP) + in_block; }

  void Stage_queries() {
    For_each_query(
        _gpu, *this, block_rows, [&](EXPR row) { return Row(row); },
        [&](EXPR row, EXPR step, const SCALARS& values) { _gpu.Write(_queries, row * pitch + step, values); });
    _gpu.Barrier();
  }

  void Stage_keys(EXPR tile) {
    const int64_t width = std::min(Run_width(_gpu.body, {key}, depth), Key_width());
    const EXPR vectors = depth_count / width;
    _gpu.Barrier();
    _gpu.Distribute(_gpu.Team(THREADS), vectors * WARP, [&](EXPR cell) {
      const EXPR line = _loop.Let(cell / vectors, _gpu.Int(WARP));
      const EXPR vector = _loop.Let(cell % vectors, vectors);
      const LOWERING at = _cache.At(keys, _loop.Let(Min(tile * WARP + line, key_count - 1), key_count));
      _gpu.Write(_keys, line * Key_pitch() + vector * width, RUN(_gpu, at, depth, vector, width).Values(key));
    });
    _gpu.Barrier();
  }

  REGISTERS Dots(const LOWERING& at) const {
    const REGISTERS dots(_gpu, warp_rows, 1);
    const int64_t width = Key_width();
    _loop.Serial(depth_count / width, [&](EXPR vector) {
      const SCALARS elements = _keys ? _gpu.Read(_keys, _warp.member * Key_pitch() + vector * width, width)
                                     : RUN(_gpu, at, depth, vector, width).Values(key);
      for (int64_t row = 0; row < warp_rows; ++row) {
        const SCALARS own = _gpu.Read(_queries, (_first_row + row) * pitch + vector * width, width);
        SCALAR sum = dots.At(row, 0).Get();
        for (size_t i = 0; i < own.size(); ++i) sum = sum + own[i] * elements[i];
        dots.At(row, 0).Set(sum);
      }
    });
    return dots;
  }

  void Accumulate_tile(EXPR tile) {
    if (_keys) Stage_keys(tile);
    const EXPR position = tile * WARP + _warp.member;
    const EXPR own_key = _loop.Let(Min(Max(position, _from), _to - 1), key_count);
    const LOWERING page = On_page(_cache, tile * WARP);
    const REGISTERS dots = Dots(page.At(keys, own_key));
    const EXPR warp_weights = _warp.number * (WARP * warp_rows);
    _gpu.Warp_barrier();
    // A row of weights for each query, so that neither writing nor reading them meets a bank conflict.
    const auto weight_at = [&](int64_t row, EXPR line) { return warp_weights + line + row * WARP; };
    for (int64_t i = 0; i < warp_rows; ++i) {
      const ONLINE_SOFTMAX& row = _own[static_cast<size_t>(i)];
      SCALARS weight = {row.Score(position, own_key, dots.At(i, 0).Get())};
      const SCALAR scale = row.Weigh(weight);
      for (int64_t j = 0; j < thread_columns; ++j) _sums->At(i, j).Set(_sums->At(i, j).Get() * scale);
      _loop.Write(_weights, weight_at(i, _warp.member), weight[0]);
    }
    _gpu.Warp_barrier();
    // A sum for each tile keeps the chain of additions short.
    const REGISTERS tile_sums(_gpu, warp_rows, thread_columns);
    _loop.Range(Max(_from - tile * WARP, 0), Min(_to - tile * WARP, WARP), _gpu.Int(WARP), [&](EXPR line) {
      SCALARS weights;
      for (int64_t i = 0; i < warp_rows; ++i) weights.push_back(_loop.Read(_weights, weight_at(i, line)));
      const LOWERING at = page.At(keys, tile * WARP + line);
      SCALARS values;
      for (int64_t j = 0; j < thread_columns; ++j)
        values.push_back(at.At(column, Min(Column(_warp.member + j * WARP), column_count - 1)).Value(value));
      tile_sums.Add_outer_product(weights, values);
    });
    for (int64_t i = 0; i < warp_rows; ++i) _sums->Add(i, tile_sums.Part(i, 0, thread_columns));
  }

  void Store(LOWERING row, EXPR in_block, SCALAR sum, SCALAR weight_sum) const {
    _gpu.If_below({Column(in_block)}, {column_count}, [&] {
      const SCALAR mean = Weighted_mean(_gpu, *this, row, sum, weight_sum);
      row.At(column, Column(in_block)).With(attend, mean).Store();
    });
  }

  void Store_own_rows() const {
    for (int64_t i = 0; i < warp_rows; ++i) {
      const ONLINE_SOFTMAX& row = _own[static_cast<size_t>(i)];
      const SCALAR weight_sum = row.Total_weight();
      _gpu.If_below({_run_rows.first + _first_row + i}, {_run_rows.second}, [&] {
        for (int64_t j = 0; j < thread_columns; ++j)
          Store(row.at, _warp.member + j * WARP, _sums->At(i, j).Get(), weight_sum);
      });
    }
  }

  void Write_partial(NODE_PTR partials) const {
    for (int64_t i = 0; i < warp_rows; ++i) {
      const ONLINE_SOFTMAX& row = _own[static_cast<size_t>(i)];
      const EXPR start = ((_block.split * WARPS + _warp.number) * warp_rows + i) * Partial_floats();
      const SCALAR weight_sum = row.Total_weight();
      for (int64_t j = 0; j < thread_columns; ++j)
        _loop.Write(partials, start + _warp.member + j * WARP, _sums->At(i, j).Get());
      _gpu.If_below({_warp.member}, {_gpu.Int(1)}, [&] {
        _gpu.Write(partials, start + thread_columns * WARP, {row.maximum.Get(), weight_sum});
      });
    }
  }

  void Combine_partials(NODE_PTR partials, EXPR count) const {
    const int64_t columns = thread_columns * WARP;
    _gpu.Distribute(_gpu.Team(THREADS), row_count * columns, [&](EXPR cell) {
      const EXPR row = _gpu.Let(cell / columns);
      const EXPR own = _gpu.Let(cell % columns);
      const VARIABLE maximum(_gpu.Real(-HUGE_VAL));
      const VARIABLE weight_sum(_gpu.Real(0));
      const VARIABLE sum(_gpu.Real(0));
      // An online softmax again, so that each partial result is read once.
      _loop.Range(_gpu.Int(0), count, _gpu.Int(splits * WARPS), [&](EXPR partial) {
        const EXPR start = (partial * warp_rows + row) * Partial_floats();
        const SCALARS totals = _gpu.Read(partials, start + columns, 2);
        const SCALAR before = maximum.Get();
        maximum.Set(Max(before, totals[0]));
        const SCALAR base = Base_of(maximum.Get());
        const SCALAR old_scale = Exp(before - base);
        const SCALAR scale = Exp(totals[0] - base);
        weight_sum.Set(weight_sum.Get() * old_scale + scale * totals[1]);
        sum.Set(sum.Get() * old_scale + scale * _loop.Read(partials, start + own));
      });
      Store(Row(row), own, sum.Get(), weight_sum.Get());
    });
  }

  LOOP_BUILDER& _loop;
  BLOCK_BUILDER _gpu;
  TEAM _warp;
  BLOCK_INDEX _block;
  LOWERING _head;
  LOWERING _cache;  // Reads the run's keys and values.
  std::pair<EXPR, EXPR> _run_rows;
  EXPR _first_row;  // The warp's, in the block.
  NODE_PTR _queries, _weights, _keys;
  std::optional<REGISTERS> _sums;
  std::vector<ONLINE_SOFTMAX> _own;
  EXPR _from, _to;  // The keys that any of the warp's rows sees.
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  ATTENTION_BUILDER(loop, body, schedule).Build();
}

}  // namespace

FAMILY Attention_family() { return {"attention", Plan, Build, false}; }

}  // namespace air::codegen::gpu
