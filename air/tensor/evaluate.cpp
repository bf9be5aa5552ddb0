#include "air/tensor/evaluate.h"

#include <map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/ir/field_views.h"
#include "air/ir/rewrite.h"
#include "air/ir/verify.h"
#include "air/tensor/composite.h"
#include "air/tensor/encode.h"
#include "air/tensor/strided.h"

namespace air {
namespace {

// The body that computes a node, and the nodes that it captures. `value` gives an operand's bytes.
template <typename VALUE>
std::pair<const FUNC_SCOPE*, std::vector<BLOB>> Closure_of(NODE_PTR node, const VALUE& value) {
  const auto [body, operands] =
      Is_composite(node) ? Composite_body(node, node.Operand(0))
                         : BODY_BUILDER::CLOSURE{&node.Func(), node.Operands(node.Is(OPCODE::LAUNCH) ? 1 : 0)};
  return {body, Mapped(operands, value)};
}

template <typename VALUE>
void Stream_encoded(NODE_PTR node, const VALUE& value, const BYTE_SINK& sink) {
  const auto tensor = [&](NODE_PTR operand) {
    const std::vector<int64_t> sizes = Concrete_shape(operand.Type(), {});
    return operand.Type().Is_encoded() ? Decoded_matrix(value(operand), operand.Type().Encoding(), sizes[0], sizes[1])
                                       : HOST_TENSOR{operand.Dtype(), sizes, value(operand)};
  };
  const ENCODE encode = node.As<ENCODE>();
  if (encode.source == ENCODE::SOURCE::LEVELS) {
    QUANTISED_MATRIX matrix{value(node.Operand(0)), tensor(node.Operand(1)), {}};
    if (node.Operand_count() > 2) matrix.zeros = tensor(node.Operand(2));
    return Repack_matrix(matrix, node.Type().Encoding(), sink);
  }
  const std::vector<int64_t> shape = Concrete_shape(node.Type(), {});
  const auto first = [&](size_t axis) { return static_cast<size_t>(encode.first.empty() ? 0 : encode.first[axis]); };
  const MATRIX_PART part{first(0), first(1), static_cast<size_t>(shape[shape.size() - 2]),
                         static_cast<size_t>(shape.back())};
  for (const NODE_PTR matrix : node.Operands()) {
    encode.source == ENCODE::SOURCE::GGML
        ? Repack_blocks(tensor(matrix), node.Type().Encoding(), part, sink)
        : Encode_matrix(tensor(matrix), encode.is_transposed, node.Type().Encoding(), sink, part);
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
  if (node.Is(OPCODE::TRANSFER) || node.Is(OPCODE::MUTABLE))
    return From_storage(value(node.Operand(0)), node.Operand(0).Type(), dims).bytes;
  if (!node.Meta().Has(PROP_BODY) && !Is_composite(node) && !node.Is(OPCODE::LAUNCH)) return {};
  const auto [body, operands] = Closure_of(node, value);
  const BLOB elements = Evaluate_body(*body, operands, dims);
  return node.Is(OPCODE::LAUNCH) ? To_storage(elements, node.Type(), dims, value(node.Operand(0))) : elements;
}

void Check_requirement(GLOB_SCOPE& glob, const REQUIREMENT& fact, std::span<const int64_t> dims) {
  if (fact.nonnegative.Evaluate(dims) >= 0) return;
  Fail("{}, with {}", fact.reason, Join(fact.nonnegative.Dims(), " and ", [&](DIM_ID dim) {
         return fmt::format("{} = {}", glob.Dim(dim).Text(), dims[dim.Value()]);
       }));
}

void Check_dims(GLOB_SCOPE& glob, std::span<const int64_t> dims) {
  for (size_t i = 0; i < dims.size(); ++i) {
    const DIM_DATA& dim = glob.Dims()[i];
    if (dims[i] < dim.min || dims[i] > dim.max) {
      Fail("dimension {} is {}, but the model takes {} to {}", Quote(dim.name), dims[i], dim.min, dim.max);
    }
  }
  for (const REQUIREMENT& fact : glob.Requirements()) {
    if (!fact.nonnegative.Is_measured()) Check_requirement(glob, fact, dims);
  }
}

// What a node scatters into, if it does.
NODE_PTR Base_of(NODE_PTR node) {
  if (!node.Is(OPCODE::SCATTER) && !node.Is(OPCODE::LAUNCH)) return {};
  return Scatter_base(node.Func(), node.Operands(node.Is(OPCODE::LAUNCH) ? 1 : 0));
}

// One run of a function. A value is held as the whole of its storage, as that was when the value was made. But a
// mutable and the scatters into it all hold the latest content, since a repeat comes back to them, or skips them.
class RUN {
 public:
  RUN(const FUNC_SCOPE& func, std::span<const HOST_TENSOR> inputs)
      : _func(func),
        _inputs(inputs),
        _dims(Bind_dims(func, inputs)),
        _repeats(func),
        _facts(Measured_requirements(func)) {
    std::fill(_dims.begin() + std::ssize(func.Glob().Given_dims()), _dims.end(), 0);
    for (const NODE_PTR node : func.Nodes()) {
      const NODE_PTR base = Base_of(node);
      const NODE_PTR root = base ? _roots[base.Id()] : node;
      _roots[node.Id()] = root;
    }
    for (const NODE_PTR node : func.Nodes()) {
      if (node.Is(OPCODE::STATE)) _states[node.Id()] = node;
      if (!node.Is(OPCODE::SCATTER) && !node.Is(OPCODE::LAUNCH)) continue;
      const NODE_PTR state = _states[(node.Is(OPCODE::LAUNCH) ? node.Operand(0) : Base_of(node)).Id()];
      _states[node.Id()] = state;
      if (state) _roots[node.Id()] = node;
    }
  }

  std::vector<HOST_TENSOR> Results() {
    const LEVEL level = Level_of(_func);
    // Constants come first: one in a repeat that is skipped may be needed after it.
    const auto is_constant = Constant_nodes(_func);
    for (const NODE_PTR node : _func.Nodes()) {
      if (is_constant[node.Id()]) Compute(node);
    }
    std::vector<HOST_TENSOR> results;
    for (size_t id = 0; id < _func.Size(); ++id) {
      const NODE_PTR node = _func.Node(NODE_ID(id));
      if (Is_control(node)) {
        id = Follow(node).Id().Value();
      } else if (node.Is(OPCODE::RESULT)) {
        const NODE_PTR value = node.Operand(0);
        results.push_back(From_storage(Value(value), (level == LEVEL::TENSOR ? value : node).Type(), _dims));
      } else if (!is_constant[node.Id()]) {
        Compute(node);
      }
    }
    return results;
  }

 private:
  BLOB Value(NODE_PTR node) const { return _values[_roots[node.Id()].Id()]; }

  void Compute(NODE_PTR node) {
    const NODE_PTR state = _states[node.Id()];
    BLOB bytes;
    if (node.Is(OPCODE::STATE)) {
      bytes = _stored.try_emplace(node.As<STATE>().offset, Zeros(node)).first->second;
    } else if (node.Is(OPCODE::PARAM)) {
      bytes = To_storage(_inputs[_next_input++].bytes, node.Type(), _dims);
    } else if (node.Operand_count() == 0 && (node.Is(OPCODE::MUTABLE) || node.Is(OPCODE::ALLOC) ||
                                             node.Is(OPCODE::BUFFER) || node.Is(OPCODE::OUTPUT))) {
      bytes = Value(node).Size() == Storage_bytes(node.Type(), _dims) ? Value(node) : Zeros(node);
    } else {
      bytes = Evaluate_node(node, _dims, std::bind_front(&RUN::Value, this));
    }
    if (state) _stored[state.As<STATE>().offset] = bytes;
    _values[_roots[node.Id()].Id()] = bytes;
  }

  BLOB Zeros(NODE_PTR node) const { return BLOB(std::vector<std::byte>(Storage_bytes(node.Type(), _dims))); }

  int64_t Scalar(NODE_PTR node) const { return From_storage(Value(node), node.Type(), _dims).At(0).integer; }

  // Gives the node after which the run goes on.
  NODE_PTR Follow(NODE_PTR node) {
    if (node.Is(OPCODE::MEASURE)) return Set(node, Scalar(node.Operand(0)));
    const NODE_PTR repeat = node.Is(OPCODE::REPEAT) ? node : _repeats.Around(node);
    const int64_t done = node == repeat ? 0 : repeat.As<CONTROL>().dim.Evaluate(_dims) + 1;
    const bool goes_on = done < repeat.As<CONTROL>().rounds.Evaluate(_dims) &&
                         (repeat.Operand_count() == 0 || Scalar(repeat.Operand(0)) != 0);
    return Set(goes_on ? repeat : _repeats.End(repeat), done);
  }

  NODE_PTR Set(NODE_PTR control, int64_t size) {
    const EXPR dim = control.As<CONTROL>().dim;
    const int64_t bound = dim.Upper_bound().Evaluate(_dims);
    if (size < 0 || size > bound) Fail("{} is {}, but its bounds are 0 and {}", dim.Text(), size, bound);
    _dims[dim.As_dim().Value()] = size;
    for (const REQUIREMENT& fact : _facts[control.Id()]) Check_requirement(_func.Glob(), fact, _dims);
    return control;
  }

  const FUNC_SCOPE& _func;
  std::span<const HOST_TENSOR> _inputs;
  size_t _next_input = 0;
  std::vector<int64_t> _dims;
  REPEATS _repeats;
  ID_MAP<NODE_ID, std::vector<REQUIREMENT>> _facts;
  ID_MAP<NODE_ID, NODE_PTR> _roots;   // Under which node its value is held.
  ID_MAP<NODE_ID, NODE_PTR> _states;  // The state that it is or writes.
  ID_MAP<NODE_ID, BLOB> _values;
  std::map<int64_t, BLOB> _stored;  // The states by offset, as last written.
};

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
  if (Level_of(func) == LEVEL::LOOP) Fail("the evaluator does not run loop functions");
  if (MESH::Of(func.Glob()).Shards() > 1) Fail("the evaluator does not run a program of several shards");
  return RUN(func, inputs).Results();
}

std::vector<int64_t> Bind_dims(const FUNC_SCOPE& func, std::span<const HOST_TENSOR> inputs) {
  const NODES params = func.Nodes(OPCODE::PARAM);
  if (params.size() != inputs.size()) Fail("the model takes {} inputs, not {}", params.size(), inputs.size());
  std::vector<int64_t> dims(func.Glob().Given_dims().size(), -1);
  const auto mismatch = [&](size_t i) {
    std::string known;
    for (const EXPR size : params[i].Shape()) {
      const DIM_ID dim = size.As_dim();
      if (dim && !size.Is_measured() && dims[dim.Value()] >= 0)
        known += fmt::format("{} {} = {}", known.empty() ? " with" : ",", size.Text(), dims[dim.Value()]);
    }
    Fail("input {} is {}, but the model takes {}{}{}", Quote(params[i].Sym().Name()), inputs[i].Type_text(),
         params[i].Type().Text(), known,
         known.empty() ? "" : "; if axes of one name may differ, rename them with --shape");
  };
  for (size_t i = 0; i < params.size(); ++i) {
    const EXPRS shape = params[i].Shape();
    if (inputs[i].dtype != params[i].Dtype() || inputs[i].shape.size() != shape.size()) mismatch(i);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const DIM_ID dim = shape[axis].As_dim();
      if (dim && !shape[axis].Is_measured() && dims[dim.Value()] < 0) dims[dim.Value()] = inputs[i].shape[axis];
    }
  }
  for (size_t i = 0; i < params.size(); ++i) {
    // A cotangent has its output's sizes, which the run may not know yet.
    for (size_t axis = 0; axis < params[i].Rank(); ++axis) {
      const EXPR size = params[i].Shape()[axis];
      const int64_t most = size.Upper_bound().Evaluate(dims);
      if (size.Is_measured() ? inputs[i].shape[axis] > most : inputs[i].shape[axis] != most) mismatch(i);
    }
  }
  Check_dims(func.Glob(), dims);
  return func.Glob().With_bounds(dims);
}

std::vector<int64_t> Concrete_shape(TYPE_PTR type, std::span<const int64_t> dims) {
  return Mapped(type.Shape(), [&](EXPR size) { return size.Evaluate(dims); });
}

}  // namespace air
