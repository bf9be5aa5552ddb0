#include "air/tensor/size_values.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/tensor/body.h"
#include "air/tensor/scalar.h"

namespace air {
namespace {

bool Is_size_type(DTYPE dtype) { return dtype == DTYPE::I64 || dtype == DTYPE::I32 || dtype == DTYPE::BOOL; }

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
    return Value(_body.Value());
  }

 private:
  FRACTION Value(NODE_PTR node) {
    if (_values[node.Id()].numerator) return _values[node.Id()];
    if (!Is_followed(node.Dtype())) return {};
    if (node.Meta().Has(PROP_FOLD)) return Fold(node);
    for (const NODE_PTR input : node.Inputs()) {
      if (!input.Is(OPCODE::CAPTURE) && !Value(input).numerator) return {};
    }
    const FRACTION value = Compute(node);
    return _values[node.Id()] = value;
  }

  FRACTION Fold(NODE_PTR node) {
    const FOLD fold = node.As<FOLD>();
    const EXPRS extents = Extents(fold.axes);
    const int64_t count = node.Glob().Product(extents).Constant().value_or(0);
    if (fold.values.size() != 1 || node.Is(OPCODE::RANKED) || count > SIZE_VALUES::MAX_ELEMENTS ||
        _body.Folds().size() > 1)
      return {};
    FRACTION total;
    for (int64_t i = 0; i < count && (i == 0 || total.numerator); ++i) {
      ELEMENT step = *this;
      const EXPRS index = Delinearize(node.Glob().Int(i), extents);
      for (size_t axis = 0; axis < index.size(); ++axis) step._values[fold.axes[axis].Id()] = {index[axis]};
      const FRACTION term = step.Value(fold.values[0]);
      total =
          i == 0 || !term.numerator ? term : Size_arithmetic(Fold_combiner(node.Opcode()), node.Dtype(), total, term);
    }
    return _values[node.Id()] = total;
  }

  EXPR Index(EXPR expr) const {
    return expr.Substitute([&](NODE_ID var) { return _values[var].numerator; });
  }

  EXPR Holds(GLOB_SCOPE& glob, const EXPRS& guard) const {
    return guard.empty() ? glob.Int(1) : CONDITION{Mapped(guard, [&](EXPR part) { return Index(part); })}.Value();
  }

  FRACTION Load(GLOB_SCOPE& glob, const LOAD& load) const {
    const EXPR holds = Holds(glob, load.guard);
    if (holds != 1) return {holds == 0 ? holds : EXPR()};
    const FRACTIONS& elements = _operands[_body.Position(load.tensor)];
    const int64_t offset = Index(load.Offset()).Constant().value_or(-1);
    return offset >= 0 && offset < std::ssize(elements) ? elements[static_cast<size_t>(offset)] : FRACTION();
  }

  FRACTION Compute(NODE_PTR node) const {
    if (const auto literal = Literal_value(node)) return FRACTION::Of(node.Glob(), node.Dtype(), *literal);
    if (node.Is(OPCODE::INDEX)) return {Index(node.Expr())};
    if (node.Is(OPCODE::WITHIN)) return {Holds(node.Glob(), node.Exprs())};
    if (node.Is(OPCODE::LOAD)) return Load(node.Glob(), node.As<LOAD>());
    const FRACTION first = _values[node.Operand(0).Id()];
    const FRACTION last = _values[node.Operand(node.Operand_count() - 1).Id()];
    if (node.Is(OPCODE::CAST)) return Size_cast(first, node.Dtype());
    const EXPR a = first.numerator;
    if (node.Is(OPCODE::CHECK))
      return {!first.is_estimate && a.Is_nonnegative() && (node.Type().Bound() - a - 1).Is_nonnegative() ? a : EXPR()};
    if (!node.Is(OPCODE::SELECT)) return Size_arithmetic(node.Opcode(), node.Operand(0).Dtype(), first, last);
    const FRACTION chosen = _values[node.Operand(1).Id()];
    if (a.Constant()) return a == 0 ? last : chosen;
    const bool is_whole = !Is_float(node.Dtype()) && !chosen.is_estimate && !last.is_estimate;
    return {is_whole ? a * chosen.numerator + (-a + 1) * last.numerator : EXPR()};
  }

  const BODY& _body;
  const std::vector<FRACTIONS>& _operands;
  ID_MAP<NODE_ID, FRACTION> _values;
};

}  // namespace

std::optional<FRACTIONS> SIZE_VALUES::Estimate(NODE_PTR tensor) {
  while (_known.size() <= tensor.Id().Value()) _known.push_back(Compute(_func->Node(NODE_ID(_known.size()))));
  return _known[tensor.Id().Value()];
}

std::optional<EXPRS> SIZE_VALUES::Of(NODE_PTR tensor) {
  const auto known = Estimate(tensor);
  if (!known || !Is_size_type(tensor.Dtype()) || std::ranges::any_of(*known, &FRACTION::is_estimate))
    return std::nullopt;
  return Mapped(*known, &FRACTION::numerator);
}

void SIZE_VALUES::Assume(NODE_PTR tensor, std::optional<EXPRS> elements) {
  _assumed[tensor.Id()] = std::move(elements);
  _known.resize(std::min<size_t>(_known.size(), tensor.Id().Value()));
}

bool SIZE_VALUES::May_know(NODE_PTR tensor) { return Is_size_type(tensor.Dtype()) && Is_small(tensor); }

std::optional<FRACTIONS> SIZE_VALUES::Compute(NODE_PTR tensor) const {
  if (const auto& assumed = _assumed[tensor.Id()]) return Mapped(*assumed, [](EXPR size) { return FRACTION{size}; });
  const bool is_pure = tensor.Is(OPCODE::CONSTANT) || tensor.Is(OPCODE::MAP) || tensor.Is(OPCODE::REDUCE);
  if (!is_pure || !Is_followed(tensor.Dtype()) || !Is_small(tensor)) return std::nullopt;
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
              ? FRACTION::Of(glob, dtype, Read_element(dtype, tensor.Constant().Bytes().data() + i * Size_of(dtype)))
              : ELEMENT(BODY(tensor.Func()), operands).At(Delinearize(glob.Int(i), tensor.Shape())));
      if (!values.back().numerator) return std::nullopt;
    }
  } catch (const DIAGNOSTIC&) {
    return std::nullopt;  // It overflows, so it is data that wraps and not a size.
  }
  return values;
}

}  // namespace air
