#pragma once

#include "codegen/gpu/run.h"

namespace air::codegen::gpu {

// One side of a product. Its lines are the rows of a left operand, or the columns of a right one.
struct OPERAND {
  bool Runs_along_depth() const;

  NODE_PTR value;
  NODES line_axes, depth;
};

// How a tile of an operand lies in shared memory: the same way round as in global memory, so that it can be copied.
struct TILE_LAYOUT {
  // For an instruction of tensor cores, or if that is null for arithmetic in f32.
  static TILE_LAYOUT Of(const OPERAND& operand, int64_t lines, int64_t steps, const MMA* mma);

  int64_t Length() const { return runs_along_depth ? steps : lines; }
  int64_t Count() const { return runs_along_depth ? lines : steps; }
  int64_t Pitch() const { return Length() + pad_bytes / Size_of(dtype); }
  int64_t Elements() const { return Count() * Pitch(); }
  int64_t Bytes() const { return Elements() * Size_of(dtype); }

  int64_t lines, steps;
  DTYPE dtype;
  bool runs_along_depth;
  int64_t pad_bytes = ACCESS_BYTES;  // They put what a warp reads at once into different banks.
};

// A tile in shared memory.
struct SHARED_TILE {
  EXPR Offset(EXPR line, EXPR step) const {
    return start + (layout.runs_along_depth ? line * layout.Pitch() + step : step * layout.Pitch() + line);
  }

  TILE_LAYOUT layout;
  NODE_PTR memory;
  EXPR start;
};

// Brings tiles of an operand into shared memory, each into the next of several stages. A plain load is copied
// asynchronously, and any other value is computed in registers.
class TILE_LOADER {
 public:
  // Along one axis: where the tile starts, and the part [from, to) of the operand, outside which the tile has zeros.
  struct SPAN {
    EXPR first, to;
    EXPR from = {};
  };
  using LINE = std::function<LOWERING(EXPR line)>;

  TILE_LOADER(BLOCK_BUILDER& gpu, OPERAND operand, const TILE_LAYOUT& layout, int64_t stages);

  // Starts on a tile, which is all zeros unless `guard` holds. `line` may stand in for binding the line axes, if the
  // tile runs along the depth.
  void Fetch(EXPR tile, const LOWERING& at, const SPAN& lines, const SPAN& steps, const EXPRS& guard,
             const LINE& line = {});
  // Writes what that has left in registers.
  void Finish();
  SHARED_TILE Tile(EXPR tile) const { return {_layout, _memory, tile % _stages * _layout.Elements()}; }

 private:
  // A run of elements that one thread moves.
  struct SLOT {
    RUN run;
    EXPRS inside;  // Its guard within the tile,
    EXPRS guard;   // and within the operand.
    EXPR offset;
  };
  struct PENDING {
    VARIABLE values;
    EXPRS inside;
    EXPR offset;
  };
  using SLOTS = std::function<std::vector<SLOT>(int64_t width)>;

  std::vector<std::pair<EXPR, EXPR>> Own_cells(int64_t width) const;
  bool Copy(const LOWERING& at, const SLOTS& slots, int64_t width) const;
  void Compute(std::vector<SLOT> slots, int64_t width);

  BLOCK_BUILDER& _gpu;
  OPERAND _operand;
  TILE_LAYOUT _layout;
  int64_t _stages;
  NODE_PTR _memory;
  std::vector<PENDING> _pending;
};

// Runs `use(tile)` for each tile in [first, end), while the next `stages - 1` are on their way. `fetch` gets a tile and
// its guard. `bound` is at least `end`, and a tile adds `terms` to each of the summation's accumulators.
struct PIPELINE {
  void Run(const std::function<void(EXPR tile, const EXPRS& guard)>& fetch, const LOOP_BUILDER::BLOCK& use) const;

  const BLOCK_BUILDER& gpu;
  std::vector<TILE_LOADER*> loaders;
  int64_t stages;
  EXPR first, end, bound;
  SUMMATION summation;
  int64_t terms;
};

// The 16-bit float type that a value is the widening of, if any.
std::optional<DTYPE> Half_type_of(NODE_PTR value);
// The value in a narrower type. One that was widened from there is not converted back.
SCALAR Narrowed(SCALAR value, DTYPE dtype);

}  // namespace air::codegen::gpu
