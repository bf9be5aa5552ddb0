#include "codegen/product/matrix_form.h"

#include <algorithm>
#include <cmath>

#include "air/ir/precision.h"
#include "codegen/loop/access.h"

namespace air::codegen {

bool Is_widened_bf16(NODE_PTR value) {
  if (value.Is(OPCODE::LOAD)) return value.Operand(0).Type().Encoding() == ENCODING::BF16;
  return value.Is(OPCODE::CAST) && value.Operand(0).Dtype() == DTYPE::BF16;
}

SCALAR Second_part(SCALAR value) {
  const SCALAR rest = value - Widen(Cast(value, DTYPE::BF16));
  return Select(Abs(rest) < HUGE_VAL, rest, rest.Like(0));
}

std::optional<MATRIX_FORM> MATRIX_FORM::Of(const TARGET& target, const NODES& lefts, const NODES& rights,
                                           int64_t bits) {
  const bool has_bytes = lefts[0].Dtype() == DTYPE::U8;
  const MMA* mma =
      has_bytes ? Choose_staged_mma(target, DTYPE::U8, DTYPE::I8) : Choose_staged_mma(target, DTYPE::BF16, DTYPE::BF16);
  const auto parts = [&](const NODES& values) {
    if (has_bytes || std::ranges::all_of(values, Is_widened_bf16)) return int64_t{1};
    return ((bits == 0 ? F32_BITS : bits) + BF16_BITS - 1) / BF16_BITS;
  };
  const MATRIX_FORM form{mma, parts(lefts), parts(rights)};
  if (mma == nullptr || std::max(form.left_parts, form.right_parts) > 2) return std::nullopt;
  return form;
}

std::vector<std::pair<int64_t, int64_t>> MATRIX_FORM::Terms() const {
  std::vector<std::pair<int64_t, int64_t>> terms;
  if (right_parts > 1) terms.emplace_back(0, 1);
  terms.emplace_back(0, 0);
  if (left_parts > 1) terms.emplace_back(1, 0);
  return terms;
}

EXPRS MATRIX_FORM::Panels_shape(EXPR columns, EXPR depth) const {
  return Joined({Ceil_div(columns, SIDE), Ceil_div(depth, Step())},
                EXPRS{depth.Lift(right_parts), depth.Lift(LINE_WORDS / Group_words()), depth.Lift(SIDE),
                      depth.Lift(Group_words() * Per_word())});
}

EXPRS MATRIX_FORM::Panels_index(EXPR column, EXPR k, int64_t part) const {
  const int64_t group = Group_words() * Per_word();
  return {column / SIDE, k / Step(), k.Lift(part), k % Step() / group, column % SIDE, k % group};
}

NODE_PTR MATRIX_FORM::Packed_load(const BODY& body, const PRODUCT& product) const {
  const NODES parts =
      right_parts > 1 && product.right.Is(OPCODE::ADD) ? product.right.Operands() : NODES{product.right};
  if (std::ssize(parts) != right_parts) return {};
  const NODE_PTR first = PRODUCT::Unwidened(parts[0]);
  const EXPRS shape = Panels_shape(product.column.Type().Bound(), Volume(body, product.depth));
  if (!Is_direct_load(first) || first.Dtype() != mma->right || !first.Operand(0).Type().Is_contiguous()) return {};
  const LOAD load = first.As<LOAD>();
  if (load.index.size() < shape.size()) return {};
  const EXPRS batch(load.index.begin(), load.index.end() - std::ssize(shape));
  const auto moves_within = [&](EXPR at) { return (body.Free(at) & ~body.Free(product.batch)) != 0; };
  const EXPRS stored = load.tensor.Shape();
  if (!std::ranges::equal(shape, std::span(stored).subspan(batch.size())) || std::ranges::any_of(batch, moves_within))
    return {};
  const EXPR k = first.Glob().Tensor_type(DTYPE::F32, Extents(product.depth)).Offset(Vars(product.depth));
  for (int64_t part = 0; part < right_parts; ++part) {
    const NODE_PTR own = PRODUCT::Unwidened(parts[static_cast<size_t>(part)]);
    if (!Is_direct_load(own) || own.Operand(0) != load.tensor ||
        own.As<LOAD>().index != Joined(batch, Panels_index(product.column.Var(), k, part)))
      return {};
  }
  return first;
}

double MATRIX_FORM::Speedup(const TARGET& target) const {
  return mma->Rate(target) / static_cast<double>(std::ssize(Terms()) * target.lanes);
}

// Times are in multiply-adds of vectors, as in the MMA table. A symbolic size counts as large.
bool MATRIX_FORM::Pays(const TARGET& target, const BODY& body, const PRODUCT& product, bool is_packed) const {
  // A sum is one chain of f32 additions, which must stay more accurate than its operands.
  constexpr int64_t MAX_DEPTH = 1 << 16;
  constexpr int64_t LARGE = 3840;
  constexpr double BYTES_READ = 8;  // From the second cache and beyond, in a unit of time.
  constexpr double VECTOR_EFFICIENCY = 0.85;
  constexpr double STAGE_VECTOR = 4;  // To load, round and store one.
  constexpr double START_RUN = 6;     // For each piece of a row that lies apart from the others.
  const int64_t k = Volume(body, product.depth).Range().max;
  if (product.depth.empty() || k < 1 || k > MAX_DEPTH) return false;
  const FORMAT* format = product.Format();
  const NODES row_axes = format != nullptr ? Joined(product.batch, product.rows) : product.rows;
  const int64_t m = std::clamp<int64_t>(Volume(body, row_axes).Range().max, 1, LARGE);
  const int64_t n = std::clamp<int64_t>(product.column.Type().Bound().Range().max, 1, LARGE);
  const auto padded = [](int64_t size, int64_t unit) {
    return static_cast<double>(size + (unit - size % unit) % unit);
  };
  const auto rows = static_cast<double>(m);
  const double lanes = target.lanes;

  double rate = lanes * VECTOR_EFFICIENCY;
  if (product.Has_bytes()) rate = Choose_mma(target, DTYPE::U8, DTYPE::I8)->Rate(target) * VECTOR_EFFICIENCY;
  // Scales take as long as the products of a block.
  if (format != nullptr && format->rounds_activations)
    rate = Choose_mma(target, DTYPE::I8, DTYPE::U8)->Rate(target) / 2;
  const double bits = format == nullptr      ? 8.0 * static_cast<double>(Size_of(product.Stored_right().Dtype()))
                      : format->Has_blocks() ? static_cast<double>(format->bits + format->high_bits)
                                             : 8.0 * static_cast<double>(Size_of(format->real));
  const double vector_time =
      padded(n, target.lanes) * static_cast<double>(k) * std::max(rows / rate, bits / 8 / BYTES_READ);

  const double depth = padded(k, Step());
  const double weights = padded(n, SIDE) * depth;
  const double weight_bytes = is_packed ? static_cast<double>(right_parts * Size_of(mma->right)) : bits / 8;
  const double products = weights * std::max(padded(m, mma->m) / (Speedup(target) * lanes), weight_bytes / BYTES_READ);
  const auto staging = [&](double elements, int64_t parts) {
    return elements / lanes * STAGE_VECTOR * (product.Has_bytes() ? 0.25 : static_cast<double>(2 * parts - 1));
  };
  const auto runs =
      static_cast<double>(k) / static_cast<double>(product.Depth_along_left().back().Type().Bound().Range().max);
  const double for_each_row = staging(depth, left_parts) + runs * START_RUN + 2 * padded(n, SIDE) / lanes;
  return products + rows * for_each_row + (is_packed ? 0 : staging(weights, right_parts)) < 0.9 * vector_time;
}

}  // namespace air::codegen
