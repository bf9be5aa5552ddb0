#include "air/tensor/infer.h"

#include <algorithm>
#include <set>

#include "air/base/text.h"
#include "air/ir/verify.h"

namespace air {
namespace {

std::vector<std::string> Inferred_names(const BODY& body, const NODES& operands) {
  const NODES& axes = body.Axes();
  std::vector<std::set<std::string>> candidates(axes.size());
  for (const NODE_PTR node : body.Loads()) {
    const LOAD load = node.As<LOAD>();
    const std::vector<std::string>& names = operands[body.Position(load.tensor)].Type().Tensor_attrs().named_dims;
    const EXPRS shape = load.tensor.Shape();
    for (size_t dim = 0; dim < names.size(); ++dim) {
      if (names[dim].empty()) continue;
      const AXIS_SET movers = body.Free(load.index[dim]) & body.Free(axes);
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        // Nothing moves a dimension of size 1, so it is known by its place from the end, as in broadcasting.
        const bool is_same_unit =
            shape[dim] == 1 && body.Free(axes[axis]) == 0 && axes.size() - axis == names.size() - dim;
        if (is_same_unit || (movers != 0 && movers == body.Free(axes[axis]))) candidates[axis].insert(names[dim]);
      }
    }
  }
  return Mapped(candidates, [](const auto& names) { return names.size() == 1 ? *names.begin() : ""; });
}

}  // namespace

TENSOR_ATTRS Inherited_attrs(const NODES& operands, DTYPE result) {
  TENSOR_ATTRS attrs;
  for (const NODE_PTR operand : operands) {
    const TENSOR_ATTRS& own = operand.Type().Tensor_attrs();
    attrs.device = Common_device(attrs.device, own.device);
    attrs.requires_grad = attrs.requires_grad || (own.requires_grad && Is_float(result));
    attrs.is_distributed = attrs.is_distributed || own.is_distributed;
  }
  return attrs;
}

TENSOR_ATTRS Inferred_attrs(const BODY& body, const NODES& operands) {
  TENSOR_ATTRS attrs = Inherited_attrs(operands, body.Value().Dtype());
  const auto is_named = [](NODE_PTR operand) { return !operand.Type().Tensor_attrs().named_dims.empty(); };
  if (!body.Value().Is(OPCODE::PLACE) && std::ranges::any_of(operands, is_named))
    attrs.named_dims = Inferred_names(body, operands);
  if (body.Value().Is(OPCODE::LOAD) && (body.Is_view() || operands.size() > 1)) {
    attrs.quantisation = operands[body.Position(body.Value().Operand(0))].Type().Tensor_attrs().quantisation;
  }
  return attrs;
}

TENSOR_ATTRS Overlay(TENSOR_ATTRS inferred, const TENSOR_ATTRS& declared) {
  inferred.device = Common_device(inferred.device, declared.device);
  if (declared.quantisation) inferred.quantisation = declared.quantisation;
  if (!declared.named_dims.empty()) inferred.named_dims = declared.named_dims;
  inferred.requires_grad = inferred.requires_grad || declared.requires_grad;
  inferred.is_distributed = inferred.is_distributed || declared.is_distributed;
  inferred.pin_memory = declared.pin_memory;
  inferred.is_lazy = declared.is_lazy;
  return inferred;
}

void Check_names_line_up(const NODES& operands) {
  std::vector<std::string> from_end;
  for (const NODE_PTR operand : operands) {
    const std::vector<std::string>& names = operand.Type().Tensor_attrs().named_dims;
    from_end.resize(std::max(from_end.size(), names.size()));
    for (size_t back = 0; back < names.size(); ++back) {
      const std::string& name = names[names.size() - 1 - back];
      if (name.empty()) continue;
      if (!from_end[back].empty() && from_end[back] != name) {
        Fail("broadcasting lines up the dimension {} with {}", Quote(from_end[back]), Quote(name));
      }
      from_end[back] = name;
    }
  }
}

bool Is_reshape(NODE_PTR node) {
  if (!node.Is(OPCODE::MAP)) return false;
  const BODY body(node.Func());
  return body.Is_view() && node.Operand(0).Type().Elements() == node.Type().Elements() &&
         body.Value().As<LOAD>().Offset() == node.Type().Offset(Mapped(body.Axes(), &NODE_PTR::Var));
}

bool Is_transpose(NODE_PTR node) {
  if (!node.Is(OPCODE::MAP)) return false;
  const BODY body(node.Func());
  return body.Is_view() && body.Is_permutation(body.Value());
}

std::optional<TYPE_PTR> Strided_type(const BODY& view) {
  if (!view.Is_view() || view.Captures()[0].Type().Is_encoded()) return std::nullopt;
  const LOAD load = view.Value().As<LOAD>();
  TENSOR_ATTRS attrs{.storage_offset = load.Offset()};
  for (const NODE_PTR axis : view.Axes()) {
    const auto stride = load.Offset().Stride(axis.Id());
    if (!stride) return std::nullopt;
    attrs.strides.push_back(*stride);
    attrs.storage_offset = attrs.storage_offset - *stride * axis.Var();
  }
  try {
    const TYPE_PTR type = view.Result_type().With(attrs);
    return Fits_storage(type, load.tensor.Type()) ? std::optional(type) : std::nullopt;
  } catch (const DIAGNOSTIC&) {
    return std::nullopt;  // A stride varies, or its sign or its reach cannot be proved.
  }
}

}  // namespace air
