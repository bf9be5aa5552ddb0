#include "codegen/loop/attention_parts.h"

#include <algorithm>

#include "codegen/loop/access.h"

namespace air::codegen {

std::optional<ATTENTION> ATTENTION::Of(const BODY& body) {
  const NODES folds = body.Folds();
  if (folds.size() < 2 || body.Value().Is(OPCODE::PLACE)) return std::nullopt;
  ATTENTION found;
  found.dot = folds[folds.size() - 2];
  found.attend = folds.back();
  if (!found.dot.Is(OPCODE::DOT) || !found.attend.Is(OPCODE::ATTEND) || found.dot.Dtype() != DTYPE::F32 ||
      found.attend.Dtype() != DTYPE::F32)
    return std::nullopt;
  const ATTEND attend = found.attend.As<ATTEND>();
  found.score = attend.score;
  found.value = attend.value;
  found.keys = {attend.axis};
  found.query = found.dot.Operand(0);
  found.key = found.dot.Operand(1);
  if (body.Depends(found.query, found.keys[0])) std::swap(found.query, found.key);
  if (body.Depends(found.query, found.keys[0]) || Folds_in(found.query).size() + 2 != folds.size()) return std::nullopt;
  found.depth = found.dot.As<FOLD>().axes;

  found.column = Axes_in(body, body.Axes(), body.Free(found.value) & ~body.Free(found.score));
  if (!found.column.empty()) found.column = {found.column.back()};
  const AXIS_SET staged = body.Free(found.key) | body.Free(found.value);
  found.heads = Axes_in(body, body.Axes(), staged & ~body.Free(found.column));
  found.rows = Axes_in(body, body.Axes(), ~staged);
  for (const EXPR end : attend.range) {
    if ((body.Free(end) & body.Free(found.column)) != 0) return std::nullopt;
  }
  return found;
}

}  // namespace air::codegen
