// Attention with a range is over a KV cache. It has few queries for many keys, so those are not packed, and are read
// only as far as some query of the tile needs them.
//
// parallel for each head and tile of queries, and for each run of one sequence in the tile:
//   for each panel of keys: scores = queries * keys       the accumulators stay in registers
//   for each query: scores = exp(scores - max)
//   for each panel of columns:
//     for each block of keys: sums += scores * values     the block's sums stay in registers
//     store epilogue(sums / sum of scores)
//
// Where a decode step has fewer tiles left than threads, a team of threads shares each one's panels, queries and blocks
// of keys. Blocks start at fixed keys and are added in order, so no result depends on the team or on the other rows.
#include <bit>

#include "codegen/cpu/attention_builder.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t PAGE = ATTENTION::PAGE;

struct TEAM {
  EXPR size, member;
  EXPR has_task;  // 1 or 0. A thread without one still meets the others.
};

class CACHE_ATTENTION_BUILDER : ATTENTION_PLAN {
 public:
  CACHE_ATTENTION_BUILDER(LOOP_BUILDER& loop, const BODY& body)
      : ATTENTION_PLAN(body, ATTENTION::Of(body).value(), loop.Target()),
        _loop(loop),
        _body(body),
        _zero(keys.Lift(0)),
        _team{_zero + 1, _zero, _zero + 1} {
    constexpr int64_t MIN_BLOCK = 128;
    const auto width = static_cast<uint64_t>(std::clamp<int64_t>(columns.Constant().value_or(0), MIN_BLOCK, 1024));
    _block_keys = static_cast<int64_t>(std::bit_ceil(width));
  }

  void Build() {
    const EXPR tasks = _loop.Let(head_count * block_count);
    if (!Forms_teams()) return _loop.Interleaved(tasks, [&](EXPR task) { Run_task(task, _loop.Scratch()); });
    const EXPR threads = _loop.Threads();
    _loop.Serial((tasks + threads - 1) / threads, [&](EXPR round) {
      const EXPR teams = _loop.Let(Max(Min(tasks - round * threads, threads), 1));
      const EXPR size = _loop.Let(threads / teams);
      const EXPR number = _loop.Let(_loop.Thread() / size);
      _team = {size, _loop.Let(_loop.Thread() - number * size), _loop.Let((number < teams).Value())};
      Meet();  // The first member's scratch memory may still be in use.
      Run_task(_loop.Let(round * threads + Min(number, teams - 1), head_count * block_count),
               _loop.Advance(_loop.Scratch(), _loop.Thread() * Thread_floats()));
    });
  }

 private:
  // The blocks' sums must fit where the second member would keep its scores.
  bool Forms_teams() const {
    const EXPR block_sums = Ceil_div(keys, _block_keys) * Round_up(columns, value_tile.columns);
    return _loop.Threads() != 1 && rows.Constant() && !parts.run && (padded_keys - block_sums).Is_nonnegative();
  }
  EXPR Thread_floats() const { return Round_up(Scratch().Total(), LINE_FLOATS); }
  void Meet() const {
    _loop.If(_team.size > 1, [&] { _loop.Barrier(); });
  }
  // This member's part of [from, to).
  void Share(EXPR from, EXPR to, EXPR bound, const LOOP_BUILDER::BLOCK& block) const {
    const EXPR count = _loop.Let(to - from);
    const auto cut = [&](EXPR member) { return _loop.Let(from + count * member / _team.size); };
    _loop.If(_team.has_task > 0, [&] { _loop.Range(cut(_team.member), cut(_team.member + 1), bound, block); });
  }

  void Run_task(EXPR task, NODE_PTR own) const {
    const EXPRS at = Delinearize(task, EXPRS{head_count, block_count});
    const LOWERING head = LOWERING(_loop, _body).At(parts.heads, _loop.Let(at[0], head_count));
    const NODE_PTR shared = _loop.Advance(own, -_team.member * Thread_floats());
    const auto attend = [&](const LOWERING& cache, EXPR first, EXPR end) {
      const QUERY_TILE tile(_loop, *this, head, first, _loop.Let(end - first, _zero + (key_tile.rows + 1)), own,
                            shared);
      const KEY_SPAN span = Span(tile);
      tile.Stage_queries();
      Has_keys_in_rows() ? Score_key_rows(tile, cache, span) : Score(tile, cache, span);
      Meet();
      Share(_zero, tile.count, _zero + key_tile.rows, [&](EXPR offset) { tile.Softmax(offset, span); });
      Meet();
      For_height(tile.count, [&](int64_t height) { Sum_values(tile, cache, span, height); });
      _loop.If(_team.size > 1, [&] { Add_blocks(tile, span); });
    };
    const EXPR first = _loop.Let(at[1] * key_tile.rows, rows);
    parts.For_each_run(_loop, head, first, _loop.Let(Min(first + key_tile.rows, rows), rows + 1), attend);
  }

  // The keys that any row of a tile needs.
  KEY_SPAN Span(const QUERY_TILE& tile) const {
    KEY_SPAN span = tile.Row(_zero).Key_range(parts.attend);
    for (int64_t offset = 1; offset < key_tile.rows; ++offset) {
      const KEY_SPAN own = tile.Row(_zero + offset).Key_range(parts.attend);
      span = {_loop.Let(Min(span.first, own.first), keys + 1), _loop.Let(Max(span.second, own.second), keys + 1)};
    }
    return span;
  }

  // With few queries, the time goes into reading the cache.
  bool Prefetches() const {
    constexpr int64_t FEW_ROWS = 16;
    return rows.Range().max <= FEW_ROWS && _loop.Lanes() > 1;
  }

  // What a prefetch needs to know, for the keys of one page or panel.
  struct AHEAD {
    LOWERING page;  // A later one, in a paged cache.
    EXPR last_key;
  };
  AHEAD Ahead(const LOWERING& cache, EXPR key, KEY_SPAN span) const {
    const EXPR last = _loop.Let(Max(span.second - 1, 0), keys);
    return {parts.On_page(cache, _loop.Let(Min(key + PAGE, last), keys)), last};
  }

  // While `width` elements are read at this key and step along `axes`, fetches as many for later. Memory gives four of
  // the system's pages at once a fifth faster than one, so in a plain cache they come from the next four in turn.
  void Prefetch(const AHEAD& ahead, NODE_PTR value, EXPR key, const NODES& axes, EXPR step, int64_t width) const {
    constexpr int64_t PAGES = 4;
    constexpr int64_t PAGE_BYTES = 4096;
    const NODES loads = Filtered(Subtree(value), [&](NODE_PTR node) {
      return node.Is(OPCODE::LOAD) && (_body.Free(node) & _body.Free(axes)) != 0;
    });
    if (!Prefetches() || loads.size() != 1) return;
    const NODE_PTR load = loads[0];
    const int64_t size = Size_of(load.Dtype());
    if (width == 0 || width * size > PAGE_BYTES) return;
    EXPR first = ahead.page.At(parts.keys, key).At(axes, step).Offset(load);
    if (parts.pages.empty()) {
      const int64_t per_page = PAGE_BYTES / (width * size);
      const int64_t group = PAGES * per_page;
      const EXPR chunk = _loop.Let(first / width, load.Operand(0).Type().Elements());
      const EXPR later = (chunk / group + 1) * group + chunk % PAGES * per_page + chunk % group / PAGES;
      LOWERING last = ahead.page.At(parts.keys, ahead.last_key).At(axes, Volume(_body, axes) - 1);
      first = Min(later * width, last.Offset(load));
    }
    first = _loop.Let(first);
    for (int64_t line = 0; line < width * size; line += LINE_BYTES)
      _loop.Prefetch(ahead.page.Pointer(load), first + line / size);
  }

  void Score(const QUERY_TILE& tile, const LOWERING& cache, KEY_SPAN span) const {
    const int64_t width = key_tile.columns;
    Share(span.first / width, Ceil_div(span.second, width), Ceil_div(keys, width), [&](EXPR panel) {
      const LOWERING page = parts.On_page(cache, panel * width);
      const AHEAD ahead = Prefetches() ? Ahead(cache, panel * width, span) : AHEAD{page, _zero};
      const REGISTER_TILE sums(_loop, key_tile);
      sums.Summation().Serial(depth, 1, [&](EXPR k) {
        Prefetch(ahead, parts.key, panel * width, parts.depth, k, width);
        sums.Multiply_add(
            [&](int64_t row) { return tile.Query(row, k); },
            [&](EXPR i) {
              return page.At(parts.keys, Min(panel * width + i, keys - 1)).At(parts.depth, k).Value(parts.key);
            });
      });
      sums.Store(tile.scores, panel * width, tile.stride);
    });
  }

  bool Has_keys_in_rows() const {
    return !Is_contiguous(_body, parts.key, parts.keys) && Is_contiguous(_body, parts.key, parts.depth) &&
           depth % _loop.Lanes() == 0;
  }

  // The vectors run along the depth, so each score ends in a sum across lanes.
  void Score_key_rows(const QUERY_TILE& tile, const LOWERING& cache, KEY_SPAN span) const {
    For_height(tile.count, [&](int64_t height) {
      Share(span.first, span.second, keys, [&](EXPR key) {
        LOWERING own = cache.At(parts.keys, key);
        own.Hoist(parts.key);
        std::vector<ACCUMULATOR> sums;
        while (std::ssize(sums) < height) sums.emplace_back(_loop, OPCODE::SUM);
        _loop.Vectorised(depth, [&](EXPR k) {
          const SCALAR element = own.At(parts.depth, k).Value(parts.key);
          for (int64_t row = 0; row < height; ++row) sums[static_cast<size_t>(row)].Add(tile.Query(row, k) * element);
        });
        for (int64_t row = 0; row < height; ++row)
          _loop.Write(tile.scores, tile.stride * row + key, sums[static_cast<size_t>(row)].Total());
      });
    });
  }

  // A decode step fills only a part of a tile that is sized for a prefill.
  void For_height(EXPR count, const std::function<void(int64_t)>& block) const {
    const int64_t low =
        Has_keys_in_rows() ? rows.Bind(std::vector<int64_t>(_loop.Glob().Dims().size(), 1)).Range().max : key_tile.rows;
    if (low >= key_tile.rows || low < 1) return block(key_tile.rows);
    _loop.If(count <= low, [&] { block(low); });
    _loop.If(count > low, [&] { block(key_tile.rows); });
  }

  void Sum_block(const REGISTER_TILE& sums, const QUERY_TILE& tile, const LOWERING& cache, KEY_SPAN span, EXPR block,
                 EXPR panel) const {
    const int64_t width = value_tile.columns;
    const int64_t run = parts.pages.empty() ? _block_keys : PAGE;
    const EXPR from = _loop.Let(Max(span.first, block * _block_keys), keys + 1);
    const EXPR to = _loop.Let(Min(span.second, (block + 1) * _block_keys), keys + 1);
    const auto sum_run = [&](EXPR number) {
      const LOWERING page = parts.On_page(cache, number * run);
      const AHEAD ahead = Prefetches() ? Ahead(cache, number * run, span) : AHEAD{page, _zero};
      const EXPR first = number * run;
      _loop.Range(Max(from - first, 0), _loop.Let(Min(to - first, run)), _zero + run, [&](EXPR within) {
        const EXPR key = first + within;
        // The first panel fetches whole values, for the others too.
        _loop.If(panel <= 0,
                 [&] { Prefetch(ahead, parts.value, key, parts.column, _zero, columns.Constant().value_or(width)); });
        LOWERING own = page.At(parts.keys, key);
        own.Hoist(parts.value);
        sums.Multiply_add(
            [&](int64_t row) { return _loop.Read(tile.scores, tile.stride * row + key); },
            [&](EXPR i) { return own.At(parts.column, Min(panel * width + i, columns - 1)).Value(parts.value); });
      });
    };
    if (run == _block_keys) return sum_run(block);
    _loop.Range(from / run, Ceil_div(to, run), Ceil_div(keys, run), sum_run);
  }

  // A team's, as [block, panel, row, column].
  NODE_PTR Block_sums(const QUERY_TILE& tile, EXPR block, EXPR panel) const {
    const EXPR at = (block * Ceil_div(columns, value_tile.columns) + panel) * Scratch().sums;
    return _loop.Advance(tile.scores, Thread_floats() + at);
  }

  void Sum_values(const QUERY_TILE& tile, const LOWERING& cache, KEY_SPAN span, int64_t height) const {
    const int64_t width = value_tile.columns;
    const CONDITION is_alone = _team.size <= 1;
    _loop.Serial(Ceil_div(columns, width), [&](EXPR panel) {
      _loop.Vectorised(_zero + height * width,
                       [&](EXPR at) { _loop.Write(tile.sums, at, Literal(_loop, DTYPE::F32, 0)); });
      Share(span.first / _block_keys, Ceil_div(span.second, _block_keys), Ceil_div(keys, _block_keys), [&](EXPR block) {
        const REGISTER_TILE sums(_loop, {height, width});
        Sum_block(sums, tile, cache, span, block, panel);
        _loop.If(!is_alone, [&] { sums.Store(Block_sums(tile, block, panel), _zero, _zero + width); });
        _loop.If(is_alone, [&] {
          for (int64_t row = 0; row < height; ++row) {
            sums.For_each_vector(row, [&](EXPR column, SCALAR sum) {
              _loop.Write(tile.sums, column + row * width, _loop.Read(tile.sums, column + row * width) + sum);
            });
          }
        });
      });
      _loop.If(is_alone && _team.has_task > 0, [&] {
        _loop.Serial(tile.count, [&](EXPR offset) {
          tile.Store(offset, panel, [&](EXPR column) { return _loop.Read(tile.sums, offset * width + column); });
        });
      });
    });
  }

  void Add_blocks(const QUERY_TILE& tile, KEY_SPAN span) const {
    const EXPR panels = Ceil_div(columns, value_tile.columns);
    _loop.Barrier();
    Share(_zero, tile.count * panels, panels * key_tile.rows, [&](EXPR cell) {
      const EXPR offset = _loop.Let(cell / panels, _zero + key_tile.rows);
      const EXPR panel = _loop.Let(cell % panels, panels);
      tile.Store(offset, panel, [&](EXPR column) {
        const VARIABLE sum(Splat(Literal(_loop, DTYPE::F32, 0), column.Uses(LOOP_BUILDER::LANE) ? _loop.Lanes() : 1));
        _loop.Range(
            span.first / _block_keys, Ceil_div(span.second, _block_keys), Ceil_div(keys, _block_keys), [&](EXPR block) {
              sum.Set(sum.Get() + _loop.Read(Block_sums(tile, block, panel), offset * value_tile.columns + column));
            });
        return sum.Get();
      });
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  EXPR _zero;
  TEAM _team;
  int64_t _block_keys = 0;
};

}  // namespace

void Build_cache_attention(LOOP_BUILDER& loop, const BODY& body) { CACHE_ATTENTION_BUILDER(loop, body).Build(); }

}  // namespace air::codegen::cpu
