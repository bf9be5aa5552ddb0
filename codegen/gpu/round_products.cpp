// From here on the leeway that a node's precision gives is a field of its dot, so schedules see it and kernels of two
// precisions are not shared.
#include <algorithm>

#include "air/decoder/interface.h"
#include "air/ir/precision.h"
#include "air/ir/rewrite.h"
#include "codegen/gpu/families.h"

namespace air::codegen::gpu {
namespace {

bool Has_narrow_weights(NODE_PTR node) {
  return std::ranges::any_of(node.Operands(), [](NODE_PTR operand) {
    return operand.Type().Is_encoded() && operand.Type().Storage_dtype() != DTYPE::F32;
  });
}

}  // namespace

FUNC_SCOPE Round_products(const FUNC_SCOPE& func) {
  // Far finer than the weights, and enough for tensor cores.
  const int64_t beside_narrow_weights = PRECISION::Named("bf16x3").bits;
  const auto is_constant = Constant_nodes(func);
  const std::vector<PHASE> phases = Phases(func);
  const auto is_in = [&](std::string_view name, NODE_PTR node) {
    return std::ranges::any_of(phases, [&](const PHASE& phase) { return phase.name == name && phase.Holds(node); });
  };
  const bool is_narrow_model = std::ranges::any_of(func.Nodes(OPCODE::CONTRACT), Has_narrow_weights);
  return With_bits(func, [&](NODE_PTR node) -> int64_t {
    if (is_constant[node.Id()] || node.Type().Elements() == 0 || is_in(decoding::DECODE, node)) return 0;
    const BODY body(node.Func());
    const bool is_attention = node.Is(OPCODE::ATTENTION);
    if (!is_attention && (!PRODUCT::Of(body) || (Gemv_product(body) && !Experts_product(body)))) return 0;
    int64_t bits = PRECISION::Of(node).bits;
    if (is_in(decoding::PREFILL, node) && (is_attention ? is_narrow_model : Has_narrow_weights(node)))
      bits = std::min(bits, beside_narrow_weights);
    return bits < F32_BITS ? bits : 0;
  });
}

}  // namespace air::codegen::gpu
