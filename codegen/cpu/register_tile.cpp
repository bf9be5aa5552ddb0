#include "codegen/cpu/register_tile.h"

#include <algorithm>

namespace air::codegen::cpu {
namespace {

constexpr int64_t MAX_VECTORS = 4;
// Each row has a pointer, and x86-64 has few general registers.
constexpr int64_t MAX_ROWS = 8;

// One step along the depth, on a core that starts two multiply-adds and two loads a cycle, each with a latency of 4,
// and streams a panel from its second cache at about 12 bytes a cycle. It gets through four instructions a cycle, or
// three with 512-bit vectors, where 8 x 48 was measured at 95% of the peak and 8 x 32 at 77%.
double Step_cycles(const TARGET& target, int64_t rows, int64_t vectors, double cost) {
  constexpr int64_t LOOP_INSTRUCTIONS = 4;
  const double stream = static_cast<double>(vectors * std::min(target.lanes, 8) * 4) / 12;
  const double issue =
      (static_cast<double>(rows * vectors) * cost + static_cast<double>(rows + vectors + LOOP_INSTRUCTIONS)) /
      (target.lanes > 8 ? 3 : 4);
  return std::max(
      {static_cast<double>(rows * vectors) / 2, static_cast<double>(rows + vectors) / 2, 4.0, stream, issue});
}

}  // namespace

TILE Tile_of_width(const TARGET& target, EXPR rows, int64_t columns) {
  // Beside the sums, a row of the panel and one splat are live.
  const int64_t vectors = columns / target.lanes;
  const int64_t fitting = std::min((target.registers - vectors - 1) / vectors, MAX_ROWS);
  // One row fewer costs less than a last tile that is nearly empty.
  if (fitting > 4 && rows % fitting != 0 && rows % (fitting - 1) == 0 && rows != 0) return {fitting - 1, columns};
  return {std::max<int64_t>(std::min(fitting, rows.Range().max), 1), columns};
}

TILE Widest_tile(const TARGET& target, EXPR rows, int64_t max_columns) {
  int64_t vectors = MAX_VECTORS;
  // With a few rows, their splats stay live and the panel's vectors pass through one register.
  const auto fits = [&] { return rows.Range().max <= (target.registers - 1) / (vectors + 1); };
  while (vectors > 1 && (vectors * target.lanes > max_columns || (vectors > 2 && !fits()))) vectors /= 2;
  const int64_t columns = vectors * target.lanes;
  return fits() ? TILE{std::max<int64_t>(rows.Range().max, 1), columns} : Tile_of_width(target, rows, columns);
}

TILE Choose_tile(const TARGET& target, EXPR rows, EXPR columns, double cost) {
  constexpr int64_t LARGE = 3840;
  const int64_t m = std::clamp<int64_t>(rows.Range().max, 1, LARGE);
  const int64_t n = std::clamp<int64_t>(columns.Range().max, 1, columns.Constant() ? DIM_DATA::LIMIT : LARGE);
  TILE best{};
  double fewest = 0;
  for (int64_t vectors = 1; vectors <= MAX_VECTORS; ++vectors) {
    const TILE tile = Tile_of_width(target, rows, vectors * target.lanes);
    const int64_t whole_tiles = m / tile.rows;
    const int64_t panels = (n + tile.columns - 1) / tile.columns;
    const double last = m % tile.rows == 0 ? 0 : Step_cycles(target, m % tile.rows, vectors, cost);
    const double cycles = static_cast<double>(panels) *
                          (static_cast<double>(whole_tiles) * Step_cycles(target, tile.rows, vectors, cost) + last);
    if (vectors > 1 && cycles >= fewest * 0.98) continue;
    best = tile;
    fewest = cycles;
  }
  return best;
}

const MMA* Mma_for_bytes(const TARGET& target, const PRODUCT& product) {
  return Choose_mma(target, DTYPE::U8, DTYPE::I8, product.bits != 0 ? std::min<int64_t>(product.bits, 8) : 8);
}

TARGET Tile_target(TARGET target, const PRODUCT& product) {
  if (product.Has_bytes()) target.registers -= Mma_for_bytes(target, product)->temporaries;
  return target;
}

REGISTER_TILE::REGISTER_TILE(LOOP_BUILDER& loop, TILE tile, DTYPE dtype)
    : _loop(&loop), _sums(static_cast<size_t>(tile.rows)) {
  if (loop.Lanes() > 1) loop.Make(OPCODE::VACATE, loop.Glob().None_type());
  const SCALAR zero = Splat(Literal(loop, dtype, 0), loop.Lanes());
  for (auto& row : _sums) {
    for (int64_t column = 0; column < tile.columns; column += loop.Lanes()) row.emplace_back(zero);
  }
}

void REGISTER_TILE::Multiply_add(const std::function<SCALAR(int64_t row)>& left, NODE_PTR right, EXPR at) const {
  Multiply_add(left, [&](EXPR column) { return Widen(_loop->Read(right, at + column)); });
}

void REGISTER_TILE::Multiply_add(const std::function<SCALAR(int64_t row)>& left,
                                 const std::function<SCALAR(EXPR column)>& right) const {
  const size_t rows = _sums.size();
  const size_t vectors = _sums[0].size();
  SCALARS factors(rows);
  SCALARS panel(vectors);
  const auto add = [&](size_t row, size_t i) {
    if (!panel[i]) panel[i] = right(_loop->Lane() + static_cast<int64_t>(i) * _loop->Lanes());
    if (!factors[row]) factors[row] = Splat(left(static_cast<int64_t>(row)), _loop->Lanes());
    const SCALAR sum = _sums[row][i].Get();
    _sums[row][i].Set(sum + factors[row] * panel[i]);
  };
  // The shorter side stays in registers while the longer passes through.
  for (size_t step = 0; step < rows * vectors; ++step)
    rows >= vectors ? add(step / vectors, step % vectors) : add(step % rows, step / rows);
}

void REGISTER_TILE::Multiply_add(const MMA& mma, const NODES& rows, EXPR at, NODE_PTR right, EXPR right_at) const {
  SCALARS panel;
  while (panel.size() < _sums[0].size())
    panel.push_back(_loop->Read(right, right_at + _loop->Lane() + std::ssize(panel) * _loop->Lanes()));
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < panel.size(); ++i)
      _sums[row][i].Set(_loop->Multiply_add(mma, _sums[row][i].Get(), rows[row], at, panel[i]));
  }
}

void REGISTER_TILE::For_each_vector(int64_t row, const std::function<void(EXPR, SCALAR)>& block) const {
  EXPR column = _loop->Lane();
  for (const VARIABLE& sum : _sums[static_cast<size_t>(row)]) {
    block(column, sum.Get());
    column = column + _loop->Lanes();
  }
}

void REGISTER_TILE::Store(NODE_PTR pointer, EXPR at, EXPR row_stride) const {
  for (int64_t row = 0; row < std::ssize(_sums); ++row)
    For_each_vector(row, [&](EXPR column, SCALAR sum) { _loop->Write(pointer, at + row_stride * row + column, sum); });
}

SUMMATION REGISTER_TILE::Summation(std::span<const REGISTER_TILE> tiles) {
  std::vector<VARIABLE> all;
  for (const REGISTER_TILE& tile : tiles) {
    for (const auto& row : tile._sums) all.insert(all.end(), row.begin(), row.end());
  }
  return {*tiles[0]._loop, OPCODE::DOT, std::move(all), PRODUCT_CHAINS};
}

ROW_BLOCKS::ROW_BLOCKS(EXPR rows, int64_t tile_rows, int64_t tiles_per_block)
    : _rows(rows),
      _tile_rows(tile_rows),
      _tiles(Ceil_div(rows, tile_rows)),
      _blocks(Ceil_div(_tiles, tiles_per_block)) {}

void ROW_BLOCKS::For_each_tile(LOOP_BUILDER& loop, EXPR index, const std::function<void(EXPR, EXPR)>& block) const {
  const EXPR from = loop.Let(First_tile(index), _tiles);
  loop.Range(from, loop.Let(First_tile(index + 1)), _tiles, [&](EXPR tile) {
    const EXPR first = tile * _tile_rows;
    block(first, loop.Let(Min(_rows - first, _tile_rows), first.Lift(_tile_rows + 1)));
  });
}

EXPR ROW_BLOCKS::Clamped_row(LOOP_BUILDER& loop, EXPR first, EXPR offset) const {
  return loop.Let(offset == 0 ? first : Min(first + offset, _rows - 1), _rows);
}

}  // namespace air::codegen::cpu
