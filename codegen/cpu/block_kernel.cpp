#include "codegen/cpu/block_kernel.h"

#include "codegen/loop/summation.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t PANEL = FORMAT::PANEL;
constexpr int64_t QUAD = FORMAT::QUAD;
constexpr int64_t SCALE_AT = BLOCK_KERNEL::GROUP / 4;
constexpr int64_t SUM_AT = SCALE_AT + 1;

}  // namespace

BLOCK_READER BLOCK_KERNEL::Reader(NODE_PTR panel, EXPR group) const {
  const EXPR start = group * _format.Group() / _format.block * _format.Block_bytes();
  return {_loop, _format, _loop.Advance(panel, start), group.Lift(0)};
}

void BLOCK_KERNEL::Stream(NODE_PTR panel, EXPR group) const {
  const int64_t bytes = _format.Block_bytes() * _format.Group() / _format.block;
  _loop.Stream(panel, group * bytes, bytes);
}

std::vector<int64_t> BLOCK_KERNEL::Steps_of_word() const {
  std::vector<int64_t> steps;
  for (int64_t step = 0; step < _format.Group(); ++step) {
    if (_format.Level_position(step).word == 0) steps.push_back(step);
  }
  return steps;
}

// A NaN or an infinity makes the scale NaN.
void BLOCK_KERNEL::Round_group(NODE_PTR rounded, NODE_PTR floats) const {
  if (!_mma.format.empty()) return _loop.Round_block(rounded, floats);
  const EXPR zero = _groups.Lift(0);
  const ACCUMULATOR peaks(_loop, OPCODE::GREATEST);
  _loop.Vectorised(zero + GROUP, [&](EXPR step) { peaks.Add(Abs(_loop.Read(floats, step))); });
  const SCALAR peak = peaks.Total();
  const SCALAR inverse = Select(1e-30 < peak, 127 / peak, peak.Like(0));
  const NODE_PTR bytes = _loop.Advance_as(DTYPE::I8, rounded, zero);
  const ACCUMULATOR sum(_loop, OPCODE::SUM);
  _loop.Vectorised(zero + GROUP, [&](EXPR step) {
    const SCALAR level = Apply(OPCODE::ROUND, {_loop.Read(floats, step) * inverse});
    _loop.Write(bytes, step, Cast(level, DTYPE::I8));
    sum.Add(level);
  });
  _loop.Write(rounded, zero + SCALE_AT, peak / 127 + peak * 0);
  _loop.Write(rounded, zero + SUM_AT, sum.Total());
}

void BLOCK_KERNEL::Multiply_rounded(NODE_PTR sums, NODE_PTR panel, NODE_PTR rounded, int64_t capacity,
                                    EXPR rows) const {
  _loop.Vectorised(rows * PANEL, [&](EXPR at) { _loop.Write(sums, at, Literal(_loop, DTYPE::F32, 0)); });
  _loop.Serial(_groups, [&](EXPR group) {
    Stream(panel, group);
    const NODE_PTR own = _loop.Advance(rounded, group * (capacity * ROUNDED_FLOATS));
    if (_mma.format.empty()) return Multiply_group(sums, Reader(panel, group), First_word(group), own, rows);
    _loop.Multiply_block(_format, sums, _loop.Advance(panel, group * _format.Block_bytes()), own, rows);
  });
}

// for each vector of columns:                 its levels stay in registers
//   for each row: sums += (dot(levels, row) - zero * sum(row)) * both scales
void BLOCK_KERNEL::Multiply_group(NODE_PTR sums, const BLOCK_READER& block, EXPR first_word, NODE_PTR rounded,
                                  EXPR rows) const {
  const EXPR start = rows.Lift(0);
  _loop.Vectorised(start + PANEL, [&](EXPR column) {
    SCALARS words;
    while (std::ssize(words) < _format.Group_words())
      words.push_back(block.Word(first_word + std::ssize(words), column));
    SCALARS quads;
    for (int64_t step = 0; step < GROUP; step += QUAD)
      quads.push_back(block.Quad(words[static_cast<size_t>(_format.Level_position(step).word)], step));
    const SCALAR scale = block.Scale(column);
    const SCALAR zero = block.Zero(column);
    _loop.Serial(rows, [&](EXPR row) {
      const NODE_PTR own = _loop.Advance(rounded, row * ROUNDED_FLOATS);
      const NODE_PTR bytes = _loop.Advance_as(DTYPE::I8, own, start);
      SCALAR dots = Splat(Literal(_loop, DTYPE::I32, 0), _loop.Lanes());
      for (size_t i = 0; i < quads.size(); ++i)
        dots = _loop.Multiply_add(_mma, dots, bytes, start + static_cast<int64_t>(i) * QUAD, quads[i]);
      const SCALAR centred = Cast(dots, DTYPE::F32) - zero * _loop.Read(own, start + SUM_AT);
      const SCALAR scales = scale * _loop.Read(own, start + SCALE_AT);
      _loop.Write(sums, row * PANEL + column, _loop.Read(sums, row * PANEL + column) + centred * scales);
    });
  });
}

// for each few vectors of columns:            their accumulators stay in registers
//   for each group:
//     for each of its words: partial += activation * (level - zero)
//     total += partial * scale
void BLOCK_KERNEL::Multiply_row(NODE_PTR sums, NODE_PTR panel, NODE_PTR floats) const {
  constexpr int64_t MAX_VECTORS = 4;
  const auto vectors = static_cast<size_t>(std::min(MAX_VECTORS, PANEL / _loop.Lanes()));
  const int64_t width = static_cast<int64_t>(vectors) * _loop.Lanes();
  const auto zeroed = [&] {
    std::vector<VARIABLE> variables;
    while (variables.size() < vectors) variables.emplace_back(Splat(Literal(_loop, DTYPE::F32, 0), _loop.Lanes()));
    return variables;
  };
  _loop.Serial(_groups.Lift(PANEL / width), [&](EXPR part) {
    const auto column = [&](size_t i) { return part * width + static_cast<int64_t>(i) * _loop.Lanes() + _loop.Lane(); };
    const std::vector<VARIABLE> totals = zeroed();
    SUMMATION(_loop, OPCODE::DOT, totals, PRODUCT_CHAINS).Serial(_groups, 1, [&](EXPR group) {
      Stream(panel, group);
      const BLOCK_READER block = Reader(panel, group);
      const std::vector<VARIABLE> partials = zeroed();
      SCALARS zeros;
      while (zeros.size() < vectors) zeros.push_back(block.Zero(column(zeros.size())));
      _loop.Serial(group.Lift(_format.Group_words()), [&](EXPR word) {
        SCALARS words;
        while (words.size() < vectors) words.push_back(block.Word(First_word(group) + word, column(words.size())));
        for (const int64_t step : Steps_of_word()) {
          const SCALAR activation = _loop.Read(floats, group * _format.Group() + word * QUAD + step);
          for (size_t i = 0; i < vectors; ++i)
            partials[i].Set(partials[i].Get() + activation * (block.Level(words[i], word.Lift(step)) - zeros[i]));
        }
      });
      for (size_t i = 0; i < vectors; ++i) totals[i].Set(totals[i].Get() + partials[i].Get() * block.Scale(column(i)));
    });
    for (size_t i = 0; i < vectors; ++i) _loop.Write(sums, column(i), totals[i].Get());
  });
}

void BLOCK_KERNEL::Decode(NODE_PTR panel, const std::function<void(EXPR, EXPR, const SCALARS&)>& write) const {
  _loop.Serial(_groups, [&](EXPR group) {
    const BLOCK_READER block = Reader(panel, group);
    _loop.Vectorised(group.Lift(PANEL), [&](EXPR column) {
      const SCALAR scale = block.Scale(column);
      const SCALAR zero = block.Zero(column);
      _loop.Serial(group.Lift(_format.Group_words()), [&](EXPR word) {
        const SCALAR levels = block.Word(First_word(group) + word, column);
        SCALARS quad;
        for (const int64_t step : Steps_of_word()) {
          quad.push_back((block.Level(levels, word.Lift(step)) - zero) * scale);
          if (std::ssize(quad) == QUAD)
            write(group * _format.Group() + word * QUAD + (step + 1 - QUAD), column, std::exchange(quad, {}));
        }
      });
    });
  });
}

}  // namespace air::codegen::cpu
