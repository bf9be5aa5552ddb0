#include "air/opt/pattern.h"

#include <cmath>

#include "air/base/lists.h"

namespace air::opt {

bool PATTERN::Is(double value) const { return _literal && std::abs(*_literal - value) <= 2e-7 * std::abs(value); }

PATTERN PATTERN::Operand(OPCODE opcode, size_t position) const {
  if (!Opens_as(OPCODE::MAP) || !_tensor.Func().Last().Operand(0).Is(opcode)) return {};
  const BODY body(_tensor.Func());
  const NODE_PTR operand = body.Value().Operand(position);
  PATTERN found;
  if (operand.Is(OPCODE::REAL)) found._literal = operand.Real();
  if (!operand.Is(OPCODE::LOAD)) return found;
  const LOAD load = operand.As<LOAD>();
  const bool is_plain = load.guard.empty() && load.index.size() <= body.Axes().size() &&
                        load.index == Broadcast_index(load.tensor.Shape(), Mapped(body.Axes(), &NODE_PTR::Var));
  return is_plain ? PATTERN(*_match, _tensor.Operand(body.Position(load.tensor))) : PATTERN();
}

PATTERN PATTERN::Other(OPCODE opcode, const std::function<bool(const PATTERN&)>& is_known) const {
  for (const size_t side : {0U, 1U}) {
    const PATTERN operand = Operand(opcode, side);
    if (operand && is_known(operand)) return Operand(opcode, 1 - side);
  }
  return {};
}

PATTERN PATTERN::Other(OPCODE opcode, double literal) const {
  return Other(opcode, [&](const PATTERN& operand) { return operand.Is(literal); });
}

std::pair<PATTERN, PATTERN> PATTERN::Quotient() const {
  PATTERN denominator = Operand(OPCODE::DIV, 1);
  if (denominator) return {Operand(OPCODE::DIV, 0), denominator};
  const PATTERN numerator = Other(OPCODE::MUL, [&](const PATTERN& factor) {
    denominator = factor.Operand(OPCODE::DIV, 1);
    return factor.Operand(OPCODE::DIV, 0).Is(1);
  });
  return {numerator, denominator};
}

PATTERN PATTERN::Reduced(OPCODE fold, bool is_mean, std::vector<int64_t>& axes) const {
  if (!Opens_as(OPCODE::REDUCE)) return {};
  const BODY body(_tensor.Func());
  if (is_mean && !body.Value().Is(OPCODE::DIV)) return {};
  const NODE_PTR total = is_mean ? body.Value().Operand(0) : body.Value();
  if (!total.Is(fold) || !total.Operand(0).Is(OPCODE::LOAD)) return {};
  const NODES folded = total.As<FOLD>().axes;
  const LOAD load = total.Operand(0).As<LOAD>();
  const EXPRS shape = load.tensor.Shape();
  if (!load.guard.empty() || shape.size() != body.Axes().size()) return {};

  if (is_mean) {
    const EXPR count = _tensor.Glob().Product(Extents(folded));
    const NODE_PTR divisor = body.Value().Operand(1);
    const bool is_count =
        divisor.Is(OPCODE::REAL)
            ? count.Constant() && divisor.Real() == static_cast<double>(count.Range().min)
            : divisor.Is(OPCODE::CAST) && divisor.Operand(0).Is(OPCODE::INDEX) && divisor.Operand(0).Expr() == count;
    if (!is_count) return {};
  }
  std::vector<int64_t> found;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_folded = body.Axes()[i].Type().Bound() != shape[i];
    if (is_folded && (found.size() == folded.size() || body.Axes()[i].Var() != 0)) return {};
    const NODE_PTR axis = is_folded ? folded[found.size()] : body.Axes()[i];
    if (load.index[i] != axis.Var() || axis.Type().Bound() != shape[i]) return {};
    if (is_folded) found.push_back(static_cast<int64_t>(i));
  }
  if (found.empty() || found.size() != folded.size() || (!axes.empty() && axes != found)) return {};
  axes = found;
  return PATTERN(*_match, _tensor.Operand(body.Position(load.tensor)));
}

}  // namespace air::opt
