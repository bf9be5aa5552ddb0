// A costly function of one byte, such as an activation between quantised tensors, becomes a table of its 256 values.
#include <algorithm>

#include "air/base/lists.h"
#include "codegen/cpu/families.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t ENTRIES = 256;

// In instructions on vectors, about.
int Cost_of(NODE_PTR value) {
  using enum OPCODE;
  constexpr int DIVISION = 3;
  constexpr int FUNCTION = 16;
  constexpr std::array SIMPLE = {ADD, SUB, MUL, MIN, MAX, NEG, ABS, ROUND, FLOOR, CEIL};
  if (value.Is(CAST)) return Is_byte(value.Dtype()) ? 5 : 1;
  if (value.Is(DIV) || value.Is(SQRT)) return DIVISION;
  const bool is_simple =
      value.Is(SELECT) || value.Meta().Has(PROP_TEST) || std::ranges::count(SIMPLE, value.Opcode()) != 0;
  return is_simple ? 1 : value.Meta().Is_arithmetic() ? FUNCTION : 0;
}

struct TABLE {
  NODE_PTR byte;
  NODE_PTR value;
};

// The largest such functions in a body.
std::vector<TABLE> Tables_in(const FUNC_SCOPE& body) {
  // A vector is looked up lane by lane.
  constexpr int LOOKUP_COST = 32;
  ID_MAP<NODE_ID, NODE_PTR> source;  // The one byte that a value comes from, with nothing but literals.
  ID_MAP<NODE_ID, bool> is_needed;   // By something that is no such value.
  const auto byte_of = [&](NODE_PTR value) {
    return source[value.Id()] ? source[value.Id()] : Is_byte(value.Dtype()) ? value : NODE_PTR();
  };
  for (const NODE_PTR value : body.Nodes()) {
    const NODES operands = Filtered(value.Operands(), [](NODE_PTR operand) { return !Literal_value(operand); });
    const bool is_pure =
        Cost_of(value) > 0 && !operands.empty() &&
        std::ranges::all_of(operands, [&](NODE_PTR operand) { return byte_of(operand) == byte_of(operands[0]); });
    if (is_pure) source[value.Id()] = byte_of(operands[0]);
    for (const NODE_PTR operand : source[value.Id()] ? NODES() : operands) is_needed[operand.Id()] = true;
  }
  std::vector<TABLE> tables;
  for (const NODE_PTR value : body.Nodes()) {
    const NODE_PTR byte = source[value.Id()];
    if (!byte || !is_needed[value.Id()] || !Has_lanes(value.Dtype())) continue;
    int cost = 0;
    for (const NODE_PTR part : Subtree(value)) cost += source[part.Id()] == byte ? Cost_of(part) : 0;
    if (cost > LOOKUP_COST) tables.push_back({byte, value});
  }
  return tables;
}

}  // namespace

FUNC_SCOPE Tabulate(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Meta().Has(PROP_BODY) || node.Is(OPCODE::SCATTER) || is_constant[node.Id()]) return std::nullopt;
    const std::vector<TABLE> tables = Tables_in(node.Func());
    if (tables.empty()) return std::nullopt;
    const EXPR entries = build.Glob().Int(ENTRIES);
    const NODES constants = Mapped(tables, [&](const TABLE& table) {
      return build.Compute({entries}, [&](BODY_BUILDER& into, const EXPRS& at) {
        SPLICE splice(into, node);
        splice.Replace(table.byte, Cast(Value_of(into, at[0]), table.byte.Dtype()));
        const SCALAR value = splice.Value(table.value);
        return Cast(value, Word_of(value.Dtype()));
      });
    });
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      const BODY body(node.Func());
      SPLICE splice = Splice_of(match, into, body.Axes(), index);
      for (size_t i = 0; i < tables.size(); ++i) {
        const EXPR entry = into.Checked(Cast(splice.Value(tables[i].byte), DTYPE::U8), entries);
        splice.Replace(tables[i].value, Cast(into.Load(constants[i], {entry}), tables[i].value.Dtype()));
      }
      return splice.Value(body.Value());
    });
  });
}

}  // namespace air::codegen::cpu
