#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/field_views.h"
#include "air/ir/verify.h"
#include "air/opt/inline.h"
#include "air/opt/passes.h"
#include "air/tensor/infer.h"

namespace air::opt {
namespace {

// Caps on what is inlined, so that the pass stays linear and kernels compile quickly.
constexpr size_t MAX_FUSED_NODES = 160;
constexpr size_t MAX_FREE_NODES = 24;
constexpr int64_t MAX_INDEX_COMPLEXITY = 32;

int64_t Index_complexity(const FUNC_SCOPE& body) {
  int64_t most = 0;
  for (const NODE_PTR node : body.Nodes()) {
    int64_t sum = 0;
    for (const EXPR expr : node.All_exprs()) sum += expr.Complexity();
    most = std::max(most, sum);
  }
  return most;
}

bool Is_guarded(NODE_PTR load) { return !load.As<LOAD>().guard.empty(); }

bool Is_widened_load(NODE_PTR value) {
  return value.Is(OPCODE::CAST) && Is_half(value.Operand(0).Dtype()) && value.Operand(0).Is(OPCODE::LOAD);
}

// The tensor of bytes or 16-bit floats that a map only widens, scales and shifts, as a dequantisation does; or null.
NODE_PTR Narrow_source(NODE_PTR node) {
  using enum OPCODE;
  if (!node.Is(MAP) || node.Func().Size() > MAX_FREE_NODES || Size_of(node.Dtype()) != Size_of(DTYPE::F32)) return {};
  const BODY body(node.Func());
  NODE_PTR source;
  for (const NODE_PTR value : node.Func().Nodes()) {
    const bool is_cheap = value.Is(ADD) || value.Is(SUB) || value.Is(MUL);
    if (value.Is(CHECK) || value.Is(SELECT) || (value.Meta().Is_arithmetic() && !is_cheap)) return {};
    if (!value.Is(LOAD) || body.Free(value) != body.Free(body.Axes())) continue;
    if (source || !(Is_byte(value.Dtype()) || Is_half(value.Dtype())) || !value.As<air::LOAD>().guard.empty())
      return {};
    source = node.Operand(body.Position(value.Operand(0)));
  }
  return source;
}

// For each node, the first place at which one of its operands may have been overwritten. Its work cannot move there.
ID_MAP<NODE_ID, NODE_ID> Deadlines(const FUNC_SCOPE& func) {
  const REPEATS repeats(func);
  ID_MAP<NODE_ID, NODE_PTR> writers;
  for (const NODE_PTR scatter : func.Nodes(OPCODE::SCATTER))
    writers[Scatter_base(scatter.Func(), scatter.Operands()).Id()] = scatter;
  ID_MAP<NODE_ID, NODE_ID> deadlines;
  for (const NODE_PTR node : func.Nodes()) {
    for (const NODE_PTR operand : node.Operands()) {
      NODE_PTR writer = writers[operand.Id()];
      if (!writer) continue;
      while (repeats.Around(writer) && !repeats.Holds(repeats.Around(writer), node)) writer = repeats.Around(writer);
      deadlines[node.Id()] = std::min(deadlines[node.Id()], writer.Id());
    }
  }
  return deadlines;
}

// Decides which operands one node takes in.
class FUSION {
 public:
  // A node that `widens` takes in no work, so that its users can read the narrow tensor through it.
  FUSION(const MATCH& match, const ID_MAP<NODE_ID, bool>& is_constant, const ID_MAP<NODE_ID, NODE_ID>& deadlines,
         bool widens)
      : _node(match.Node()), _body(_node.Func()) {
    size_t size = _node.Func().Size();
    bool has_fold = !_node.Is(OPCODE::MAP);
    // Later operands first: theirs is the data that is still in cache.
    NODES operands = _node.Operands();
    std::sort(operands.begin(), operands.end(), [](NODE_PTR a, NODE_PTR b) { return a.Id() > b.Id(); });
    for (const NODE_PTR operand : operands) {
      const NODE_PTR producer = match.Image(operand);
      if (!producer.Meta().Has(PROP_BODY) || producer.Is(OPCODE::SCATTER) || producer.Is(OPCODE::SORT)) continue;
      if (deadlines[operand.Id()] <= _node.Id()) continue;
      const BODY inner(producer.Func());
      const NODES loads = Loads_of(_node, _body, operand);
      const size_t growth = loads.size() * (producer.Func().Size() - producer.Rank());
      if (!match.May_absorb(operand) && !is_constant[operand.Id()] && !Is_asked_for(producer, loads)) continue;
      if (size + growth > MAX_FUSED_NODES || Index_complexity(producer.Func()) > MAX_INDEX_COMPLEXITY) continue;

      if (is_constant[operand.Id()] && Is_laid_out_filter(inner, loads)) continue;
      // Weights stay 16 bits wide in memory, and are widened as they are read.
      const bool is_widening = is_constant[operand.Id()] && Is_widened_load(inner.Value());
      const bool reads_narrow =
          (_node.Is(OPCODE::MAP) || _node.Is(OPCODE::REDUCE)) && !is_constant[operand.Id()] && Narrow_source(producer);
      if (!is_widening && !reads_narrow && !Is_free(producer, inner) && !Is_asked_for(producer, loads)) {
        if (widens) continue;
        // Work on constants is better left to compile time.
        if (match.Users(operand) != 1 || loads.size() != 1 || (is_constant[operand.Id()] && !is_constant[_node.Id()]))
          continue;
        if (producer.Is(OPCODE::MAP) ? !Computes_once(loads[0]) : has_fold || !Is_epilogue_of(loads[0])) continue;
        // A reduction cannot go through a concatenation piece by piece.
        if (_node.Is(OPCODE::REDUCE) && std::ranges::any_of(inner.Loads(), Is_guarded)) continue;
        has_fold = has_fold || !producer.Is(OPCODE::MAP);
      }
      if (!producer.Is(OPCODE::MAP) && _node.Type().Tensor_attrs().is_lazy) continue;
      size += growth;
      _inlined.push_back(operand);
    }
  }

  const NODES& Inlined() const { return _inlined; }

 private:
  // No dearer to compute than to load.
  static bool Is_free(NODE_PTR producer, const BODY& body) {
    if (body.Is_view()) return true;
    return producer.Is(OPCODE::MAP) && producer.Operand_count() == 0 && producer.Func().Size() <= MAX_FREE_NODES &&
           producer.Func().Nodes(OPCODE::CHECK).empty() &&
           (body.Free(body.Value()) == 0 || !Is_float(producer.Dtype()));
  }

  // A product's weights are packed later, in whatever order they come. Those of a dot that has no columns, as in a
  // depthwise convolution, are read as they lie, so a reordering of them must be carried out.
  bool Is_laid_out_filter(const BODY& view, const NODES& loads) const {
    const bool is_widened = Is_widened_load(view.Value());
    if (!_node.Is(OPCODE::CONTRACT) || !(is_widened || view.Is_view()) ||
        !view.Is_permutation(is_widened ? view.Value().Operand(0) : view.Value()))
      return false;
    const NODE_PTR dot = _node.Func().Nodes(OPCODE::DOT)[0];
    return loads == NODES{Uncast(dot.Operand(1))} && (_body.Free(dot.Operand(1)) & ~_body.Free(dot.Operand(0))) == 0;
  }

  // A guard must not hide a failed check, so a producer that has one stays out from under guards.
  static bool Is_asked_for(NODE_PTR producer, const NODES& loads) {
    return producer.Type().Tensor_attrs().is_lazy &&
           (producer.Func().Nodes(OPCODE::CHECK).empty() || std::ranges::none_of(loads, Is_guarded));
  }

  // Whether the node's schedule will evaluate this load no more often than the operand has elements.
  bool Computes_once(NODE_PTR access) const {
    const LOAD load = access.As<LOAD>();
    if (!load.guard.empty() || _node.Is(OPCODE::CONTRACT)) return false;
    AXIS_SET axes = _body.Free(access);
    if (_node.Is(OPCODE::ATTENTION)) {
      // Queries, keys and values are staged once. What else goes into a score is computed for every head and row.
      // With a range, keys and values are read where they lie, for each tile of rows.
      const NODE_PTR attend = _node.Func().Nodes(OPCODE::ATTEND)[0];
      if (!attend.As<ATTEND>().range.empty() && _body.Depends(access, attend.As<ATTEND>().axis)) return false;
      if ((axes & ~_body.Free(attend.Operand(0))) == 0) return false;
    } else {
      axes |= _body.Free(_body.Axes());
    }
    return (load.tensor.Type().Elements() - _body.Volume(axes)).Is_nonnegative();
  }

  // Whether the node reads each element of a fold once, and leaves its innermost axis innermost.
  bool Is_epilogue_of(NODE_PTR access) const {
    const LOAD load = access.As<LOAD>();
    const NODES innermost = _body.Innermost_axis();
    if (innermost.empty()) return _body.Is_permutation(access);
    const auto last = std::find_if(load.index.rbegin(), load.index.rend(), [](EXPR at) { return at != 0; });
    if (last == load.index.rend() || *last != innermost[0].Var()) return false;
    if (_body.Is_permutation(access)) return true;

    // A reshape that only splits outer axes.
    EXPRS own;
    for (const NODE_PTR axis : _body.Axes()) {
      own.push_back(axis.Var());
      if (!std::ranges::all_of(load.index, [&](EXPR at) { return at.Stride(axis.Id()).has_value(); })) return false;
    }
    return load.guard.empty() && load.tensor.Type().Elements() == _node.Type().Elements() &&
           load.Offset() == _node.Type().Offset(own);
  }

  NODE_PTR _node;
  BODY _body;
  NODES _inlined;
};

// The product whose axes a map merges as it reads each element in order, as after a grouped convolution; or null.
NODE_PTR Merged_product(const MATCH& match, const ID_MAP<NODE_ID, bool>& is_constant) {
  const NODE_PTR node = match.Node();
  const TENSOR_ATTRS& attrs = node.Type().Tensor_attrs();
  if (!node.Is(OPCODE::MAP) || is_constant[node.Id()] || attrs.is_lazy || attrs.pin_memory || attrs.requires_grad ||
      !attrs.strides.empty() || !attrs.named_dims.empty())
    return {};
  const BODY body(node.Func());
  const EXPRS own = Mapped(body.Axes(), [](NODE_PTR axis) { return axis.Var(); });
  for (const NODE_PTR operand : body.Is_view() ? NODES() : node.Operands()) {
    const NODES loads = Loads_of(node, body, operand);
    if (operand.Is(OPCODE::CONTRACT) && match.Image(operand).Is(OPCODE::CONTRACT) && !is_constant[operand.Id()] &&
        match.May_absorb(operand) && match.Users(operand) == 1 && operand.Rank() > node.Rank() && loads.size() == 1 &&
        !Is_guarded(loads[0]) && operand.Type().Elements() == node.Type().Elements() &&
        loads[0].As<LOAD>().Offset() == node.Type().Offset(own) &&
        node.Func().Size() + match.Image(operand).Func().Size() <= MAX_FUSED_NODES)
      return operand;
  }
  return {};
}

// Makes the map the product's epilogue, in the product's shape, and merges the axes afterwards.
NODE_PTR Before_reshape(const MATCH& match, TENSOR_BUILDER& build, NODE_PTR product) {
  const NODE_PTR node = match.Node();
  Note_lazy(match, build, product);
  const NODE_PTR fused = build.Compute(product.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    SPLICE splice(body, node, [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
      const NODE_PTR image = match.Image(operand);
      return operand == product ? SPLICE(body, image).Element(index) : body.Load(image, at, guard);
    });
    return splice.Element(Delinearize(product.Type().Offset(index), node.Shape()));
  });
  return build.Reshape(fused, node.Shape());
}

FUNC_SCOPE Fuse_once(const FUNC_SCOPE& func, bool keeps_narrow) {
  const auto is_constant = Constant_nodes(func);
  auto deadlines = Deadlines(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    const auto inherit_deadline = [&](NODE_PTR operand) {
      const NODE_ID deadline = deadlines[operand.Id()];
      deadlines[node.Id()] = std::min(deadlines[node.Id()], deadline);
    };
    if (!node.Meta().Has(PROP_BODY) || node.Is(OPCODE::SORT)) return std::nullopt;
    const NODES inlined =
        FUSION(match, is_constant, deadlines, keeps_narrow && !is_constant[node.Id()] && Narrow_source(node)).Inlined();
    if (inlined.empty()) {
      const NODE_PTR product = keeps_narrow && Narrow_source(node) ? NODE_PTR() : Merged_product(match, is_constant);
      if (!product || deadlines[product.Id()] <= node.Id()) return std::nullopt;
      inherit_deadline(product);
      return Before_reshape(match, build, product);
    }
    std::ranges::for_each(inlined, inherit_deadline);
    for (const NODE_PTR operand : match.Node().Operands()) {
      if (std::ranges::count(inlined, operand) != 0 && !is_constant[operand.Id()] && match.Users(operand) == 1)
        Note_lazy(match, build, operand);
    }
    return Rebuild(match, build, inlined);
  });
}

// A view that could not be inlined still needs no buffer, unless its elements must leave the program or the device,
// or are overwritten before they are read.
FUNC_SCOPE Mark_views_lazy(const FUNC_SCOPE& func) {
  auto needs_buffer = Constant_nodes(func);
  const auto deadlines = Deadlines(func);
  for (const NODE_PTR node : func.Nodes()) {
    const bool takes_buffers =
        node.Is(OPCODE::RESULT) || node.Is(OPCODE::TRANSFER) || node.Is(OPCODE::EXCHANGE) || Is_control(node);
    for (const NODE_PTR operand : node.Operands()) {
      if (takes_buffers || deadlines[operand.Id()] <= node.Id()) needs_buffer[operand.Id()] = true;
    }
  }
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::MAP)) return std::nullopt;
    TENSOR_ATTRS attrs = node.Type().Tensor_attrs();
    const NODES operands = match.Images(node.Operands());
    // The body takes its operand for a buffer. A reshape of a lazy transpose may have no strides after all.
    const bool is_strided = Strided_type(BODY(node.Func())) && !operands[0].Type().Tensor_attrs().is_lazy;
    attrs.is_lazy = !needs_buffer[node.Id()] && !attrs.pin_memory && (attrs.is_lazy || is_strided);
    return build.Make(OPCODE::MAP, node.Type().With(attrs), operands, build.Fields().Func(node.Func()));
  });
}

}  // namespace

// Fusing one user into another can leave a producer with a single user, as in x * sigmoid(x). Hence the rounds. A
// widening that is left after them has a user that needs a wide tensor, and may then join its producer.
FUNC_SCOPE Fuse(const FUNC_SCOPE& func) {
  constexpr int MAX_ROUNDS = 6;
  size_t size = func.Size();
  FUNC_SCOPE fused = Fuse_once(func, true);
  for (int round = 1; round < MAX_ROUNDS && fused.Size() < size; ++round) {
    size = fused.Size();
    fused = Fuse_once(fused, true);
  }
  if (std::ranges::any_of(fused.Nodes(OPCODE::MAP), [](NODE_PTR node) { return !!Narrow_source(node); }))
    fused = Fuse_once(fused, false);
  return Mark_views_lazy(fused);
}

}  // namespace air::opt
