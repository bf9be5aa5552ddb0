#include "codegen/cpu/attention_builder.h"

namespace air::codegen::cpu {

QUERY_TILE::QUERY_TILE(LOOP_BUILDER& loop, const ATTENTION_PLAN& plan, LOWERING head, EXPR first_row, EXPR row_count,
                       NODE_PTR own, NODE_PTR shared)
    : first(first_row),
      count(row_count),
      stride(loop.Let(plan.padded_keys + ATTENTION_PLAN::GAP_FLOATS)),
      _loop(loop),
      _plan(plan),
      _head(std::move(head)) {
  const ATTENTION_PLAN::SCRATCH sizes = plan.Scratch();
  const EXPR packed = sizes.keys + sizes.values;
  scores = loop.Advance(shared, packed);
  sums = loop.Advance(own, packed + sizes.scores);
  _queries = loop.Advance(sums, sizes.sums);
  _scales = loop.Advance(shared, sizes.Total() - sizes.scales);
}

LOWERING QUERY_TILE::Row(EXPR offset) const {
  return _head.At(_plan.parts.rows, _loop.Let(offset == 0 ? first : first + Min(offset, count - 1), _plan.rows));
}

void QUERY_TILE::Stage_queries() const {
  _loop.Serial(first.Lift(_plan.key_tile.rows), [&](EXPR offset) {
    const LOWERING row = Row(offset);
    _loop.Vectorised(_plan.depth, [&](EXPR k) {
      _loop.Write(_queries, offset * _plan.depth + k, row.At(_plan.parts.depth, k).Value(_plan.parts.query));
    });
  });
}

void QUERY_TILE::Softmax(EXPR offset, KEY_SPAN span) const {
  _loop.Write(_scales, offset,
              Softmax_row(_loop, _plan.parts, Row(offset), _loop.Advance(scores, offset * stride), span));
}

void QUERY_TILE::Store(EXPR offset, EXPR panel, const std::function<SCALAR(EXPR)>& sum) const {
  const int64_t width = _plan.value_tile.columns;
  const LOWERING row = Row(offset);
  const SCALAR scale = _loop.Read(_scales, offset);
  _loop.Vectorised(panel * width, Min(panel * width + width, _plan.columns), _plan.columns, [&](EXPR column) {
    row.At(_plan.parts.column, column).With(_plan.parts.attend, sum(column - panel * width) * scale).Store();
  });
}

}  // namespace air::codegen::cpu
