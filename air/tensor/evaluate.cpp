#include "air/tensor/evaluate.h"

#include <map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/ir/verify.h"
#include "air/tensor/composite.h"
#include "air/tensor/encode.h"
#include "air/tensor/strided.h"

namespace air {
namespace {

// The body that computes a node, and the nodes that it captures. `value` gives an operand's bytes.
template <typename VALUE>
std::pair<const FUNC_SCOPE*, std::vector<BLOB>> Closure_of(NODE_PTR node, const VALUE& value) {
  BODY_BUILDER::CLOSURE closure{};
  if (Is_composite(node)) {
    closure = Composite_body(node, node.Operand(0));
  } else {
    closure = {&node.Func(), node.Operands(node.Is(OPCODE::LAUNCH) ? 1 : 0)};
  }
  std::vector<BLOB> operands;
  for (const NODE_PTR operand : closure.operands) operands.push_back(value(operand));
  return {closure.body, operands};
}

template <typename VALUE>
void Stream_encoded(NODE_PTR node, const VALUE& value, const BYTE_SINK& sink) {
  const std::vector<int64_t> shape = Concrete_shape(node.Type(), {});
  const auto first = [&](size_t axis) { return static_cast<size_t>(node.Ints(1).empty() ? 0 : node.Ints(1)[axis]); };
  const MATRIX_PART part{first(0), first(1), static_cast<size_t>(shape[shape.size() - 2]),
                         static_cast<size_t>(shape.back())};
  for (const NODE_PTR matrix : node.Operands()) {
    Encode_matrix({matrix.Dtype(), Concrete_shape(matrix.Type(), {}), value(matrix)}, node.Int() != 0,
                  node.Type().Encoding(), sink, part);
  }
}

template <typename VALUE>
BLOB Evaluate_node(NODE_PTR node, std::span<const int64_t> dims, const VALUE& value) {
  if (node.Is(OPCODE::CONSTANT)) return node.Constant();
  if (node.Is(OPCODE::ENCODE)) {
    std::vector<std::byte> bytes;
    Stream_encoded(node, value,
                   [&](std::span<const std::byte> piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
    return BLOB(std::move(bytes));
  }
  if (node.Is(OPCODE::WEIGHT) || node.Is(OPCODE::VIEW)) return value(node.Operand(0));
  if (node.Is(OPCODE::TRANSFER)) return From_storage(value(node.Operand(0)), node.Operand(0).Type(), dims).bytes;
  if (!node.Meta().Has(PROP_BODY) && !Is_composite(node) && !node.Is(OPCODE::LAUNCH)) return {};
  const auto [body, operands] = Closure_of(node, value);
  const BLOB elements = Evaluate_body(*body, operands, dims);
  return node.Is(OPCODE::LAUNCH) ? To_storage(elements, node.Type(), dims, value(node.Operand(0))) : elements;
}

void Check_dims(GLOB_SCOPE& glob, std::span<const int64_t> dims) {
  for (size_t i = 0; i < dims.size(); ++i) {
    const DIM_DATA& dim = glob.Dims()[i];
    if (dims[i] < dim.min || dims[i] > dim.max) {
      Fail("dimension {} is {}, but the model takes {} to {}", Quote(dim.name), dims[i], dim.min, dim.max);
    }
  }
  for (const REQUIREMENT& fact : glob.Requirements()) {
    if (fact.nonnegative.Evaluate(dims) >= 0) continue;
    Fail("{}, with {}", fact.reason, Join(fact.nonnegative.Dims(), " and ", [&](DIM_ID dim) {
           return fmt::format("{} = {}", glob.Dim(dim).Text(), dims[dim.Value()]);
         }));
  }
}

}  // namespace

void Evaluate_constant(NODE_PTR node, const BYTE_SINK& sink) {
  while (node.Is(OPCODE::WEIGHT)) node = node.Operand(0);
  if (node.Is(OPCODE::CONSTANT)) return sink(node.Constant().Bytes());
  std::map<NODE_ID, BLOB> needed;
  for (NODES pending = node.Operands(); !pending.empty();) {
    const NODE_PTR next = pending.back();
    pending.pop_back();
    if (!needed.emplace(next.Id(), BLOB()).second) continue;
    for (const NODE_PTR operand : next.Operands()) pending.push_back(operand);
  }
  const auto value = [&](NODE_PTR operand) { return needed.at(operand.Id()); };
  for (auto& [id, bytes] : needed) bytes = Evaluate_node(node.Sibling(id), {}, value);
  if (node.Is(OPCODE::ENCODE)) return Stream_encoded(node, value, sink);
  const auto [body, operands] = Closure_of(node, value);
  Evaluate_body(*body, operands, {}, sink);
}

std::vector<HOST_TENSOR> Evaluate(const FUNC_SCOPE& func, std::span<const HOST_TENSOR> inputs) {
  const LEVEL level = Level_of(func);
  if (level == LEVEL::LOOP) Fail("the evaluator does not run loop functions");
  if (MESH::Of(func.Glob()).Shards() > 1) Fail("the evaluator does not run a program of several shards");
  const std::vector<int64_t> dims = Bind_dims(func, inputs);
  ID_MAP<NODE_ID, BLOB> values;
  const auto value = [&](NODE_PTR operand) { return values[operand.Id()]; };
  std::vector<HOST_TENSOR> results;
  size_t next_input = 0;
  std::map<int64_t, BLOB> states;  // By offset, as last written.
  ID_MAP<NODE_ID, NODE_PTR> state_of;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::STATE)) {
      const BLOB zeros(std::vector<std::byte>(Storage_bytes(node.Type(), dims)));
      values[node.Id()] = states.emplace(node.As<STATE>().offset, zeros).first->second;
      state_of[node.Id()] = node;
      continue;
    }
    // A value is held as the whole of its storage, as that was when the value was made.
    const BLOB bytes = node.Is(OPCODE::PARAM) ? To_storage(inputs[next_input++].bytes, node.Type(), dims)
                                              : Evaluate_node(node, dims, value);
    values[node.Id()] = bytes;
    if (node.Is(OPCODE::SCATTER) || node.Is(OPCODE::LAUNCH)) {
      const NODE_PTR state =
          state_of[(node.Is(OPCODE::LAUNCH) ? node.Operand(0) : Scatter_base(node.Func(), node.Operands())).Id()];
      state_of[node.Id()] = state;
      if (state) states[state.As<STATE>().offset] = bytes;
    }
    if (!node.Is(OPCODE::RESULT)) continue;
    results.push_back(
        From_storage(value(node.Operand(0)), (level == LEVEL::TENSOR ? node.Operand(0) : node).Type(), dims));
  }
  return results;
}

std::vector<int64_t> Bind_dims(const FUNC_SCOPE& func, std::span<const HOST_TENSOR> inputs) {
  const NODES params = func.Nodes(OPCODE::PARAM);
  if (params.size() != inputs.size()) Fail("the model takes {} inputs, not {}", params.size(), inputs.size());
  std::vector<int64_t> dims(func.Glob().Dims().size(), -1);
  const auto mismatch = [&](size_t i) {
    std::string known;
    for (const EXPR size : params[i].Shape()) {
      const DIM_ID dim = size.As_dim();
      if (dim && dims[dim.Value()] >= 0)
        known += fmt::format("{} {} = {}", known.empty() ? " with" : ",", size.Text(), dims[dim.Value()]);
    }
    Fail("input {} is {}, but the model takes {}{}", Quote(params[i].Sym().Name()), inputs[i].Type_text(),
         params[i].Type().Text(), known);
  };
  for (size_t i = 0; i < params.size(); ++i) {
    const EXPRS shape = params[i].Shape();
    if (inputs[i].dtype != params[i].Dtype() || inputs[i].shape.size() != shape.size()) mismatch(i);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const DIM_ID dim = shape[axis].As_dim();
      if (dim && dims[dim.Value()] < 0) dims[dim.Value()] = inputs[i].shape[axis];
    }
  }
  for (size_t i = 0; i < params.size(); ++i) {
    if (Concrete_shape(params[i].Type(), dims) != inputs[i].shape) mismatch(i);
  }
  Check_dims(func.Glob(), dims);
  return dims;
}

std::vector<int64_t> Concrete_shape(TYPE_PTR type, std::span<const int64_t> dims) {
  std::vector<int64_t> shape;
  for (const EXPR size : type.Shape()) shape.push_back(size.Evaluate(dims));
  return shape;
}

}  // namespace air
