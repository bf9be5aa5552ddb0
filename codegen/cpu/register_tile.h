#pragma once

#include "codegen/loop/summation.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {

constexpr int64_t LINE_FLOATS = LINE_BYTES / 4;

struct TILE {
  int64_t rows;
  int64_t columns;
};

// The most rows of this width that fit in the registers, and that `rows` can fill.
TILE Tile_of_width(const TARGET& target, EXPR rows, int64_t columns);
// The widest tile, of at most `max_columns` and a power of two vectors, that has room for all the rows, or else for
// many.
TILE Widest_tile(const TARGET& target, EXPR rows, int64_t max_columns);
// The tile that covers a product of this size in the fewest cycles. A symbolic size counts as large. A multiply-add
// takes `cost` instructions.
TILE Choose_tile(const TARGET& target, EXPR rows, EXPR columns, double cost = 1);

// The instruction for a product of bytes, or null.
const MMA* Mma_for_bytes(const TARGET& target, const PRODUCT& product);
// The target as the tiles of a product see it.
TARGET Tile_target(TARGET target, const PRODUCT& product);

// A tile of sums, each vector in a variable of its own so that C compilers keep it in a register.
class REGISTER_TILE {
 public:
  REGISTER_TILE(LOOP_BUILDER& loop, TILE tile, DTYPE dtype = DTYPE::F32);

  // Adds the outer product of a column of the left operand and the row of the right one that starts at `at`.
  void Multiply_add(const std::function<SCALAR(int64_t row)>& left, NODE_PTR right, EXPR at) const;
  // The same where `right` gives the vector that starts at a column. Each column that it gets holds the lane.
  void Multiply_add(const std::function<SCALAR(int64_t row)>& left,
                    const std::function<SCALAR(EXPR column)>& right) const;
  // The same for bytes: four of each row, `at` past its pointer, and words of four from `right`.
  void Multiply_add(const MMA& mma, const NODES& rows, EXPR at, NODE_PTR right, EXPR right_at) const;
  // Each column holds the lane.
  void For_each_vector(int64_t row, const std::function<void(EXPR column, SCALAR sum)>& block) const;
  void Store(NODE_PTR pointer, EXPR at, EXPR row_stride) const;

  // For the loops along the depth of these tiles.
  static SUMMATION Summation(std::span<const REGISTER_TILE> tiles);
  SUMMATION Summation() const { return Summation({this, 1}); }

 private:
  LOOP_BUILDER* _loop;
  std::vector<std::vector<VARIABLE>> _sums;
};

// Cuts rows into tiles, and the tiles into blocks of nearly equal size.
class ROW_BLOCKS {
 public:
  ROW_BLOCKS(EXPR rows, int64_t tile_rows, int64_t tiles_per_block);

  EXPR Count() const { return _blocks; }
  // Makes the blocks smaller, as far as there are tiles for them.
  void Add_blocks(LOOP_BUILDER& loop, EXPR more) {
    if (_blocks != _tiles) _blocks = loop.Let(Min(_blocks + more, _tiles));
  }
  // `block` gets the tile's first row and how many rows it has.
  void For_each_tile(LOOP_BUILDER& loop, EXPR index, const std::function<void(EXPR first, EXPR count)>& block) const;
  // The tiles before a block.
  EXPR First_tile(EXPR index) const { return _blocks == _tiles ? index : _tiles * index / _blocks; }
  // Row `offset` of a tile, or the last row there is: a short tile computes that one again, and stores only its own.
  EXPR Clamped_row(LOOP_BUILDER& loop, EXPR first, EXPR offset) const;

 private:
  EXPR _rows;
  int64_t _tile_rows;
  EXPR _tiles;
  EXPR _blocks;
};

}  // namespace air::codegen::cpu
