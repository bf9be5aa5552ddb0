// A node that changes layout becomes the node with its axes reordered, and a view that restores the old order. Its
// users read through that view and follow suit, so a view survives only where the old order is really needed.
#include <algorithm>
#include <numeric>

#include "air/opt/inline.h"
#include "air/opt/passes.h"
#include "air/tensor/infer.h"

namespace air::opt {
namespace {

using ORDER = std::vector<int64_t>;

class LAYOUTS {
 public:
  explicit LAYOUTS(const FUNC_SCOPE& func) : _is_constant(Constant_nodes(func)) {}

  std::optional<NODE_PTR> Replace(const MATCH& match, TENSOR_BUILDER& build) {
    const NODE_PTR node = match.Node();
    if (node.Is(OPCODE::PARAM)) _channels[node.Id()] = Stored_innermost(node.Type());
    if (!node.Meta().Has(PROP_BODY) || _is_constant[node.Id()]) return std::nullopt;
    const BODY body(node.Func());
    if (Is_transpose(node) && _channels[node.Operand(0).Id()].empty()) {
      _channels[node.Id()] = Moved_innermost(body);
      return std::nullopt;
    }
    const AXIS_SET channels = Channel_axes(node, body);
    ORDER order(node.Rank());
    std::iota(order.begin(), order.end(), 0);
    const auto stays = [&](int64_t axis) {
      return (body.Free(body.Axes()[static_cast<size_t>(axis)]) & channels) == 0;
    };
    ORDER moved;
    // A scatter has no channels, and may have fewer axes than its result.
    if (channels != 0 && (channels & body.Free(body.Innermost_axis())) == 0) {
      moved.assign(std::stable_partition(order.begin(), order.end(), stays), order.end());
    }
    if (moved.empty() &&
        std::ranges::none_of(node.Operands(), [&](NODE_PTR operand) { return _is_restored[operand.Id()]; }))
      return std::nullopt;

    const auto load = [&](BODY_BUILDER& into, NODE_PTR operand, EXPRS index, const EXPRS& guard) {
      NODE_PTR image = match.Image(operand);
      if (_is_restored[operand.Id()]) return SPLICE(into, image).Element(index, guard);
      if (!moved.empty() && _is_constant[operand.Id()] && Is_depthwise_filter(node, body, operand)) {
        ORDER rotated(index.size());
        std::iota(rotated.begin(), rotated.end(), 1);
        rotated.back() = 0;
        image = build.Transpose(image, rotated);
        std::rotate(index.begin(), index.begin() + 1, index.end());
      }
      return into.Load(image, index, guard);
    };
    const NODE_PTR result = Rebuild(build, node, load, order);
    if (moved.empty()) return result;
    ORDER inverse(order.size());
    for (size_t i = 0; i < order.size(); ++i) inverse[static_cast<size_t>(order[i])] = static_cast<int64_t>(i);
    const NODE_PTR restored = build.Transpose(result, inverse);
    _is_restored[node.Id()] = restored != result && restored.Is(OPCODE::MAP);
    if (_is_restored[node.Id()]) _channels[node.Id()] = moved;
    return restored;
  }

 private:
  // The axis that an input's strides put innermost, unless that is where it stands.
  static ORDER Stored_innermost(TYPE_PTR type) {
    const EXPRS strides = type.Tensor_attrs().strides;
    for (size_t axis = 0; axis + 1 < strides.size(); ++axis) {
      if (strides[axis] == 1 && type.Shape()[axis] != 1) return {static_cast<int64_t>(axis)};
    }
    return {};
  }

  // Where a model's own transpose puts its operand's innermost axis. It too can wait until the order is needed.
  static ORDER Moved_innermost(const BODY& transpose) {
    const EXPRS index = transpose.Value().As<LOAD>().index;
    const auto last = std::find_if(index.rbegin(), index.rend(), [](EXPR at) { return at != 0; });
    if (last == index.rend() || *last == transpose.Innermost_axis()[0].Var()) return {};
    return {std::ranges::find(transpose.Axes(), *last, &NODE_PTR::Var) - transpose.Axes().begin()};
  }

  // The axes of the result that should be innermost.
  AXIS_SET Channel_axes(NODE_PTR node, const BODY& body) const {
    const AXIS_SET own = body.Free(body.Axes());
    if (node.Is(OPCODE::CONTRACT))
      return Slides_along_rows(node, body) ? 0 : body.Free(node.Func().Nodes(OPCODE::DOT)[0].Operand(1)) & own;
    if (node.Is(OPCODE::ATTENTION) || node.Is(OPCODE::SCATTER) || node.Is(OPCODE::SORT)) return 0;
    for (const NODE_PTR access : body.Loads()) {
      const LOAD load = access.As<LOAD>();
      AXIS_SET channels = 0;
      for (const int64_t axis : _channels[node.Operand(body.Position(load.tensor)).Id()]) {
        channels |= body.Free(load.index[static_cast<size_t>(axis)]);
      }
      if ((channels & own) != 0) return channels & own;
    }
    return 0;
  }

  static bool Is_depthwise(NODE_PTR dot, const BODY& body) {
    return (body.Free(dot.Operand(1)) & ~body.Free(dot.Operand(0))) == 0;
  }

  // A depthwise convolution of an image that lies channel by channel, as an input does, is fastest along its rows.
  bool Slides_along_rows(NODE_PTR node, const BODY& body) const {
    constexpr int64_t MIN_WIDTH = 8;
    const NODE_PTR dot = node.Func().Nodes(OPCODE::DOT)[0];
    const NODE_PTR left = Uncast(dot.Operand(0));
    if (!Is_depthwise(dot, body) || !left.Is(OPCODE::LOAD) || node.Rank() == 0) return false;
    const NODE_PTR across = body.Axes().back();
    const std::optional<EXPR> step = left.As<LOAD>().Offset().Stride(across.Id());
    return _channels[node.Operand(body.Position(left.Operand(0))).Id()].empty() &&
           across.Type().Bound().Range().max >= MIN_WIDTH && step && (*step == 1 || *step == 2);
  }

  // A filter whose first axis picks the input's channel too. It is read along that axis, and is not packed later.
  static bool Is_depthwise_filter(NODE_PTR node, const BODY& body, NODE_PTR operand) {
    if (!node.Is(OPCODE::CONTRACT) || operand.Rank() < 2) return false;
    const NODE_PTR dot = node.Func().Nodes(OPCODE::DOT)[0];
    return Loads_of(node, body, operand) == NODES{Uncast(dot.Operand(1))} && Is_depthwise(dot, body);
  }

  ID_MAP<NODE_ID, bool> _is_constant;
  ID_MAP<NODE_ID, bool> _is_restored;  // Whether an old node's image is a view that restores its order.
  ID_MAP<NODE_ID, ORDER> _channels;    // For those, inputs and transposes: the axes that are stored innermost.
};

}  // namespace

FUNC_SCOPE Choose_layouts(const FUNC_SCOPE& func) {
  LAYOUTS layouts(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) { return layouts.Replace(match, build); });
}

}  // namespace air::opt
