// Keeps a tensor in bf16 between kernels, which halves its traffic, and lets a product stage it by plain copies.
//
// That costs no accuracy if every reader would round it anyway. A tensor that is too large for the cache is narrowed
// even if that rounds it once more, as long as it only passes between convolutions of that precision. So a norm's input
// stays f32.
#include <algorithm>

#include "air/ir/precision.h"
#include "air/opt/inline.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/attention_parts.h"
#include "codegen/product/choose_precision.h"
#include "codegen/product/matrix_form.h"

namespace air::codegen::cpu {
namespace {

bool Has_f32_buffer(NODE_PTR node) {
  const TENSOR_ATTRS& attrs = node.Type().Tensor_attrs();
  return node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::SCATTER) && node.Dtype() == DTYPE::F32 && !attrs.is_lazy &&
         !attrs.requires_grad;
}

// The values of a body that its schedule rounds to bf16, or that are stored so.
NODES Rounded_values(NODE_PTR node, const BODY& body, bool is_narrowed) {
  NODES values = is_narrowed ? NODES{body.Value()} : NODES();
  const NODES dots = node.Func().Nodes(OPCODE::DOT);
  if (dots.empty() || dots.back().As<DOT_PRODUCT>().bits != BF16_BITS) return values;
  values = Joined(values, dots.back().As<FOLD>().values);
  if (const auto attention = ATTENTION::Of(body)) values.push_back(attention->value);
  return values;
}

// Whether nothing else in the body uses those values.
bool Only_rounds(NODE_PTR node, NODE_PTR operand, bool is_narrowed) {
  const BODY body(node.Func());
  const NODES rounded = Rounded_values(node, body, is_narrowed);
  const NODES nodes = node.Func().Nodes();
  return std::ranges::all_of(opt::Loads_of(node, body, operand), [&](NODE_PTR load) {
    const auto uses = [&](NODE_PTR user) { return std::ranges::count(user.Operands(), load) > 0; };
    return std::ranges::count(rounded, load) > 0 && std::ranges::count_if(nodes, uses) == 1;
  });
}

// A product on the matrix instruction, a depthwise convolution, or max pooling, with which rounding commutes.
bool Tolerates_bf16(NODE_PTR node) {
  const BODY body(node.Func());
  const NODES folds = body.Folds();
  if (folds.size() != 1) return false;
  if (folds[0].Is(OPCODE::GREATEST)) return folds[0] == body.Value();
  if (!Has_float_product(node) || PRECISION::Of(node).bits > BF16_BITS) return false;
  return !PRODUCT::Of(body) || folds[0].As<DOT_PRODUCT>().bits != 0;
}

}  // namespace

FUNC_SCOPE Narrow_activations(const FUNC_SCOPE& func, const TARGET& target) {
  const auto is_constant = Constant_nodes(func);
  const NODES nodes = func.Nodes();
  ID_MAP<NODE_ID, NODES> users;
  for (const NODE_PTR node : nodes) {
    for (const NODE_PTR operand : node.Operands()) users[operand.Id()].push_back(node);
  }
  // A size that is not known counts as 1, as a batch often is.
  const std::vector<int64_t> ones(func.Glob().Dims().size(), 1);
  ID_MAP<NODE_ID, bool> is_narrowed;
  for (const NODE_PTR node : NODES(nodes.rbegin(), nodes.rend())) {
    const NODES& readers = users[node.Id()];
    const auto has_body = [](NODE_PTR user) { return user.Meta().Has(PROP_BODY) && !user.Is(OPCODE::SCATTER); };
    if (!Has_f32_buffer(node) || is_constant[node.Id()] || readers.empty() || !std::ranges::all_of(readers, has_body))
      continue;
    const bool is_large = node.Type().Bytes().Evaluate(ones) > target.cache_bytes / 4 && Tolerates_bf16(node) &&
                          (Has_float_product(node) || std::ranges::any_of(readers, Has_float_product));
    is_narrowed[node.Id()] = std::ranges::all_of(readers, [&](NODE_PTR user) {
      return Only_rounds(user, node, is_narrowed[user.Id()]) || (is_large && Tolerates_bf16(user));
    });
  }

  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    const auto narrowed = [&](NODE_PTR tensor) { return bool{is_narrowed[tensor.Id()]}; };
    if (!narrowed(node) && std::ranges::none_of(node.Operands(), narrowed)) return std::nullopt;
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      const SCALAR value = SPLICE(into, node, [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
                             const SCALAR element = into.Load(match.Image(operand), at, guard);
                             return narrowed(operand) ? Widen(element) : element;
                           }).Element(index);
      if (!narrowed(node)) return value;
      return Is_widened_bf16(value.Node()) && value.Node().Is(OPCODE::CAST) ? SCALAR(into, value.Node().Operand(0))
                                                                            : Cast(value, DTYPE::BF16);
    });
  });
}

}  // namespace air::codegen::cpu
