#include "codegen/loop/attention_parts.h"

#include <algorithm>

#include "air/ir/expr_tab.h"
#include "codegen/loop/access.h"

namespace air::codegen {
namespace {

bool Is_page_index(const BODY& body, NODE_PTR check, NODE_PTR key) {
  if (!body.Depends(check, key)) return false;
  // The check's own ID serves as a variable for the position in a page.
  const EXPR within = key.Glob().Exprs().Var(check.Id(), key.Var().Lift(ATTENTION::PAGE));
  const auto moves_within = [&](EXPR expr) {
    const auto split = [&](NODE_ID var) {
      return var == key.Id() ? key.Var() * ATTENTION::PAGE + within : body.Func().Node(var).Var();
    };
    return expr.Substitute(split).Uses(check.Id());
  };
  return std::ranges::none_of(Subtree(check),
                              [&](NODE_PTR node) { return std::ranges::any_of(node.All_exprs(), moves_within); });
}

}  // namespace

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
  if (attend.range.size() > 2 && body.Free(attend.range[2]) != 0) found.run = attend.range[2];
  const AXIS_SET staged = (body.Free(found.key) | body.Free(found.value)) & ~(found.run ? body.Free(found.run) : 0);
  found.heads = Axes_in(body, body.Axes(), staged & ~body.Free(found.column));
  found.rows = Axes_in(body, body.Axes(), ~staged);
  for (const EXPR end : attend.range) {
    if ((body.Free(end) & body.Free(found.column)) != 0) return std::nullopt;
  }
  const AXIS_SET bound = ~body.Free(found.column) & ~body.Free(found.depth);
  found.pages = Filtered(body.Func().Nodes(OPCODE::CHECK), [&](NODE_PTR check) {
    return !attend.range.empty() && (body.Free(check) & ~bound) == 0 && Is_page_index(body, check, attend.axis) &&
           (body.Free(check) & body.Free(found.rows) & ~(found.run ? body.Free(found.run) : 0)) == 0;
  });
  return found;
}

void ATTENTION::For_each_run(LOOP_BUILDER& loop, const LOWERING& head, EXPR first, EXPR end,
                             const RUN_BLOCK& block) const {
  if (!run) return block(LOWERING(head).Hoist(key).Hoist(value), first, end);
  const EXPR count = loop.Glob().Product(Extents(rows));
  const auto run_of = [&](EXPR row) { return Value_of(loop, head.At(rows, row).Index(run)); };
  const VARIABLE start(Value_of(loop, first));
  loop.Range(first, end, count, [&](EXPR row) {
    const SCALAR goes_on = Equal(run_of(row), run_of(loop.Let(Min(row + 1, end - 1), count)));
    loop.If(Not(And(goes_on, Within_guard(loop, row + 1 < end))), [&] {
      block(head.At(rows, row).Hoist(key).Hoist(value), loop.Checked(start.Get(), count), row + 1);
      start.Set(Value_of(loop, row + 1));
    });
  });
}

LOWERING ATTENTION::On_page(LOWERING cache, EXPR any_key) const {
  for (const NODE_PTR page : pages) cache.With(page, cache.At(keys, any_key).Value(page));
  return cache;
}

}  // namespace air::codegen
