#include "codegen/cpu/columnless_dot.h"

#include <algorithm>

#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

constexpr double EXACT_IN_F32 = 1 << 24;

// The largest magnitude of an integer that is widened from a narrow type, or of the difference of two.
double Magnitude(NODE_PTR value) {
  if (value.Is(OPCODE::SUB)) return Magnitude(value.Operand(0)) + Magnitude(value.Operand(1));
  if (value.Is(OPCODE::INTEGER)) return std::abs(static_cast<double>(value.Int()));
  const DTYPE dtype = value.Is(OPCODE::CAST) ? value.Operand(0).Dtype() : value.Dtype();
  if (Is_float(dtype) || Size_of(dtype) > 2) return EXACT_IN_F32;
  return static_cast<double>(std::max(Highest(dtype).integer, -Lowest(dtype).integer));
}

bool Fits_f32(const BODY& body, NODE_PTR dot) {
  const auto terms = static_cast<double>(Volume(body, dot.As<FOLD>().axes).Range().max);
  return dot.Dtype() == DTYPE::I32 && terms * Magnitude(dot.Operand(0)) * Magnitude(dot.Operand(1)) < EXACT_IN_F32;
}

bool Is_offset_of(NODE_PTR value, NODE_PTR dot) {
  return value == dot || ((value.Is(OPCODE::ADD) || value.Is(OPCODE::SUB)) && Is_offset_of(value.Operand(0), dot));
}

SCALAR In_floats(SPLICE& splice, NODE_PTR value, NODE_PTR dot, SCALAR sum) {
  if (value == dot) return sum;
  const SCALAR rest = In_floats(splice, value.Operand(0), dot, sum);
  return Apply(value.Opcode(), {rest, Cast(splice.Value(value.Operand(1)), DTYPE::F32)});
}

}  // namespace

std::optional<NODE_PTR> Prepare_columnless_dot(const MATCH& match, TENSOR_BUILDER& build, const BODY& body,
                                               const ID_MAP<NODE_ID, bool>& is_constant) {
  const NODE_PTR node = match.Node();
  const NODES folds = body.Folds();
  if (folds.size() != 1 || (body.Free(folds[0].Operand(1)) & ~body.Free(folds[0].Operand(0))) != 0) return std::nullopt;
  const NODE_PTR dot = folds[0];
  const NODES depth = Outermost_first(dot.Operand(0), Axes_in(body, dot.As<FOLD>().axes));
  const NODE_PTR stored = dot.Operand(1).Is(OPCODE::CAST) ? dot.Operand(1).Operand(0) : dot.Operand(1);
  const bool is_shared =
      !depth.empty() && body.Free(stored) == body.Free(depth) && Is_from_weights(node, stored, is_constant);
  const bool reorders = is_shared && !Is_contiguous(body, stored, depth);
  const bool uses_floats = Fits_f32(body, dot);
  if (!reorders && !uses_floats) return std::nullopt;

  const auto element = [&](BODY_BUILDER& into, const EXPRS& at) {
    return Splice_of(match, into, depth, at).Value(stored);
  };
  const NODE_PTR filter = reorders ? build.Compute(Extents(depth), element) : NODE_PTR();
  build.Declare(node.Type().Tensor_attrs());
  return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
    const AXES k = into.New_axes(Extents(depth));
    SPLICE splice = Splice_of(match, into, Joined(body.Axes(), depth), Joined(index, k.index));
    if (filter) splice.Replace(stored, into.Load(filter, k.index));
    const DTYPE dtype = uses_floats ? DTYPE::F32 : dot.Dtype();
    const SCALARS factors = {Cast(splice.Value(dot.Operand(0)), dtype), Cast(splice.Value(dot.Operand(1)), dtype)};
    const SCALAR sum = into.Fold(OPCODE::DOT, factors, k.nodes);
    // The clamp changes nothing. It shows the lowering that vectors can convert the sum.
    splice.Replace(dot, uses_floats ? Cast(Clamp(sum, -EXACT_IN_F32, EXACT_IN_F32), DTYPE::I32) : sum);
    // Offsets that are added before it is converted back are added in f32 too.
    for (const NODE_PTR value : uses_floats ? node.Func().Nodes(OPCODE::CAST) : NODES()) {
      if (value.Dtype() == DTYPE::F32 && Is_offset_of(value.Operand(0), dot))
        splice.Replace(value, In_floats(splice, value.Operand(0), dot, sum));
    }
    return splice.Value(body.Value());
  });
}

}  // namespace air::codegen::cpu
