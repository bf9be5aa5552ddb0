// parallel for each batch, block of rows and group of panels:
//   for each tile of rows:
//     for each panel of the group:               the accumulators stay in registers
//       for k in depth: sums += left[rows, k] * panel[k, :]
//     store epilogue(sums)
//
// Either the block of rows stays in the cache while single panels stream past it, or all the panels are small enough to
// stay while the rows pass, which are then read and written in order. Panels of 16-bit floats are widened as they load.
//
// A whole tile of sums goes straight into a short epilogue. The others go through scratch memory, so that a long
// epilogue is written once whatever the tile's size.
//
// A product of bytes steps along the depth by four of them, which then take the place of one float.
#include <algorithm>

#include "codegen/cpu/families.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t TILES_AHEAD = 2;

std::optional<PRODUCT> Product_in(const BODY& body) {
  auto product = PRODUCT::Of_plain(body, DTYPE::I32);
  return product && product->Take_quads() ? product : PRODUCT::Of_plain(body);
}

// What a SCHEDULE stores of the plan.
struct GEMM_SIZES {
  static GEMM_SIZES Of(std::span<const int64_t> list) { return {{list[0], list[1]}, list[2], list[3]}; }
  std::vector<int64_t> List() const { return {tile.rows, tile.columns, tiles_per_block, panels_per_group}; }

  TILE tile;
  int64_t tiles_per_block;
  int64_t panels_per_group;
};

struct GEMM_PLAN : GEMM_SIZES {
  GEMM_PLAN(const BODY& body, PRODUCT matched, GEMM_SIZES sizes)
      : GEMM_SIZES(sizes),
        product(std::move(matched)),
        rows(Volume(body, product.rows)),
        columns(product.column.Type().Bound()),
        depth(Volume(body, product.depth)),
        blocks(rows, tile.rows, tiles_per_block),
        grid{Volume(body, product.batch), blocks.Count(), Ceil_div(columns, Group_columns())} {}

  EXPR Tasks() const { return grid[0] * grid[1] * grid[2]; }
  int64_t Group_columns() const { return panels_per_group * tile.columns; }

  PRODUCT product;
  EXPR rows, columns, depth;
  ROW_BLOCKS blocks;
  EXPRS grid;
};

// All of them, if they take little of the cache and a row of their sums is short.
int64_t Panels_per_group(const BODY& body, const PRODUCT& product, const TARGET& target, TILE tile) {
  constexpr int64_t MAX_COLUMNS = 1024;
  const auto depth = Volume(body, product.depth).Constant();
  const auto columns = Round_up(product.column.Type().Bound(), tile.columns).Constant();
  if (target.lanes == 1 || !depth || !columns || *columns > MAX_COLUMNS) return 1;
  return *depth * *columns * Size_of(DTYPE::F32) <= target.cache_bytes / 8 ? *columns / tile.columns : 1;
}

int64_t Tiles_per_block(const BODY& body, const PRODUCT& product, const TARGET& target, TILE tile) {
  // With fewer tiles than this, a panel is not used often enough to hide the time that it takes to arrive.
  constexpr int64_t MIN_TILES = 24;
  // With more, a shallow and narrow product would have too few tasks to share.
  constexpr int64_t MAX_TILES = 128;
  constexpr int64_t TYPICAL_DEPTH = 256;
  const int64_t depth = std::max<int64_t>(Volume(body, product.depth).Constant().value_or(TYPICAL_DEPTH), 1);
  return std::clamp(target.cache_bytes / 2 / (tile.rows * depth * Size_of(DTYPE::F32)), MIN_TILES, MAX_TILES);
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto product = Product_in(body);
  if (!product || !product->Has_plain_left()) return std::nullopt;
  if (product->Has_bytes() && Mma_for_bytes(target, *product) == nullptr) return std::nullopt;
  const auto width = product->Panel_width(body);
  if (!width || *width % target.lanes != 0 || *width / target.lanes > target.registers / 4) return std::nullopt;
  const TILE tile = Tile_of_width(Tile_target(target, *product), Volume(body, product->rows), *width);
  const int64_t group = Panels_per_group(body, *product, target, tile);
  // Where the panels stay, a block only says what a thread takes.
  const int64_t tiles = group > 1 && product->batch.empty() ? 1 : Tiles_per_block(body, *product, target, tile);
  const GEMM_SIZES sizes = {tile, tiles, group};
  const EXPR tasks = GEMM_PLAN(body, *product, sizes).Tasks();
  return SCHEDULE{.family = {},
                  .tile = sizes.List(),
                  .scratch = tasks.Lift(tile.rows * tile.columns * group * Size_of(DTYPE::F32)),
                  .tasks = tasks};
}

class GEMM_BUILDER : GEMM_PLAN {
 public:
  GEMM_BUILDER(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule)
      : GEMM_PLAN(body, Product_in(body).value(), GEMM_SIZES::Of(schedule.tile)),
        _loop(loop),
        _body(body),
        _zero(rows.Lift(0)),
        _streams_rows(product.batch.empty() && grid[2] == 1) {}

  void Build() {
    // The groups of a convolution lie within each row of the result, so a thread takes all of them for its rows.
    const NODES& axes = _body.Axes();
    const bool has_inner_batch =
        !product.batch.empty() && !product.rows.empty() &&
        std::ranges::find(axes, product.batch[0]) > std::ranges::find(axes, product.rows.back());
    if (product.batch.empty() || has_inner_batch) Partition_rows();
    const size_t batch = has_inner_batch ? 1 : 0;
    EXPRS order = {blocks.Count(), blocks.Count(), grid[2]};
    order[batch] = grid[0];
    _loop.Parallel(order[0] * order[1] * order[2], [&](EXPR task) {
      const EXPRS at = Delinearize(task, order);
      Build_task(LOWERING(_loop, _body).At(product.quad_axis, _zero).At(product.batch, _loop.Let(at[batch], grid[0])),
                 _loop.Let(at[1 - batch]), _loop.Let(at[2], grid[2]) * Group_columns());
    });
  }

 private:
  // One tile of rows, in a task.
  struct STRIP {
    const LOWERING& batch;
    EXPR first, count;
    EXPR first_column;
    NODE_PTR panels;
    // The part of the next group's panel that the tile fetches: `step` floats for each step along the depth.
    EXPR ahead, step;
  };

  // Threads that split the columns must each read rows that another has just written, which costs more than reading
  // the same weights. So where the activations are larger than the weights, each thread gets whole blocks of rows.
  void Partition_rows() {
    const EXPR threads = _loop.Threads();
    if (threads == 1 || grid[0] * grid[2] == 1) return;
    const CONDITION is_tall = rows * (depth + columns) * 2 > threads * depth * columns;
    blocks.Add_blocks(_loop, Select(is_tall, -blocks.Count() % threads, _zero));
  }

  // A pointer to what a lane of the sums holds.
  NODE_PTR Words(NODE_PTR pointer) const {
    return product.quad_axis.empty() ? pointer : _loop.Advance_as(DTYPE::I32, pointer, _zero);
  }

  void Build_task(const LOWERING& batch, EXPR block, EXPR first_column) {
    LOWERING corner = batch.At({product.column}, first_column).At(product.depth, _zero);
    const NODE_PTR stored = product.Stored_right();
    const NODE_PTR panels = Words(_loop.Advance(corner.Pointer(stored), corner.Offset(stored)));
    const EXPR first_tile = _loop.Let(blocks.First_tile(block));
    const EXPR tiles = _loop.Let(blocks.First_tile(block + 1) - first_tile);
    const EXPR step = _loop.Let((tiles + (tile.columns - 1)) / tiles);

    blocks.For_each_tile(_loop, block, [&](EXPR first, EXPR count) {
      const EXPR ahead = _loop.Let(depth * ((first / tile.rows - first_tile) * step + Group_columns()));
      const STRIP strip{batch, first, count, first_column, panels, ahead, step};
      int64_t fewer = 0;
      int64_t staged = 0;
      for (const int64_t height : Heights()) {
        const bool is_direct = height == tile.rows && Has_short_epilogue();
        _loop.If(fewer < count && count <= height, [&] { Multiply_strip(strip, height, fewer + 1, is_direct); });
        fewer = height;
        if (!is_direct) staged = height;
      }
      if (staged > 0) _loop.If(count <= staged, [&] { Finish_staged(strip); });
    });
  }

  // The heights for which a register tile is built, rising. The last tile takes the lowest that covers it.
  std::vector<int64_t> Heights() const {
    const auto rest = (rows % tile.rows).Constant();
    if (rest) return *rest == 0 ? std::vector{tile.rows} : std::vector{*rest, tile.rows};
    std::vector<int64_t> heights;
    for (int64_t height = 1; height < tile.rows; height *= 2) heights.push_back(height);
    heights.push_back(tile.rows);
    return heights;
  }

  // Whether a copy for each vector of a tile is worth its size. After a deep product the epilogue hardly counts.
  bool Has_short_epilogue() const {
    constexpr int64_t MAX_DEPTH = 512;
    constexpr int64_t MAX_OPERATIONS = 6;
    if (_loop.Lanes() == 1 || columns % tile.columns != 0 || depth.Range().max > MAX_DEPTH) return false;
    using enum OPCODE;
    int64_t operations = 0;
    for (const NODE_PTR node : Subtree(_body.Value())) {
      if (!node.Meta().Is_arithmetic() && !node.Is(SELECT)) continue;
      const bool is_simple = node.Is(ADD) || node.Is(SUB) || node.Is(MUL) || node.Is(MIN) || node.Is(MAX);
      operations += is_simple && node.Dtype() == DTYPE::F32 ? 1 : MAX_OPERATIONS + 1;
    }
    return operations <= MAX_OPERATIONS && _body.Innermost_axis() == NODES{product.column};
  }

  // The tile has at least `least` rows.
  void Multiply_strip(const STRIP& strip, int64_t height, int64_t least, bool is_direct) {
    // Two multiply-adds a cycle, each taking four, need this many sums. A low tile gets them from several panels.
    constexpr int64_t BUSY_SUMS = 8;
    int64_t together = std::max<int64_t>(BUSY_SUMS * _loop.Lanes() / (height * tile.columns), 1);
    while (panels_per_group % together != 0) --together;

    NODES starts;
    std::vector<LOWERING> own_rows;
    for (int64_t offset = 0; offset < height; ++offset) {
      const EXPR row = offset < least ? _loop.Let(strip.first + offset, rows)
                                      : blocks.Clamped_row(_loop, strip.first, _zero + offset);
      own_rows.push_back(strip.batch.At(product.rows, row));
      LOWERING start = own_rows.back().At(product.depth, _zero);
      starts.push_back(_loop.Advance(start.Pointer(product.left), start.Offset(product.left)));
    }
    const auto multiply = [&](EXPR first_panel, int64_t width) {
      const std::vector<REGISTER_TILE> sums = Multiply(strip, starts, first_panel, together, width);
      for (int64_t i = 0; i < together; ++i) {
        const EXPR column = (first_panel + i) * tile.columns;
        const REGISTER_TILE& own = sums[static_cast<size_t>(i)];
        if (!is_direct) own.Store(Words(_loop.Scratch()), column, _zero + Group_columns());
        for (int64_t offset = 0; is_direct && offset < height; ++offset) {
          const LOWERING& row = own_rows[static_cast<size_t>(offset)];
          const EXPR known_rows = offset < least ? _zero + least : strip.count;
          _loop.If(offset < known_rows, [&] {
            own.For_each_vector(offset, [&](EXPR within, SCALAR sum) {
              Store(row.At({product.column}, strip.first_column + column + within), sum);
            });
          });
        }
      }
    };
    // In a whole tile, the last panel leaves out the vectors that only fill it up.
    const int64_t rest = Round_up(columns, _loop.Lanes()).Constant().value_or(0) % tile.columns;
    _loop.Serial(_zero + panels_per_group / together, [&](EXPR part) {
      if (rest == 0 || together > 1 || height < tile.rows) return multiply(part * together, tile.columns);
      const EXPR beyond = columns - strip.first_column - (part + 1) * tile.columns;
      _loop.If(beyond >= 0, [&] { multiply(part, tile.columns); });
      _loop.If(beyond < 0, [&] { multiply(part, rest); });
    });
  }

  std::vector<REGISTER_TILE> Multiply(const STRIP& strip, const NODES& starts, EXPR first_panel, int64_t panels,
                                      int64_t width) {
    const EXPR left = product.left.As<LOAD>().Offset();
    const auto axes =
        Split_tail(product.depth, [&](const NODES& tail) { return Flat_stride(_body, left, tail).has_value(); });
    const EXPR length = Volume(_body, axes.second);
    const EXPR stride = Flat_stride(_body, left, axes.second).value_or(_zero);
    LOWERING origin = strip.batch.At(product.rows, _zero);
    const NODE_PTR panel = _loop.Advance(strip.panels, first_panel * depth * tile.columns);

    std::vector<REGISTER_TILE> sums;
    sums.reserve(static_cast<size_t>(panels));
    for (int64_t i = 0; i < panels; ++i) sums.emplace_back(_loop, TILE{std::ssize(starts), width}, product.dot.Dtype());
    // A loop over a window's few taps would cost as much as their arithmetic. Longer ones gain nothing from unrolling.
    constexpr int64_t MAX_UNROLLED = 3;
    const bool is_short = !axes.first.empty() && length.Constant().value_or(MAX_UNROLLED + 1) <= MAX_UNROLLED;
    const int64_t unrolled = is_short && std::ssize(starts) == tile.rows ? std::max<int64_t>(length.Range().max, 1) : 1;
    const SUMMATION summation = REGISTER_TILE::Summation(sums);
    summation.Serial(Volume(_body, axes.first), length.Range().max, [&](EXPR run) {
      const EXPR run_start = origin.At(axes.first, run).At(axes.second, _zero).Offset(product.left) -
                             origin.At(product.depth, _zero).Offset(product.left);
      NODES pointers = starts;
      for (NODE_PTR& pointer : pointers) pointer = _loop.Advance(pointer, run_start);
      summation.Serial(length / unrolled, unrolled, [&](EXPR group) {
        if (panels == 1) Look_ahead(strip, panel, starts[0], run * length + group * unrolled, unrolled);
        for (int64_t step = 0; step < unrolled * panels; ++step) {
          const EXPR k = group * unrolled + step / panels;
          const REGISTER_TILE& own = sums[static_cast<size_t>(step % panels)];
          const EXPR at = (depth * (step % panels) + run * length + k) * tile.columns;
          if (product.quad_axis.empty()) {
            own.Multiply_add([&](int64_t row) { return _loop.Read(pointers[static_cast<size_t>(row)], k * stride); },
                             panel, at);
          } else {
            own.Multiply_add(*Mma_for_bytes(_loop.Target(), product), pointers, k * stride, panel, at);
          }
        }
      });
    });
    return sums;
  }

  // For so many steps along the depth, fetches a little of whichever operand streams.
  void Look_ahead(const STRIP& strip, NODE_PTR panel, NODE_PTR first_row, EXPR position, int64_t steps) const {
    if (_loop.Lanes() == 1) return;
    if (_streams_rows) {
      if (Flat_stride(_body, product.left.As<LOAD>().Offset(), Joined(product.rows, product.depth)) !=
          _zero + product.Step())
        return;
      for (int64_t line = 0; line < tile.rows * steps; line += LINE_FLOATS)
        _loop.Prefetch(first_row, ((depth * TILES_AHEAD + position) * tile.rows + line) * product.Step());
      return;
    }
    // A single row reads each panel once and in order, which the processor foresees.
    if (rows == 1) return;
    // The tiles of a block, which may be as few as three, must fetch a whole panel between them.
    const int64_t tiles =
        std::clamp<int64_t>(rows.Range().min / tile.rows, 3, std::max<int64_t>(tiles_per_block / 2, 3));
    for (int64_t line = 0; tiles * line * LINE_FLOATS < tile.columns * steps; ++line)
      _loop.Prefetch(panel, strip.ahead + position * strip.step + line * LINE_FLOATS);
  }

  // A processor does not foresee stores that skip from row to row, and they wait longest if another core has the line.
  void Store(LOWERING element, SCALAR sum) const {
    if (_streams_rows && element.Result_offset().Uses(LOOP_BUILDER::LANE)) {
      _loop.Prefetch(_loop.Destination(),
                     LOOP_BUILDER::At_lane(element.Result_offset(), 0) + columns * (TILES_AHEAD * tile.rows));
    }
    element.With(product.dot, sum).Store();
  }

  void Finish_staged(const STRIP& strip) {
    const EXPR from = strip.first_column;
    const NODE_PTR staged = Words(_loop.Scratch());
    _loop.Serial(strip.count, [&](EXPR offset) {
      const LOWERING row = strip.batch.At(product.rows, _loop.Let(strip.first + offset, rows));
      _loop.Vectorised(from, Min(from + Group_columns(), columns), columns, [&](EXPR column) {
        const SCALAR sum = _loop.Read(staged, offset * Group_columns() + column - from);
        Store(row.At({product.column}, column), sum);
      });
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  EXPR _zero;
  bool _streams_rows;  // Otherwise the panels stream past the rows.
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  GEMM_BUILDER(loop, body, schedule).Build();
}

}  // namespace

FAMILY Gemm_family() { return {"gemm", Plan, Build, true}; }

}  // namespace air::codegen::cpu
