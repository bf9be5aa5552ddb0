// parallel for each head and block of queries:
//   stage the keys and values that the block needs, as panels
//   for each tile of queries:
//     stage the queries
//     for each panel of keys: scores = queries * keys
//     for each query: stage exp(scores - max)
//     for each panel of columns: store epilogue(weights * values / sum)
//
// Panels start at fixed keys, so a query's result does not depend on which others share its tile.
#include <algorithm>

#include "codegen/cpu/families.h"
#include "codegen/cpu/matrix_kernel.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/softmax_row.h"
#include "codegen/cpu/stager.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t SIDE = MATRIX_FORM::SIDE;
static_assert(ATTENTION::PAGE % SIDE == 0);

struct MATRIX_ATTENTION_PLAN : ATTENTION {
  // Enough queries that staging the keys and values again for each block costs little.
  static constexpr int64_t TILES_PER_BLOCK = 8;

  static std::optional<MATRIX_ATTENTION_PLAN> Of(const BODY& body, const TARGET& target) {
    const auto parts = ATTENTION::Of(body);
    const int64_t bits = parts ? parts->dot.As<DOT_PRODUCT>().bits : 0;
    const auto form = bits != 0 ? Attention_form(body, *parts, target, bits) : std::nullopt;
    if (!form) return std::nullopt;
    return MATRIX_ATTENTION_PLAN(body, *parts, *form);
  }

  MATRIX_ATTENTION_PLAN(const BODY& body, ATTENTION matched, MATRIX_FORM chosen)
      : ATTENTION(std::move(matched)),
        form(chosen),
        head_count(Volume(body, heads)),
        row_count(Volume(body, rows)),
        length(Volume(body, depth)),
        key_count(Volume(body, keys)),
        columns(Volume(body, column)),
        blocks(row_count, SIDE, TILES_PER_BLOCK) {}

  STAGER::OPERAND Keys() const { return {key, keys, depth}; }
  STAGER::OPERAND Values() const { return {value, column, keys}; }
  // The gap takes a softmax's last vector, and moves the rows to different sets of the cache.
  EXPR Score_stride() const { return Round_up(key_count, SIDE) + LINE_FLOATS; }

  // Words of scratch memory, in the order in which they lie.
  struct SCRATCH {
    EXPR Total() const { return sums + scales + scores + queries + weights + keys + values + spare; }

    EXPR sums, scales, scores, queries, weights, keys, values, spare;
  };
  SCRATCH Scratch(const BODY& body) const {
    const EXPR spare = Max(STAGER::Panel_spare(body, form, Keys()), STAGER::Panel_spare(body, form, Values()));
    return {length.Lift(SIDE * SIDE),
            length.Lift(SIDE),
            Score_stride() * SIDE,
            form.Tile_words(length),
            form.Tile_words(key_count),
            Ceil_div(key_count, SIDE) * form.Panel_words(length),
            Ceil_div(columns, SIDE) * form.Panel_words(key_count),
            Max(spare, STAGER::Row_spare(length))};
  }

  MATRIX_FORM form;
  EXPR head_count, row_count, length, key_count, columns;
  ROW_BLOCKS blocks;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto plan = MATRIX_ATTENTION_PLAN::Of(body, target);
  if (!plan) return std::nullopt;
  return SCHEDULE{.family = {},
                  .tile = {SIDE, SIDE, MATRIX_ATTENTION_PLAN::TILES_PER_BLOCK},
                  .scratch = plan->Scratch(body).Total() * Size_of(DTYPE::F32),
                  .tasks = plan->head_count * plan->blocks.Count()};
}

class MATRIX_ATTENTION_BUILDER : MATRIX_ATTENTION_PLAN {
 public:
  MATRIX_ATTENTION_BUILDER(LOOP_BUILDER& loop, const BODY& body)
      : MATRIX_ATTENTION_PLAN(Of(body, loop.Target()).value()),
        _loop(loop),
        _body(body),
        _zero(length.Lift(0)),
        _sizes(Scratch(body)),
        _stride(loop.Let(Score_stride())),
        _sums(loop.Scratch()),
        _scales(loop.Advance(_sums, _sizes.sums)),
        _scores(loop.Advance(_scales, _sizes.scales)),
        _queries(loop.Advance_as(DTYPE::I32, _scores, _sizes.scores)),
        _weights(loop.Advance(_queries, _sizes.queries)),
        _keys(loop.Advance(_weights, _sizes.weights)),
        _values(loop.Advance(_keys, _sizes.keys)),
        _stager(loop, body, form, loop.Advance(_values, _sizes.values)) {}

  void Build() const {
    const EXPRS grid = {head_count, blocks.Count()};
    const auto task = [&](EXPR index) {
      const EXPRS at = Delinearize(index, grid);
      const LOWERING head = LOWERING(_loop, _body).At(heads, _loop.Let(at[0], head_count));
      const EXPR block = _loop.Let(at[1], grid[1]);
      const auto attend_run = [&](const LOWERING& cache, EXPR first, EXPR end) {
        Stage_keys_and_values(cache, Span(head, first, end));
        _loop.Serial(Ceil_div(end - first, SIDE), [&](EXPR tile) {
          const EXPR from = _loop.Let(first + tile * SIDE, row_count);
          Attend_tile(head, from, _loop.Let(Min(end - from, SIDE), _zero + (SIDE + 1)));
        });
      };
      For_each_run(_loop, head, _loop.Let(blocks.First_tile(block) * SIDE, row_count),
                   _loop.Let(Min(blocks.First_tile(block + 1) * SIDE, row_count), row_count + 1), attend_run);
    };
    With_matrix_unit(_loop, form, [&] {
      Has_range() ? _loop.Interleaved(grid[0] * grid[1], task) : _loop.Parallel(grid[0] * grid[1], task);
    });
  }

 private:
  // The keys that any of the rows [first, end) needs.
  KEY_SPAN Span(const LOWERING& head, EXPR first, EXPR end) const {
    if (!Has_range()) return {_zero, key_count};
    const VARIABLE from(Value_of(_loop, key_count));
    const VARIABLE to(Value_of(_loop, _zero));
    _loop.Range(first, end, row_count, [&](EXPR row) {
      const KEY_SPAN own = head.At(rows, row).Key_range(attend);
      from.Set(Min(from.Get(), Value_of(_loop, own.first)));
      to.Set(Max(to.Get(), Value_of(_loop, own.second)));
    });
    return {_loop.Checked(from.Get(), key_count + 1), _loop.Checked(to.Get(), key_count + 1)};
  }

  NODE_PTR Key_panel(EXPR panel) const { return _loop.Advance(_keys, panel * form.Panel_words(length)); }
  NODE_PTR Value_panel(EXPR panel) const { return _loop.Advance(_values, panel * form.Panel_words(key_count)); }

  // A cache may hold anything outside the span. Such scores are not read, but such values must be zeros.
  void Stage_keys_and_values(const LOWERING& head, KEY_SPAN span) const {
    _loop.Range(span.first / SIDE, Ceil_div(span.second, SIDE), Ceil_div(key_count, SIDE),
                [&](EXPR panel) { _stager.Panel(Key_panel(panel), panel, On_page(head, panel * SIDE), Keys()); });
    _loop.Serial(Ceil_div(columns, SIDE), [&](EXPR panel) {
      _stager.Panel(Value_panel(panel), panel, head, Values(), Has_range() ? std::optional(span) : std::nullopt);
    });
  }

  void Attend_tile(const LOWERING& head, EXPR first, EXPR count) const {
    const auto row = [&](EXPR offset) { return head.At(rows, _loop.Let(first + offset, row_count)); };
    const KEY_SPAN span = Span(head, first, first + count);
    const EXPR panels = Ceil_div(key_count, SIDE);
    const EXPR from = _loop.Let(span.first / SIDE, panels + 1);
    const EXPR to = _loop.Let(Ceil_div(span.second, SIDE), panels + 1);
    _loop.Serial(count, [&](EXPR offset) { _stager.Row(_queries, offset, row(offset), query, depth); });
    _loop.Range(from, to, panels, [&](EXPR panel) {
      Multiply_matrices(_loop, form,
                        {_loop.Advance(_scores, panel * SIDE), _stride, _queries, Key_panel(panel), _zero,
                         Ceil_div(length, form.Step()), count});
    });
    _loop.Serial(count, [&](EXPR offset) {
      const NODE_PTR scores = _loop.Advance(_scores, offset * _stride);
      _loop.Write(_scales, offset, Softmax_row(_loop, *this, row(offset), scores, {from * SIDE, to * SIDE}));
      _stager.Row(_weights, offset, scores, from, to);
    });
    _loop.Serial(Ceil_div(columns, SIDE), [&](EXPR panel) {
      Multiply_matrices(_loop, form, {_sums, _zero + SIDE, _weights, Value_panel(panel), from, to, count});
      _loop.Serial(count, [&](EXPR offset) {
        const LOWERING own = row(offset);
        const SCALAR scale = _loop.Read(_scales, offset);
        _loop.Vectorised(panel * SIDE, Min(panel * SIDE + SIDE, columns), columns, [&](EXPR at) {
          own.At(column, at).With(attend, _loop.Read(_sums, (offset - panel) * SIDE + at) * scale).Store();
        });
      });
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  EXPR _zero;
  SCRATCH _sizes;
  EXPR _stride;
  NODE_PTR _sums, _scales, _scores, _queries, _weights, _keys, _values;
  STAGER _stager;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  MATRIX_ATTENTION_BUILDER(loop, body).Build();
}

}  // namespace

std::optional<MATRIX_FORM> Attention_form(const BODY& body, const ATTENTION& parts, const TARGET& target,
                                          int64_t bits) {
  if (body.Folds().size() != 2 || !Suits_vectors(body) || parts.column.empty() || Axes_in(body, parts.keys).empty() ||
      Axes_in(body, parts.depth).empty())
    return std::nullopt;
  // The softmax stands for the weights, which are f32 whatever the queries are.
  return MATRIX_FORM::Of(target, {parts.attend}, {parts.key, parts.value}, bits);
}

FAMILY Matrix_attention_family() { return {"matrix_attention", Plan, Build, true}; }

}  // namespace air::codegen::cpu
