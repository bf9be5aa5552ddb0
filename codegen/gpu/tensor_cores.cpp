#include "codegen/gpu/tensor_cores.h"

#include <cmath>

#include "air/base/lists.h"
#include "air/ir/precision.h"

namespace air::codegen::gpu {
namespace {

// What rounding loses. An infinity loses nothing.
SCALAR Remainder(SCALAR value, DTYPE dtype) {
  const SCALAR rounded = Widen(Cast(value, dtype));
  return Select(Abs(rounded) < HUGE_VAL, value - rounded, value.Like(0));
}

}  // namespace

std::optional<TENSOR_FORM> TENSOR_FORM::Of_floats(const TARGET& target, std::optional<DTYPE> left,
                                                  std::optional<DTYPE> right, int64_t bits) {
  constexpr int64_t F16_BITS = 11;
  if (!right && bits == 0) return std::nullopt;
  if (!right && bits > BF16_BITS) {
    const MMA* mma = Choose_mma(target, DTYPE::F32, DTYPE::F32, bits);
    if (mma->m == FRAGMENT) return TENSOR_FORM{mma};
  }
  const DTYPE dtype = right.value_or(DTYPE::BF16);
  // Two f16 parts have 22 bits, which is within the error of a sum in f32.
  const int64_t part_bits = dtype == DTYPE::F16 ? F16_BITS : BF16_BITS;
  const int64_t needed = bits == 0 ? 2 * F16_BITS : bits;
  const auto parts = [&](std::optional<DTYPE> own) { return own == dtype ? 1 : (needed + part_bits - 1) / part_bits; };
  return TENSOR_FORM{Choose_mma(target, dtype, dtype), parts(left), parts(right)};
}

// The small terms come first, and those that are smaller than the last part are left out.
void TENSOR_FORM::Multiply_add(const VARIABLE& sums, const SCALARS& left, const SCALARS& right) const {
  SCALAR total = sums.Get();
  BUILDER& build = total.Builder();
  const auto add = [&](SCALAR a, SCALAR b) {
    total = {build, build.Make(OPCODE::MULTIPLY_IN_WARP, sums.Type(), {total.Node(), a.Node(), b.Node()},
                               build.Fields().Str(mma->name))};
  };
  for (size_t order = std::max(left.size(), right.size()); order-- > 0;) {
    for (size_t i = 0; i <= order; ++i) {
      if (order - i < left.size() && i < right.size()) add(left[order - i], right[i]);
    }
  }
  sums.Set(total);
}

SCALARS Parts_of(const BLOCK_BUILDER& gpu, const SCALARS& values, DTYPE dtype, int64_t parts) {
  SCALARS all = {gpu.Pack(Mapped(values, [&](SCALAR value) { return Narrowed(value, dtype); }))};
  for (SCALARS rest = values; std::ssize(all) < parts;) {
    rest = Mapped(rest, [&](SCALAR value) { return Remainder(value, dtype); });
    all.push_back(gpu.Pack(Mapped(rest, [&](SCALAR value) { return Cast(value, dtype); })));
  }
  return all;
}

SCALARS Read_fragment(const BLOCK_BUILDER& gpu, const TENSOR_FORM& form, const SHARED_TILE& tile, bool is_right,
                      EXPR line, EXPR step) {
  constexpr int64_t HALF = FRAGMENT / 2;
  LOOP_BUILDER& loop = gpu.loop;
  const DTYPE dtype = is_right ? form.mma->right : form.mma->left;
  const int64_t per_word = Size_of(DTYPE::I32) / Size_of(dtype);
  const bool is_deep = tile.layout.runs_along_depth;
  // A fragment is four quarters, and each thread has a word of each.
  const auto corner = [&](EXPR quarter) {
    const EXPR line_half = is_right ? quarter / 2 : quarter % 2;
    const EXPR step_half = is_right ? quarter % 2 : quarter / 2;
    return tile.Offset(line + line_half * HALF, step + step_half * (form.mma->k / 2));
  };
  if (tile.layout.dtype == dtype && (is_deep || Is_half(dtype))) {
    const EXPR at = corner(gpu.thread % WARP / HALF) + gpu.thread % HALF * tile.layout.Pitch();
    const TYPE_PTR type = loop.Glob().Vector_type(dtype, static_cast<int>(ACCESS_BYTES / Size_of(dtype)));
    return {{loop, loop.Make(OPCODE::LOAD_MATRICES, type, {tile.memory}, loop.Fields().Expr(at).Int(is_deep ? 0 : 1))}};
  }
  SCALARS values;
  const EXPR own = tile.Offset(Row_in_half(gpu, 0), gpu.thread % 4 * per_word) - tile.start;
  for (int64_t quarter = 0; quarter < 4; ++quarter) {
    const EXPR at = corner(gpu.Int(quarter)) + own;
    if (is_deep) values = Joined(values, gpu.Read(tile.memory, at, per_word));
    for (int64_t i = 0; !is_deep && i < per_word; ++i)
      values.push_back(loop.Read(tile.memory, at + i * tile.layout.Pitch()));
  }
  return Parts_of(gpu, values, dtype, is_right ? form.right_parts : form.left_parts);
}

EXPR Row_in_half(const BLOCK_BUILDER& gpu, int64_t half) {
  return gpu.Let(gpu.thread % WARP / 4) + half * (FRAGMENT / 2);
}

EXPR Column_of_sum(const BLOCK_BUILDER& gpu, int64_t i) {
  return gpu.thread % 4 * 2 + (i / 4 * (FRAGMENT / 2) + i % 2);
}

void Write_sums(const BLOCK_BUILDER& gpu, NODE_PTR memory, EXPR at, int64_t pitch, const SCALARS& sums) {
  for (int64_t i = 0; i < FRAGMENT_SUMS; i += 2) {
    gpu.Write(memory, at + Row_in_half(gpu, Half_of_sum(i)) * pitch + Column_of_sum(gpu, i),
              {sums.begin() + i, sums.begin() + i + 2});
  }
}

}  // namespace air::codegen::gpu
