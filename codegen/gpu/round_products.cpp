// From here on the leeway that a node's precision gives is a field of its dot, so schedules see it and kernels of two
// precisions are not shared.
#include <algorithm>

#include "air/decoder/interface.h"
#include "air/ir/precision.h"
#include "air/ir/rewrite.h"
#include "codegen/gpu/families.h"

namespace air::codegen::gpu {
namespace {

// The bits that a prefill keeps beside the node's weights. They are far finer than those, and suit tensor cores.
int64_t Bits_beside_weights(NODE_PTR node) {
  constexpr int64_t BESIDE_HALVES = 22;
  int64_t bits = F32_BITS;
  for (const NODE_PTR operand : node.Operands()) {
    const TYPE_PTR type = operand.Type();
    if (type.Is_encoded() && type.Storage_dtype() != DTYPE::F32)
      bits = std::min(bits, Has_blocks(type.Encoding()) ? 2 * BF16_BITS : BESIDE_HALVES);
  }
  return bits;
}

}  // namespace

FUNC_SCOPE Round_products(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  const std::vector<PHASE> phases = Phases(func);
  const auto is_in = [&](std::string_view name, NODE_PTR node) {
    return std::ranges::any_of(phases, [&](const PHASE& phase) { return phase.name == name && phase.Holds(node); });
  };
  int64_t attention_bits = F32_BITS;
  for (const NODE_PTR node : func.Nodes(OPCODE::CONTRACT))
    attention_bits = std::min(attention_bits, Bits_beside_weights(node));
  return With_bits(func, [&](NODE_PTR node) -> int64_t {
    if (is_constant[node.Id()] || node.Type().Elements() == 0 || is_in(decoding::DECODE, node)) return 0;
    const BODY body(node.Func());
    const bool is_attention = node.Is(OPCODE::ATTENTION);
    if (!is_attention && (!PRODUCT::Of(body) || (Gemv_product(body) && !Experts_product(body)))) return 0;
    int64_t bits = PRECISION::Of(node).bits;
    if (is_in(decoding::PREFILL, node))
      bits = std::min(bits, is_attention ? attention_bits : Bits_beside_weights(node));
    return bits < F32_BITS ? bits : 0;
  });
}

}  // namespace air::codegen::gpu
