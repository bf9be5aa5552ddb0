#include "codegen/loop/summation.h"

#include <algorithm>
#include <cmath>

namespace air::codegen {
namespace {

// Kahan's step. `excess` is what rounding has added to the total so far.
void Add_compensated(const VARIABLE& total, const VARIABLE& excess, SCALAR term) {
  const SCALAR before = total.Get();
  const SCALAR corrected = term - excess.Get();
  const SCALAR after = before + corrected;
  total.Set(after);
  // An infinite total would turn into NaN at the next step.
  excess.Set(Select(Abs(after) < HUGE_VAL, (after - before) - corrected, after.Like(0)));
}

}  // namespace

SUMMATION::SUMMATION(LOOP_BUILDER& loop, OPCODE fold, std::vector<VARIABLE> accumulators, CHAIN_LIMITS limits)
    : _loop(&loop), _sums(std::move(accumulators)), _limits(limits) {
  std::erase_if(_sums, [&](const VARIABLE& sum) {
    return Fold_combiner(fold) != OPCODE::ADD || sum.Type().Dtype() != DTYPE::F32;
  });
}

std::optional<int64_t> SUMMATION::Block_steps(int64_t most_steps, int64_t terms) const {
  terms = std::max<int64_t>(terms, 1);
  if (_sums.empty() || most_steps <= std::max<int64_t>(_limits.unblocked / terms, 1)) return std::nullopt;
  return std::max<int64_t>(_limits.block / terms, 1);
}

void SUMMATION::Range(EXPR from, EXPR to, EXPR bound, int64_t terms, const LOOP_BUILDER::BLOCK& step) const {
  const auto steps = Block_steps(bound.Range().max, terms);
  if (!steps) return _loop->Range(from, to, bound, step);
  For_each_block(from / *steps, Ceil_div(to, *steps), Ceil_div(bound, *steps), [&](EXPR block) {
    if (*steps == 1) return step(block);
    _loop->Range(Max(from, block * *steps), _loop->Let(Min(to, (block + 1) * *steps)), bound, step);
  });
}

void SUMMATION::Strided(EXPR from, EXPR count, int64_t stride, int64_t terms, const LOOP_BUILDER::BLOCK& step) const {
  const auto steps = Block_steps(Ceil_div(count, stride).Range().max, terms);
  if (!steps) return _loop->For(from, count, count.Lift(stride), count, step);
  const int64_t length = *steps * stride;
  const EXPR blocks = Ceil_div(count, length);
  For_each_block(count.Lift(0), blocks, blocks, [&](EXPR block) {
    _loop->For(block * length + from, _loop->Let(Min(count, (block + 1) * length)), count.Lift(stride), count, step);
  });
}

void SUMMATION::For_each_block(EXPR from, EXPR to, EXPR bound, const LOOP_BUILDER::BLOCK& block) const {
  constexpr int64_t MAX_UNCOMPENSATED = 64;
  const SCALAR zero = Literal(*_loop, DTYPE::F32, 0);
  std::vector<VARIABLE> totals;
  std::vector<VARIABLE> excesses;
  for (const VARIABLE& sum : _sums) {
    totals.emplace_back(sum.Get());
    if (bound.Range().max > MAX_UNCOMPENSATED) excesses.emplace_back(Splat(zero, sum.Type().Lanes()));
  }
  _loop->Range(from, to, bound, [&](EXPR index) {
    for (const VARIABLE& sum : _sums) sum.Set(zero);
    block(index);
    for (size_t i = 0; i < _sums.size(); ++i) {
      const SCALAR sum = _sums[i].Get();
      excesses.empty() ? totals[i].Set(totals[i].Get() + sum) : Add_compensated(totals[i], excesses[i], sum);
    }
  });
  for (size_t i = 0; i < _sums.size(); ++i) _sums[i].Set(totals[i].Get());
}

}  // namespace air::codegen
