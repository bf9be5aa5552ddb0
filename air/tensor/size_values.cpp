#include "air/tensor/size_values.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/tensor/body.h"
#include "air/tensor/scalar.h"

namespace air {
namespace {

bool Is_size_type(DTYPE dtype) { return dtype == DTYPE::I64 || dtype == DTYPE::I32 || dtype == DTYPE::BOOL; }

// 1 or 0 if that is provable.
EXPR Is_at_least_zero(EXPR x) {
  if (x.Is_nonnegative()) return x.Lift(1);
  return (-x - 1).Is_nonnegative() ? x.Lift(0) : EXPR();
}

EXPR Is_zero(EXPR x) {
  if (x == 0) return x.Lift(1);
  return x.Range().min > 0 || x.Range().max < 0 ? x.Lift(0) : EXPR();
}

EXPR Arithmetic(OPCODE opcode, EXPR a, EXPR b) {
  const bool truncation_is_floor = a.Is_nonnegative() && b.Is_nonnegative();
  switch (opcode) {
    case OPCODE::ADD: return a + b;
    case OPCODE::SUB: return a - b;
    case OPCODE::MUL:
    case OPCODE::AND: return a * b;
    case OPCODE::DIV: return truncation_is_floor ? a / b : EXPR();
    case OPCODE::REM: return truncation_is_floor ? a % b : EXPR();
    case OPCODE::MIN: return Min(a, b);
    case OPCODE::MAX:
    case OPCODE::OR: return Max(a, b);
    case OPCODE::NEG: return -a;
    case OPCODE::ABS: return Max(a, -a);
    case OPCODE::NOT: return -a + 1;
    case OPCODE::EQ: return Is_zero(a - b);
    case OPCODE::LT: return Is_at_least_zero(b - a - 1);
    case OPCODE::LE: return Is_at_least_zero(b - a);
    default: return {};
  }
}

constexpr int64_t MAX_DENOMINATOR = 1024;

FRACTION Fraction_of(GLOB_SCOPE& glob, DTYPE dtype, NUMBER value) {
  if (!Is_float(dtype)) return {glob.Int(value.integer)};
  for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator *= 2) {
    const double scaled = value.real * static_cast<double>(denominator);
    if (std::abs(scaled) <= DIM_DATA::LIMIT && scaled == std::floor(scaled))
      return {glob.Int(static_cast<int64_t>(scaled)), denominator};
  }
  return {};
}

// A quotient that a float cannot hold is good only for rounding.
FRACTION Real_arithmetic(OPCODE opcode, FRACTION a, FRACTION b) {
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
  return {Arithmetic(opcode, a.numerator * (common / a.denominator), b.numerator * (common / b.denominator)),
          Meta_info(opcode).Has(PROP_TEST) ? 1 : common};
}

FRACTION Converted(FRACTION x, DTYPE dtype) {
  if (Is_float(dtype))
    return std::abs(static_cast<double>(x.numerator.Constant().value_or(0))) <= 0x1p24 ? x : FRACTION();
  if (dtype == DTYPE::BOOL) return {Is_zero(x.numerator) ? -Is_zero(x.numerator) + 1 : EXPR()};
  return {x.denominator == 1 || x.numerator.Is_nonnegative() ? x.numerator / x.denominator : EXPR()};
}

bool Is_followed(DTYPE dtype) { return Is_size_type(dtype) || dtype == DTYPE::F32 || dtype == DTYPE::F64; }

bool Is_small(NODE_PTR tensor) {
  return tensor.Type() == tensor.Type().Bare() &&
         tensor.Type().Elements().Constant().value_or(INT64_MAX) <= SIZE_VALUES::MAX_ELEMENTS;
}

// Evaluates a body at one index.
class ELEMENT {
 public:
  ELEMENT(const BODY& body, const std::vector<FRACTIONS>& operands) : _body(body), _operands(operands) {}

  FRACTION At(const EXPRS& index) {
    for (size_t i = 0; i < index.size(); ++i) _values[_body.Axes()[i].Id()] = {index[i]};
    for (const NODE_PTR node : Subtree(_body.Value())) {
      if (node.Is(OPCODE::AXIS) || node.Is(OPCODE::CAPTURE)) continue;
      const FRACTION value = Is_followed(node.Dtype()) ? Compute(node) : FRACTION();
      if (!value.numerator) return {};
      _values[node.Id()] = value;
    }
    return _values[_body.Value().Id()];
  }

 private:
  EXPR Index(EXPR expr) const {
    return expr.Substitute([&](NODE_ID var) { return _values[var].numerator; });
  }

  EXPR Guard(GLOB_SCOPE& glob, const EXPRS& guard) const {
    EXPR holds = glob.Int(1);
    for (const EXPR part : guard) {
      holds = Is_at_least_zero(Index(part));
      if (!holds || holds == 0) break;
    }
    return holds;
  }

  FRACTION Load(GLOB_SCOPE& glob, const LOAD& load) const {
    const EXPR holds = Guard(glob, load.guard);
    if (!holds || holds == 0) return {holds};
    const FRACTIONS& elements = _operands[_body.Position(load.tensor)];
    const int64_t offset = Index(load.Offset()).Constant().value_or(-1);
    return offset >= 0 && offset < std::ssize(elements) ? elements[static_cast<size_t>(offset)] : FRACTION();
  }

  FRACTION Compute(NODE_PTR node) const {
    if (const auto literal = Literal_value(node)) return Fraction_of(node.Glob(), node.Dtype(), *literal);
    if (node.Is(OPCODE::INDEX)) return {Index(node.Expr())};
    if (node.Is(OPCODE::WITHIN)) return {Guard(node.Glob(), node.Exprs())};
    if (node.Is(OPCODE::LOAD)) return Load(node.Glob(), node.As<LOAD>());
    const FRACTION first = _values[node.Operand(0).Id()];
    const FRACTION last = _values[node.Operand(node.Operand_count() - 1).Id()];
    if (node.Is(OPCODE::CAST)) return Converted(first, node.Dtype());
    if (Is_float(node.Operand(0).Dtype())) return Real_arithmetic(node.Opcode(), first, last);
    const EXPR a = first.numerator;
    if (node.Is(OPCODE::CHECK))
      return {a.Is_nonnegative() && (node.Type().Bound() - a - 1).Is_nonnegative() ? a : EXPR()};
    if (node.Is(OPCODE::SELECT)) {
      const FRACTION chosen = _values[node.Operand(1).Id()];
      if (a.Constant()) return a == 0 ? last : chosen;
      return {Is_float(node.Dtype()) ? EXPR() : a * chosen.numerator + (-a + 1) * last.numerator};
    }
    const bool is_bitwise = (node.Is(OPCODE::AND) || node.Is(OPCODE::OR)) && node.Dtype() != DTYPE::BOOL;
    return {is_bitwise ? EXPR() : Arithmetic(node.Opcode(), a, last.numerator)};
  }

  const BODY& _body;
  const std::vector<FRACTIONS>& _operands;
  ID_MAP<NODE_ID, FRACTION> _values;
};

}  // namespace

std::optional<EXPRS> SIZE_VALUES::Of(NODE_PTR tensor) {
  while (_known.size() <= tensor.Id().Value()) _known.push_back(Compute(_func->Node(NODE_ID(_known.size()))));
  const auto& known = _known[tensor.Id().Value()];
  if (!known || !Is_size_type(tensor.Dtype())) return std::nullopt;
  return Mapped(*known, &FRACTION::numerator);
}

void SIZE_VALUES::Assume(NODE_PTR tensor, std::optional<EXPRS> elements) {
  _assumed[tensor.Id()] = std::move(elements);
  _known.resize(std::min<size_t>(_known.size(), tensor.Id().Value()));
}

bool SIZE_VALUES::May_know(NODE_PTR tensor) { return Is_size_type(tensor.Dtype()) && Is_small(tensor); }

std::optional<FRACTIONS> SIZE_VALUES::Compute(NODE_PTR tensor) const {
  if (const auto& assumed = _assumed[tensor.Id()]) return Mapped(*assumed, [](EXPR size) { return FRACTION{size}; });
  if ((!tensor.Is(OPCODE::CONSTANT) && !tensor.Is(OPCODE::MAP)) || !Is_followed(tensor.Dtype()) || !Is_small(tensor))
    return std::nullopt;
  std::vector<FRACTIONS> operands;
  for (const NODE_PTR operand : tensor.Operands()) {
    const auto& known = _known[operand.Id().Value()];
    if (!known) return std::nullopt;
    operands.push_back(*known);
  }
  GLOB_SCOPE& glob = tensor.Glob();
  const DTYPE dtype = tensor.Dtype();
  FRACTIONS values;
  try {
    for (int64_t i = 0; i < tensor.Type().Elements().Range().max; ++i) {
      values.push_back(
          tensor.Is(OPCODE::CONSTANT)
              ? Fraction_of(glob, dtype, Read_element(dtype, tensor.Constant().Bytes().data() + i * Size_of(dtype)))
              : ELEMENT(BODY(tensor.Func()), operands).At(Delinearize(glob.Int(i), tensor.Shape())));
      if (!values.back().numerator) return std::nullopt;
    }
  } catch (const DIAGNOSTIC&) {
    return std::nullopt;  // It overflows, so it is data that wraps and not a size.
  }
  return values;
}

}  // namespace air
