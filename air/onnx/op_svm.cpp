// Support vector machines, as libsvm has them: one classifier for each pair of classes.
#include <algorithm>
#include <numeric>

#include "air/onnx/scores.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

// Row by row, the kernel of the input with each of the vectors in an attribute.
NODE_PTR Kernel_values(ONNX_CALL& call, std::string_view name, int64_t count, std::string_view kernel) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = Feature_rows(call, DTYPE::F32);
  const REALS numbers = call.Floats(name);
  const EXPRS shape = call.Glob().Ints(INTS{count, std::ssize(numbers) / count});
  const NODE_PTR vectors = Table_of(call, name, numbers, shape);
  if (kernel == "LINEAR") return Times_matrix(build, x, vectors);
  const REALS parameters = call.Floats("kernel_params");
  if (parameters.size() != 3)
    Fail("its kernel_params must be gamma, coef0 and the degree, not {} numbers", parameters.size());
  if (kernel != "RBF") {
    return build.Map({Times_matrix(build, x, vectors)}, [&](SCALAR dot) {
      const SCALAR base = dot * parameters[0] + parameters[1];
      return kernel == "SIGMOID" ? Apply(OPCODE::TANH, {base}) : Apply(OPCODE::POW, {base, base.Like(parameters[2])});
    });
  }
  // Differences keep the digits that expanding the square would cancel.
  Require_shape(build, x, {x.Shape()[0], shape[1]}, "input");
  const NODE_PTR columns = build.Map({build.Transpose(vectors, {1, 0})}, [](SCALAR value) { return -value; });
  return build.Compute({x.Shape()[0], shape[0]}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return Exp(-parameters[0] * body.Fold(OPCODE::SUM, Part(shape, 1), [&](const EXPRS& feature) {
      const SCALAR difference = body.Load(x, {at[0], feature[0]}) + body.Load(columns, {feature[0], at[1]});
      return difference * difference;
    }));
  });
}

NODE_PTR Support_values(ONNX_CALL& call, int64_t count) {
  return Kernel_values(call, "support_vectors", count,
                       call.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
}

NODE_PTR Plus_rho(ONNX_CALL& call, NODE_PTR scores) {
  const REALS rho = call.Floats("rho");
  if (rho.empty()) Fail("it has no rho");
  return call.Builder().Map({scores}, [&](SCALAR score) { return score + rho[0]; });
}

// The position of the classifier of two classes, among those of all pairs in order.
EXPR Pair_of(EXPR a, EXPR b, EXPR classes) {
  const EXPR low = Min(a, b);
  return Max(low * (classes * 2 - low - 1) / 2 + Max(a, b) - low - 1, 0);
}

// [rows, pairs]. A class's vectors have a row of coefficients for each other class.
NODE_PTR Pair_scores(ONNX_CALL& call, const INTS& counts) {
  constexpr int64_t MAX_KERNEL_ENTRIES = int64_t{1} << 26;
  const int64_t classes = std::ssize(counts);
  const int64_t vectors = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  const int64_t pairs = classes * (classes - 1) / 2;
  const REALS coefficients = call.Floats("coefficients");
  if (classes < 2 || vectors != std::ssize(coefficients) / (classes - 1))
    Fail("it has {} coefficients for {} vectors of {} classes", coefficients.size(), vectors, classes);
  if (pairs > MAX_KERNEL_ENTRIES / vectors)
    Fail("{} classes of {} vectors are past the limit of 2^26 pairs times vectors", classes, vectors);
  INTS starts(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), int64_t{0});
  REALS weights(static_cast<size_t>(pairs * vectors));
  auto row = weights.begin();
  const auto copy = [&](size_t own, size_t other) {
    std::copy_n(coefficients.begin() + static_cast<int64_t>(other - (other > own ? 1 : 0)) * vectors + starts[own],
                counts[own], row + starts[own]);
  };
  for (size_t i = 0; i < counts.size(); ++i) {
    for (size_t j = i + 1; j < counts.size(); ++j, row += vectors) {
      copy(i, j);
      copy(j, i);
    }
  }
  const EXPRS shape = call.Glob().Ints(INTS{pairs, vectors});
  const NODE_PTR sums =
      Times_matrix(call.Builder(), Support_values(call, vectors), Table_of(call, "coefficients", weights, shape));
  return Plus(call.Builder(), sums, Table_of(call, "rho", call.Floats("rho"), {shape[0]}));
}

// [rows, class, other]: a function of the pair's value and of whether the class is the pair's first; 0 on the diagonal.
NODE_PTR By_classes(TENSOR_BUILDER& build, NODE_PTR pairs, EXPR classes,
                    const std::function<SCALAR(SCALAR, SCALAR)>& function) {
  return build.Compute({pairs.Shape()[0], classes, classes}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR value = body.Load(pairs, {at[0], Min(Pair_of(at[1], at[2], classes), pairs.Shape()[1] - 1)});
    return Select(Within_guard(body, Equal(at[1], at[2])), value.Like(0),
                  function(value, Within_guard(body, at[1] < at[2])));
  });
}

// Wu, Lin and Weng's second method: it minimises p' Q p by coordinate descent, and stops each row as libsvm does.
NODE_PTR Coupled(TENSOR_BUILDER& build, NODE_PTR pairwise, const std::string& name) {
  constexpr int64_t MAX_SWEEPS = 100;
  const EXPRS shape = pairwise.Shape();
  const EXPR classes = shape[1];
  const auto count = static_cast<double>(classes.Evaluate({}));
  const NODE_PTR squares = build.Reduce(OPCODE::SUM, build.Map({pairwise}, [](SCALAR r) { return r * r; }), {1});
  const NODE_PTR q = build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
    return Select(Within_guard(body, Equal(at[1], at[2])), body.Load(squares, With(at, 1, classes.Lift(0))),
                  -body.Load(pairwise, at) * body.Load(pairwise, {at[0], at[2], at[1]}));
  });
  const auto slopes = [&](NODE_PTR p) {
    const NODE_PTR qp = build.Matmul(q, p);
    const NODE_PTR pqp = build.Reduce(OPCODE::SUM, build.Map({p, qp}, [](SCALAR a, SCALAR b) { return a * b; }), {1});
    return build.Map({pqp, qp}, [](SCALAR whole, SCALAR own) { return whole - own; });
  };
  const NODE_PTR even = Filled(build, With(shape, 2, classes.Lift(1)), DTYPE::F32, 1 / count);
  REPEAT_BUILDER sweeps(build, name, {classes.Lift(MAX_SWEEPS), build.Constant(DTYPE::BOOL, 1)}, {even});
  const NODE_PTR errors = build.Reduce(OPCODE::GREATEST, build.Map({slopes(sweeps.Carried(0))}, Abs), {1});
  const NODE_PTR is_open = build.Map({errors}, [&](SCALAR error) { return 0.005 / count <= error; });
  REPEAT_BUILDER steps(build, name + ".class", {classes}, {sweeps.Carried(0)});
  const NODE_PTR slope = slopes(steps.Carried(0));
  const NODE_PTR moved = build.Compute(even.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPR own = steps.Counter();
    const SCALAR full = body.Load(slope, With(at, 1, own)) / body.Load(q, {at[0], own, own});
    const SCALAR step = Select(body.Load(is_open, With(at, 1, classes.Lift(0))), full, full.Like(0));
    return (body.Load(steps.Carried(0), at) + Select(Within_guard(body, Equal(at[1], own)), step, step.Like(0))) /
           (1 + step);
  });
  const NODE_PTR swept = steps.Finish({moved}).carried[0];
  const NODE_PTR any_open = build.Reduce(OPCODE::GREATEST, is_open, {0, 1, 2});
  return build.Reshape(sweeps.Finish({swept}, {}, any_open).carried[0], Part(shape, 0, 2));
}

NODE_PTR Class_probabilities(ONNX_CALL& call, NODE_PTR scores, EXPR classes) {
  TENSOR_BUILDER& build = call.Builder();
  const auto table = [&](std::string_view name) {
    return Table_of(call, name, call.Floats(name), {scores.Shape()[1]});
  };
  const NODE_PTR firsts = build.Map({scores, table("prob_a"), table("prob_b")}, [](SCALAR score, SCALAR a, SCALAR b) {
    return Clamp(1 / (1 + Exp(score * a + b)), 1e-7, 1 - 1e-7);
  });
  const auto own = [](SCALAR first, SCALAR is_first) { return Select(is_first, first, 1 - first); };
  return Coupled(build, By_classes(build, firsts, classes, own), call.Context().Size_name());
}

}  // namespace

NODE_PTR Import_svm_regressor(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  NODE_PTR scores;
  if (call.Int("n_supports", 0) == 0) {
    scores = Kernel_values(call, "coefficients", 1, "LINEAR");
  } else {
    const int64_t vectors = call.Count("n_supports");
    const NODE_PTR weights =
        Table_of(call, "coefficients", call.Floats("coefficients"), call.Glob().Ints(INTS{1, vectors}));
    scores = Times_matrix(build, Support_values(call, vectors), weights);
  }
  scores = Plus_rho(call, scores);
  if (call.Int("one_class", 0) != 0)
    scores = build.Map({scores}, [](SCALAR score) { return Select(0 < score, score.Like(1), score.Like(-1)); });
  return Transformed_scores(build, scores, Post_transform(call));
}

NODE_PTR Import_svm_classifier(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const INTS labels = Class_labels(call, "classlabels_ints");
  const std::string_view transform = Post_transform(call);
  const INTS counts = Window_list(call, "vectors_per_class", labels.size(), 0);
  if (std::ranges::count(counts, 0) == std::ssize(counts)) {
    const NODE_PTR scores = Plus_rho(call, Kernel_values(call, "coefficients", std::ssize(labels), "LINEAR"));
    call.Set_output(1, Transformed_scores(build, scores, transform));
    return Best_labels(call, scores, labels);
  }
  const EXPR classes = call.Glob().Int(std::ssize(labels));
  const NODE_PTR scores = Pair_scores(call, counts);
  if (!call.Floats("prob_a").empty()) {
    call.Set_output(1, Transformed_scores(build, Class_probabilities(call, scores, classes), transform));
  } else {
    call.Set_output(1, classes == 2 ? Both_classes(build, scores, transform != "NONE", transform)
                                    : Transformed_scores(build, scores, transform));
  }
  const auto wins = [](SCALAR score, SCALAR is_first) { return Cast(Equal(0 < score, is_first), DTYPE::F32); };
  const NODE_PTR votes = build.Reduce(OPCODE::SUM, By_classes(build, scores, classes, wins), {2});
  return Best_labels(call, build.Reshape(votes, Part(votes.Shape(), 0, 2)), labels);
}

}  // namespace air::onnx
