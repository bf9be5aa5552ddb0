#include "codegen/cpu/block_kernel.h"

#include "air/tensor/unfused.h"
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
  // A block with factors is read in several places at once, which a processor's own prefetcher does not follow.
  const bool needs_help = _format.part != 0 && _loop.Lanes() > 1 && _loop.Target().prefetch_bytes == 0;
  for (int64_t line = 0; needs_help && line < bytes; line += LINE_BYTES)
    _loop.Prefetch(panel, group * bytes + (_format.Block_bytes() * 3 / 2 + line));
}

std::vector<int64_t> BLOCK_KERNEL::Steps_of_word() const {
  std::vector<int64_t> steps;
  for (int64_t step = 0; step < _format.Group(); ++step) {
    if (_format.Level_position(step).word == 0) steps.push_back(step);
  }
  return steps;
}

std::vector<BLOCK_READER::SCALING> BLOCK_KERNEL::Scalings(const BLOCK_READER& block, EXPR group, EXPR column) const {
  std::vector<BLOCK_READER::SCALING> scalings;
  for (int64_t step = 0; step < _format.Group(); step += _format.Scaled_steps())
    scalings.push_back(block.Scaling(First_step(group) + step, column));
  return scalings;
}

// A NaN or an infinity makes the scale NaN. With a fixed zero point, a sum is kept as the integer that undoes that.
void BLOCK_KERNEL::Round_group(NODE_PTR rounded, NODE_PTR floats) const {
  if (!_mma.format.empty()) return _loop.Round_block(rounded, floats);
  const EXPR zero = _groups.Lift(0);
  const ACCUMULATOR peaks(_loop, OPCODE::GREATEST);
  _loop.Vectorised(zero + GROUP, [&](EXPR step) { peaks.Add(Abs(_loop.Read(floats, step))); });
  const SCALAR peak = peaks.Total();
  const SCALAR inverse = Select(1e-30 < peak, 127 / peak, peak.Like(0));
  const NODE_PTR bytes = _loop.Advance_as(DTYPE::I8, rounded, zero);
  _loop.Write(rounded, zero + SCALE_AT, peak / 127 + peak * 0);
  const int64_t steps = _format.Scaled_steps();
  for (int64_t part = 0; part < GROUP / steps; ++part) {
    const ACCUMULATOR sum(_loop, OPCODE::SUM);
    _loop.Vectorised(zero + steps, [&](EXPR step) {
      const SCALAR level = Apply(OPCODE::ROUND, {_loop.Read(floats, step + part * steps) * inverse});
      _loop.Write(bytes, step + part * steps, Cast(level, DTYPE::I8));
      sum.Add(level);
    });
    if (_format.zero) {
      _loop.Write(rounded, zero + (SUM_AT + part), sum.Total());
    } else {
      _loop.Write(_loop.Advance_as(DTYPE::I32, rounded, zero), zero + (SUM_AT + part),
                  Cast(sum.Total() * -static_cast<double>(_format.Fixed_zero()), DTYPE::I32));
    }
  }
}

void BLOCK_KERNEL::Multiply_rounded(NODE_PTR sums, NODE_PTR panel, NODE_PTR rounded, int64_t capacity,
                                    EXPR rows) const {
  _loop.Vectorised(rows * PANEL, [&](EXPR at) { _loop.Write(sums, at, Literal(_loop, DTYPE::F32, 0)); });
  _loop.Serial(_groups, [&](EXPR group) {
    Stream(panel, group);
    const NODE_PTR own = _loop.Advance(rounded, group * (capacity * Rounded_floats(_format)));
    if (_mma.format.empty()) return Multiply_group(sums, Reader(panel, group), group, own, rows);
    _loop.Multiply_block(_format, sums, _loop.Advance(panel, group * _format.Block_bytes()), own, rows);
  });
}

// for each vector of columns:                 its levels stay in registers
//   for each row: sums += (dot(levels, row) - zero * sum(row)) * both scales
void BLOCK_KERNEL::Multiply_group(NODE_PTR sums, const BLOCK_READER& block, EXPR group, NODE_PTR rounded,
                                  EXPR rows) const {
  const EXPR start = rows.Lift(0);
  _loop.Vectorised(start + PANEL, [&](EXPR column) {
    std::vector<BLOCK_READER::WORD> words;
    while (std::ssize(words) < _format.Group_words())
      words.push_back(block.Word(First_word(group) + std::ssize(words), column));
    SCALARS quads;
    for (int64_t step = 0; step < GROUP; step += QUAD)
      quads.push_back(block.Quad(words[static_cast<size_t>(_format.Level_position(step).word)], step));
    const auto scalings = Scalings(block, group, column);
    _loop.Serial(rows, [&](EXPR row) {
      const NODE_PTR own = _loop.Advance(rounded, row * Rounded_floats(_format));
      const NODE_PTR bytes = _loop.Advance_as(DTYPE::I8, own, start);
      SCALAR total;
      for (size_t part = 0, i = 0; part < scalings.size(); ++part) {
        const auto& [scale, zero, offset] = scalings[part];
        const EXPR sum_at = start + SUM_AT + static_cast<int64_t>(part);
        SCALAR dots = Splat(
            _format.zero ? Literal(_loop, DTYPE::I32, 0) : _loop.Read(_loop.Advance_as(DTYPE::I32, own, start), sum_at),
            _loop.Lanes());
        for (; i < (part + 1) * quads.size() / scalings.size(); ++i)
          dots = _loop.Multiply_add(_mma, dots, bytes, start + static_cast<int64_t>(i) * QUAD, quads[i]);
        const SCALAR real = Cast(dots, DTYPE::F32);
        const SCALAR term = !_format.zero ? real * scale
                            : offset      ? real * scale + Unfused(offset * _loop.Read(own, sum_at))
                                          : (real - zero * _loop.Read(own, sum_at)) * scale;
        total = total ? total + term : scalings.size() > 1 ? Unfused(term) : term;
      }
      const EXPR at = row * PANEL + column;
      _loop.Write(sums, at, _loop.Read(sums, at) + total * _loop.Read(own, start + SCALE_AT));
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
      std::vector<std::vector<BLOCK_READER::SCALING>> scalings;
      while (scalings.size() < vectors) scalings.push_back(Scalings(block, group, column(scalings.size())));
      const bool scales_sums = !_format.has_offsets && scalings[0].size() == 1;
      _loop.Serial(group.Lift(_format.Group_words()), [&](EXPR word) {
        std::vector<BLOCK_READER::WORD> words;
        while (words.size() < vectors) words.push_back(block.Word(First_word(group) + word, column(words.size())));
        for (const int64_t step : Steps_of_word()) {
          const SCALAR activation = _loop.Read(floats, group * _format.Group() + word * QUAD + step);
          for (size_t i = 0; i < vectors; ++i) {
            const auto& own = scalings[i][static_cast<size_t>(step / _format.Scaled_steps())];
            const SCALAR level = block.Level(words[i], word.Lift(step));
            partials[i].Set(partials[i].Get() + activation * (scales_sums ? level - own.zero : own.Weight(level)));
          }
        }
      });
      for (size_t i = 0; i < vectors; ++i)
        totals[i].Set(totals[i].Get() + (scales_sums ? partials[i].Get() * scalings[i][0].scale : partials[i].Get()));
    });
    for (size_t i = 0; i < vectors; ++i) _loop.Write(sums, column(i), totals[i].Get());
  });
}

void BLOCK_KERNEL::Decode(NODE_PTR panel, const std::function<void(EXPR, EXPR, const SCALARS&)>& write) const {
  _loop.Serial(_groups, [&](EXPR group) {
    const BLOCK_READER block = Reader(panel, group);
    _loop.Vectorised(group.Lift(PANEL), [&](EXPR column) {
      const auto scalings = Scalings(block, group, column);
      _loop.Serial(group.Lift(_format.Group_words()), [&](EXPR word) {
        const BLOCK_READER::WORD levels = block.Word(First_word(group) + word, column);
        SCALARS quad;
        for (const int64_t step : Steps_of_word()) {
          const auto& scaling = scalings[static_cast<size_t>(step / _format.Scaled_steps())];
          quad.push_back(scaling.Weight(block.Level(levels, word.Lift(step))));
          if (std::ssize(quad) == QUAD)
            write(group * _format.Group() + word * QUAD + (step + 1 - QUAD), column, std::exchange(quad, {}));
        }
      });
    });
  });
}

}  // namespace air::codegen::cpu
