// for each few steps of depth:      several stages in shared memory: one is multiplied while the others are filled
//   sums += left[rows, steps] * right[steps, columns]       in registers, or on tensor cores
// write the sums to shared memory
//
// The operands are whatever the body says, so a convolution's left operand is gathered from the image as it is fetched.
#include "codegen/gpu/tile_product.h"

#include <algorithm>

#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t QUAD = 4;
constexpr int64_t STAGE_BYTES = 64;  // Of a line, in the instruction's type.

std::optional<TENSOR_FORM> Form_of(const PRODUCT& product, const TARGET& target) {
  if (product.Has_bytes()) return TENSOR_FORM{Choose_mma(target, product.left.Dtype(), product.right.Dtype())};
  return TENSOR_FORM::Of_floats(target, Half_type_of(product.left), Half_type_of(product.right), product.bits);
}

OPERAND Left_of(const PRODUCT& product) { return {product.left, product.rows, product.depth}; }
OPERAND Right_of(const PRODUCT& product) { return {product.right, {product.column}, product.depth}; }

class TILE_MULTIPLIER {
 public:
  TILE_MULTIPLIER(BLOCK_BUILDER& gpu, const PRODUCT& product, const PRODUCT_TILE& tile, const TILE_PLACE& place)
      : _gpu(gpu), _product(product), _tile(tile), _place(place) {}

  TILE_SUMS Multiply() {
    const TILE_SUMS sums = _tile.form ? On_tensor_cores(*_tile.form) : In_registers();
    _gpu.Barrier();
    return sums;
  }

 private:
  using MULTIPLY = std::function<void(const SHARED_TILE& lefts, const SHARED_TILE& rights)>;

  // Returns the place for the tile's sums, which the operands have left by then.
  TILE_SUMS For_each_stage(const std::vector<VARIABLE>& sums, const MULTIPLY& multiply) {
    // Totals beside the sums take as many registers again, so only a product deeper than most has them.
    constexpr CHAIN_LIMITS CHAINS = {PRODUCT_TILE::MAX_PLAIN_DEPTH, PRODUCT_CHAINS.block};
    const int64_t first_byte = _gpu.Shared_bytes();
    TILE_LOADER lefts(_gpu, Left_of(_product), _tile.left, _tile.stages);
    TILE_LOADER rights(_gpu, Right_of(_product), _tile.right, _tile.stages);
    const EXPR depth = Volume(_gpu.body, _product.depth);
    const auto fetch = [&](EXPR stage, const EXPRS& guard) {
      const TILE_LOADER::SPAN steps = {stage * _tile.steps, depth};
      lefts.Fetch(stage, _place.batch, _place.rows, steps, guard, _place.row);
      rights.Fetch(stage, _place.batch, {_place.first_column, _product.column.Type().Bound()}, steps, guard);
    };
    const PIPELINE pipeline = {.gpu = _gpu,
                               .loaders = {&lefts, &rights},
                               .stages = _tile.stages,
                               .first = _place.first_stage,
                               .end = _place.end_stage,
                               .bound = Ceil_div(depth, _tile.steps),
                               .summation = SUMMATION(_gpu.loop, OPCODE::DOT, sums, CHAINS),
                               .terms = _tile.steps};
    pipeline.Run(fetch, [&](EXPR stage) { multiply(lefts.Tile(stage), rights.Tile(stage)); });
    return Shared_sums(_gpu, first_byte, _product.dot.Dtype(), _tile.rows, _tile.columns, _product.column,
                       _tile.form.has_value());
  }

  // One of `count` threads that share an operand's lines. Each access reads a quad of steps or of lines, whichever lie
  // together, and neighbouring threads read neighbouring banks.
  struct SHARE {
    EXPR Line(int64_t i) const {
      return layout.runs_along_depth ? number + i * count : (number + i / QUAD * count) * QUAD + i % QUAD;
    }
    int64_t Lines() const { return layout.lines / count; }

    TILE_LAYOUT layout;
    EXPR number;
    int64_t count;
  };

  // For each of four steps, the values of the thread's lines.
  std::vector<SCALARS> Read_quad(const SHARED_TILE& tile, const SHARE& share, EXPR first_step) const {
    std::vector<SCALARS> steps(QUAD);
    for (int64_t i = 0; i < share.Lines(); ++i) {
      if (tile.layout.runs_along_depth) {
        const SCALARS values = _gpu.Read(tile.memory, tile.Offset(share.Line(i), first_step), QUAD);
        for (size_t step = 0; step < QUAD; ++step) steps[step].push_back(values[step]);
      } else {
        SCALARS& step = steps[static_cast<size_t>(i % QUAD)];
        step =
            Joined(step, _gpu.Read(tile.memory, tile.Offset(share.Line(i / QUAD * QUAD), first_step + i % QUAD), QUAD));
      }
    }
    return steps;
  }

  TILE_SUMS In_registers() {
    const TEAM line = _gpu.Team(_tile.rows == 128 ? 8 : 16);
    const SHARE rows = {_tile.left, line.number, _gpu.threads / line.size};
    const SHARE columns = {_tile.right, line.member, line.size};
    const REGISTERS sums(_gpu, rows.Lines(), columns.Lines());
    const TILE_SUMS tile = For_each_stage(sums.Variables(), [&](const SHARED_TILE& lefts, const SHARED_TILE& rights) {
      _gpu.loop.Serial(_gpu.Int(_tile.steps / QUAD), [&](EXPR quad) {
        const std::vector<SCALARS> left = Read_quad(lefts, rows, quad * QUAD);
        const std::vector<SCALARS> right = Read_quad(rights, columns, quad * QUAD);
        for (size_t step = 0; step < QUAD; ++step) sums.Add_outer_product(left[step], right[step]);
      });
    });
    const int64_t width = _tile.right.runs_along_depth ? 1 : QUAD;
    for (int64_t i = 0; i < rows.Lines(); ++i) {
      for (int64_t j = 0; j < columns.Lines(); j += width)
        _gpu.Write(tile.memory, rows.Line(i) * tile.pitch + columns.Line(j), sums.Part(i, j, width));
    }
    return tile;
  }

  // Each warp has a quarter of the tile.
  TILE_SUMS On_tensor_cores(const TENSOR_FORM& form) {
    const int64_t down = _tile.rows / 2 / FRAGMENT;
    const int64_t across = _tile.columns / 2 / FRAGMENT;
    const EXPR warp = _gpu.Team(WARP).number;
    const auto own_row = [&](int64_t i) { return (warp / 2 * down + i) * FRAGMENT; };
    const auto own_column = [&](int64_t j) { return (warp % 2 * across + j) * FRAGMENT; };
    const REGISTERS sums(_gpu.Zeros(form.mma->sums, FRAGMENT_SUMS), down, across);
    const TILE_SUMS tile = For_each_stage({}, [&](const SHARED_TILE& lefts, const SHARED_TILE& rights) {
      _gpu.loop.Serial(_gpu.Int(_tile.steps / form.mma->k), [&](EXPR piece) {
        const EXPR step = piece * form.mma->k;
        std::vector<SCALARS> columns;
        columns.reserve(static_cast<size_t>(across));
        for (int64_t j = 0; j < across; ++j)
          columns.push_back(Read_fragment(_gpu, form, rights, true, own_column(j), step));
        for (int64_t i = 0; i < down; ++i) {
          const SCALARS row = Read_fragment(_gpu, form, lefts, false, own_row(i), step);
          for (int64_t j = 0; j < across; ++j) form.Multiply_add(sums.At(i, j), row, columns[static_cast<size_t>(j)]);
        }
      });
    });
    for (int64_t i = 0; i < down; ++i) {
      for (int64_t j = 0; j < across; ++j)
        Write_sums(_gpu, tile.memory, own_row(i) * tile.pitch + own_column(j), tile.pitch,
                   _gpu.Unpack(sums.At(i, j).Get()));
    }
    return tile;
  }

  BLOCK_BUILDER& _gpu;
  const PRODUCT& _product;
  const PRODUCT_TILE& _tile;
  const TILE_PLACE& _place;
};

}  // namespace

PRODUCT_TILE::PRODUCT_TILE(const PRODUCT& product, const TARGET& target, int64_t tile_rows, int64_t tile_columns)
    : form(Form_of(product, target)),
      rows(tile_rows),
      columns(tile_columns),
      steps(STAGE_BYTES / Size_of(form ? form->mma->left : DTYPE::F32)),
      left(TILE_LAYOUT::Of(Left_of(product), rows, steps, form ? form->mma : nullptr)),
      right(TILE_LAYOUT::Of(Right_of(product), columns, steps, form ? form->mma : nullptr)),
      stages(std::clamp<int64_t>(target.shared_bytes / (left.Bytes() + right.Bytes()), 2, target.stages)) {}

bool PRODUCT_TILE::Fits(const TARGET& target, int64_t spare_bytes) const {
  return std::max(stages * (left.Bytes() + right.Bytes()), TILE_SUMS::Bytes(rows, columns)) + spare_bytes <=
         target.shared_bytes;
}

int64_t TILE_SUMS::Bytes(int64_t rows, int64_t columns) { return rows * (columns + 2 * QUAD) * Size_of(DTYPE::F32); }

// Fragments are written without bank conflicts if the rows have two quads to spare. Reading down a column takes one.
TILE_SUMS Shared_sums(BLOCK_BUILDER& gpu, int64_t from_byte, DTYPE dtype, int64_t rows, int64_t columns,
                      NODE_PTR column, bool are_fragments) {
  const int64_t pitch = columns + (are_fragments && gpu.body.Innermost_axis() == NODES{column} ? 2 * QUAD : QUAD);
  gpu.Reuse_shared(from_byte);
  return {gpu.Shared(dtype, rows * pitch), rows, columns, pitch};
}

void TILE_SUMS::Store(const BLOCK_BUILDER& gpu, NODE_PTR node, EXPR row_count, const TILE_LOADER::LINE& row,
                      NODE_PTR column, EXPR first_column) const {
  const BODY& body = gpu.body;
  // Neighbouring threads then take neighbouring rows.
  const bool is_turned = body.Innermost_axis() != NODES{column};
  const int64_t width = Run_width(body, {body.Value()}, {column}, 1, std::max(Size_of(body.Value().Dtype()), QUAD));
  const int64_t runs = columns / width;
  const EXPR all_runs = column.Type().Bound() / width;
  gpu.Distribute(gpu.Team(gpu.threads), gpu.Int(rows * runs), [&](EXPR cell) {
    const EXPR own_row = gpu.Let(is_turned ? cell % rows : cell / runs);
    const EXPR own_run = gpu.Let(is_turned ? cell / rows : cell % runs);
    const EXPR run = first_column / width + own_run;
    gpu.If_below({own_row, run}, {row_count, all_runs}, [&] {
      RUN(gpu, row(own_row), {column}, gpu.loop.Let(run, all_runs), width)
          .With(node, gpu.Read(memory, own_row * pitch + own_run * width, width))
          .Store();
    });
  });
}

TILE_SUMS Multiply_tile(BLOCK_BUILDER& gpu, const PRODUCT& product, const PRODUCT_TILE& tile, const TILE_PLACE& place) {
  return TILE_MULTIPLIER(gpu, product, tile, place).Multiply();
}

}  // namespace air::codegen::gpu
