#include "air/ir/encoding.h"

#include <algorithm>

#include "air/format/format.h"

namespace air {

static_assert(encoding::PANEL == FORMAT::PANEL && encoding::QUAD == FORMAT::QUAD);

std::string_view Name_of(ENCODING encoding) { return Format_of(encoding).name; }

std::optional<ENCODING> Find_encoding(std::string_view name) {
  const auto found = std::ranges::find(Formats().subspan(1), name, &FORMAT::name);
  if (found == Formats().end()) return std::nullopt;
  return static_cast<ENCODING>(found - Formats().begin());
}

DTYPE Unit_of(ENCODING encoding) { return Format_of(encoding).Unit(); }

EXPR Panel_units(ENCODING encoding, EXPR depth) {
  const FORMAT& format = Format_of(encoding);
  return format.Has_blocks() ? Ceil_div(depth, format.block) * format.Block_bytes() : depth * FORMAT::PANEL;
}

EXPR Encoded_offset(ENCODING encoding, std::span<const EXPR> shape, std::span<const EXPR> index) {
  const FORMAT& format = Format_of(encoding);
  const size_t columns = shape.size() - 2;
  EXPR panel = index[columns] / FORMAT::PANEL;
  if (columns == 1) panel = panel + index[0] * Ceil_div(shape[columns], FORMAT::PANEL);
  return panel * Panel_units(encoding, shape.back()) +
         (format.Has_blocks() ? index.back() / format.block * format.Block_bytes()
                              : index.back() * FORMAT::PANEL + index[columns] % FORMAT::PANEL);
}

}  // namespace air
