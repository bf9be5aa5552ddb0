#include <algorithm>

#include "air/base/text.h"
#include "air/ir/text.h"
#include "air/ir/verify_node.h"
#include "air/opt/inline.h"
#include "air/opt/passes.h"
#include "air/tensor/composite.h"
#include "air/tensor/infer.h"

namespace air::opt {
namespace {

constexpr std::string_view HOST = "cpu";

bool Is_boundary(NODE_PTR node) { return node.Is(OPCODE::PARAM) || node.Is(OPCODE::RESULT); }

bool Is_elementwise(NODE_PTR node) {
  const BODY body(node.Func());
  const EXPRS own = Mapped(body.Axes(), &NODE_PTR::Var);
  return std::ranges::all_of(body.Loads(), [&](NODE_PTR access) {
    const LOAD load = access.As<LOAD>();
    return load.index.size() <= own.size() && load.index == Broadcast_index(load.tensor.Shape(), own);
  });
}

// As `.air` writes it, or as NumPy does.
DTYPE Dtype_named(const std::string& name) {
  std::string brief = name;
  for (const auto& [word, letters] :
       {std::pair<std::string_view, std::string_view>{"float", "f"}, {"bfloat", "bf"}, {"int", "i"}, {"uint", "u"}}) {
    if (name.starts_with(word)) brief.replace(0, word.size(), letters);
  }
  const auto dtype = Find_dtype(brief);
  if (!dtype) Fail("there is no dtype {}; there are f16, bf16, f32, f64, i8 to i64, u8 to u64 and bool", Quote(name));
  return *dtype;
}

// The node's type with what is declared for its name.
TYPE_PTR Declared_type(NODE_PTR node, std::span<const ATTR_DECLARATION> declarations) {
  TYPE_PTR type = node.Type();
  std::vector<std::string> parts;
  for (const ATTR_DECLARATION& declared : declarations) {
    if (declared.tensor != node.Sym().Name()) continue;
    if (declared.key == NODE_PTR::ORIGIN_KEY || declared.key.starts_with(OWN_KEY_PREFIX))
      Fail("the key {} is airc's own", Quote(declared.key));
    if (declared.key == "shape") Fail("a shape is set with --shape");
    if (declared.key == "dtype") {
      type = node.Glob().Tensor_type(Dtype_named(declared.value), type.Shape()).With(type.Tensor_attrs());
    } else if (!Is_tensor_key(declared.key)) {
      continue;
    } else if ((declared.key == "strides" || declared.key == "named_dims") && !declared.value.starts_with('[')) {
      parts.push_back(fmt::format("{}=[{}]", declared.key, declared.value));
    } else {
      parts.push_back(fmt::format("{}={}", declared.key, declared.value));
    }
  }
  return parts.empty() ? type : With_attrs_text(type, Join(parts));
}

// Between the dtype that the model computes in and the one that was declared for its boundary.
NODE_PTR Converted(TENSOR_BUILDER& build, NODE_PTR value, TYPE_PTR to) {
  if (value.Dtype() == to.Dtype()) return value;
  const auto& quantisation = to.Tensor_attrs().quantisation;
  if (quantisation && Is_float(value.Dtype())) return build.Quantise(value, to.Dtype(), *quantisation);
  if (value.Type().Tensor_attrs().quantisation && Is_float(to.Dtype())) value = build.Dequantise(value);
  return build.Map({value}, [&](SCALAR x) { return Cast(x, to.Dtype()); });
}

// Where the kernels run on `gpu`, an input or output that is declared to be on the host crosses by a transfer.
NODE_PTR Rebuild_boundary(const MATCH& match, TENSOR_BUILDER& build, std::span<const ATTR_DECLARATION> declarations,
                          const std::string& gpu) {
  const NODE_PTR node = match.Node();
  const SYM_PTR sym = build.Func().Sym(node.Sym().Id());
  for (const ATTR_DECLARATION& declared : declarations) {
    if (declared.tensor == sym.Name() && !Is_tensor_key(declared.key)) sym.Set_attr(declared.key, declared.value);
  }
  TYPE_PTR type = Declared_type(node, declarations);
  TENSOR_ATTRS attrs = type.Tensor_attrs();
  const bool crosses =
      !gpu.empty() && node.Type().Tensor_attrs().device.empty() && (attrs.device == HOST || attrs.pin_memory);
  if (crosses) {
    attrs.device = HOST;
    type = type.With(attrs);
  }
  NODES operands;
  if (node.Is(OPCODE::RESULT)) {
    operands = {Converted(build, match.Image(node.Operand(0)), type)};
    if (crosses) operands[0] = build.Transfer(operands[0], attrs.device);
    type = Result_type(operands[0], type);
  }
  sym.Set_type(type);
  const NODE_PTR boundary = build.Make(node.Opcode(), type, operands, build.Fields().Sym(sym));
  Verify_node(boundary);
  if (node.Is(OPCODE::RESULT)) return boundary;
  return Converted(build, crosses ? build.Transfer(boundary, gpu) : boundary, node.Type());
}

}  // namespace

FUNC_SCOPE Declare_attrs(const FUNC_SCOPE& func, std::span<const ATTR_DECLARATION> declarations, bool is_for_gpu) {
  std::string gpu = is_for_gpu ? "cuda" : "";
  for (const ATTR_DECLARATION& declared : declarations) {
    if (declared.key == "device" && declared.value.starts_with("cuda")) gpu = declared.value;
  }
  std::vector<std::string> names;
  for (const NODE_PTR node : func.Nodes()) {
    if (!Is_boundary(node)) continue;
    if (node.Type().Is(TYPE_KIND::UNRANKED))
      Fail("{} has no rank; give its shape with --shape", Quote(node.Sym().Name()));
    names.emplace_back(node.Sym().Name());
  }
  for (const ATTR_DECLARATION& declared : declarations) {
    if (std::ranges::count(names, declared.tensor) == 0)
      Fail("the model has no input or output {}; it has {}", Quote(declared.tensor), Quoted_list(names));
  }

  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (Is_boundary(node))
      return Within([&] { return Quote(node.Sym().Name()); },
                    [&] { return Rebuild_boundary(match, build, declarations, gpu); });
    const NODES operands = match.Images(node.Operands());
    if (std::ranges::all_of(operands, [](NODE_PTR operand) { return operand.Type() == operand.Type().Bare(); }))
      return std::nullopt;
    const SOURCE_TAB& sources = func.Glob().Sources();
    return Within([&] { return sources[sources.Flatten(node.Origin()).back()].Describe(); },
                  [&]() -> std::optional<NODE_PTR> {
                    if (node.Is(OPCODE::TRANSFER))
                      return build.Transfer(operands[0], node.Type().Tensor_attrs().device);
                    if (Is_composite(node)) {
                      const TYPE_PTR inferred = Composite_type(operands[0]);
                      const TYPE_PTR type = inferred.With(Overlay(inferred.Tensor_attrs(), node.Type().Tensor_attrs()));
                      FIELDS fields = build.Fields();
                      for (const int64_t word : node.Fields()) fields.Int(word);
                      return build.Make(node.Opcode(), type, operands, fields);
                    }
                    if (!node.Meta().Has(PROP_BODY)) return std::nullopt;
                    if (Is_elementwise(node)) Check_names_line_up(operands);
                    return Rebuild(match, build);
                  });
  });
}

FUNC_SCOPE Infer_attrs(const FUNC_SCOPE& func) { return Declare_attrs(func, {}); }

}  // namespace air::opt
