#include "codegen/gpu/block_builder.h"
#include "codegen/gpu/families.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

std::optional<BLAS_PRODUCT::MATRIX> Matrix_of(const BODY& body, NODE_PTR value, const std::array<NODES, 3>& axes) {
  const NODE_PTR load = PRODUCT::Unwidened(value);
  if (!Is_direct_load(load)) return std::nullopt;
  const EXPR offset = load.As<LOAD>().Offset();
  BLAS_PRODUCT::MATRIX matrix{load, offset.Substitute([&](NODE_ID) { return offset.Lift(0); }), {}};
  for (const NODES& group : axes) {
    const auto stride = Flat_stride(body, offset, group);
    if (!stride || !stride->Vars().empty() || !stride->Is_nonnegative()) return std::nullopt;
    matrix.strides.push_back(*stride);
  }
  // One axis must step by one, and the other by at least the length of that.
  const size_t inner = matrix.strides[2] == 1 ? 2 : 1;
  const bool is_dense =
      matrix.strides[inner] == 1 && (matrix.strides[3 - inner] - Volume(body, axes[inner])).Is_nonnegative();
  return is_dense ? std::optional(matrix) : std::nullopt;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto product = target.uses_blas ? BLAS_PRODUCT::Of(body) : std::nullopt;
  return product && product->Is_whole(body) ? std::optional(Grid(body.Points().Lift(1), {})) : std::nullopt;
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  const BLAS_PRODUCT product = BLAS_PRODUCT::Of(body).value();
  const auto pointer = [&](const BLAS_PRODUCT::MATRIX& matrix) {
    return loop.Advance(LOWERING(loop, body).Pointer(matrix.load), matrix.start);
  };
  const EXPRS sizes = {Volume(body, product.batch), Volume(body, product.rows), product.column.Type().Bound(),
                       Volume(body, product.depth)};
  loop.Make(OPCODE::BLAS_PRODUCT, loop.Glob().None_type(),
            {loop.Destination(), pointer(product.left_matrix), pointer(product.right_matrix)},
            loop.Fields().Exprs(sizes).Exprs(product.left_matrix.strides).Exprs(product.right_matrix.strides));
}

}  // namespace

std::optional<BLAS_PRODUCT> BLAS_PRODUCT::Of(const BODY& body) {
  // Below this many multiply-adds, a launch of its own for the epilogue costs more than the library gains.
  constexpr int64_t MIN_WORK = int64_t{1} << 24;
  const auto product = PRODUCT::Of_plain(body);
  if (!product || product->bits != 0 || body.Value().Is(OPCODE::PLACE) || Gemv_product(body) ||
      Likely(body.Points() * Volume(body, product->depth)) < MIN_WORK)
    return std::nullopt;
  const auto left = Matrix_of(body, product->left, {product->batch, product->rows, product->depth});
  const auto right = Matrix_of(body, product->right, {product->batch, product->depth, NODES{product->column}});
  if (!left || !right || left->load.Dtype() != right->load.Dtype()) return std::nullopt;
  return BLAS_PRODUCT{*product, *left, *right};
}

bool BLAS_PRODUCT::Is_whole(const BODY& body) const {
  const NODE_PTR value = body.Value();
  const bool is_rounded =
      value.Is(OPCODE::CAST) && value.Operand(0) == dot && value.Dtype() == left_matrix.load.Dtype();
  return (value == dot || is_rounded) && Axes_in(body, body.Axes()) == Joined(Joined(batch, rows), {column});
}

FAMILY Blas_family() { return {SCHEDULE::BLAS_FAMILY, Plan, Build, false, true}; }

}  // namespace air::codegen::gpu
