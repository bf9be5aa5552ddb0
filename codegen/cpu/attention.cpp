// parallel for each head and block of queries:
//   pack the head's keys and values into panels           in scratch memory
//   for each tile of queries:                             the tile's scores stay in L1
//     for each panel of keys: scores = queries * keys     the accumulators stay in registers
//     for each query: scores = exp(scores - max)
//     for each panel of columns: store epilogue(scores * values / sum)
//
// Attention with a range is over a KV cache. It has few queries for many keys, so those are not packed, and are read
// only as far as some query of the tile needs them.
#include <algorithm>
#include <numeric>

#include "codegen/cpu/families.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/softmax_row.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

// Between the rows of scores. It takes a softmax's last vector, and moves the rows to different sets of the cache.
constexpr int64_t GAP_FLOATS = 16;

struct ATTENTION_PLAN {
  // Enough queries that packing the keys and values again for each block costs little.
  static constexpr int64_t PACKED_TILES = 32;
  // Where nothing is packed, a tile must not straddle the end, or a block of keys that are stored in blocks.
  static constexpr int64_t MAX_UNPACKED_KEYS = 32;
  static constexpr int64_t MAX_UNPACKED_COLUMNS = 64;

  ATTENTION_PLAN(const BODY& body, ATTENTION matched, const TARGET& target)
      : parts(std::move(matched)),
        rows(Volume(body, parts.rows)),
        depth(Volume(body, parts.depth)),
        keys(Volume(body, parts.keys)),
        columns(Volume(body, parts.column)),
        key_tile(Tile_for(target, keys, MAX_UNPACKED_KEYS)),
        value_tile(Tile_for(target, columns, MAX_UNPACKED_COLUMNS)),
        tiles_per_block(parts.Has_range() ? 1 : PACKED_TILES),
        padded_keys(Round_up(keys, key_tile.columns)),
        blocks(rows, std::min(key_tile.rows, value_tile.rows), tiles_per_block),
        head_count(Volume(body, parts.heads)),
        block_count(blocks.Count()) {
    key_tile.rows = value_tile.rows = std::min(key_tile.rows, value_tile.rows);
  }

  TILE Tile_for(const TARGET& target, EXPR width, int64_t max_unpacked) const {
    return parts.Has_range() ? Widest_tile(target, rows, std::gcd(width.Constant().value_or(1), max_unpacked))
                             : Choose_tile(target, rows, width);
  }

  // Floats of scratch for the keys, the values, a tile's scores, its sums, its queries and its rows' scales.
  EXPRS Scratch_arrays() const {
    const int64_t copies = parts.Has_range() ? 0 : 1;
    return {padded_keys * depth * copies,
            Round_up(columns, value_tile.columns) * keys * copies,
            (padded_keys + GAP_FLOATS) * key_tile.rows,
            keys.Lift(value_tile.rows * value_tile.columns),
            depth * key_tile.rows,
            keys.Lift(key_tile.rows)};
  }

  ATTENTION parts;
  EXPR rows, depth, keys, columns;
  TILE key_tile, value_tile;
  int64_t tiles_per_block;
  EXPR padded_keys;
  ROW_BLOCKS blocks;
  EXPR head_count, block_count;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto parts = ATTENTION::Of(body);
  const NODES folds = body.Folds();
  const auto is_f32 = [](NODE_PTR fold) { return fold.Dtype() == DTYPE::F32; };
  if (!parts || folds.size() != 2 || !std::ranges::all_of(folds, is_f32) || !Suits_vectors(body)) return std::nullopt;
  const ATTENTION_PLAN plan(body, *parts, target);
  EXPR floats = plan.rows.Lift(0);
  for (const EXPR size : plan.Scratch_arrays()) floats = floats + size;
  return SCHEDULE{.family = {},
                  .tile = {plan.key_tile.rows, plan.key_tile.columns, plan.value_tile.columns, plan.tiles_per_block},
                  .scratch = floats * Size_of(DTYPE::F32),
                  .tasks = plan.head_count * plan.block_count};
}

class ATTENTION_BUILDER : ATTENTION_PLAN {
 public:
  ATTENTION_BUILDER(LOOP_BUILDER& loop, const BODY& body)
      : ATTENTION_PLAN(body, ATTENTION::Of(body).value(), loop.Target()),
        _loop(loop),
        _body(body),
        _score_stride(loop.Let(padded_keys + GAP_FLOATS)) {
    const EXPRS sizes = Scratch_arrays();
    NODE_PTR next = loop.Scratch();
    size_t array = 0;
    for (NODE_PTR* pointer : {&_keys, &_values, &_scores, &_sums, &_queries, &_scales}) {
      *pointer = std::exchange(next, loop.Advance(next, sizes[array++]));
    }
  }

  void Build() {
    const auto task = [&](EXPR index) {
      const EXPRS at = Delinearize(index, EXPRS{head_count, block_count});
      LOWERING head = LOWERING(_loop, _body).At(parts.heads, _loop.Let(at[0], head_count));
      if (parts.Has_range()) {
        head.Hoist(parts.key).Hoist(parts.value);
      } else {
        Pack(head, parts.key, _keys, parts.keys, parts.depth, key_tile.columns);
        Pack(head, parts.value, _values, parts.column, parts.keys, value_tile.columns);
      }
      blocks.For_each_tile(_loop, _loop.Let(at[1], block_count), [&](EXPR first, EXPR count) {
        const KEY_SPAN span = Tile_span(head, first);
        Score(head, first, count, span);
        _loop.Serial(count, [&](EXPR offset) {
          const LOWERING row = head.At(parts.rows, _loop.Let(first + offset, rows));
          _loop.Write(_scales, offset,
                      Softmax_row(_loop, parts, row, _loop.Advance(_scores, offset * _score_stride), span));
        });
        For_height(count, [&](int64_t height) { Sum_values(head, first, count, span, height); });
      });
    };
    parts.Has_range() ? _loop.Interleaved(head_count * block_count, task)
                      : _loop.Parallel(head_count * block_count, task);
  }

 private:
  // The keys that any row of a tile needs.
  KEY_SPAN Tile_span(const LOWERING& head, EXPR first) const {
    if (!parts.Has_range()) return {keys.Lift(0), keys};
    KEY_SPAN span;
    for (int64_t offset = 0; offset < key_tile.rows; ++offset) {
      const KEY_SPAN own =
          head.At(parts.rows, blocks.Clamped_row(_loop, first, first.Lift(offset))).Key_range(parts.attend);
      span = offset == 0 ? own
                         : KEY_SPAN{_loop.Let(Min(span.first, own.first), keys + 1),
                                    _loop.Let(Max(span.second, own.second), keys + 1)};
    }
    return span;
  }

  // Writes `value` as [panel of `across`, `along`, position in panel], with zeros to fill the last panel.
  void Pack(const LOWERING& head, NODE_PTR value, NODE_PTR panels, const NODES& across, const NODES& along,
            int64_t width) {
    const EXPR count = Volume(_body, across);
    const EXPR length = Volume(_body, along);
    const EXPR panel_count = Ceil_div(count, width);
    if (count % width != 0) {
      _loop.Vectorised(Min(panel_count, 1) * length * width, [&](EXPR at) {
        _loop.Write(panels, (panel_count - 1) * length * width + at, Literal(_loop, DTYPE::F32, 0));
      });
    }
    _loop.Serial(panel_count, [&](EXPR panel) {
      const EXPR from = panel * width;
      const EXPR to = Min(from + width, count);
      const auto copy = [&](EXPR i, EXPR step) {
        _loop.Write(panels, (panel * length + step) * width + i - from,
                    head.At(across, i).At(along, step).Value(value));
      };
      if (Is_contiguous(_body, value, across)) {
        _loop.Serial(length, [&](EXPR step) { _loop.Vectorised(from, to, count, [&](EXPR i) { copy(i, step); }); });
      } else {
        _loop.Range(from, to, count, [&](EXPR i) { _loop.Vectorised(length, [&](EXPR step) { copy(i, step); }); });
      }
    });
  }

  // With few queries, the time goes into reading the cache.
  bool Prefetches() const {
    constexpr int64_t FEW_ROWS = 16;
    return parts.Has_range() && rows.Range().max <= FEW_ROWS && _loop.Lanes() > 1;
  }

  LOWERING Last_key(const LOWERING& head, KEY_SPAN span) const { return head.At(parts.keys, Max(span.second - 1, 0)); }

  // Memory gives four pages at once a fifth faster than one. So while the `width` elements of `value` at `at` are read,
  // as many are fetched from the next group of pages, each page in turn, up to `last`.
  void Prefetch(LOWERING at, LOWERING last, NODE_PTR value, int64_t width) const {
    constexpr int64_t PAGES = 4;
    constexpr int64_t PAGE_BYTES = 4096;
    const NODE_PTR load = value.Is(OPCODE::CAST) ? value.Operand(0) : value;
    if (!load.Is(OPCODE::LOAD)) return;
    const int64_t size = Size_of(load.Dtype());
    if (width == 0 || width * size > PAGE_BYTES) return;
    const int64_t per_page = PAGE_BYTES / (width * size);
    const int64_t group = PAGES * per_page;
    const EXPR chunk = _loop.Let(at.Offset(load) / width, load.Operand(0).Type().Elements());
    const EXPR ahead = (chunk / group + 1) * group + chunk % PAGES * per_page + chunk % group / PAGES;
    const EXPR first = _loop.Let(Min(ahead * width, last.Offset(load)));
    for (int64_t line = 0; line < width * size; line += LINE_BYTES)
      _loop.Prefetch(at.Pointer(load), first + line / size);
  }

  void Score(const LOWERING& head, EXPR first, EXPR count, KEY_SPAN span) {
    _loop.Serial(first.Lift(key_tile.rows), [&](EXPR offset) {
      const LOWERING row = head.At(parts.rows, blocks.Clamped_row(_loop, first, offset));
      _loop.Vectorised(
          depth, [&](EXPR k) { _loop.Write(_queries, offset * depth + k, row.At(parts.depth, k).Value(parts.query)); });
    });
    if (Has_keys_in_rows()) return Score_key_rows(head, span, count);
    const int64_t width = key_tile.columns;
    _loop.Range(span.first / width, Ceil_div(span.second, width), Ceil_div(keys, width), [&](EXPR panel) {
      const REGISTER_TILE sums(_loop, key_tile);
      sums.Summation().Serial(depth, 1, [&](EXPR k) {
        if (Prefetches())
          Prefetch(head.At(parts.keys, panel * width).At(parts.depth, k),
                   Last_key(head, span).At(parts.depth, depth - 1), parts.key, width);
        sums.Multiply_add(
            [&](int64_t row) { return _loop.Read(_queries, depth * row + k); },
            [&](EXPR i) {
              if (!parts.Has_range()) return _loop.Read(_keys, (panel * depth + k) * width + i);
              return head.At(parts.keys, Min(panel * width + i, keys - 1)).At(parts.depth, k).Value(parts.key);
            });
      });
      sums.Store(_scores, panel * key_tile.columns, _score_stride);
    });
  }

  bool Has_keys_in_rows() const {
    return parts.Has_range() && !Is_contiguous(_body, parts.key, parts.keys) &&
           Is_contiguous(_body, parts.key, parts.depth) && depth % _loop.Lanes() == 0;
  }

  // The vectors run along the depth, so each score ends in a sum across lanes.
  void Score_key_rows(const LOWERING& head, KEY_SPAN span, EXPR count) {
    const auto score = [&](int64_t height) {
      _loop.Range(span.first, span.second, keys, [&](EXPR key) {
        const LOWERING own = head.At(parts.keys, key);
        std::vector<ACCUMULATOR> sums;
        while (std::ssize(sums) < height) sums.emplace_back(_loop, OPCODE::SUM);
        _loop.Vectorised(depth, [&](EXPR k) {
          const SCALAR element = own.At(parts.depth, k).Value(parts.key);
          for (size_t row = 0; row < sums.size(); ++row)
            sums[row].Add(_loop.Read(_queries, depth * static_cast<int64_t>(row) + k) * element);
        });
        for (size_t row = 0; row < sums.size(); ++row)
          _loop.Write(_scores, _score_stride * static_cast<int64_t>(row) + key, sums[row].Total());
      });
    };
    For_height(count, score);
  }

  // A decode step fills only a part of a tile that is sized for a prefill.
  void For_height(EXPR count, const std::function<void(int64_t)>& block) {
    const int64_t low =
        Has_keys_in_rows() ? rows.Bind(std::vector<int64_t>(_loop.Glob().Dims().size(), 1)).Range().max : key_tile.rows;
    if (low >= key_tile.rows || low < 1) return block(key_tile.rows);
    _loop.If(count <= low, [&] { block(low); });
    _loop.If(count > low, [&] { block(key_tile.rows); });
  }

  void Sum_values(const LOWERING& head, EXPR first, EXPR count, KEY_SPAN span, int64_t height) {
    const int64_t width = value_tile.columns;
    _loop.Serial(Ceil_div(columns, width), [&](EXPR panel) {
      const REGISTER_TILE sums(_loop, {height, width});
      sums.Summation().Range(span.first, span.second, keys, 1, [&](EXPR key) {
        // The first panel fetches whole values, for the others too.
        if (Prefetches()) {
          const LOWERING start = head.At(parts.column, keys.Lift(0));
          _loop.If(panel <= 0, [&] {
            Prefetch(start.At(parts.keys, key), Last_key(start, span), parts.value, columns.Constant().value_or(width));
          });
        }
        sums.Multiply_add(
            [&](int64_t row) { return _loop.Read(_scores, _score_stride * row + key); },
            [&](EXPR i) {
              if (!parts.Has_range()) return _loop.Read(_values, (panel * keys + key) * width + i);
              return head.At(parts.column, Min(panel * width + i, columns - 1)).At(parts.keys, key).Value(parts.value);
            });
      });
      sums.Store(_sums, first.Lift(0), first.Lift(width));
      _loop.Serial(count, [&](EXPR offset) {
        const LOWERING row = head.At(parts.rows, _loop.Let(first + offset, rows));
        const SCALAR scale = _loop.Read(_scales, offset);
        _loop.Vectorised(panel * width, Min(panel * width + width, columns), columns, [&](EXPR column) {
          const SCALAR sum = _loop.Read(_sums, (offset - panel) * width + column) * scale;
          row.At(parts.column, column).With(parts.attend, sum).Store();
        });
      });
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  EXPR _score_stride;
  NODE_PTR _keys, _values, _scores, _sums, _queries, _scales;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  ATTENTION_BUILDER(loop, body).Build();
}

}  // namespace

FAMILY Attention_family() { return {"attention", Plan, Build, true}; }

}  // namespace air::codegen::cpu
