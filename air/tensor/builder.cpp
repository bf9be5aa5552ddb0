// The primitives of TENSOR_BUILDER: leaves, bodies, folding and broadcasting.
#include "air/tensor/builder.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/format/ggml.h"
#include "air/ir/field_views.h"
#include "air/ir/verify.h"
#include "air/tensor/evaluate.h"
#include "air/tensor/infer.h"

namespace air {
namespace {

// One row of a tensor that may be empty has the size min(n, 1), and broadcasts as 1 does.
bool Is_unit(EXPR size) { return size != 0 && (-size + 1).Is_nonnegative(); }

bool Is_identity(const BODY& body, const NODES& operands) {
  if (!body.Is_view() || operands.size() != 1 || operands[0].Type().Bare() != body.Result_type() ||
      operands[0].Type().Is_encoded())
    return false;
  const EXPRS index = body.Value().As<LOAD>().index;
  return std::ranges::equal(index, body.Axes(), [](EXPR at, NODE_PTR axis) { return at == axis.Var(); });
}

}  // namespace

NODE_PTR TENSOR_BUILDER::Param(std::string_view name, TYPE_PTR type) {
  return Make(OPCODE::PARAM, type, {}, Fields().Sym(Func().New_sym(name, type)));
}

NODE_PTR TENSOR_BUILDER::Result(std::string_view name, NODE_PTR value, const TENSOR_ATTRS& declared) {
  const TYPE_PTR type = Result_type(value, value.Type().With(declared));
  return Make(OPCODE::RESULT, type, {value}, Fields().Sym(Func().New_sym(name, type)));
}

TYPE_PTR Result_type(NODE_PTR value, TYPE_PTR declared) {
  const TENSOR_ATTRS& own = declared.Tensor_attrs();
  TENSOR_ATTRS attrs = Overlay(value.Type().Tensor_attrs(), own);
  attrs.strides = own.strides;
  attrs.storage_offset = own.storage_offset;
  attrs.memory_format = own.memory_format;
  return declared.With(attrs);
}

NODE_PTR TENSOR_BUILDER::Constant(const HOST_TENSOR& tensor) {
  const TYPE_PTR type = Glob().Tensor_type(tensor.dtype, Glob().Ints(tensor.shape));
  return Make(OPCODE::CONSTANT, type, {}, Fields().Constant(Glob().New_constant(type, tensor.bytes)));
}

NODE_PTR TENSOR_BUILDER::Constant(DTYPE dtype, double value) {
  const NUMBER number = Convert(DTYPE::F64, dtype, {.real = value});
  return Constant(HOST_TENSOR::Of(dtype, {}, {&number, 1}));
}

NODE_PTR TENSOR_BUILDER::Encode(const NODES& matrices, ENCODING encoding, bool is_transposed, bool is_stack) {
  EXPRS shape = matrices.at(0).Shape();
  if (is_transposed) std::reverse(shape.begin(), shape.end());
  if (const GGML_BLOCK* blocks = matrices[0].Dtype() == DTYPE::U8 ? Ggml_block_of(Format_of(encoding)) : nullptr)
    shape.back() = shape.back() / blocks->bytes * Format_of(encoding).block;
  if (is_stack) shape.insert(shape.begin(), Glob().Int(std::ssize(matrices)));
  return Make(OPCODE::ENCODE, Glob().Tensor_type(DTYPE::F32, shape).With({.encoding = encoding}), matrices,
              Fields().Int(is_transposed ? 1 : 0).Ints({}));
}

NODE_PTR TENSOR_BUILDER::Encode_part(NODE_PTR whole, const NODES& matrices, const std::vector<int64_t>& first,
                                     TYPE_PTR type) {
  std::vector<int64_t> corner(first.end() - 2, first.end());
  for (size_t axis = 0; axis < whole.Ints(1).size(); ++axis) corner[axis] += whole.Ints(1)[axis];
  NODES sources = matrices;
  const ENCODING stored = whole.Type().Encoding();
  // Blocks that arrived quantised are never quantised again. A part that starts inside one takes their floats.
  if (whole.As<ENCODE>().source == ENCODE::SOURCE::GGML && corner[1] % Format_of(stored).block != 0) {
    TENSOR_ATTRS attrs = type.Tensor_attrs();
    attrs.encoding = ENCODING::F32;
    type = type.With(attrs);
    for (NODE_PTR& matrix : sources) matrix = Encode({matrix}, stored);
  }
  if (corner == std::vector<int64_t>(2)) corner.clear();
  return Make(OPCODE::ENCODE, type, sources, Fields().Int(whole.Int()).Ints(corner));
}

NODE_PTR TENSOR_BUILDER::State(std::string_view name, TYPE_PTR type, int64_t offset) {
  return Make(OPCODE::STATE, type, {}, Fields().Str(name).Int(offset));
}

NODE_PTR TENSOR_BUILDER::Sizes(DTYPE dtype, const EXPRS& shape, const EXPRS& values) {
  return Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    const EXPR flat = Glob().Tensor_type(dtype, shape).Offset(index);
    SCALAR value = Literal(body, DTYPE::I64, 0);
    for (size_t i = 0; i < values.size(); ++i) {
      value = Select(Within_guard(body, {flat - static_cast<int64_t>(i)}), Value_of(body, values[i]), value);
    }
    return Cast(value, dtype);
  });
}

NODE_PTR TENSOR_BUILDER::Compute(const EXPRS& shape, const ELEMENT& element) {
  Glob().Tensor_type(DTYPE::BOOL, shape);  // Refuses a bad shape before any index is computed from it.
  FUNC_SCOPE func(Glob());
  BODY_BUILDER body(func);
  const AXES axes = body.New_axes(shape);
  return Compute(body.Finish(element(body, axes.index), axes));
}

bool TENSOR_BUILDER::Is_folded(const BODY_BUILDER::CLOSURE& closure) {
  constexpr int64_t MAX_WORK = int64_t{1} << 22;
  if (!std::ranges::all_of(closure.operands, [](NODE_PTR operand) { return operand.Is(OPCODE::CONSTANT); }))
    return false;
  const BODY body(*closure.body);
  const auto bytes = body.Result_type().Bytes().Constant();
  return bytes && *bytes <= GLOB_SCOPE::SMALL_CONSTANT_BYTES && Is_static(body.Func()) &&
         (body.Work() + body.Points()).Constant().value_or(MAX_WORK) < MAX_WORK;
}

NODE_PTR TENSOR_BUILDER::Compute(const BODY_BUILDER::CLOSURE& closure) {
  const BODY body(*closure.body);
  TENSOR_ATTRS attrs = Overlay(Inferred_attrs(body, closure.operands), std::exchange(_declared, {}));
  TYPE_PTR type = body.Result_type().With(attrs);
  // An identity stays only to say something new of its operand.
  if (Is_identity(body, closure.operands) && type == type.With(Inferred_attrs(body, closure.operands)))
    return closure.operands[0];
  if (!Is_folded(closure)) {
    return Make(Opcode_for(*closure.body), type, closure.operands, Fields().Func(*closure.body));
  }
  const auto operands = Mapped(closure.operands, [](NODE_PTR operand) { return operand.Constant(); });
  attrs.is_lazy = false;
  type = type.With(attrs);
  return Make(OPCODE::CONSTANT, type, {},
              Fields().Constant(Glob().New_constant(type, Evaluate_body(*closure.body, operands, {}))));
}

NODE_PTR TENSOR_BUILDER::Map_all(const NODES& inputs, const std::function<SCALAR(const SCALARS&)>& function) {
  Check_names_line_up(inputs);
  EXPRS shape;
  for (const NODE_PTR input : inputs) shape = Broadcast_shapes(shape, input.Shape());
  return Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    const auto load = [&](NODE_PTR input) { return body.Load(input, Broadcast_index(input.Shape(), index)); };
    return function(Mapped(inputs, load));
  });
}

NODE_PTR TENSOR_BUILDER::Quantise(NODE_PTR input, DTYPE dtype, QUANTISATION quantisation) {
  if (!Is_float(input.Dtype())) Fail("only floats can be quantised, not {}", input.Type().Text());
  _declared.quantisation = quantisation;
  return Map({input}, [&](SCALAR x) {
    const SCALAR steps = Apply(OPCODE::ROUND, {Widen(x) / quantisation.scale});
    const auto end = [](NUMBER number) { return static_cast<double>(number.integer); };
    return Cast(Clamp(Cast(steps, DTYPE::F64) + static_cast<double>(quantisation.zero_point), end(Lowest(dtype)),
                      end(Highest(dtype))),
                dtype);
  });
}

NODE_PTR TENSOR_BUILDER::Dequantise(NODE_PTR input) {
  const auto quantisation = input.Type().Tensor_attrs().quantisation;
  if (!quantisation) Fail("{} has no scale", input.Type().Text());
  return Map({input}, [&](SCALAR q) {
    return Cast(Cast(q, DTYPE::I64) - static_cast<double>(quantisation->zero_point), DTYPE::F32) * quantisation->scale;
  });
}

NODE_PTR TENSOR_BUILDER::Transfer(NODE_PTR input, const std::string& device) {
  const TENSOR_ATTRS& from = input.Type().Tensor_attrs();
  const TYPE_PTR type = input.Type().With({.quantisation = from.quantisation,
                                           .device = device,
                                           .named_dims = from.named_dims,
                                           .requires_grad = from.requires_grad,
                                           .is_distributed = from.is_distributed});
  return type.Tensor_attrs().device == from.device ? input : Make(OPCODE::TRANSFER, type, {input});
}

EXPR TENSOR_BUILDER::Unify(EXPR a, EXPR b, const std::function<std::string()>& complaint) const {
  if (a == b) return a;
  const std::string reason = complaint();
  Glob().Require(a - b, reason);
  Glob().Require(b - a, reason);
  return b.Constant() || (b.As_dim() && !a.As_dim() && !a.Constant()) ? b : a;
}

EXPRS TENSOR_BUILDER::Broadcast_shapes(const EXPRS& a, const EXPRS& b) const {
  EXPRS shape = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const EXPR x = a[a.size() - back];
    const EXPR y = b[b.size() - back];
    const auto complaint = [&] { return fmt::format("cannot broadcast {} with {}", Shape_text(a), Shape_text(b)); };
    EXPR& size = shape[shape.size() - back];
    if (x == 1 || y == 1 || x == y) {
      size = x == 1 ? y : x;
    } else if (Is_unit(x) || Is_unit(y)) {
      size = Is_unit(x) ? y : x;
      Glob().Require((Is_unit(x) ? x : y) - Min(size, 1), complaint());
    } else {
      size = Unify(x, y, complaint);
    }
  }
  return shape;
}

EXPRS Broadcast_index(const EXPRS& shape, const EXPRS& index) {
  EXPRS own(index.end() - std::ssize(shape), index.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (Is_unit(shape[axis])) own[axis] = shape[axis].Lift(0);
  }
  return own;
}

EXPRS Inside(const EXPRS& index, const EXPRS& shape) {
  EXPRS guard;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    guard.insert(guard.end(), {index[axis], shape[axis] - index[axis] - 1});
  return Simplify_guard(guard);
}

}  // namespace air
