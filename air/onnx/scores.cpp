#include "air/onnx/scores.h"

#include <numbers>

namespace air::onnx {
namespace {

// By Winitzki's approximation of the inverse of erf, as in ONNX Runtime and onnx's reference.
SCALAR Probit(SCALAR p) {
  constexpr double A = 0.147;
  const SCALAR x = 2 * p - 1;
  const SCALAR log = Log((1 - x) * (1 + x));
  const SCALAR middle = 2 / (std::numbers::pi * A) + 0.5 * log;
  const SCALAR size = Sqrt(Sqrt(middle * middle - log / A) - middle) * std::numbers::sqrt2;
  return Select(x < 0, -size, size);
}

}  // namespace

NODE_PTR Feature_rows(ONNX_CALL& call, DTYPE dtype) {
  const NODE_PTR x = Converted(call.Builder(), call.Input(0), dtype);
  if (x.Rank() != 1 && x.Rank() != 2)
    Fail("its input must be [rows, features], but is {}", call.Input(0).Type().Text());
  return x.Rank() == 2 ? x : call.Builder().Reshape(x, {call.Glob().Int(1), x.Shape()[0]});
}

NODE_PTR Table_of(ONNX_CALL& call, std::string_view name, const REALS& values, const EXPRS& shape, DTYPE dtype) {
  if (call.Glob().Product(shape) != std::ssize(values))
    Fail("its {} has {} numbers, which do not fill {}", name, values.size(), Shape_text(shape));
  HOST_TENSOR tensor = From_list(dtype, values);
  tensor.shape = Mapped(shape, [](EXPR size) { return size.Evaluate({}); });
  return call.Builder().Constant(tensor);
}

REALS Reals_of(ONNX_CALL& call, const std::string& name) {
  for (const ATTRIBUTE_PROTO* attribute : {call.Attribute(name + "_as_tensor"), call.Attribute(name)}) {
    if (attribute == nullptr || !attribute->tensor) continue;
    const HOST_TENSOR tensor = call.Tensors().Read(*attribute->tensor);
    REALS values(tensor.Elements());
    for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.Real_at(i);
    return values;
  }
  return call.Floats(name);
}

void Refuse_strings(ONNX_CALL& call, std::string_view name) {
  if (!call.Strings(name).empty())
    Fail("its {} are strings, which are not supported; encode them as integers before training", name);
}

INTS Class_labels(ONNX_CALL& call, std::string_view name) {
  Refuse_strings(call, "classlabels_strings");
  INTS labels = call.Ints(name, {});
  if (labels.empty()) Fail("it has no {}", name);
  return labels;
}

std::string_view Post_transform(ONNX_CALL& call) {
  return call.Choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

NODE_PTR Transformed_scores(TENSOR_BUILDER& build, NODE_PTR scores, std::string_view transform) {
  if (transform == "NONE") return scores;
  if (transform == "LOGISTIC") return Activated(build, scores, {"Sigmoid"});
  if (transform == "PROBIT") return build.Map({scores}, Probit);
  if (transform == "SOFTMAX") return build.Softmax(scores, {1});
  const NODE_PTR weights =
      build.Map({scores, build.Reduce(OPCODE::GREATEST, scores, {1})},
                [](SCALAR score, SCALAR peak) { return Select(1e-7 < Abs(score), Exp(score - peak), score.Like(0)); });
  return build.Map({weights, build.Reduce(OPCODE::SUM, weights, {1})},
                   [](SCALAR weight, SCALAR sum) { return weight / sum; });
}

NODE_PTR Both_classes(TENSOR_BUILDER& build, NODE_PTR scores, bool is_probability, std::string_view transform) {
  const NODE_PTR other = build.Map({scores}, [&](SCALAR score) { return is_probability ? 1 - score : -score; });
  const NODE_PTR both = build.Concat({other, scores}, 1);
  return transform == "PROBIT" || (transform == "LOGISTIC" && !is_probability)
             ? Transformed_scores(build, both, transform)
             : both;
}

NODE_PTR Best_labels(ONNX_CALL& call, NODE_PTR scores, const INTS& labels) {
  TENSOR_BUILDER& build = call.Builder();
  if (scores.Shape()[1] != std::ssize(labels))
    Fail("it has {} labels for {} classes", labels.size(), scores.Shape()[1].Text());
  const NODE_PTR best = build.Reshape(call.As("ArgMax", {build.Transpose(scores, {1, 0})}), {scores.Shape()[0]});
  return call.As("Gather", {build.Constant(From_list(DTYPE::I64, labels)), best});
}

NODE_PTR Binary_labels(TENSOR_BUILDER& build, NODE_PTR scores, double threshold, const INTS& labels) {
  return build.Map({build.Reshape(scores, {scores.Shape()[0]})}, [&](SCALAR score) {
    const auto label = [&](size_t which) {
      return Literal(score.Builder(), DTYPE::I64, NUMBER{.integer = labels.at(which)});
    };
    return Select(threshold < score, label(1), label(0));
  });
}

}  // namespace air::onnx
