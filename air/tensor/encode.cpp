#include "air/tensor/encode.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/format/floats.h"
#include "air/format/ggml.h"

namespace air {
namespace {

using ROW = FORMAT::ROW;
constexpr auto PANEL = static_cast<size_t>(FORMAT::PANEL);

void Convert_panel(std::span<const ROW> panel, DTYPE dtype, const BYTE_SINK& sink) {
  if (dtype == DTYPE::F32) return sink(std::as_bytes(panel));
  std::vector<uint16_t> halves(panel.size() * PANEL);
  for (size_t at = 0; at < halves.size(); ++at) halves[at] = Narrowed_half(panel[at / PANEL][at % PANEL], dtype);
  sink(std::as_bytes(std::span(halves)));
}

// Streams the blocks that `fill` gives.
void Pack_panel(const FORMAT& format, size_t blocks, const std::function<void(size_t, UNPACKED_BLOCK&)>& fill,
                const BYTE_SINK& sink) {
  const auto size = static_cast<size_t>(format.Block_bytes());
  std::vector<std::byte> bytes(blocks * size);
  UNPACKED_BLOCK block(format);
  for (size_t number = 0; number < blocks; ++number) {
    fill(number, block);
    Pack_block(format, block, std::span(bytes).subspan(number * size, size));
  }
  sink(bytes);
}

void Quantise_panel(std::span<const ROW> panel, const FORMAT& format, const BYTE_SINK& sink) {
  ROW zeros{};
  for (const ROW& row : panel) {
    for (size_t i = 0; i < PANEL; ++i) zeros[i] += row[i] * 0;
  }
  if (std::ranges::any_of(zeros, [](float zero) { return zero != 0; }))
    Fail("it holds NaN or infinity, which {} cannot", format.name);
  const auto steps = static_cast<size_t>(format.block);
  const auto fill = [&](size_t number, UNPACKED_BLOCK& block) {
    format.quantise(panel.subspan(number * steps, steps), block);
  };
  Pack_panel(format, panel.size() / steps, fill, sink);
}

}  // namespace

void Encode_matrix(const HOST_TENSOR& matrix, bool is_transposed, ENCODING encoding, const BYTE_SINK& sink,
                   std::optional<MATRIX_PART> part) {
  constexpr size_t EVICTED_BYTES = size_t{1} << 22U;
  const auto size = static_cast<size_t>(Size_of(matrix.dtype));
  const auto rows = static_cast<size_t>(matrix.shape[0]);
  const auto pitch = static_cast<size_t>(matrix.shape[1]);
  const auto [first_column, first_step, columns, depth] =
      part.value_or(is_transposed ? MATRIX_PART{0, 0, pitch, rows} : MATRIX_PART{0, 0, rows, pitch});
  const size_t across = is_transposed ? 1 : pitch;
  const size_t along = is_transposed ? pitch : 1;
  const std::byte* bytes = matrix.bytes.Bytes().data() + (first_column * across + first_step * along) * size;
  const FORMAT& format = Format_of(encoding);
  const auto block = static_cast<size_t>(std::max<int64_t>(format.block, 1));
  std::vector<ROW> panel((depth + block - 1) / block * block);
  size_t evicted = 0;
  for (size_t first = 0; first < columns; first += PANEL) {
    const size_t width = std::min(PANEL, columns - first);
    for (size_t step = 0; step < depth; ++step) {
      panel[step] = {};
      for (size_t i = 0; i < width; ++i)
        panel[step][i] = Read_float(matrix.dtype, bytes, (first + i) * across + step * along);
    }
    format.Has_blocks() ? Quantise_panel(panel, format, sink) : Convert_panel(panel, format.real, sink);
    const size_t done = (first_column + first + width) * pitch * size;
    if (is_transposed || done - evicted < EVICTED_BYTES) continue;
    matrix.bytes.Slice(evicted, done - evicted).Evict();
    evicted = done;
  }
  matrix.bytes.Evict();
}

void Repack_matrix(const QUANTISED_MATRIX& matrix, ENCODING encoding, const BYTE_SINK& sink) {
  const FORMAT& format = Format_of(encoding);
  const auto columns = static_cast<size_t>(matrix.scales.shape[0]);
  const auto blocks = static_cast<size_t>(matrix.scales.shape[1]);
  const auto bits = static_cast<size_t>(format.bits);
  const auto element = [](const HOST_TENSOR& from, size_t at) {
    return Read_float(from.dtype, from.bytes.Bytes().data(), at);
  };
  for (size_t first = 0; first < columns; first += PANEL) {
    const auto fill = [&](size_t number, UNPACKED_BLOCK& block) {
      for (size_t i = 0; i < std::min(PANEL, columns - first); ++i) {
        block.scales[i] = element(matrix.scales, (first + i) * blocks + number);
        if (matrix.zeros) block.zeros[i] = element(*matrix.zeros, (first + i) * blocks + number);
        const std::byte* column = matrix.levels.Bytes().data() + (first + i) * (matrix.levels.Size() / columns);
        for (size_t step = 0, bit = number * block.levels.size() * bits; step < block.levels.size();
             ++step, bit += bits)
          block.levels[step][i] =
              static_cast<uint8_t>(std::to_integer<unsigned>(column[bit / 8] >> bit % 8) & ((1U << bits) - 1));
      }
    };
    Pack_panel(format, blocks, fill, sink);
  }
  matrix.levels.Evict();
}

void Repack_blocks(const HOST_TENSOR& rows, ENCODING encoding, MATRIX_PART part, const BYTE_SINK& sink) {
  const FORMAT& format = Format_of(encoding);
  const GGML_BLOCK& stored = *Ggml_block_of(format);
  const auto pitch = static_cast<size_t>(rows.shape[1]);
  const auto steps = static_cast<size_t>(format.block);
  for (size_t first = 0; first < part.columns; first += PANEL) {
    const size_t width = std::min(PANEL, part.columns - first);
    const BLOB panel = rows.bytes.Slice((part.first_column + first) * pitch, width * pitch);
    const auto fill = [&](size_t number, UNPACKED_BLOCK& block) {
      const size_t start = (part.first_step / steps + number) * static_cast<size_t>(stored.bytes);
      for (size_t i = 0; i < width; ++i)
        stored.unpack(reinterpret_cast<const uint8_t*>(panel.Bytes().data()) + i * pitch + start, i, block);
    };
    Pack_panel(format, (part.depth + steps - 1) / steps, fill, sink);
    panel.Evict();
  }
  rows.bytes.Evict();
}

HOST_TENSOR Decoded_matrix(const BLOB& panels, ENCODING encoding, int64_t columns, int64_t depth) {
  const FORMAT& format = Format_of(encoding);
  const int64_t blocks = format.Has_blocks() ? (depth + format.block - 1) / format.block : 0;
  const std::vector<int64_t> shape = {columns, depth};
  std::vector<std::byte> bytes(Byte_size(DTYPE::F32, shape));
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t panel = column / FORMAT::PANEL;
    for (int64_t step = 0; step < depth; ++step) {
      const int64_t offset = format.Has_blocks() ? (panel * blocks + step / format.block) * format.Block_bytes()
                                                 : (panel * depth + step) * FORMAT::PANEL + column % FORMAT::PANEL;
      Write_float(DTYPE::F32, Decode_element(encoding, panels.Bytes(), offset, column, step), bytes.data(),
                  static_cast<size_t>(column * depth + step));
    }
  }
  return {DTYPE::F32, shape, BLOB(std::move(bytes))};
}

float Decode_element(ENCODING encoding, std::span<const std::byte> bytes, int64_t offset, int64_t column,
                     int64_t step) {
  const FORMAT& format = Format_of(encoding);
  const auto start = static_cast<size_t>(offset);
  return format.Has_blocks() ? Unpack_weight(format, bytes.subspan(start), column, step)
                             : Read_float(format.real, bytes.data(), start);
}

}  // namespace air
