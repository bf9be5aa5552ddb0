#include <algorithm>
#include <array>

#include "air/base/text.h"
#include "air/onnx/idioms.h"
#include "air/onnx/stretch.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

// Of the first two inputs.
NODE_PTR Product(ONNX_CALL& call, const std::array<bool, 2>& is_transposed = {}) {
  TENSOR_BUILDER& build = call.Builder();
  if (const NODE_PTR product = Product_with_blocks(call, is_transposed[0], is_transposed[1])) return product;
  std::array levels = {call.Levels(0), call.Levels(1)};
  std::array operands = {call.Input(0), call.Input(1)};
  for (size_t side = 0; side < 2; ++side) {
    if (!is_transposed[side]) continue;
    levels[side] = Transposed(build, levels[side]);
    operands[side] = build.Transpose(operands[side], {1, 0});
  }
  const QUANTISED sums = Scaled_matmul(build, levels[0], levels[1]);
  return sums.levels ? call.Dequantised(sums) : build.Matmul(operands[0], operands[1]);
}

NODE_PTR Import_matmul(ONNX_CALL& call) {
  const auto batch = [&](size_t position) {
    return Part(call.Input(position).Shape(), 0, std::max<size_t>(call.Input(position).Rank(), 2) - 2);
  };
  const STRETCH stretch(call.Context(), {batch(0), batch(1)});
  ONNX_CALL stretched = call.With_inputs({stretch.Of(call.Input(0), 2), stretch.Of(call.Input(1), 2)});
  return Product(stretched);
}

NODE_PTR Import_gemm(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  for (size_t position = 0; position < 2; ++position) {
    const NODE_PTR input = call.Input(position);
    if (input.Rank() != 2) Fail("input {} must be a matrix, but is {}", position, input.Type().Text());
  }
  const auto scaled = [&](NODE_PTR input, std::string_view attribute) {
    const double factor = call.Float(attribute, 1);
    return factor == 1 ? input : build.Map({input}, [&](SCALAR x) { return x * factor; });
  };
  const NODE_PTR product = scaled(Product(call, {call.Int("transA", 0) != 0, call.Int("transB", 0) != 0}), "alpha");
  if (!call.Has_input(2) || call.Float("beta", 1) == 0) return product;
  const NODES terms = Stretched(call.Context(), {product, scaled(call.Input(2), "beta")});
  return Plus(build, terms[0], terms[1]);
}

// A tensor with a letter for each axis. Those under an ellipsis have small numbers, counted from the last of them.
struct TERM {
  NODE_PTR tensor;
  std::string labels;
};

std::string Expanded(std::string_view term, size_t rank) {
  std::string labels(term);
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; }))
    Fail("{} is not a term of an equation", Quote(term));
  for (char label = 1; dots != std::string::npos && labels.size() < rank; ++label) labels.insert(dots, 1, label);
  return labels;
}

// The product of one or two terms, summed over all labels but these.
TERM Contracted(TENSOR_BUILDER& build, const std::vector<TERM>& terms, const std::string& labels) {
  std::map<char, EXPR> sizes;
  for (const TERM& term : terms) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      const EXPR own = term.tensor.Shape()[axis];
      EXPR& size = sizes[term.labels[axis]];
      size = size ? build.Broadcast_shapes({size}, {own})[0] : own;
    }
  }
  EXPRS shape;
  for (const char label : labels) {
    if (!sizes.contains(label) || std::ranges::count(labels, label) > 1)
      Fail("its result has a label twice, or one that no input has");
    shape.push_back(sizes[label]);
  }
  const NODE_PTR result = build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    std::map<char, EXPR> at;
    for (size_t axis = 0; axis < labels.size(); ++axis) at[labels[axis]] = index[axis];
    NODES summed;
    for (const auto& [label, size] : sizes) {
      if (at.contains(label)) continue;
      summed.push_back(body.New_axes({&size, 1}).nodes[0]);
      at[label] = summed.back().Var();
    }
    SCALARS factors;
    for (const TERM& term : terms) {
      const EXPRS own = Mapped(term.labels, [&](char label) { return at[label]; });
      factors.push_back(body.Load(term.tensor, Broadcast_index(term.tensor.Shape(), own)));
    }
    if (summed.empty()) return factors.size() == 1 ? factors[0] : factors[0] * factors[1];
    return Cast(body.Fold(factors.size() == 1 ? OPCODE::SUM : OPCODE::DOT, factors, summed), factors[0].Dtype());
  });
  return {result, labels};
}

NODE_PTR Import_einsum(ONNX_CALL& call) {
  std::string equation(call.String("equation", ""));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ",";
  if (std::cmp_not_equal(std::ranges::count(left, ','), call.Input_count()))
    Fail("{} does not have a term for each of its {} inputs", Quote(equation), call.Input_count());
  std::vector<TERM> terms;
  std::string all;
  size_t start = 0;
  for (const NODE_PTR input : call.Inputs()) {
    const size_t end = left.find(',', start);
    terms.push_back({input, Expanded(left.substr(start, end - start), input.Rank())});
    if (terms.back().labels.size() != input.Rank()) Fail("{} does not fit {}", Quote(equation), input.Type().Text());
    all += terms.back().labels;
    start = end + 1;
  }
  std::string wanted = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  size_t broadcast_axes = 0;
  for (char label = 1; label <= 'z'; ++label) {
    if (label < 'A' && all.find(label) != std::string::npos) ++broadcast_axes;
    if (label >= 'A' && arrow == std::string::npos && std::ranges::count(all, label) == 1) wanted += label;
  }
  wanted = Expanded(wanted, Expanded(wanted, 0).size() + broadcast_axes);

  // From the left, each product keeps the labels that are still needed.
  for (; terms.size() > 2; terms.erase(terms.begin())) {
    std::string later = wanted;
    for (size_t i = 2; i < terms.size(); ++i) later += terms[i].labels;
    std::string kept;
    for (const char label : terms[0].labels + terms[1].labels) {
      if (later.find(label) != std::string::npos && kept.find(label) == std::string::npos) kept += label;
    }
    terms[1] = Contracted(call.Builder(), {terms[0], terms[1]}, kept);
  }
  return Contracted(call.Builder(), terms, wanted).tensor;
}

// Gaussian elimination. Each round takes the largest element of its column as the pivot, and swaps that row up.
NODE_PTR Import_det(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = Widened(build, call.Input(0));
  const size_t row = Axis(-2, x.Rank());
  const EXPRS batch = Part(x.Shape(), 0, row);
  const EXPR size = x.Shape()[row];
  Require_shape(build, x, Chained({batch, {size, size}}), "matrix");
  REPEAT_BUILDER repeat(build, call.Context().Size_name(), {size}, {x, Filled(build, batch, x.Dtype(), 1)});
  const EXPR step = repeat.Counter();
  const NODE_PTR matrix = repeat.Carried(0);
  const NODE_PTR sizes = build.Compute(Chained({batch, {size}}), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR element = body.Load(matrix, Chained({index, {step}}));
    return Select(Within_guard(body, {index[row] - step}), Abs(element), element.Like(-1));
  });
  const NODE_PTR pivots = Picked(build, Sorted_positions(build, sizes, size.Lift(1), true), row, size.Lift(0));
  const auto pivot_row = [&](BODY_BUILDER& body, const EXPRS& index, EXPR column) {
    const EXPRS which = Part(index, 0, row);
    return body.Load(matrix, Chained({which, {Data_index(body, pivots, which, size), column}}));
  };
  const NODE_PTR reduced = build.Compute(matrix.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR is_swapped = Equal(body.Load(pivots, Part(index, 0, row)), Value_of(body, index[row]));
    const auto own = [&](EXPR column) {
      const EXPRS at = With(index, row + 1, column);
      return Select(is_swapped, body.Load(matrix, With(at, row, step)), body.Load(matrix, at));
    };
    const SCALAR pivot = pivot_row(body, index, step);
    return own(index.back()) - Select(Equal(pivot, 0), pivot, own(step) / pivot) * pivot_row(body, index, index.back());
  });
  const NODE_PTR product = build.Compute(batch, [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR grown = body.Load(repeat.Carried(1), index) * pivot_row(body, index, step);
    return Select(Equal(body.Load(pivots, index), Value_of(body, step)), grown, -grown);
  });
  return Converted(build, repeat.Finish({reduced, product}).carried[1], call.Input(0).Dtype());
}

}  // namespace

OPERATORS Linear_operators() {
  return {
      {"Det", Import_det},
      {"Einsum", Import_einsum},
      {"Gemm", Import_gemm},
      {"MatMul", Import_matmul},
  };
}

}  // namespace air::onnx
