// A widened node is built in f32, followed by a conversion to its own type. Other widened nodes read the former, so the
// conversion survives only where something needs the type, as an output does.
#include <algorithm>

#include "air/opt/rewrites.h"
#include "air/tensor/builder.h"
#include "air/tensor/composite.h"

namespace air::opt {
namespace {

class WIDENER {
 public:
  WIDENER(const FUNC_SCOPE& func, std::span<const DTYPE> dtypes)
      : _dtypes(dtypes), _is_constant(Constant_nodes(func)) {}

  std::optional<NODE_PTR> Replace(const MATCH& match, TENSOR_BUILDER& build) {
    const NODE_PTR node = match.Node();
    if (!Gains(node)) return std::nullopt;
    const auto widened = [&](NODE_PTR operand) {
      if (_wide[operand.Id()]) return _wide[operand.Id()];
      return Is_narrow(operand) ? build.Map({match.Image(operand)}, Widen) : match.Image(operand);
    };
    NODE_PTR wide;
    if (Is_composite(node)) {
      const NODE_PTR input = widened(node.Operand(0));
      wide = node.Is(OPCODE::SOFTMAX)
                 ? build.Softmax(input, {node.Ints().begin(), node.Ints().end()})
                 : build.Layer_norm(input, {node.Ints().begin(), node.Ints().end()}, node.As<NORMALISATION>().epsilon);
    } else {
      wide = Without_rounding(build, node, widened);
    }
    if (!Is_narrow(node)) return wide;
    _wide[node.Id()] = wide;
    return build.Map({wide}, [&](SCALAR x) { return Cast(x, node.Dtype()); });
  }

 private:
  bool Is_narrow(NODE_PTR value) const { return std::ranges::count(_dtypes, value.Dtype()) != 0; }

  // A node that only moves or converts elements is left alone, unless they are wide already.
  bool Gains(NODE_PTR node) const {
    const bool has_body = node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::SCATTER) && !node.Is(OPCODE::SORT);
    if (_is_constant[node.Id()] || !(has_body || Is_composite(node))) return false;
    const TENSOR_ATTRS& attrs = node.Type().Tensor_attrs();
    const NODES operands = node.Operands();
    if (attrs.requires_grad || attrs.pin_memory || (has_body && !node.Func().Nodes(OPCODE::BITCAST).empty()) ||
        std::ranges::none_of(operands, [&](NODE_PTR operand) { return Is_narrow(operand); }))
      return false;
    if (!node.Is(OPCODE::MAP) || std::ranges::any_of(operands, [&](NODE_PTR operand) { return !!_wide[operand.Id()]; }))
      return true;
    return Is_narrow(node) &&
           std::ranges::any_of(node.Func().Nodes(), [](NODE_PTR value) { return value.Meta().Is_arithmetic(); });
  }

  NODE_PTR Without_rounding(TENSOR_BUILDER& build, NODE_PTR node,
                            const std::function<NODE_PTR(NODE_PTR)>& widened) const {
    return build.Compute(node.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
      SPLICE splice(body, node, [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
        return body.Load(widened(operand), at, guard);
      });
      splice.Bind(splice.Body().Axes(), index);
      for (const NODE_PTR value : node.Func().Nodes()) {
        if (value.Is(OPCODE::CAST) && (Is_narrow(value) || Is_narrow(value.Operand(0))))
          splice.Replace(value, splice.Value(value.Operand(0)));
      }
      const SCALAR element = splice.Value(splice.Body().Value());
      build.Declare(node.Type().Tensor_attrs());
      return element;
    });
  }

  std::span<const DTYPE> _dtypes;
  ID_MAP<NODE_ID, bool> _is_constant;
  ID_MAP<NODE_ID, NODE_PTR> _wide;
};

}  // namespace

FUNC_SCOPE Widen_halves(const FUNC_SCOPE& func, std::span<const DTYPE> dtypes) {
  WIDENER widener(func, dtypes);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) { return widener.Replace(match, build); });
}

}  // namespace air::opt
