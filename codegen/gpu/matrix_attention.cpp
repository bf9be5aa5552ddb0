// for each head, block of queries and block of columns:    a block of threads, with its queries in shared memory
//   for each tile of 32 keys:                              keys and values come through stages in shared memory
//     for each 16 queries:                                 a warp
//       scores = queries * keys                            on tensor cores
//       weights = exp(scores - maximum)                    an online softmax, in the registers that hold the scores
//       sums = sums * rescaling + weights * values         on tensor cores; a fragment of sums is a left operand
//   store epilogue(sums / sum of weights)
#include <algorithm>

#include "air/ir/precision.h"
#include "codegen/gpu/families.h"
#include "codegen/gpu/online_softmax.h"
#include "codegen/gpu/tile_product.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t KEYS = ATTENTION::PAGE;
constexpr int64_t KEY_FRAGMENTS = KEYS / FRAGMENT;

int64_t In_whole_fragments(int64_t size) { return (std::max<int64_t>(size, 1) + FRAGMENT - 1) / FRAGMENT * FRAGMENT; }

struct MATRIX_ATTENTION_PLAN : ATTENTION {
  static std::optional<MATRIX_ATTENTION_PLAN> Of(const BODY& body, const TARGET& target);

  OPERAND Key_operand() const { return {key, keys, depth}; }
  OPERAND Value_operand() const { return {value, column, keys}; }
  // Each part of the queries has a tile.
  TILE_LAYOUT Query_layout() const { return {Rows(), key_layout.steps, scores.mma->left, true}; }
  int64_t Rows() const { return warps * FRAGMENT; }
  int64_t Columns() const { return value_layout.lines; }
  EXPRS Blocks(const BODY& body) const {
    return {Volume(body, heads), Ceil_div(Volume(body, rows), Rows()), Ceil_div(Volume(body, column), Columns())};
  }

  bool Fits(const TARGET& target) const {
    constexpr int64_t RANGE_BYTES = 64;
    const int64_t staged =
        scores.left_parts * Query_layout().Bytes() + stages * (key_layout.Bytes() + value_layout.Bytes());
    return std::max(staged, TILE_SUMS::Bytes(Rows(), Columns())) + RANGE_BYTES <= target.shared_bytes;
  }

  TENSOR_FORM scores, sums;
  TILE_LAYOUT key_layout, value_layout;
  int64_t warps = 0, stages = 0;
};

std::optional<MATRIX_ATTENTION_PLAN> MATRIX_ATTENTION_PLAN::Of(const BODY& body, const TARGET& target) {
  constexpr int64_t MAX_DEPTH = 1024;
  constexpr int64_t MAX_COLUMNS = 128;
  const auto found = ATTENTION::Of(body);
  if (!found || found->column.empty()) return std::nullopt;
  const int64_t rows = Volume(body, found->rows).Range().max;
  const int64_t depth = Volume(body, found->depth).Range().max;
  if (rows <= FRAGMENT / 2 || depth <= 1 || depth > MAX_DEPTH) return std::nullopt;
  // tf32 lays its left operand out unlike its sums, so the finer bf16x3 takes its place.
  int64_t bits = found->dot.As<DOT_PRODUCT>().bits;
  if (bits > BF16_BITS) bits = std::max(bits, 2 * BF16_BITS);
  // A model whose queries have 16 bits rounds its weights to those too.
  const auto left = Half_type_of(found->query);
  const auto scores = TENSOR_FORM::Of_floats(target, left, Half_type_of(found->key), bits);
  // The exponential magnifies an error in the scores, but not one in the sums.
  const auto sums = TENSOR_FORM::Of_floats(target, left, Half_type_of(found->value), std::min(bits, 2 * BF16_BITS));
  if (!scores || !sums) return std::nullopt;
  MATRIX_ATTENTION_PLAN plan = {*found, *scores, *sums, {}, {}};
  const int64_t columns = In_whole_fragments(std::min(Likely(Volume(body, plan.column)), MAX_COLUMNS));
  plan.key_layout = TILE_LAYOUT::Of(plan.Key_operand(), KEYS, In_whole_fragments(depth), scores->mma);
  plan.value_layout = TILE_LAYOUT::Of(plan.Value_operand(), columns, KEYS, sums->mma);
  for (plan.warps = rows > 2 * FRAGMENT ? 4 : 2; plan.warps >= 2; plan.warps /= 2) {
    for (plan.stages = std::min(target.stages, 3); plan.stages >= 2; --plan.stages) {
      if (plan.Fits(target)) return plan;
    }
  }
  return std::nullopt;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto plan = MATRIX_ATTENTION_PLAN::Of(body, target);
  if (!plan) return std::nullopt;
  return Grid(body.Func().Glob().Product(plan->Blocks(body)),
              {plan->warps * WARP, plan->Rows(), plan->Columns(), KEYS, plan->stages});
}

// The rows [first, end) of one block, which read the same keys and values.
class MATRIX_ATTENTION_BUILDER : MATRIX_ATTENTION_PLAN {
 public:
  MATRIX_ATTENTION_BUILDER(BLOCK_BUILDER& gpu, const MATRIX_ATTENTION_PLAN& plan, const LOWERING& head, EXPR first,
                           EXPR end)
      : MATRIX_ATTENTION_PLAN(plan),
        _gpu(gpu),
        _loop(gpu.loop),
        _head(head),
        _first(first),
        _end(end),
        _warp_row(gpu.Team(WARP).number * FRAGMENT),
        _sums(gpu.Zeros(DTYPE::F32, FRAGMENT_SUMS), 1, Columns() / FRAGMENT) {
    for (int64_t half = 0; half < 2; ++half) {
      const LOWERING row = Row(_warp_row + Row_in_half(gpu, half));
      _own.emplace_back(gpu, static_cast<const ATTENTION&>(*this), row, 4);
    }
  }

  void Build(const LOWERING& cache, EXPR first_column) {
    if (run) _gpu.Barrier();  // The run before may still be reading its sums.
    Find_keys();
    const int64_t first_byte = _gpu.Shared_bytes();
    Stage_queries();
    TILE_LOADER key_tiles(_gpu, Key_operand(), key_layout, stages);
    TILE_LOADER value_tiles(_gpu, Value_operand(), value_layout, stages);
    const EXPR key_count = Volume(_gpu.body, keys);
    const auto fetch = [&](EXPR tile, const EXPRS& guard) {
      const LOWERING page = On_page(cache, _loop.Let(Max(Min(tile * KEYS, _to - 1), 0), key_count));
      key_tiles.Fetch(tile, page, {tile * KEYS, key_count}, {_gpu.Int(0), Volume(_gpu.body, depth)}, guard);
      // Even with a weight of 0, a value that was never written could make a NaN.
      value_tiles.Fetch(tile, page, {first_column, Volume(_gpu.body, column)}, {tile * KEYS, _to, _from}, guard);
    };
    const PIPELINE pipeline = {.gpu = _gpu,
                               .loaders = {&key_tiles, &value_tiles},
                               .stages = stages,
                               .first = _from / KEYS,
                               .end = Ceil_div(_to, KEYS),
                               .bound = Ceil_div(key_count, KEYS),
                               .summation = SUMMATION(_loop, OPCODE::DOT, {}),
                               .terms = KEYS};
    pipeline.Run(fetch,
                 [&](EXPR tile) { Add_values(Weights(tile, Dots(key_tiles.Tile(tile))), value_tiles.Tile(tile)); });
    Store(Shared_sums(_gpu, first_byte, DTYPE::F32, Rows(), Columns(), column[0], true), first_column);
  }

 private:
  // A row past the end repeats the last, and is not stored.
  LOWERING Row(EXPR in_block) const {
    return _head.At(rows, _loop.Let(Min(_first + in_block, _end - 1), Volume(_gpu.body, rows)));
  }

  // Those that any of the block's rows sees.
  void Find_keys() {
    const auto of_all_rows = [&](OPCODE combiner, EXPR a, EXPR b) {
      if (a == b && a.Vars().empty()) return a;
      const SCALAR own = Apply(combiner, {Value_of(_loop, a), Value_of(_loop, b)});
      return _loop.Checked(_gpu.Combine(_gpu.Team(_gpu.threads), combiner, own), Volume(_gpu.body, keys) + 1);
    };
    _from = of_all_rows(OPCODE::MIN, _own[0].from, _own[1].from);
    _to = of_all_rows(OPCODE::MAX, _own[0].to, _own[1].to);
  }

  // The pipeline's first barrier comes before they are read.
  void Stage_queries() {
    const TILE_LAYOUT layout = Query_layout();
    for (int64_t part = 0; part < scores.left_parts; ++part)
      _queries.push_back({layout, _gpu.Shared(layout.dtype, layout.Elements()), _gpu.Int(0)});
    const auto write = [&](EXPR row, EXPR step, const SCALARS& values) {
      const SCALARS parts = Parts_of(_gpu, values, layout.dtype, scores.left_parts);
      for (size_t i = 0; i < parts.size(); ++i)
        _loop.Write(_queries[i].memory, _queries[i].Offset(row, step), parts[i]);
    };
    For_each_query(
        _gpu, *this, Rows(), [&](EXPR row) { return Row(row); }, write);
    const EXPR length = Volume(_gpu.body, depth);
    _gpu.If_below({_gpu.thread}, {_gpu.Int(length == layout.steps ? 0 : Rows())}, [&] {
      _loop.Range(length, _gpu.Int(layout.steps), _gpu.Int(layout.steps),
                  [&](EXPR step) { write(_gpu.thread, step, {_gpu.Real(0)}); });
    });
  }

  // For each fragment of keys, the thread's share.
  std::vector<SCALARS> Dots(const SHARED_TILE& key_tile) const {
    const REGISTERS dots(_gpu.Zeros(DTYPE::F32, FRAGMENT_SUMS), 1, KEY_FRAGMENTS);
    _loop.Serial(_gpu.Int(key_layout.steps / FRAGMENT), [&](EXPR piece) {
      const SCALARS own = Mapped(_queries, [&](const SHARED_TILE& part) {
        return Read_fragment(_gpu, scores, part, false, _warp_row, piece * FRAGMENT)[0];
      });
      for (int64_t j = 0; j < KEY_FRAGMENTS; ++j)
        scores.Multiply_add(dots.At(0, j), own,
                            Read_fragment(_gpu, scores, key_tile, true, _gpu.Int(j * FRAGMENT), piece * FRAGMENT));
    });
    return Mapped(dots.Part(0, 0, KEY_FRAGMENTS), [&](SCALAR packed) { return _gpu.Unpack(packed); });
  }

  // It also rescales the sums.
  std::vector<SCALARS> Weights(EXPR tile, std::vector<SCALARS> fragments) const {
    const auto for_each_cell = [&](const std::function<void(SCALAR & cell, size_t half, EXPR position)>& work) {
      for (int64_t j = 0; j < KEY_FRAGMENTS; ++j) {
        for (int64_t i = 0; i < FRAGMENT_SUMS; ++i) {
          work(fragments[static_cast<size_t>(j)][static_cast<size_t>(i)], static_cast<size_t>(Half_of_sum(i)),
               tile * KEYS + Column_of_sum(_gpu, i) + j * FRAGMENT);
        }
      }
    };
    std::array<SCALARS, 2> of_row;
    for_each_cell([&](const SCALAR& cell, size_t half, EXPR position) {
      const EXPR own_key = _loop.Let(Min(Max(position, _from), _to - 1), Volume(_gpu.body, keys));
      of_row[half].push_back(_own[half].Score(position, own_key, cell));
    });
    const SCALARS scales = {_own[0].Weigh(of_row[0]), _own[1].Weigh(of_row[1])};
    std::array<size_t, 2> taken = {};
    for_each_cell([&](SCALAR& cell, size_t half, EXPR) { cell = of_row[half][taken[half]++]; });
    for (const VARIABLE& fragment : _sums.Variables())
      fragment.Set(_gpu.Pack(By_rows(fragment, [&](SCALAR sum, size_t half) { return sum * scales[half]; })));
    return fragments;
  }

  SCALARS By_rows(const VARIABLE& fragment, const std::function<SCALAR(SCALAR sum, size_t half)>& change) const {
    int64_t i = 0;
    return Mapped(_gpu.Unpack(fragment.Get()),
                  [&](SCALAR sum) { return change(sum, static_cast<size_t>(Half_of_sum(i++))); });
  }

  void Add_values(const std::vector<SCALARS>& weights, const SHARED_TILE& value_tile) const {
    for (int64_t j = 0; j < KEY_FRAGMENTS; ++j) {
      const SCALARS own = Parts_of(_gpu, weights[static_cast<size_t>(j)], sums.mma->left, sums.left_parts);
      for (int64_t i = 0; i < Columns() / FRAGMENT; ++i) {
        sums.Multiply_add(_sums.At(0, i), own,
                          Read_fragment(_gpu, sums, value_tile, true, _gpu.Int(i * FRAGMENT), _gpu.Int(j * FRAGMENT)));
      }
    }
  }

  void Store(const TILE_SUMS& tile, EXPR first_column) {
    const SCALARS totals = Mapped(_own, &ONLINE_SOFTMAX::Total_weight);
    const auto mean = [&](SCALAR sum, size_t half) {
      return Weighted_mean(_gpu, *this, _own[half].at, sum, totals[half]);
    };
    for (int64_t i = 0; i < Columns() / FRAGMENT; ++i)
      Write_sums(_gpu, tile.memory, _warp_row * tile.pitch + i * FRAGMENT, tile.pitch, By_rows(_sums.At(0, i), mean));
    _gpu.Barrier();
    tile.Store(
        _gpu, attend, _end - _first, [&](EXPR row) { return Row(row); }, column[0], first_column);
  }

  BLOCK_BUILDER& _gpu;
  LOOP_BUILDER& _loop;
  const LOWERING& _head;
  EXPR _first, _end;
  EXPR _warp_row;  // The warp's first, in the block.
  REGISTERS _sums;
  std::vector<ONLINE_SOFTMAX> _own;  // A thread has a row in each half of the fragment.
  std::vector<SHARED_TILE> _queries;
  EXPR _from, _to;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const MATRIX_ATTENTION_PLAN plan = MATRIX_ATTENTION_PLAN::Of(body, loop.Target()).value();
  const EXPRS at = gpu.Block_position(plan.Blocks(body));
  const LOWERING head = LOWERING(loop, body).At(plan.heads, at[0]);
  const EXPR row_count = Volume(body, plan.rows);
  const EXPR start = at[1] * plan.Rows();
  plan.For_each_run(loop, head, start, loop.Let(Min(start + plan.Rows(), row_count), row_count + 1),
                    [&](const LOWERING& cache, EXPR first, EXPR end) {
                      MATRIX_ATTENTION_BUILDER(gpu, plan, head, first, end).Build(cache, at[2] * plan.Columns());
                    });
}

}  // namespace

FAMILY Matrix_attention_family() { return {"matrix_attention", Plan, Build, false}; }

}  // namespace air::codegen::gpu
