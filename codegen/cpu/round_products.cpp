// Uses the leeway that a node's precision gives, where the target has a faster way than f32. From here on the leeway is
// a field of the dot, so schedules see it and kernels of two precisions are not shared.
#include <algorithm>

#include "air/decoder/interface.h"
#include "air/ir/precision.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/attention_parts.h"
#include "codegen/product/choose_precision.h"
#include "codegen/product/matrix_form.h"

namespace air::codegen::cpu {
namespace {

// Keys, values and weights are all staged at run time, so the instruction must be well ahead.
bool Attention_pays(const BODY& body, const TARGET& target, int64_t bits) {
  constexpr int64_t MIN_ROWS = 16;
  constexpr double MIN_SPEEDUP = 1.8;
  const auto parts = ATTENTION::Of(body);
  const auto form = parts ? Attention_form(body, *parts, target, bits) : std::nullopt;
  if (!form || Volume(body, parts->rows).Range().max < MIN_ROWS) return false;
  const auto fill = [&](const NODES& axes) {
    const EXPR size = Volume(body, axes);
    return static_cast<double>(size.Range().max) / static_cast<double>(Round_up(size, MATRIX_FORM::SIDE).Range().max);
  };
  return form->Speedup(target) * (fill(parts->depth) + fill(parts->column)) / 2 >= MIN_SPEEDUP;
}

class ROUNDING {
 public:
  ROUNDING(const FUNC_SCOPE& func, const TARGET& target)
      : _target(target), _is_constant(Constant_nodes(func)), _phases(Phases(func)) {}

  // The bits that the node's last dot should keep, given those that it must. 0 if rounding would gain nothing.
  int64_t Bits(NODE_PTR node, int64_t needed) const {
    // Decoding is bound by memory, and its result must not depend on how many sequences take part.
    if (!Has_float_product(node) || _is_constant[node.Id()] || node.Type().Elements() == 0 ||
        Is_in(decoding::DECODE, node))
      return 0;
    const BODY body(node.Func());
    if (node.Is(OPCODE::ATTENTION)) return Attention_pays(body, _target, needed) ? needed : 0;
    auto product = PRODUCT::Of_plain(body);
    const bool is_packed = product && Is_from_weights(node, product->right, _is_constant);
    if (!product) product = PRODUCT::Of_encoded(body);
    if (!product) return 0;
    // Such a format rounds activations to 8 bits anyway, so bf16 loses no more.
    const FORMAT* format = product->Format();
    if (format != nullptr && format->rounds_activations && (needed < F32_BITS || Is_in(decoding::PREFILL, node)))
      needed = BF16_BITS;
    const auto form = MATRIX_FORM::Of(_target, *product, needed);
    return form && form->Pays(_target, body, *product, is_packed) ? needed : 0;
  }

 private:
  bool Is_in(std::string_view name, NODE_PTR node) const {
    return std::ranges::any_of(_phases, [&](const PHASE& phase) { return phase.name == name && phase.Holds(node); });
  }

  const TARGET& _target;
  ID_MAP<NODE_ID, bool> _is_constant;
  std::vector<PHASE> _phases;
};

}  // namespace

FUNC_SCOPE Round_products(const FUNC_SCOPE& func, const TARGET& target) {
  const ROUNDING rounding(func, target);
  return With_bits(func, [&](NODE_PTR node) { return rounding.Bits(node, PRECISION::Of(node).bits); });
}

double Share_that_gains(const FUNC_SCOPE& func, const TARGET& target, const PRECISION& precision,
                        int64_t least_weights) {
  if (Choose_staged_mma(target, DTYPE::BF16, DTYPE::BF16) == nullptr) return 0;
  // A size that is not known counts as a typical length.
  std::vector<int64_t> dims;
  for (const DIM_DATA& dim : func.Glob().Dims()) dims.push_back(std::clamp<int64_t>(32, dim.min, dim.max));
  const ROUNDING rounding(func, target);
  const auto is_constant = Constant_nodes(func);
  double all = 0;
  double gaining = 0;
  for (const NODE_PTR node : func.Nodes()) {
    if (!node.Meta().Has(PROP_BODY) || is_constant[node.Id()]) continue;
    const BODY body(node.Func());
    const auto work = static_cast<double>(body.Work().Evaluate(dims));
    all += work;
    if (rounding.Bits(node, precision.bits) == 0 || rounding.Bits(node, PRECISION::Of(node).bits) != 0) continue;
    const NODE_PTR right = node.Func().Nodes(OPCODE::DOT).back().Operand(1);
    if (body.Volume(body.Free(right)).Evaluate(dims) >= least_weights) gaining += work;
  }
  return all > 0 ? gaining / all : 0;
}

}  // namespace air::codegen::cpu
