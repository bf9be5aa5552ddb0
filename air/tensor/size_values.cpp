#include "air/tensor/size_values.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/tensor/body.h"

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

// Evaluates a body at one index. An unset EXPR is a value that is not known.
class ELEMENT {
 public:
  ELEMENT(const BODY& body, const std::vector<EXPRS>& operands) : _body(body), _operands(operands) {}

  EXPR At(const EXPRS& index) {
    for (size_t i = 0; i < index.size(); ++i) _values[_body.Axes()[i].Id()] = index[i];
    for (const NODE_PTR node : Subtree(_body.Value())) {
      if (node.Is(OPCODE::AXIS) || node.Is(OPCODE::CAPTURE)) continue;
      const EXPR value = Is_size_type(node.Dtype()) ? Compute(node) : EXPR();
      if (!value) return {};
      _values[node.Id()] = value;
    }
    return _values[_body.Value().Id()];
  }

 private:
  EXPR Index(EXPR expr) const {
    return expr.Substitute([&](NODE_ID var) { return _values[var]; });
  }

  EXPR Guard(GLOB_SCOPE& glob, const EXPRS& guard) const {
    EXPR holds = glob.Int(1);
    for (const EXPR part : guard) {
      holds = Is_at_least_zero(Index(part));
      if (!holds || holds == 0) break;
    }
    return holds;
  }

  EXPR Load(GLOB_SCOPE& glob, const LOAD& load) const {
    const EXPR holds = Guard(glob, load.guard);
    if (!holds || holds == 0) return holds;
    const EXPRS& elements = _operands[_body.Position(load.tensor)];
    const int64_t offset = Index(load.Offset()).Constant().value_or(-1);
    return offset >= 0 && offset < std::ssize(elements) ? elements[static_cast<size_t>(offset)] : EXPR();
  }

  EXPR Compute(NODE_PTR node) const {
    if (node.Is(OPCODE::INTEGER)) return node.Glob().Int(node.Int());
    if (node.Is(OPCODE::INDEX)) return Index(node.Expr());
    if (node.Is(OPCODE::WITHIN)) return Guard(node.Glob(), node.Exprs());
    if (node.Is(OPCODE::LOAD)) return Load(node.Glob(), node.As<LOAD>());
    const EXPR a = _values[node.Operand(0).Id()];
    const EXPR b = _values[node.Operand(node.Operand_count() - 1).Id()];
    if (node.Is(OPCODE::CHECK))
      return a.Is_nonnegative() && (node.Type().Bound() - a - 1).Is_nonnegative() ? a : EXPR();
    if (node.Is(OPCODE::SELECT)) return a * _values[node.Operand(1).Id()] + (-a + 1) * b;
    if (node.Is(OPCODE::CAST)) return node.Dtype() != DTYPE::BOOL ? a : Is_zero(a) ? -Is_zero(a) + 1 : EXPR();
    return Arithmetic(node.Opcode(), a, b);
  }

  const BODY& _body;
  const std::vector<EXPRS>& _operands;
  ID_MAP<NODE_ID, EXPR> _values;
};

}  // namespace

std::optional<EXPRS> SIZE_VALUES::Of(NODE_PTR tensor) {
  while (_known.size() <= tensor.Id().Value()) _known.push_back(Compute(_func->Node(NODE_ID(_known.size()))));
  return _known[tensor.Id().Value()];
}

std::optional<EXPRS> SIZE_VALUES::Compute(NODE_PTR tensor) const {
  GLOB_SCOPE& glob = tensor.Glob();
  const DTYPE dtype = tensor.Dtype();
  if (!Is_size_type(dtype) || tensor.Type() != tensor.Type().Bare() ||
      (!tensor.Is(OPCODE::CONSTANT) && !tensor.Is(OPCODE::MAP)))
    return std::nullopt;
  const int64_t count = tensor.Type().Elements().Constant().value_or(INT64_MAX);
  if (count > MAX_ELEMENTS) return std::nullopt;

  EXPRS values;
  if (tensor.Is(OPCODE::CONSTANT)) {
    const std::byte* bytes = tensor.Constant().Bytes().data();
    for (int64_t i = 0; i < count; ++i)
      values.push_back(glob.Int(Read_element(dtype, bytes + i * Size_of(dtype)).integer));
    return values;
  }
  std::vector<EXPRS> operands;
  for (const NODE_PTR operand : tensor.Operands()) {
    const auto& known = _known[operand.Id().Value()];
    if (!known) return std::nullopt;
    operands.push_back(*known);
  }
  const BODY body(tensor.Func());
  try {
    for (int64_t i = 0; i < count; ++i)
      values.push_back(ELEMENT(body, operands).At(Delinearize(glob.Int(i), tensor.Shape())));
  } catch (const DIAGNOSTIC&) {
    return std::nullopt;  // It overflows, so it is data that wraps and not a size.
  }
  if (!std::ranges::all_of(values, [](EXPR value) { return static_cast<bool>(value); })) return std::nullopt;
  return values;
}

}  // namespace air
