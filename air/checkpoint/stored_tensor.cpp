#include "air/checkpoint/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/tensor/encode.h"

namespace air::checkpoint {
namespace {

constexpr std::array<std::pair<std::string_view, DTYPE>, 4> STORED_FLOATS = {
    {{"F16", DTYPE::F16}, {"BF16", DTYPE::BF16}, {"F32", DTYPE::F32}, {"F64", DTYPE::F64}}};

BLOB With_last_axes_swapped(const HOST_TENSOR& tensor) {
  const auto size = static_cast<size_t>(Size_of(tensor.dtype));
  const auto rows = static_cast<size_t>(tensor.shape.end()[-2]);
  const auto columns = static_cast<size_t>(tensor.shape.back());
  std::vector<std::byte> bytes(tensor.bytes.Size());
  for (size_t i = 0; i < bytes.size() / size; ++i) {
    const size_t to = (i / columns / rows * columns + i % columns) * rows + i / columns % rows;
    std::memcpy(&bytes[to * size], &tensor.bytes.Bytes()[i * size], size);
  }
  return BLOB(std::move(bytes));
}

}  // namespace

STORED_TENSOR STORED_TENSOR::Of(const HOST_TENSOR& floats) {
  const auto* found = std::ranges::find(STORED_FLOATS, floats.dtype, &decltype(STORED_FLOATS)::value_type::second);
  return {std::string(found->first), floats.shape, floats.bytes};
}

STORED_TENSOR STORED_TENSOR::Rows(int64_t first, int64_t count) const {
  STORED_TENSOR rows = *this;
  const size_t size = bytes.Size() / static_cast<size_t>(std::exchange(rows.shape[0], count));
  rows.bytes = bytes.Slice(static_cast<size_t>(first) * size, static_cast<size_t>(count) * size);
  return rows;
}

HOST_TENSOR STORED_TENSOR::As_stored() const {
  std::vector<int64_t> sizes = shape;
  if (is_transposed) std::swap(sizes.end()[-2], sizes.back());
  if (blocks != ENCODING::NONE) {
    sizes.back() = 1;
    sizes.back() = static_cast<int64_t>(bytes.Size() / Byte_size(DTYPE::U8, sizes));
    return {DTYPE::U8, sizes, bytes};
  }
  const auto* found = std::ranges::find(STORED_FLOATS, dtype, &decltype(STORED_FLOATS)::value_type::first);
  if (found == STORED_FLOATS.end()) {
    Fail("it is {}, so the checkpoint is already quantised; take the original, and quantise it with --weights",
         Printable(dtype));
  }
  HOST_TENSOR tensor{found->second, sizes, bytes};
  if (bytes.Size() != Byte_size(tensor.dtype, sizes))
    Fail("it has {} bytes, which is not the size of {}", bytes.Size(), tensor.Type_text());
  return tensor;
}

HOST_TENSOR STORED_TENSOR::Floats() const {
  HOST_TENSOR tensor = As_stored();
  if (blocks != ENCODING::NONE) {
    const int64_t depth = shape.end()[is_transposed ? -2 : -1];
    const int64_t rows = std::ssize(bytes.Bytes()) / tensor.shape.back();
    std::vector<std::byte> panels;
    Repack_blocks({DTYPE::U8, {rows, tensor.shape.back()}, bytes}, blocks,
                  {0, 0, static_cast<size_t>(rows), static_cast<size_t>(depth)},
                  [&](std::span<const std::byte> piece) { panels.insert(panels.end(), piece.begin(), piece.end()); });
    tensor.shape.back() = depth;
    tensor = {DTYPE::F32, tensor.shape, Decoded_matrix(BLOB(std::move(panels)), blocks, rows, depth).bytes};
  }
  return is_transposed ? HOST_TENSOR{tensor.dtype, shape, With_last_axes_swapped(tensor)} : tensor;
}

void Refuse_lfs_pointer(const BLOB& file) {
  if (file.Text().starts_with("version https://git-lfs"))
    Fail("this is a Git LFS pointer; fetch it with `git lfs pull`");
}

}  // namespace air::checkpoint
