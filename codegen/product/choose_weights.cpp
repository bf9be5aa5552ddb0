#include "codegen/product/choose_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/format/floats.h"
#include "air/opt/inline.h"
#include "air/tensor/encode.h"
#include "codegen/loop/access.h"
#include "codegen/product/module_choices.h"
#include "codegen/product/pack.h"

namespace air::codegen {
namespace {

HOST_TENSOR Converted_constant(NODE_PTR constant, DTYPE dtype) {
  const std::vector<int64_t> shape = Concrete_shape(constant.Type(), {});
  std::vector<std::byte> bytes(Byte_size(dtype, shape));
  const auto size = static_cast<size_t>(Size_of(constant.Dtype()));
  size_t next = 0;
  Evaluate_constant(constant, [&](std::span<const std::byte> piece) {
    for (size_t at = 0; at < piece.size() / size; ++at)
      Write_float(dtype, Read_float(constant.Dtype(), piece.data(), at), bytes.data(), next++);
  });
  return {dtype, shape, BLOB(std::move(bytes))};
}

// Whether matrices of this shape take fewer bytes in the format, with their padding, than `weights` takes.
bool Saves_memory(NODE_PTR weights, const EXPRS& shape, ENCODING encoding) {
  const TYPE_PTR encoded = weights.Glob().Tensor_type(DTYPE::F32, shape).With({.encoding = encoding});
  return encoded.Bytes().Range().max < weights.Type().Bytes().Range().max;
}

class WEIGHT_CHOOSER {
 public:
  WEIGHT_CHOOSER(const FUNC_SCOPE& func, const std::vector<WEIGHT_CHOICE>& choices)
      : _choices(choices), _is_constant(Constant_nodes(func)), _modules(func.Glob().Sources(), choices) {}

  std::optional<NODE_PTR> Replace(const MATCH& match, TENSOR_BUILDER& build) {
    const NODE_PTR node = match.Node();
    if ((!node.Is(OPCODE::CONTRACT) && !node.Is(OPCODE::MAP)) || _is_constant[node.Id()]) return std::nullopt;
    const BODY body(node.Func());
    const auto product = PRODUCT::Of(body);
    const NODE_PTR load = product ? product->Stored_right() : Table_lookup(body);
    if (!load || !load.Is(OPCODE::LOAD) || !Is_float(load.Dtype())) return std::nullopt;
    const NODE_PTR weights = node.Operand(body.Position(load.Operand(0)));
    const std::optional<size_t> choice = _modules.Of(node);
    if (!choice || !_is_constant[weights.Id()] || weights.Type().Elements() == 0) return std::nullopt;
    // Blocks from a GGUF file are never quantised again.
    if (weights.Is(OPCODE::ENCODE) && weights.As<ENCODE>().source == ENCODE::SOURCE::GGML) return std::nullopt;
    used.insert(*choice);

    ENCODING encoding = _choices[*choice].encoding;
    if (!product) encoding = Finer_encoding(encoding);
    const FORMAT& format = Format_of(encoding);
    if (weights.Type().Encoding() == encoding || (format.Has_blocks() && weights.Has_attr(KEEPS_FLOATS_KEY)))
      return std::nullopt;
    const bool is_plain = !weights.Type().Is_encoded();
    if (is_plain && weights.Dtype() == format.real && !format.Has_blocks()) return std::nullopt;
    if (weights.Is(OPCODE::ENCODE) && Is_float(weights.Operand(0).Dtype()))
      return On_other_weights(match, build, load, weights, encoding, Encoded_again);
    if (!product) {
      if (!is_plain || !Saves_memory(weights, weights.Shape(), encoding)) return std::nullopt;
      return On_other_weights(match, build, load, weights, encoding, Encoded_table);
    }
    if (is_plain && !format.Has_blocks()) return On_other_weights(match, build, load, weights, encoding, Converted);
    return Quantised_product(match, build, body, *product, weights, encoding);
  }

  std::set<size_t> used;

 private:
  using CONVERSION = NODE_PTR (*)(TENSOR_BUILDER& build, NODE_PTR weights, ENCODING encoding);

  static NODE_PTR Encoded_again(TENSOR_BUILDER& build, NODE_PTR weights, ENCODING encoding) {
    TENSOR_ATTRS attrs = weights.Type().Tensor_attrs();
    attrs.encoding = encoding;
    return build.Encode_part(weights, weights.Operands(), {0, 0}, weights.Type().With(attrs));
  }
  static NODE_PTR Encoded_table(TENSOR_BUILDER& build, NODE_PTR weights, ENCODING encoding) {
    return build.Encode({weights}, encoding);
  }
  // It is packed later, like a model's own 16-bit weights.
  static NODE_PTR Converted(TENSOR_BUILDER& build, NODE_PTR weights, ENCODING encoding) {
    return Within([&] { return "the tensor " + Quote(weights.Tensor_name()); },
                  [&] { return build.Constant(Converted_constant(weights, Format_of(encoding).real)); });
  }

  // A load of a whole row of a matrix, which data picks.
  static NODE_PTR Table_lookup(const BODY& body) {
    for (const NODE_PTR load : body.Folds().empty() ? body.Loads() : NODES()) {
      const EXPRS index = load.As<LOAD>().index;
      const auto is_data = [&](NODE_ID var) { return body.Func().Node(var).Is(OPCODE::CHECK); };
      if (index.size() == 2 && std::ranges::any_of(index[0].Vars(), is_data) && !body.Innermost_axis().empty() &&
          index[1] == body.Innermost_axis()[0].Var())
        return load;
    }
    return {};
  }

  // The node with `load` reading converted weights, at the same index.
  NODE_PTR On_other_weights(const MATCH& match, TENSOR_BUILDER& build, NODE_PTR load, NODE_PTR weights,
                            ENCODING encoding, CONVERSION convert) {
    const NODE_PTR node = match.Node();
    NODE_PTR& converted = _converted[{weights.Id(), encoding, convert == Converted}];
    build.Bind(weights);
    if (!converted) converted = convert(build, match.Image(weights), encoding);
    build.Bind(node);
    build.Declare(node.Type().Tensor_attrs());
    const BODY body(node.Func());
    return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      SPLICE splice = Splice_of(match, into, body.Axes(), index);
      const LOAD old = load.As<LOAD>();
      const SCALAR value = Widen(into.Load(converted, splice.Indices(old.index), splice.Indices(old.guard)));
      splice.Replace(load, Cast(value, load.Dtype()));
      for (const NODE_PTR cast : body.Func().Nodes(OPCODE::CAST)) {
        if (cast.Operand(0) == load && cast.Dtype() == DTYPE::F32) splice.Replace(cast, value);
      }
      return splice.Value(body.Value());
    });
  }

  static std::optional<NODE_PTR> Quantised_product(const MATCH& match, TENSOR_BUILDER& build, const BODY& body,
                                                   PRODUCT product, NODE_PTR weights, ENCODING encoding) {
    constexpr int64_t MAX_MATRICES = 1024;
    const EXPRS shape = {Volume(body, product.batch), product.column.Type().Bound(), Volume(body, product.depth)};
    if (!body.Func().Glob().Product(shape).Constant() || shape[0].Range().max > MAX_MATRICES ||
        (!weights.Type().Is_encoded() && !Saves_memory(weights, shape, encoding)))
      return std::nullopt;
    // A convolution's channels will be innermost, so they go after the window's axes.
    if (const NODE_PTR left = PRODUCT::Unwidened(product.left); left.Is(OPCODE::LOAD)) {
      std::stable_partition(product.depth.begin(), product.depth.end(), [&](NODE_PTR axis) {
        const auto slides = [&](EXPR at) {
          return at.Uses(axis.Id()) && (body.Free(at) & body.Free(product.rows)) != 0;
        };
        return std::ranges::any_of(left.As<LOAD>().index, slides);
      });
    }
    return Pack_product(match, build, body, product, {.encoding = encoding});
  }

  const std::vector<WEIGHT_CHOICE>& _choices;
  ID_MAP<NODE_ID, bool> _is_constant;
  MODULE_CHOICES _modules;
  std::map<std::tuple<NODE_ID, ENCODING, bool>, NODE_PTR> _converted;
};

}  // namespace

FUNC_SCOPE Choose_weights(const FUNC_SCOPE& func, const std::vector<WEIGHT_CHOICE>& choices,
                          const std::function<void(const WEIGHT_CHOICE&)>& unused) {
  WEIGHT_CHOOSER chooser(func, choices);
  FUNC_SCOPE chosen =
      Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) { return chooser.Replace(match, build); });
  for (size_t i = 0; i < choices.size(); ++i) {
    if (!chooser.used.contains(i)) unused(choices[i]);
  }
  return chosen;
}

}  // namespace air::codegen
