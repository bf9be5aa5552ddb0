#pragma once

#include "air/ir/rewrite.h"
#include "air/tensor/body_builder.h"
#include "air/tensor/host_tensor.h"

namespace air {

// An attribute that says what part a node plays, where its opcode does not: "Conv", "Norm", "LMHead" and so on.
constexpr std::string_view KIND_KEY = "airc_kind";
// What a decoder's nodes say of how they can be shared among devices; air/shard/shard.cpp tells the use of each.
namespace sharding {
constexpr std::string_view LAYER_KEY = "airc_layer";  // On each layer's output: its number, an i64.
constexpr std::string_view ROLE_KEY = "airc_shard";
constexpr std::string_view UNIT_KEY = "airc_shard_unit";  // The elements of a head, an i64.
constexpr std::string_view EXPERTS_KEY = "airc_experts";  // On the routes: how many they choose from, an i64.
constexpr std::string_view TABLE = "table";
constexpr std::string_view HEAD = "head";
constexpr std::string_view DEPTH = "depth";
constexpr std::string_view EXPERT_INPUT = "expert_input";
constexpr std::string_view EXPERT_ROUTES = "expert_routes";
constexpr std::string_view EXPERT_SHARES = "expert_shares";
constexpr std::string_view EXPERT_DEPTH = "expert_depth";
constexpr std::string_view EXPERT_SUM = "expert_sum";
}  // namespace sharding
// An attribute with the name of each value that fusion has left inside the node, without a buffer.
constexpr std::string_view LAZY_KEY = "airc_lazy";

// A sliding window along one axis.
struct WINDOW {
  EXPR Outputs(EXPR length, bool rounds_up = false) const;

  int64_t size;
  int64_t stride;
  int64_t dilation;
  EXPR pad_before;
  EXPR pad_after;
  // Where the pads were chosen to give this many. Found again from them, it would grow fourfold with each layer.
  EXPR outputs = {};
};

// Builds tensor nodes and infers their types. A small result whose operands are constants is computed at once. Sizes
// that must agree, and cannot be proved to, become requirements of the program.
class TENSOR_BUILDER : public BUILDER {
 public:
  using BUILDER::BUILDER;
  using ELEMENT = std::function<SCALAR(BODY_BUILDER& body, const EXPRS& index)>;
  using AXIS_LIST = std::vector<int64_t>;

  NODE_PTR Param(std::string_view name, TYPE_PTR type);
  // `declared` can give the output strides or a memory format.
  NODE_PTR Result(std::string_view name, NODE_PTR value, const TENSOR_ATTRS& declared = {});
  NODE_PTR Constant(const HOST_TENSOR& tensor);
  NODE_PTR Constant(DTYPE dtype, double value);
  // One matrix [columns, depth], or [depth, columns] if transposed; or with `is_stack`, several of one shape.
  NODE_PTR Encode(const NODES& matrices, ENCODING encoding, bool is_transposed = false, bool is_stack = false);
  // The part of an `encode` node that starts at `first` and has this type. `matrices` are that node's operands here.
  NODE_PTR Encode_part(NODE_PTR whole, const NODES& matrices, const std::vector<int64_t>& first, TYPE_PTR type);
  NODE_PTR State(std::string_view name, TYPE_PTR type, int64_t offset);
  // An integer or bool tensor whose elements are expressions, such as a shape.
  NODE_PTR Sizes(DTYPE dtype, const EXPRS& shape, const EXPRS& values);

  // Gives the next result these attributes, over those that are inferred for it.
  void Declare(TENSOR_ATTRS attrs) { _declared = std::move(attrs); }

  // Everything below is made with these two.
  NODE_PTR Compute(const EXPRS& shape, const ELEMENT& element);
  NODE_PTR Compute(const BODY_BUILDER::CLOSURE& closure);
  // Whether Compute gives a constant for it.
  static bool Is_folded(const BODY_BUILDER::CLOSURE& closure);

  // Applies a function of one SCALAR for each input, with NumPy's broadcasting.
  template <typename FUNCTION>
  NODE_PTR Map(const NODES& inputs, const FUNCTION& function) {
    return Map_all(inputs, [&](const SCALARS& x) -> SCALAR {
      if constexpr (std::is_invocable_v<FUNCTION, SCALAR>) {
        return function(x.at(0));
      } else if constexpr (std::is_invocable_v<FUNCTION, SCALAR, SCALAR>) {
        return function(x.at(0), x.at(1));
      } else {
        return function(x.at(0), x.at(1), x.at(2));
      }
    });
  }
  NODE_PTR Map_all(const NODES& inputs, const std::function<SCALAR(const SCALARS&)>& function);

  // Rounds to the nearest step, ties to even, and saturates.
  NODE_PTR Quantise(NODE_PTR input, DTYPE dtype, QUANTISATION quantisation);
  // To f32, by the parameters in the input's type.
  NODE_PTR Dequantise(NODE_PTR input);
  NODE_PTR Transfer(NODE_PTR input, const std::string& device);

  // `source` gives the input's index for each index of the result.
  NODE_PTR View(NODE_PTR input, const EXPRS& shape, const std::function<EXPRS(EXPRS)>& source);
  NODE_PTR Reshape(NODE_PTR input, const EXPRS& shape);
  // Axis i of the result is axis order[i] of the input.
  NODE_PTR Transpose(NODE_PTR input, const AXIS_LIST& order);
  NODE_PTR Broadcast(NODE_PTR input, const EXPRS& shape);
  NODE_PTR Concat(const NODES& inputs, size_t axis);
  // With zeros.
  NODE_PTR Pad(NODE_PTR input, const EXPRS& before, const EXPRS& after);

  // `fold` is sum, greatest or least. The reduced axes stay, with size 1.
  NODE_PTR Reduce(OPCODE fold, NODE_PTR input, const AXIS_LIST& axes);
  NODE_PTR Mean(NODE_PTR input, const AXIS_LIST& axes);
  NODE_PTR Softmax(NODE_PTR input, const AXIS_LIST& axes);
  // Without scale and bias.
  NODE_PTR Layer_norm(NODE_PTR input, const AXIS_LIST& axes, double epsilon);
  // As NumPy's matmul. Here and in Conv, two tensors of bytes, signed or not, give i32.
  NODE_PTR Matmul(NODE_PTR left, NODE_PTR right);
  // `input` is [batch, channels, ...] and `filter` is [features, channels / groups, ...].
  NODE_PTR Conv(NODE_PTR input, NODE_PTR filter, std::span<const WINDOW> windows, int64_t groups);

  // Gives the plainer of two sizes that must be equal.
  EXPR Unify(EXPR a, EXPR b, const std::function<std::string()>& complaint) const;
  EXPRS Broadcast_shapes(const EXPRS& a, const EXPRS& b) const;

 private:
  NODE_PTR Reduce_then(OPCODE fold, NODE_PTR input, const AXIS_LIST& axes,
                       const std::function<SCALAR(SCALAR, EXPR)>& finish);

  TENSOR_ATTRS _declared;
};

// The type of an output that is declared so and holds this value.
TYPE_PTR Result_type(NODE_PTR value, TYPE_PTR declared);

// The index into a tensor of `shape` that is broadcast to be read at `index`.
EXPRS Broadcast_index(const EXPRS& shape, const EXPRS& index);
// The guard that keeps `index` inside `shape`.
EXPRS Inside(const EXPRS& index, const EXPRS& shape);

// A tensor pass: `rule(match, build)` returns the replacement of `match.Node()`, or nothing.
template <typename RULE>
FUNC_SCOPE Rewrite(const FUNC_SCOPE& func, const RULE& rule) {
  return Rewrite_with<TENSOR_BUILDER>(func, rule);
}

}  // namespace air
