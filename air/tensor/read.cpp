#include "air/tensor/read.h"

#include <algorithm>

#include "air/ir/parse.h"
#include "air/tensor/builder.h"

namespace air {
namespace {

class CALL {
 public:
  CALL(TENSOR_BUILDER& builder, SHORTHAND_CALL call) : build(builder), _call(std::move(call)) {}

  const NODES& Operands(size_t least, size_t most) const {
    const size_t count = _call.operands.size();
    if (count < least || count > most)
      Fail("`{}` takes {}{} operands, not {}", _call.name, least == most ? "" : "at least ", least, count);
    for (const NODE_PTR operand : _call.operands) {
      if (!operand.Type().Is(TYPE_KIND::TENSOR))
        Fail("an operand is {}, which has no shape; give the input's with --shape", operand.Type().Text());
    }
    return _call.operands;
  }
  NODE_PTR Input() const { return Operands(1, 1)[0]; }

  DTYPE Dtype() const {
    if (!_call.dtype) Fail("`{}` needs its type written", _call.name);
    return *_call.dtype;
  }
  QUANTISATION Quantisation() const {
    if (!_call.attrs.quantisation) Fail("`{}` needs a type with a scale", _call.name);
    return *_call.attrs.quantisation;
  }

  EXPRS Exprs(std::string_view key) {
    const auto found = _call.arguments.find(key);
    if (found == _call.arguments.end()) Fail("`{}` needs the argument `{}`", _call.name, key);
    return _call.arguments.extract(found).mapped();
  }
  EXPRS Per_axis(std::string_view key) {
    EXPRS values = Exprs(key);
    if (values.size() != Input().Rank()) Fail("`{}` needs a value for each axis of {}", key, Input().Type().Text());
    return values;
  }
  std::vector<int64_t> Axes(std::string_view key) {
    std::vector<int64_t> axes;
    const auto rank = static_cast<int64_t>(Operands(1, SIZE_MAX)[0].Rank());
    for (const EXPR expr : Exprs(key)) {
      const int64_t axis = expr.Constant().value_or(-1);
      if (axis < 0 || axis >= rank || std::ranges::count(axes, axis) != 0)
        Fail("axis {} is repeated or out of range for rank {}", expr.Text(), rank);
      axes.push_back(axis);
    }
    return axes;
  }
  void Check_all_taken() const {
    if (!_call.arguments.empty()) Fail("`{}` has no argument `{}`", _call.name, _call.arguments.begin()->first);
  }

  TENSOR_BUILDER& build;

 private:
  SHORTHAND_CALL _call;
};

NODE_PTR Slice(CALL& call) {
  const EXPRS start = call.Per_axis("start");
  const EXPRS step = call.Per_axis("step");
  const EXPRS shape = call.Per_axis("shape");
  const EXPRS from = call.Input().Shape();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (shape[axis] == 0) continue;
    const EXPR last = start[axis] + step[axis] * (shape[axis] - 1);
    for (const EXPR fact : Inside({start[axis], last}, {from[axis], from[axis]})) {
      call.build.Glob().Require(fact, fmt::format("the slice leaves axis {} of {}", axis, Shape_text(from)));
    }
  }
  return call.build.View(call.Input(), shape, [&](EXPRS index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = start[axis] + index[axis] * step[axis];
    return index;
  });
}

NODE_PTR Concat(CALL& call) {
  const std::vector<int64_t> axes = call.Axes("axis");
  if (axes.size() != 1) Fail("`concat` joins along one axis");
  return call.build.Concat(call.Operands(1, SIZE_MAX), static_cast<size_t>(axes[0]));
}

NODE_PTR Build(std::string_view name, CALL& call) {
  TENSOR_BUILDER& build = call.build;
  if (name == "matmul") return build.Matmul(call.Operands(2, 2)[0], call.Operands(2, 2)[1]);
  if (name == "transpose") return build.Transpose(call.Input(), call.Axes("order"));
  if (name == "reshape") return build.Reshape(call.Input(), call.Exprs("shape"));
  if (name == "broadcast") return build.Broadcast(call.Input(), call.Exprs("shape"));
  if (name == "slice") return Slice(call);
  if (name == "concat") return Concat(call);
  if (name == "mean") return build.Mean(call.Input(), call.Axes("axes"));
  if (name == "quantise") return build.Quantise(call.Input(), call.Dtype(), call.Quantisation());
  if (name == "dequantise") return build.Dequantise(call.Input());
  if (name == "select") return build.Map(call.Operands(3, 3), Select);
  if (name == "cast") return build.Map({call.Input()}, [&](SCALAR x) { return Cast(x, call.Dtype()); });
  const auto opcode = Find_opcode(name);
  if (!opcode) Fail("there is no opcode `{}`", name);
  if (opcode == OPCODE::SUM || opcode == OPCODE::GREATEST || opcode == OPCODE::LEAST)
    return build.Reduce(*opcode, call.Input(), call.Axes("axes"));
  const META_INFO& meta = Meta_info(*opcode);
  if (!meta.Is_arithmetic()) Fail("`{}` cannot stand in this function", name);
  return build.Map_all(call.Operands(meta.operands, meta.operands),
                       [&](const SCALARS& operands) { return Apply(*opcode, operands); });
}

NODE_PTR Expand_shorthand(FUNC_SCOPE& func, ORIGIN_ID origin, const SHORTHAND_CALL& written) {
  TENSOR_BUILDER build(func);
  build.Bind(origin);
  build.Declare(written.attrs);
  CALL call(build, written);
  const NODE_PTR node = Build(written.name, call);
  call.Check_all_taken();
  return node;
}

}  // namespace

PROGRAM Parse_air(std::string_view text, const std::string& path, const SIZE_OPTIONS& sizes) {
  return Parse_program(text, path, sizes, Expand_shorthand);
}

PROGRAM Read_air(const std::string& path, const SIZE_OPTIONS& sizes) {
  const BLOB file = Within([&] { return path; }, [&] { return BLOB::Map_file(path); });
  return Parse_air(file.Text(), path, sizes);
}

}  // namespace air
