#include "air/grad/rules.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "air/base/lists.h"

namespace air::grad {
namespace {

// The cotangent g of y = f(a, b), or of y = select(a, b, c).
struct TERMS {
  SCALAR g, y, a, b, c;
};
using T = const TERMS&;
using PARTIAL = ADJOINT (*)(T);

struct RULE {
  OPCODE opcode;
  std::array<PARTIAL, 3> partials;  // For each operand. There is none where the derivative is 0.
};

SCALAR Of(OPCODE opcode, SCALAR x) { return Apply(opcode, {x}); }
SCALAR Pow(SCALAR a, SCALAR b) { return Apply(OPCODE::POW, {a, b}); }
SCALAR Bell(SCALAR x) { return Exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2); }
SCALAR Normal_cdf(SCALAR x) { return 0.5 + 0.5 * Of(OPCODE::ERF, x * (1 / std::numbers::sqrt2)); }

ADJOINT Base_partial(T t) {
  const auto exponent = Literal_value(t.b.Node());
  return exponent && exponent->real == 2 ? t.g * (2 * t.a) : ADJOINT(t.g * t.b * Pow(t.a, t.b - 1), Not(Equal(t.b, 0)));
}

// Against a literal, as in a ReLU, the result tells which side won, and a tie counts as lost. Two values share a tie.
ADJOINT Winner(T t, SCALAR own, SCALAR other, bool is_greater) {
  if (Literal_value(other.Node())) return {t.g, is_greater ? other < t.y : t.y < other};
  return {Select(Equal(own, other), t.g * 0.5, t.g), is_greater ? other <= own : own <= other};
}

// clang-format off
#define D(partial) (+[](T t) -> ADJOINT { return partial; })
constexpr auto RULES = std::to_array<RULE>({
    {OPCODE::CAST,   {D(Cast(t.g, Wide(t.a.Dtype())))}},
    {OPCODE::SELECT, {nullptr, D(ADJOINT(t.g, t.a)), D(ADJOINT(t.g, Not(t.a)))}},
    {OPCODE::ADD,    {D(t.g), D(t.g)}},
    {OPCODE::SUB,    {D(t.g), D(-t.g)}},
    {OPCODE::MUL,    {D(t.g * t.b), D(t.g * t.a)}},
    {OPCODE::DIV,    {D(t.g / t.b), D(-(t.g / t.b) * (t.a / t.b))}},
    {OPCODE::REM,    {D(t.g), D(-t.g * Of(OPCODE::ROUND, (t.a - Apply(OPCODE::REM, {t.a, t.b})) / t.b))}},
    {OPCODE::POW,    {Base_partial, D(ADJOINT(t.g * Pow(t.a, t.b) * Log(t.a), Not(Equal(t.a, 0))))}},
    {OPCODE::MIN,    {D(Winner(t, t.a, t.b, false)), D(Winner(t, t.b, t.a, false))}},
    {OPCODE::MAX,    {D(Winner(t, t.a, t.b, true)), D(Winner(t, t.b, t.a, true))}},
    {OPCODE::NEG,    {D(-t.g)}},
    {OPCODE::ABS,    {D(ADJOINT(Select(t.a < 0, -t.g, t.g), Not(Equal(t.a, 0))))}},
    {OPCODE::SQRT,   {D(ADJOINT(t.g * 0.5 / t.y, Not(And(Equal(t.y, 0), Equal(t.g, 0)))))}},
    {OPCODE::EXP,    {D(t.g * t.y)}},
    {OPCODE::LOG,    {D(t.g / t.a)}},
    {OPCODE::LOG1P,  {D(t.g / (1 + t.a))}},
    {OPCODE::SIN,    {D(t.g * Of(OPCODE::COS, t.a))}},
    {OPCODE::COS,    {D(-t.g * Of(OPCODE::SIN, t.a))}},
    {OPCODE::TAN,    {D(t.g / (Of(OPCODE::COS, t.a) * Of(OPCODE::COS, t.a)))}},
    {OPCODE::ASIN,   {D(t.g / Sqrt(1 - t.a * t.a))}},
    {OPCODE::ACOS,   {D(-t.g / Sqrt(1 - t.a * t.a))}},
    {OPCODE::ATAN,   {D(t.g / (1 + t.a * t.a))}},
    {OPCODE::SINH,   {D(t.g * Of(OPCODE::COSH, t.a))}},
    {OPCODE::COSH,   {D(t.g * Of(OPCODE::SINH, t.a))}},
    {OPCODE::TANH,   {D(t.g * (1 - t.y * t.y))}},
    {OPCODE::ASINH,  {D(t.g / Sqrt(t.a * t.a + 1))}},
    {OPCODE::ACOSH,  {D(t.g / Sqrt(t.a * t.a - 1))}},
    {OPCODE::ATANH,  {D(t.g / (1 - t.a * t.a))}},
    {OPCODE::ERF,    {D(t.g * Exp(-(t.a * t.a)) * (2 * std::numbers::inv_sqrtpi))}},
    {OPCODE::GELU,   {D(t.g * (Normal_cdf(t.a) + t.a * Bell(t.a)))}},
});

// Of y = a / (1 + exp(b)), where c is y for a = 1. By the rules above, a large b would give infinity times 0.
constexpr RULE LOGISTIC = {OPCODE::DIV, {D(t.g * t.c), D(t.g * t.y * (t.c - 1))}};
#undef D
// clang-format on

const RULE* Rule_for(NODE_PTR node) {
  const auto* rule = std::ranges::find(RULES, node.Opcode(), &RULE::opcode);
  return rule == RULES.end() ? nullptr : rule;
}

bool Is_one(NODE_PTR node) { return node.Is(OPCODE::REAL) && node.Real() == 1; }

// The b of a / (1 + exp(b)), or null.
NODE_PTR Logistic_exponent(NODE_PTR node) {
  const NODE_PTR sum = node.Is(OPCODE::DIV) ? node.Operand(1) : NODE_PTR();
  if (!sum || !sum.Is(OPCODE::ADD) || !Is_one(sum.Operand(0)) || !sum.Operand(1).Is(OPCODE::EXP)) return {};
  return sum.Operand(1).Operand(0);
}

TERMS Terms_of(SCALAR cotangent, SCALAR result, SCALARS operands) {
  operands.resize(3);
  return {cotangent, result, operands[0], operands[1], operands[2]};
}

SCALAR Both(SCALAR a, SCALAR b) { return a && b ? And(a, b) : a ? a : b; }

void Accumulate(ADJOINT& sum, const ADJOINT& term) {
  if (!sum.value) {
    sum = term;
    return;
  }
  sum = {sum.Gated() + term.Gated(), sum.gate && term.gate ? Or(sum.gate, term.gate) : SCALAR()};
}

}  // namespace

bool Is_smooth_in(NODE_PTR node, size_t operand) {
  if (!Is_float(node.Dtype()) || !Is_float(node.Operand(operand).Dtype())) return false;
  if (node.Meta().Has(PROP_FOLD) || node.Is(OPCODE::LOAD)) return true;
  if (node.Is(OPCODE::PLACE)) return operand == 1;
  const RULE* rule = Rule_for(node);
  return rule != nullptr && rule->partials.at(operand) != nullptr;
}

NODES Smooth_loads(NODE_PTR value) {
  ID_MAP<NODE_ID, bool> is_reached;
  is_reached[value.Id()] = true;
  const NODES nodes = Subtree(value);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (size_t i = 0; is_reached[node->Id()] && i < node->Operand_count(); ++i) {
      if (Is_smooth_in(*node, i)) is_reached[node->Operand(i).Id()] = true;
    }
  }
  return Filtered(nodes, [&](NODE_PTR node) { return node.Is(OPCODE::LOAD) && is_reached[node.Id()]; });
}

SCALAR Load_adjoint(SPLICE& splice, NODE_PTR root, ADJOINT seed, NODE_PTR load) {
  const NODES nodes = Subtree(root);
  ID_MAP<NODE_ID, bool> leads_to_load;
  leads_to_load[load.Id()] = true;
  for (const NODE_PTR node : nodes) {
    for (size_t i = 0; i < node.Operand_count(); ++i) {
      if (leads_to_load[node.Operand(i).Id()] && Is_smooth_in(node, i)) leads_to_load[node.Id()] = true;
    }
  }
  ID_MAP<NODE_ID, ADJOINT> adjoints;
  adjoints[root.Id()] = seed;
  for (auto node = nodes.rbegin(); *node != load; ++node) {
    const ADJOINT own = adjoints[node->Id()];
    if (!own.value) continue;
    const NODE_PTR exponent = Logistic_exponent(*node);
    const NODES operands = exponent ? NODES{node->Operand(0), exponent} : node->Operands();
    TERMS terms = Terms_of(own.value, splice.Value(*node), Mapped(operands, [&](auto in) { return splice.Value(in); }));
    if (exponent) terms.c = Is_one(operands[0]) ? terms.y : 1 / splice.Value(node->Operand(1));
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!leads_to_load[operands[i].Id()] || !Is_smooth_in(*node, i)) continue;
      const ADJOINT partial = (exponent ? &LOGISTIC : Rule_for(*node))->partials.at(i)(terms);
      Accumulate(adjoints[operands[i].Id()], {partial.value, Both(own.gate, partial.gate)});
    }
  }
  return adjoints[load.Id()].Gated();
}

NODES Derivative_reads(NODE_PTR node, size_t operand) {
  if (node.Is(OPCODE::SUM) || !Is_smooth_in(node, operand)) return {};
  if (node.Is(OPCODE::DOT)) return {node.Operand(1 - operand)};
  if (node.Is(OPCODE::LOAD)) return Filtered(node.Inputs(), [&](NODE_PTR input) { return input != node.Operand(0); });
  const RULE* rule = Rule_for(node);
  if (rule == nullptr) return node.Operands();

  // The rule is applied to stand-ins, to see which of them it uses.
  FUNC_SCOPE scratch(node.Glob());
  BUILDER build(scratch);
  const auto stand_in = [&](NODE_PTR value) {
    const auto literal = Literal_value(value);
    return literal ? Literal(build, value.Dtype(), *literal) : SCALAR(build, build.Make(OPCODE::CAPTURE, value.Type()));
  };
  const NODES values = Joined(node.Operands(), {node});
  const SCALARS stand_ins = Mapped(values, stand_in);
  const ADJOINT partial = rule->partials.at(operand)(
      Terms_of(Widen(stand_in(node)), stand_ins.back(), {stand_ins.begin(), stand_ins.end() - 1}));
  const NODES used = Subtree(partial.Gated().Node());
  NODES reads;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::ranges::count(used, stand_ins[i].Node()) != 0) reads.push_back(values[i]);
  }
  return reads;
}

}  // namespace air::grad
