#include "codegen/cpu/matrix_kernel.h"

#include <algorithm>
#include <array>

namespace air::codegen::cpu {
namespace {

constexpr int64_t SIDE = MATRIX_FORM::SIDE;
constexpr int64_t LINE_WORDS = MATRIX_FORM::LINE_WORDS;
constexpr int64_t PART_WORDS = MATRIX_FORM::PART_WORDS;

// for each slice of the steps:                 2 x 2 registers hold the sums, two the rows, and two the columns
//   for each step: sums += rows * columns      with 16 rows or fewer, only the upper half
//   a slice of the other work                  vector units run it beside the matrix unit
// store the sums
class TILE_KERNEL {
 public:
  TILE_KERNEL(LOOP_BUILDER& loop, const MATRIX_FORM& form, const MATRIX_STEP& step)
      : _loop(loop), _form(form), _step(step) {}

  void Build() const {
    for (int64_t tile = 0; tile < FIRST_LEFT; ++tile) Statement(OPCODE::ZERO_TILE, {}, _loop.Fields().Int(tile));
    const EXPR steps = _step.to - _step.from;
    const int64_t slices = _step.meanwhile ? std::clamp<int64_t>(steps.Constant().value_or(1), 1, SIDE) : 1;
    _loop.Serial(steps.Lift(slices), [&](EXPR slice) {
      const EXPR from = _loop.Let(_step.from + steps * slice / slices);
      const EXPR to = steps == slices ? from + 1 : _loop.Let(_step.from + steps * (slice + 1) / slices);
      _loop.If(_step.rows > HALF, [&] { _loop.Range(from, to, _step.to, [&](EXPR k) { Multiply(k, 2); }); });
      _loop.If(_step.rows > 0 && _step.rows <= HALF,
               [&] { _loop.Range(from, to, _step.to, [&](EXPR k) { Multiply(k, 1); }); });
      if (_step.meanwhile) _step.meanwhile(slice * SIDE / slices, (slice + 1) * SIDE / slices);
    });
    for (int64_t down = 0; down < 2; ++down) {
      _loop.If(_step.rows > down * HALF, [&] {
        for (int64_t across = 0; across < 2; ++across) {
          const EXPR at = (_step.sums_stride * down + across) * HALF;
          Statement(OPCODE::STORE_TILE, {_step.sums},
                    _loop.Fields().Expr(at).Expr(_step.sums_stride).Int(2 * down + across));
        }
      });
    }
  }

 private:
  static constexpr int64_t HALF = SIDE / 2;
  static constexpr int64_t FIRST_LEFT = 4;
  static constexpr int64_t FIRST_RIGHT = 6;

  void Statement(OPCODE opcode, const NODES& operands, const FIELDS& fields) const {
    _loop.Make(opcode, _loop.Glob().None_type(), operands, fields);
  }

  // A load waits until its register's last product has read it, so each comes as late as it can.
  void Multiply(EXPR k, int64_t halves) const {
    if (_step.prefetch) _step.prefetch(k);
    std::array<EXPR, FIRST_RIGHT + 2> held;
    const auto load = [&](int64_t tile, NODE_PTR from, EXPR at, int64_t stride, bool streams) {
      if (std::exchange(held[static_cast<size_t>(tile)], at) == at) return;
      Statement(OPCODE::LOAD_TILE, {from}, _loop.Fields().Expr(at).Expr(k.Lift(stride)).Int(tile).Int(streams ? 1 : 0));
    };
    for (const auto& [left, right] : _form.Terms()) {
      for (int64_t sums = 0; sums < 2 * halves; ++sums) {
        const int64_t down = sums / 2;
        const int64_t across = sums % 2;
        load(FIRST_LEFT + down, _step.tile, (k * _form.left_parts + left) * PART_WORDS + down * HALF * LINE_WORDS,
             LINE_WORDS, _step.streams_tile);
        load(FIRST_RIGHT + across, _step.panel, (k * _form.right_parts + right) * PART_WORDS + across * HALF, SIDE,
             false);
        Statement(OPCODE::MULTIPLY_TILES, {},
                  _loop.Fields().Str(_form.mma->name).Int(sums).Int(FIRST_LEFT + down).Int(FIRST_RIGHT + across));
      }
    }
  }

  LOOP_BUILDER& _loop;
  const MATRIX_FORM& _form;
  const MATRIX_STEP& _step;
};

// for each few rows and columns:               their accumulators stay in vector registers
//   for each step, and each group of its words: sums += rows * columns
class VECTOR_KERNEL {
 public:
  VECTOR_KERNEL(LOOP_BUILDER& loop, const MATRIX_FORM& form, const MATRIX_STEP& step)
      : _loop(loop),
        _form(form),
        _step(step),
        _m(form.mma->m),
        _n(loop.Lanes() / _m),
        _height(std::clamp(Round_up(step.rows, _m).Range().max, _m, MAX_HEIGHT)),
        _width(std::min(SIDE, MAX_VECTORS * _n)) {}

  void Build() const {
    const EXPR zero = _step.rows.Lift(0);
    if (_step.meanwhile) _step.meanwhile(zero, zero + SIDE);
    _loop.Serial(Ceil_div(_step.rows, _height), [&](EXPR down) {
      _loop.Serial(zero + SIDE / _width, [&](EXPR across) { Multiply(down * _height, across * _width); });
    });
  }

 private:
  static constexpr int64_t MAX_HEIGHT = 8;
  static constexpr int64_t MAX_VECTORS = 4;

  void Multiply(EXPR row, EXPR column) const {
    _loop.Make(OPCODE::VACATE, _loop.Glob().None_type());
    std::vector<std::vector<VARIABLE>> sums(static_cast<size_t>(_height / _m));
    for (auto& line : sums) {
      while (std::ssize(line) < _width / _n)
        line.emplace_back(Splat(Literal(_loop, _form.mma->sums, 0), _loop.Lanes()));
    }
    const int64_t words = _form.Group_words();
    _loop.Range(_step.from, _step.to, _step.to, [&](EXPR k) {
      if (_step.prefetch) _loop.If(row + column <= 0, [&] { _step.prefetch(k); });
      const NODE_PTR rows = _loop.Advance(_step.tile, k * (_form.left_parts * PART_WORDS) + row * LINE_WORDS);
      const NODE_PTR columns = _loop.Advance(_step.panel, k * (_form.right_parts * PART_WORDS) + column * words);
      _loop.Serial(k.Lift(LINE_WORDS / words), [&](EXPR group) {
        for (const auto& [left, right] : _form.Terms()) {
          SCALARS vectors;
          for (EXPR at = group * (SIDE * words) + right * PART_WORDS; vectors.size() < sums[0].size();
               at = at + _loop.Lanes())
            vectors.push_back(_loop.Read(columns, at + _loop.Lane()));
          EXPR at = group * words + left * PART_WORDS;
          for (const auto& line : sums) {
            for (size_t i = 0; i < line.size(); ++i)
              line[i].Set(_loop.Multiply_add(*_form.mma, line[i].Get(), rows, at, vectors[i]));
            at = at + _m * LINE_WORDS;
          }
        }
      });
    });
    for (size_t i = 0; i < sums.size(); ++i) Store(sums[i], row + static_cast<int64_t>(i) * _m, column);
  }

  // With two rows to a vector, two neighbours make one vector of each.
  void Store(const std::vector<VARIABLE>& line, EXPR row, EXPR column) const {
    for (size_t i = 0; i < line.size(); i += static_cast<size_t>(_m)) {
      for (int64_t own = 0; own < _m; ++own) {
        const SCALAR sum = _m == 1 ? line[i].Get() : _loop.Zip(line[i].Get(), line[i + 1].Get(), own, _n);
        _loop.Write(_step.sums, (row + own) * _step.sums_stride + column + static_cast<int64_t>(i) * _n + _loop.Lane(),
                    sum);
      }
    }
  }

  LOOP_BUILDER& _loop;
  const MATRIX_FORM& _form;
  const MATRIX_STEP& _step;
  int64_t _m, _n, _height, _width;
};

}  // namespace

void Multiply_matrices(LOOP_BUILDER& loop, const MATRIX_FORM& form, const MATRIX_STEP& step) {
  form.Uses_tiles() ? TILE_KERNEL(loop, form, step).Build() : VECTOR_KERNEL(loop, form, step).Build();
}

void With_matrix_unit(LOOP_BUILDER& loop, const MATRIX_FORM& form, const std::function<void()>& block) {
  if (form.Uses_tiles()) loop.Make(OPCODE::CLAIM_TILES, loop.Glob().None_type());
  block();
  if (form.Uses_tiles()) loop.Make(OPCODE::RELEASE_TILES, loop.Glob().None_type());
}

}  // namespace air::codegen::cpu
