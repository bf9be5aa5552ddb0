#include "air/tensor/size_arithmetic.h"

#include <bit>
#include <cmath>

#include "air/ir/expr_facts.h"

namespace air {
namespace {

constexpr int64_t MAX_DENOMINATOR = 1024;
constexpr int64_t FIXED_POINT = 1 << 20;

EXPR Is_zero(EXPR x) { return Equal(x, x.Lift(0)).Value(); }

EXPR Truncated_quotient(EXPR a, EXPR b) {
  if (!b.Is_nonnegative()) return {};
  return a.Is_nonnegative() ? a / b : Select(a >= 0, a / b, -(-a / b));
}

EXPR Integer_arithmetic(OPCODE opcode, EXPR a, EXPR b) {
  switch (opcode) {
    case OPCODE::ADD: return a + b;
    case OPCODE::SUB: return a - b;
    case OPCODE::MUL:
    case OPCODE::AND: return a * b;
    case OPCODE::DIV: return Truncated_quotient(a, b);
    case OPCODE::REM:
      if (!b.Is_nonnegative()) return {};
      return a.Is_nonnegative() ? Size_modulo(a, b) : Select(a >= 0, a % b, -(-a % b));
    case OPCODE::MIN: return Min(a, b);
    case OPCODE::MAX:
    case OPCODE::OR: return Max(a, b);
    case OPCODE::NEG: return -a;
    case OPCODE::ABS: return Max(a, -a);
    case OPCODE::NOT: return -a + 1;
    case OPCODE::EQ: return Is_zero(a - b);
    case OPCODE::LT: return (a < b).Value();
    case OPCODE::LE: return (a <= b).Value();
    default: return {};
  }
}

// A quotient that a float cannot hold is good only for rounding.
FRACTION Exact_arithmetic(OPCODE opcode, FRACTION a, FRACTION b) {
  if (opcode == OPCODE::FLOOR) return {a.numerator / a.denominator};
  if (opcode == OPCODE::CEIL) return {Ceil_div(a.numerator, a.denominator)};
  const auto is_exact = [](FRACTION x) {
    return x.denominator <= MAX_DENOMINATOR && std::has_single_bit(static_cast<uint64_t>(x.denominator));
  };
  if (!is_exact(a) || !is_exact(b) || opcode == OPCODE::REM) return {};
  if (opcode == OPCODE::MUL) return {a.numerator * b.numerator, a.denominator * b.denominator};
  if (opcode == OPCODE::DIV) {
    const int64_t divisor = b.numerator.Constant().value_or(0);
    if (divisor == 0 || divisor < -DIM_DATA::LIMIT || divisor > DIM_DATA::LIMIT) return {};
    return {a.numerator * (divisor < 0 ? -b.denominator : b.denominator), a.denominator * std::abs(divisor)};
  }
  const int64_t common = std::max(a.denominator, b.denominator);
  return {Integer_arithmetic(opcode, a.numerator * (common / a.denominator), b.numerator * (common / b.denominator)),
          Meta_info(opcode).Has(PROP_TEST) ? 1 : common};
}

// Whole numbers are estimated only until they are measured, so this takes floats alone.
FRACTION Estimated_arithmetic(OPCODE opcode, FRACTION a, FRACTION b) {
  const auto fixed = [](FRACTION x) { return x.numerator * FIXED_POINT / x.denominator; };
  const auto estimate = [](EXPR value) { return FRACTION{value, FIXED_POINT, true}; };
  switch (opcode) {
    case OPCODE::FLOOR:
    case OPCODE::ROUND: return estimate(fixed(a));
    case OPCODE::CEIL: return estimate(fixed(a) + FIXED_POINT);
    case OPCODE::MUL: return estimate(fixed(a) * b.numerator / b.denominator);
    case OPCODE::DIV: return estimate(fixed(a) * b.denominator / Max(b.numerator, 1));
    case OPCODE::ADD:
    case OPCODE::SUB:
    case OPCODE::MIN:
    case OPCODE::MAX: return estimate(Integer_arithmetic(opcode, fixed(a), fixed(b)));
    default: return {};
  }
}

}  // namespace

FRACTION FRACTION::Of(GLOB_SCOPE& glob, DTYPE dtype, NUMBER value) {
  if (!Is_float(dtype)) return {glob.Int(value.integer)};
  if (!(std::abs(value.real) <= DIM_DATA::LIMIT)) return {};
  for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator *= 2) {
    const double scaled = value.real * static_cast<double>(denominator);
    if (std::abs(scaled) <= DIM_DATA::LIMIT && scaled == std::floor(scaled))
      return {glob.Int(static_cast<int64_t>(scaled)), denominator};
  }
  return {glob.Int(std::llround(value.real * FIXED_POINT)), FIXED_POINT, true};
}

FRACTION Size_arithmetic(OPCODE opcode, DTYPE dtype, FRACTION a, FRACTION b) {
  const bool are_exact = !a.is_estimate && !b.is_estimate;
  if (!Is_float(dtype)) {
    const bool is_bitwise = (opcode == OPCODE::AND || opcode == OPCODE::OR) && dtype != DTYPE::BOOL;
    return {are_exact && !is_bitwise ? Integer_arithmetic(opcode, a.numerator, b.numerator) : EXPR()};
  }
  const FRACTION exact = are_exact ? Exact_arithmetic(opcode, a, b) : FRACTION();
  return exact.numerator ? exact : Estimated_arithmetic(opcode, a, b);
}

FRACTION Size_cast(FRACTION x, DTYPE dtype) {
  if (x.is_estimate) return dtype == DTYPE::BOOL ? FRACTION() : x;
  if (Is_float(dtype))
    return std::abs(static_cast<double>(x.numerator.Constant().value_or(0))) <= 0x1p24 ? x : FRACTION();
  if (dtype == DTYPE::BOOL) return {-Is_zero(x.numerator) + 1};
  return {x.denominator == 1 ? x.numerator : Truncated_quotient(x.numerator, x.numerator.Lift(x.denominator))};
}

EXPR Size_modulo(EXPR a, EXPR b) {
  const int64_t multiple = b.Constant().value_or(0);
  if (multiple <= 0) return a % b;
  // Without its multiples of b, `a` is the negative of a size where the model pads that.
  const EXPR reduced = Dividend_of(a % b);
  if (!reduced) return a % b;
  return (-reduced + multiple - 1).Is_nonnegative() ? Round_up(-reduced, multiple) + reduced
                                                    : reduced - reduced / b * b;
}

}  // namespace air
