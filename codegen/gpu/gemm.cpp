// for each block: one tile of the result
//   for each few steps of depth:             two buffers in shared memory: one is multiplied while the other is filled
//     sums += left[rows, steps] * right[steps, columns]      in registers, or on tensor cores
//   store epilogue(sums)                     through shared memory, so that it is one short loop along the result
//
// The operands are whatever the body says, so a convolution's left operand is gathered from the image as it is fetched.
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/tile_loader.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = 128;
constexpr int64_t COLUMNS = 64;
constexpr int64_t QUAD = 4;
// Rows in shared memory are one access longer than they need be, so that a column falls into different banks.
constexpr int64_t SUMS_PITCH = COLUMNS + QUAD;

std::optional<PRODUCT> Match(const BODY& body) {
  const auto product = body.Folds().size() == 1 ? PRODUCT::Of(body) : std::nullopt;
  return product && !product->Has_bytes() ? product : std::nullopt;
}

// Null unless tensor cores take the right operand as it is stored.
const MMA* Tensor_core(const PRODUCT& product, const TARGET& target) {
  const auto half = Half_type_of(product.right);
  return half ? Choose_mma(target, *half, *half) : nullptr;
}

// What a SCHEDULE stores of the plan.
struct GEMM_SIZES {
  static GEMM_SIZES Of(std::span<const int64_t> list) { return {list[1], list[3]}; }
  std::vector<int64_t> List() const { return {THREADS, rows, COLUMNS, steps}; }

  int64_t rows, steps;
};

EXPRS Blocks(const BODY& body, const PRODUCT& product, int64_t rows) {
  return {Volume(body, product.batch), Ceil_div(Volume(body, product.rows), rows),
          Ceil_div(product.column.Type().Bound(), COLUMNS)};
}

// Tensor cores take a left operand that is not in the right one's type as two parts.
int64_t Left_parts(const PRODUCT& product) {
  return Half_type_of(product.right) && Half_type_of(product.left) != Half_type_of(product.right) ? 2 : 1;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  constexpr int64_t MIN_COLUMNS = 4;
  // Two for each multiprocessor of a large GPU.
  constexpr int64_t ENOUGH_BLOCKS = 256;
  const auto product = Match(body);
  if (!product || product->column.Type().Bound().Range().max < MIN_COLUMNS) return std::nullopt;
  const auto blocks = [&](int64_t rows) { return body.Func().Glob().Product(Blocks(body, *product, rows)); };
  // A small tile costs a large product less than a large tile costs a small one, which leaves most of a GPU idle.
  constexpr int64_t SMALL_DIM = 8;
  const auto is_too_tall = [&](int64_t rows) {
    return Likely(blocks(rows), SMALL_DIM) < ENOUGH_BLOCKS || Likely(Volume(body, product->rows)) <= rows / 2;
  };
  // Elements that are fetched one by one each take registers for an address.
  const bool has_runs =
      Run_width(body, {product->left}, product->depth) > 1 || Run_width(body, {product->left}, product->rows) > 1;
  int64_t rows = has_runs && Left_parts(*product) == 1 ? 128 : 64;
  while (rows > WARP && is_too_tall(rows)) rows /= 2;
  return Grid(blocks(rows), GEMM_SIZES{rows, Tensor_core(*product, target) != nullptr ? 32 : 16}.List());
}

class GEMM_BUILDER : PRODUCT {
 public:
  GEMM_BUILDER(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule)
      : PRODUCT(Match(body).value()),
        _gpu(loop, body, schedule),
        _rows(GEMM_SIZES::Of(schedule.tile).rows),
        _steps(GEMM_SIZES::Of(schedule.tile).steps),
        _place(_gpu.Block_position(Blocks(body, *this, _rows))),
        _batch(LOWERING(loop, body).At(batch, _place[0])) {}

  void Build() {
    const MMA* mma = Tensor_core(*this, _gpu.loop.Target());
    const NODE_PTR sums = mma != nullptr ? Multiply_on_tensor_cores(*mma) : Multiply_in_registers();
    _gpu.Barrier();
    Store(sums);
  }

 private:
  using LAYOUT = TILE_LOADER::LAYOUT;
  using MULTIPLY = std::function<void(const TILE_LOADER& lefts, const TILE_LOADER& rights, EXPR tile)>;

  // Returns the place for the tile's sums, which the operands have left by then.
  NODE_PTR Pipeline(const LAYOUT& left_layout, const LAYOUT& right_layout, const std::vector<VARIABLE>& sums,
                    const MULTIPLY& multiply) {
    // Totals beside the sums take as many registers again, so only a product deeper than most has them.
    constexpr CHAIN_LIMITS CHAINS = {8192, PRODUCT_CHAINS.block};
    TILE_LOADER lefts(_gpu, _batch, left, rows, _place[1] * _rows, depth, left_layout);
    TILE_LOADER rights(_gpu, _batch, right, {column}, _place[2] * COLUMNS, depth, right_layout);
    const SUMMATION summation(_gpu.loop, OPCODE::DOT, sums, CHAINS);
    summation.Serial(Ceil_div(Volume(_gpu.body, depth), _steps) + 1, _steps, [&](EXPR tile) {
      lefts.Fetch(tile);
      rights.Fetch(tile);
      _gpu.loop.If(tile > 0, [&] { multiply(lefts, rights, tile + 1); });
      lefts.Commit(tile);
      rights.Commit(tile);
      _gpu.Barrier();
    });
    _gpu.Reuse_shared();
    return _gpu.Shared(DTYPE::F32, _rows * SUMS_PITCH);
  }

  // A thread has quads of rows and of columns that are a block's width apart, so a warp reads neighbouring quads.
  NODE_PTR Multiply_in_registers() {
    const int64_t across = _rows == 128 ? 8 : 16;
    const int64_t down = THREADS / across;
    const int64_t row_quads = _rows / down / QUAD;
    const int64_t column_quads = COLUMNS / across / QUAD;
    const TEAM line = _gpu.Team(across);
    const auto own_row = [&](int64_t quad) { return (line.number + quad * down) * QUAD; };
    const auto own_column = [&](int64_t quad) { return (line.member + quad * across) * QUAD; };
    const REGISTERS sums(_gpu, row_quads * QUAD, column_quads * QUAD);
    const NODE_PTR tile_sums = Pipeline(
        {_rows, _steps, 1, _rows + QUAD, DTYPE::F32}, {COLUMNS, _steps, 1, COLUMNS + QUAD, DTYPE::F32},
        sums.Variables(), [&](const TILE_LOADER& lefts, const TILE_LOADER& rights, EXPR tile) {
          _gpu.loop.Serial(_gpu.Int(_steps), [&](EXPR step) {
            const auto read = [&](const TILE_LOADER& from, int64_t quads, const std::function<EXPR(int64_t)>& at) {
              SCALARS values;
              for (int64_t quad = 0; quad < quads; ++quad)
                values = Joined(values, _gpu.Read(from.Memory(), from.Offset(tile, at(quad), step), QUAD));
              return values;
            };
            const SCALARS left_values = read(lefts, row_quads, own_row);
            sums.Add_outer_product(left_values, read(rights, column_quads, own_column));
          });
        });
    for (int64_t row = 0; row < row_quads * QUAD; ++row) {
      for (int64_t quad = 0; quad < column_quads; ++quad) {
        _gpu.Write(tile_sums, (own_row(row / QUAD) + row % QUAD) * SUMS_PITCH + own_column(quad),
                   sums.Part(row, quad * QUAD, QUAD));
      }
    }
    return tile_sums;
  }

  // Each warp has a quarter of the tile.
  NODE_PTR Multiply_on_tensor_cores(const MMA& mma) {
    constexpr int64_t PAD = 8;
    const int64_t across = COLUMNS / 2 / mma.n;
    const int64_t down = _rows / 2 / mma.m;
    const EXPR warp = _gpu.Team(WARP).number;
    const auto own_row = [&](int64_t fragment) { return warp / 2 * (_rows / 2) + fragment * mma.m; };
    const auto own_column = [&](int64_t fragment) { return warp % 2 * (COLUMNS / 2) + fragment * mma.n; };
    NODES sums(static_cast<size_t>(down * across));
    std::ranges::generate(sums, [&] { return _gpu.Fragment(); });
    const auto sum = [&](int64_t i, int64_t j) { return sums[static_cast<size_t>(i * across + j)]; };
    const auto multiply = [&](const TILE_LOADER& lefts, const TILE_LOADER& rights, EXPR tile) {
      _gpu.loop.Serial(_gpu.Int(_steps / mma.k), [&](EXPR piece) {
        const EXPR step = piece * mma.k;
        NODES columns;
        for (int64_t j = 0; j < across; ++j) {
          columns.push_back(_gpu.Read_fragment(rights.Memory(), rights.Offset(tile, own_column(j), step),
                                               rights.Layout().step_stride, true));
        }
        for (int64_t i = 0; i < down * lefts.Layout().parts; ++i) {
          const NODE_PTR row = _gpu.Read_fragment(lefts.Memory(), lefts.Offset(tile, own_row(i % down), step, i / down),
                                                  lefts.Layout().line_stride, false);
          for (int64_t j = 0; j < across; ++j)
            _gpu.Multiply_fragments(sum(i % down, j), row, columns[static_cast<size_t>(j)]);
        }
      });
    };
    const NODE_PTR tile_sums = Pipeline({_rows, _steps, _steps + PAD, 1, mma.left, Left_parts(*this)},
                                        {COLUMNS, _steps, 1, COLUMNS + PAD, mma.right}, {}, multiply);
    for (int64_t i = 0; i < down; ++i) {
      for (int64_t j = 0; j < across; ++j)
        _gpu.Write_fragment(tile_sums, own_row(i) * SUMS_PITCH + own_column(j), SUMS_PITCH, sum(i, j));
    }
    return tile_sums;
  }

  void Store(NODE_PTR sums) {
    const BODY& body = _gpu.body;
    const bool is_turned = body.Innermost_axis() != NODES{column};
    const int64_t bytes = std::max(Size_of(body.Value().Dtype()), Size_of(DTYPE::F32));
    const int64_t width = is_turned ? 1 : Run_width(body, {body.Value()}, {column}, 1, bytes);
    const int64_t runs = COLUMNS / width;
    const EXPRS ends = {Volume(body, rows), column.Type().Bound() / width};
    _gpu.Distribute(_gpu.Team(THREADS), _gpu.Int(_rows * runs), [&](EXPR cell) {
      const EXPR row = _gpu.Let(is_turned ? cell % _rows : cell / runs);
      const EXPR run = _gpu.Let(is_turned ? cell / _rows : cell % runs);
      const EXPRS at = {_place[1] * _rows + row, _place[2] * runs + run};
      _gpu.If_below(at, ends, [&] {
        const LOWERING own = _batch.At(rows, _gpu.loop.Let(at[0], ends[0]));
        RUN(_gpu, own, {column}, _gpu.loop.Let(at[1], ends[1]), width)
            .With(dot, _gpu.Read(sums, row * SUMS_PITCH + run * width, width))
            .Store();
      });
    });
  }

  BLOCK_BUILDER _gpu;
  int64_t _rows;
  int64_t _steps;
  EXPRS _place;
  LOWERING _batch;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  GEMM_BUILDER(loop, body, schedule).Build();
}

}  // namespace

FAMILY Gemm_family() { return {"gemm", Plan, Build, false}; }

}  // namespace air::codegen::gpu
