// parallel for each head and block of queries:
//   pack the head's keys and values into panels           in scratch memory
//   for each tile of queries:                             the tile's scores stay in L1
//     for each panel of keys: scores = queries * keys     the accumulators stay in registers
//     for each query: scores = exp(scores - max)
//     for each panel of columns: store epilogue(scores * values / sum)
#include "codegen/cpu/attention_builder.h"
#include "codegen/cpu/families.h"

namespace air::codegen::cpu {
namespace {

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto parts = ATTENTION::Of(body);
  const NODES folds = body.Folds();
  const auto is_f32 = [](NODE_PTR fold) { return fold.Dtype() == DTYPE::F32; };
  if (!parts || folds.size() != 2 || !std::ranges::all_of(folds, is_f32) || !Suits_vectors(body)) return std::nullopt;
  const ATTENTION_PLAN plan(body, *parts, target);
  return SCHEDULE{.family = {},
                  .tile = {plan.key_tile.rows, plan.key_tile.columns, plan.value_tile.columns, plan.tiles_per_block},
                  .scratch = plan.Scratch().Total() * Size_of(DTYPE::F32),
                  .tasks = plan.head_count * plan.block_count};
}

class ATTENTION_BUILDER : ATTENTION_PLAN {
 public:
  ATTENTION_BUILDER(LOOP_BUILDER& loop, const BODY& body)
      : ATTENTION_PLAN(body, ATTENTION::Of(body).value(), loop.Target()),
        _loop(loop),
        _body(body),
        _keys(loop.Scratch()),
        _values(loop.Advance(_keys, Scratch().keys)) {}

  void Build() {
    _loop.Parallel(head_count * block_count, [&](EXPR index) {
      const EXPRS at = Delinearize(index, EXPRS{head_count, block_count});
      const LOWERING head = LOWERING(_loop, _body).At(parts.heads, _loop.Let(at[0], head_count));
      Pack(head, parts.key, _keys, parts.keys, parts.depth, key_tile.columns);
      Pack(head, parts.value, _values, parts.column, parts.keys, value_tile.columns);
      blocks.For_each_tile(_loop, _loop.Let(at[1], block_count), [&](EXPR first, EXPR count) {
        const QUERY_TILE tile(_loop, *this, head, first, count, _loop.Scratch(), _loop.Scratch());
        Score(tile);
        _loop.Serial(count, [&](EXPR offset) { tile.Softmax(offset, {keys.Lift(0), keys}); });
        Sum_values(tile);
      });
    });
  }

 private:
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

  void Score(const QUERY_TILE& tile) {
    const int64_t width = key_tile.columns;
    tile.Stage_queries();
    _loop.Serial(Ceil_div(keys, width), [&](EXPR panel) {
      const REGISTER_TILE sums(_loop, key_tile);
      sums.Summation().Serial(depth, 1, [&](EXPR k) {
        sums.Multiply_add([&](int64_t row) { return tile.Query(row, k); }, _keys, (panel * depth + k) * width);
      });
      sums.Store(tile.scores, panel * width, tile.stride);
    });
  }

  void Sum_values(const QUERY_TILE& tile) {
    const int64_t width = value_tile.columns;
    _loop.Serial(Ceil_div(columns, width), [&](EXPR panel) {
      const REGISTER_TILE sums(_loop, value_tile);
      sums.Summation().Serial(keys, 1, [&](EXPR key) {
        sums.Multiply_add([&](int64_t row) { return _loop.Read(tile.scores, tile.stride * row + key); }, _values,
                          (panel * keys + key) * width);
      });
      sums.Store(tile.sums, keys.Lift(0), keys.Lift(width));
      _loop.Serial(tile.count, [&](EXPR offset) {
        tile.Store(offset, panel, [&](EXPR column) { return _loop.Read(tile.sums, offset * width + column); });
      });
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  NODE_PTR _keys, _values;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  ATTENTION::Of(body).value().Has_range() ? Build_cache_attention(loop, body) : ATTENTION_BUILDER(loop, body).Build();
}

}  // namespace

FAMILY Attention_family() { return {"attention", Plan, Build, true}; }

}  // namespace air::codegen::cpu
