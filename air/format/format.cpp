#include "air/format/format.h"

#include <algorithm>
#include <tuple>

namespace air {
namespace {

// The first six are ENCODING's enumerators, in order. Files hold names, so later rows may move.
std::vector<FORMAT> All_formats() {
  std::vector<FORMAT> all = {{"none", DTYPE::U8}, {"f32", DTYPE::F32}, {"f16", DTYPE::F16}, {"bf16", DTYPE::BF16}};
  for (const auto family : {Symmetric_formats, Affine_formats, K_formats, Ggml_formats})
    std::ranges::move(family(), std::back_inserter(all));
  return all;
}

}  // namespace

std::span<const FORMAT> Formats() {
  static const std::vector<FORMAT> formats = All_formats();
  return formats;
}

const FORMAT& Format_of(ENCODING encoding) { return Formats()[static_cast<size_t>(encoding)]; }

ENCODING Finer_encoding(ENCODING encoding) {
  const auto found = std::ranges::find(Formats(), Format_of(encoding).finer, &FORMAT::name);
  return found == Formats().end() ? encoding : static_cast<ENCODING>(found - Formats().begin());
}

std::optional<ENCODING> Lossless_encoding(const FORMAT& wanted) {
  const auto layout = [](const FORMAT& format) {
    return std::tuple(format.real, format.block, format.bits, format.is_signed, format.zero, format.rounds_activations,
                      format.high_bits, format.has_offsets, format.part, format.table.data());
  };
  const auto found = std::ranges::find(Formats(), layout(wanted), layout);
  if (found == Formats().end()) return std::nullopt;
  return static_cast<ENCODING>(found - Formats().begin());
}

}  // namespace air
