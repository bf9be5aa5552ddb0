#pragma once

#include "air/ir/builder.h"

namespace air {

// A value being built in a body or a loop function, with C++'s operators. Operands must have one dtype; a number
// takes the dtype of the other side, and a scalar beside a vector is splatted. f16 and bf16 are computed in f32 and
// rounded back.
class SCALAR {
 public:
  SCALAR() = default;
  SCALAR(BUILDER& build, NODE_PTR node) : _build(&build), _node(node) {}

  explicit operator bool() const { return _build != nullptr; }
  BUILDER& Builder() const { return *_build; }
  NODE_PTR Node() const { return _node; }
  DTYPE Dtype() const { return _node.Dtype(); }
  int Lanes() const { return _node.Type().Lanes(); }
  // A literal of the same dtype.
  SCALAR Like(double value) const;

 private:
  BUILDER* _build = nullptr;
  NODE_PTR _node;
};
using SCALARS = std::vector<SCALAR>;

SCALAR Literal(BUILDER& build, DTYPE dtype, NUMBER value);
SCALAR Literal(BUILDER& build, DTYPE dtype, double value);
// The value of an `integer` or `real` node.
std::optional<NUMBER> Literal_value(NODE_PTR node);
// An expression's value as an i64.
SCALAR Value_of(BUILDER& build, EXPR expr);
// Whether every expression is >= 0.
SCALAR Within_guard(BUILDER& build, const EXPRS& guard);
// The same condition without the parts that are provably true.
EXPRS Simplify_guard(const EXPRS& guard);

// Any arithmetic opcode.
SCALAR Apply(OPCODE opcode, SCALARS operands);
SCALAR Cast(SCALAR x, DTYPE dtype);
// The same bits, as another type of the same size.
SCALAR Bitcast(SCALAR x, DTYPE dtype);
// f16 and bf16 as f32; other types as they are.
SCALAR Widen(SCALAR x);
SCALAR Splat(SCALAR x, int lanes);
SCALAR Select(SCALAR condition, SCALAR if_true, SCALAR if_false);

#define AIR_SCALAR_BINARY(function, opcode)                                                    \
  inline SCALAR function(SCALAR a, SCALAR b) { return Apply(OPCODE::opcode, {a, b}); }         \
  inline SCALAR function(SCALAR a, double b) { return Apply(OPCODE::opcode, {a, a.Like(b)}); } \
  inline SCALAR function(double a, SCALAR b) { return Apply(OPCODE::opcode, {b.Like(a), b}); }
AIR_SCALAR_BINARY(operator+, ADD)
AIR_SCALAR_BINARY(operator-, SUB)
AIR_SCALAR_BINARY(operator*, MUL)
AIR_SCALAR_BINARY(operator/, DIV)
AIR_SCALAR_BINARY(operator<<, SHL)
AIR_SCALAR_BINARY(operator>>, SHR)
AIR_SCALAR_BINARY(operator<, LT)
AIR_SCALAR_BINARY(operator<=, LE)
AIR_SCALAR_BINARY(Equal, EQ)
AIR_SCALAR_BINARY(Min, MIN)
AIR_SCALAR_BINARY(Max, MAX)
#undef AIR_SCALAR_BINARY

inline SCALAR operator-(SCALAR x) { return Apply(OPCODE::NEG, {x}); }
inline SCALAR And(SCALAR a, SCALAR b) { return Apply(OPCODE::AND, {a, b}); }
inline SCALAR Or(SCALAR a, SCALAR b) { return Apply(OPCODE::OR, {a, b}); }
inline SCALAR Abs(SCALAR x) { return Apply(OPCODE::ABS, {x}); }
inline SCALAR Floor(SCALAR x) { return Apply(OPCODE::FLOOR, {x}); }
inline SCALAR Log(SCALAR x) { return Apply(OPCODE::LOG, {x}); }
inline SCALAR Not(SCALAR x) { return Apply(OPCODE::NOT, {x}); }
inline SCALAR Is_nan(SCALAR x) { return Apply(OPCODE::IS_NAN, {x}); }
inline SCALAR Exp(SCALAR x) { return Apply(OPCODE::EXP, {x}); }
inline SCALAR Sqrt(SCALAR x) { return Apply(OPCODE::SQRT, {x}); }
inline SCALAR Clamp(SCALAR x, double low, double high) { return Min(Max(x, low), high); }

// What a fold starts from, and the opcode with which it combines values.
NUMBER Fold_identity(OPCODE fold, DTYPE dtype);
OPCODE Fold_combiner(OPCODE fold);

}  // namespace air
