#include "air/tensor/scalar.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/tensor/arithmetic.h"

namespace air {
namespace {

void Check_same_dtype(SCALAR a, SCALAR b) {
  if (a.Dtype() != b.Dtype())
    Fail("the operands are {} and {}, but must have one type", Name_of(a.Dtype()), Name_of(b.Dtype()));
}

}  // namespace

SCALAR SCALAR::Like(double value) const { return Literal(*_build, Dtype(), value); }

SCALAR Literal(BUILDER& build, DTYPE dtype, NUMBER value) {
  GLOB_SCOPE& glob = build.Glob();
  value = Narrow(dtype, value);
  if (!Is_float(dtype)) {
    return {build, build.Make(OPCODE::INTEGER, glob.Scalar_type(dtype), {}, build.Fields().Int(value.integer))};
  }
  const TYPE_PTR wide = glob.Scalar_type(Is_half(dtype) ? DTYPE::F32 : dtype);
  const NODE_PTR real = build.Make(OPCODE::REAL, wide, {}, build.Fields().Real(value.real));
  return {build, Is_half(dtype) ? build.Make(OPCODE::CAST, glob.Scalar_type(dtype), {real}) : real};
}

SCALAR Literal(BUILDER& build, DTYPE dtype, double value) {
  return Literal(build, dtype, Convert(DTYPE::F64, dtype, {.real = value}));
}

std::optional<NUMBER> Literal_value(NODE_PTR node) {
  if (node.Is(OPCODE::INTEGER)) return NUMBER{.integer = node.Int()};
  if (node.Is(OPCODE::REAL)) return NUMBER{.real = node.Real()};
  return std::nullopt;
}

SCALAR Value_of(BUILDER& build, EXPR expr) {
  if (const auto value = expr.Constant()) return Literal(build, DTYPE::I64, NUMBER{.integer = *value});
  return {build, build.Make(OPCODE::INDEX, build.Glob().Scalar_type(DTYPE::I64), {}, build.Fields().Expr(expr))};
}

EXPRS Simplify_guard(const EXPRS& guard) {
  EXPRS kept;
  for (const EXPR part : guard) {
    // The range of a measured size says little.
    if (part.Range().max < 0 || (part.Is_measured() && (-part - 1).Is_nonnegative())) return {part.Lift(-1)};
    if (!part.Is_nonnegative() && std::find(kept.begin(), kept.end(), part) == kept.end()) kept.push_back(part);
  }
  return kept;
}

SCALAR Within_guard(BUILDER& build, const EXPRS& guard) {
  const EXPRS kept = Simplify_guard(guard);
  if (kept.empty() || kept[0] == -1) return Literal(build, DTYPE::BOOL, kept.empty() ? 1 : 0);
  return {build, build.Make(OPCODE::WITHIN, build.Glob().Scalar_type(DTYPE::BOOL), {}, build.Fields().Exprs(kept))};
}

SCALAR Apply(OPCODE opcode, SCALARS operands) {
  BUILDER& build = operands[0].Builder();
  const META_INFO& meta = Meta_info(opcode);
  const DTYPE dtype = operands[0].Dtype();
  if (!meta.Has(Is_float(dtype) ? PROP_FLOAT : dtype == DTYPE::BOOL ? PROP_BOOL : PROP_INT)) {
    Fail("`{}` is not defined on {}", meta.name, Name_of(dtype));
  }
  int lanes = 1;
  for (const SCALAR operand : operands) {
    Check_same_dtype(operands[0], operand);
    lanes = std::max(lanes, operand.Lanes());
  }
  const auto a = Literal_value(operands.front().Node());
  const auto b = Literal_value(operands.back().Node());
  if (a && b)
    return Literal(build, meta.Has(PROP_TEST) ? DTYPE::BOOL : dtype, Compute_arithmetic(opcode, dtype, *a, *b));
  const NODES nodes = Mapped(operands, [&](SCALAR operand) { return Splat(Widen(operand), lanes).Node(); });
  if (meta.Has(PROP_TEST)) return {build, build.Make(opcode, build.Glob().Vector_type(DTYPE::BOOL, lanes), nodes)};
  return Cast({build, build.Make(opcode, nodes[0].Type(), nodes)}, dtype);
}

SCALAR Cast(SCALAR x, DTYPE dtype) {
  if (x.Dtype() == dtype) return x;
  BUILDER& build = x.Builder();
  if (const auto value = Literal_value(x.Node())) return Literal(build, dtype, Convert(x.Dtype(), dtype, *value));
  // The 16-bit floats convert only to and from f32.
  if (Is_half(x.Dtype()) ? dtype != DTYPE::F32 : Is_half(dtype) && x.Dtype() != DTYPE::F32) x = Cast(x, DTYPE::F32);
  return {build, build.Make(OPCODE::CAST, build.Glob().Vector_type(dtype, x.Lanes()), {x.Node()})};
}

SCALAR Bitcast(SCALAR x, DTYPE dtype) {
  const DTYPE from = x.Dtype();
  if (Size_of(from) != Size_of(dtype)) Fail("{} and {} differ in size", Name_of(from), Name_of(dtype));
  if (from == dtype || (!Is_float(from) && !Is_float(dtype))) return Cast(x, dtype);
  const auto make = [](SCALAR value, DTYPE to) {
    BUILDER& build = value.Builder();
    return SCALAR(build, build.Make(OPCODE::BITCAST, build.Glob().Scalar_type(to), {value.Node()}));
  };
  const DTYPE word = Size_of(dtype) == 2 ? DTYPE::U16 : Size_of(dtype) == 4 ? DTYPE::U32 : DTYPE::U64;
  const SCALAR bits = Is_float(from) ? make(x, word) : Cast(x, word);
  return Is_float(dtype) ? make(bits, dtype) : Cast(bits, dtype);
}

SCALAR Widen(SCALAR x) { return Is_half(x.Dtype()) ? Cast(x, DTYPE::F32) : x; }

SCALAR Splat(SCALAR x, int lanes) {
  if (x.Lanes() == lanes) return x;
  BUILDER& build = x.Builder();
  return {build, build.Make(OPCODE::SPLAT, build.Glob().Vector_type(x.Dtype(), lanes), {x.Node()})};
}

SCALAR Select(SCALAR condition, SCALAR if_true, SCALAR if_false) {
  if (condition.Dtype() != DTYPE::BOOL) Fail("the condition is {}, not bool", Name_of(condition.Dtype()));
  Check_same_dtype(if_true, if_false);
  if (const auto known = Literal_value(condition.Node())) return known->integer != 0 ? if_true : if_false;
  const int lanes = std::max({condition.Lanes(), if_true.Lanes(), if_false.Lanes()});
  const NODES operands = {condition.Node(), Splat(if_true, lanes).Node(), Splat(if_false, lanes).Node()};
  return {condition.Builder(), condition.Builder().Make(OPCODE::SELECT, operands[1].Type(), operands)};
}

NUMBER Fold_identity(OPCODE fold, DTYPE dtype) {
  if (fold == OPCODE::GREATEST) return Lowest(dtype);
  return fold == OPCODE::LEAST ? Highest(dtype) : NUMBER{};
}

OPCODE Fold_combiner(OPCODE fold) {
  if (fold == OPCODE::GREATEST) return OPCODE::MAX;
  return fold == OPCODE::LEAST ? OPCODE::MIN : OPCODE::ADD;
}

}  // namespace air
