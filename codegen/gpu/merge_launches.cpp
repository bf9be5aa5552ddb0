#include <algorithm>
#include <map>

#include "air/opt/inline.h"
#include "codegen/gpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/attention_parts.h"
#include "codegen/product/siblings.h"

namespace air::codegen::gpu {
namespace {

constexpr size_t MAX_MERGED_NODES = 400;

// A thin product along the node's last axis, whose columns can be put under a guard.
std::optional<PRODUCT> Thin_product(NODE_PTR node) {
  if (!node.Is(OPCODE::CONTRACT)) return std::nullopt;
  const BODY body(node.Func());
  auto product = Gemv_product(body);
  const auto checks_columns = [&](NODE_PTR check) { return body.Depends(check, product->column); };
  if (!product || Experts_product(body) || product->column != body.Axes().back() ||
      !product->column.Type().Bound().Constant() ||
      std::ranges::any_of(node.Func().Nodes(OPCODE::CHECK), checks_columns))
    return std::nullopt;
  return product;
}

// The tensor whose rows a node of one dot multiplies by one matrix.
NODE_PTR Rows_of(NODE_PTR node) {
  const auto product = Thin_product(node);
  if (!product || product->dots.size() != 1 || !product->batch.empty() || !product->dots[0].Operand(0).Is(OPCODE::LOAD))
    return {};
  return node.Operand(BODY(node.Func()).Position(product->dots[0].Operand(0).Operand(0)));
}

// An element of a thin product. Only what moves with the column goes under the guard, so the rows stay its own.
SCALAR Product_element(BODY_BUILDER& body, NODE_PTR product, const EXPRS& index, const EXPRS& guard) {
  const NODE_ID column = index.back().Vars()[0];
  SPLICE splice(body, product, [&](NODE_PTR operand, const EXPRS& at, const EXPRS& own) {
    const bool moves = std::ranges::any_of(at, [&](EXPR part) { return part.Uses(column); });
    return body.Load(operand, at, moves ? Joined(own, guard) : own);
  });
  const SCALAR value = splice.Element(index);
  return Select(Within_guard(body, guard), value, value.Like(0));
}

// A joined tensor takes in its parts, and a thin product the one whose result its epilogue reads, as a gate's is.
FUNC_SCOPE Absorb_products(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    const auto own = Thin_product(node);
    if (!own && !(node.Is(OPCODE::MAP) && Has_kernel(node))) return std::nullopt;
    const BODY body(node.Func());
    size_t dots = own ? own->dots.size() : 0;
    size_t size = node.Func().Size();
    NODES taken;
    for (const NODE_PTR operand : node.Operands()) {
      const auto product = Thin_product(match.Image(operand));
      if (!product || is_constant[operand.Id()] || match.Users(operand) != 1 || !match.May_absorb(operand) ||
          !Reads_in_order(node, body, operand) || body.Innermost_axis() != NODES{body.Axes().back()})
        continue;
      dots += product->dots.size();
      size += match.Image(operand).Func().Size();
      if (dots > MAX_GEMV_DOTS || size > MAX_MERGED_NODES) break;
      opt::Note_lazy(match, build, operand);
      taken.push_back(operand);
    }
    if (taken.empty()) return std::nullopt;
    return opt::Rebuild(match, build, taken, Product_element);
  });
}

// A reduction whose folds are shared by the elements along its last axis, as a norm's are.
bool Is_row_operation(NODE_PTR node) {
  if (!node.Is(OPCODE::REDUCE) || node.Rank() == 0) return false;
  const BODY body(node.Func());
  return Split_by_folds(body).second == NODES{body.Axes().back()};
}

// Whether the user's schedule has a place where a team holds one row of the operand, and can compute its folds once.
bool Stages_rows_of(NODE_PTR user, NODE_PTR operand) {
  // Each block of a product repeats the folds, which would show with as many blocks as a vocabulary makes.
  constexpr int64_t MAX_COLUMNS = 32768;
  if (!Has_kernel(user)) return false;
  const BODY body(user.Func());
  NODES staged;
  if (const auto product = Thin_product(user)) {
    if (product->column.Type().Bound().Range().max > MAX_COLUMNS) return false;
    for (const NODE_PTR dot : product->dots) staged = Joined(staged, Subtree(dot.Operand(0)));
  } else if (const auto attention = ATTENTION::Of(body)) {
    staged = Subtree(attention->query);
  } else if ((user.Is(OPCODE::SCATTER) && body.Folds().empty()) || Is_row_operation(user)) {
    if (body.Points() != operand.Type().Elements()) return false;
    staged = user.Func().Nodes();
  }
  const AXIS_SET rows = body.Free(body.Axes()) & ~body.Free(body.Innermost_axis());
  return std::ranges::all_of(opt::Loads_of(user, body, operand), [&](NODE_PTR access) {
    const LOAD load = access.As<LOAD>();
    const auto is_of_rows = [&](EXPR at) { return (body.Free(at) & ~rows) == 0; };
    return std::ranges::count(staged, access) != 0 && load.guard.empty() &&
           std::all_of(load.index.begin(), load.index.end() - 1, is_of_rows);
  });
}

// Splices elements of row operations into one body, with each row's folds made once.
class ROW_SPLICER {
 public:
  SCALAR Element(BODY_BUILDER& body, NODE_PTR node, const EXPRS& index) {
    std::vector<uint32_t> row = {node.Id().Value()};
    for (size_t i = 0; i + 1 < index.size(); ++i) row.push_back(index[i].Id().Value());
    SPLICE splice(body, node);
    splice.Bind(splice.Body().Axes(), index);
    std::map<NODE_ID, SCALAR>& known = _folds[row];
    for (const NODE_PTR fold : splice.Body().Folds()) {
      if ((splice.Body().Free(fold) & ~splice.Body().Free(splice.Body().Axes())) != 0) continue;
      SCALAR& value = known[fold.Id()];
      if (!value) value = splice.Value(fold);
      splice.Replace(fold, value);
    }
    return splice.Element(index);
  }

 private:
  std::map<std::vector<uint32_t>, std::map<NODE_ID, SCALAR>> _folds;
};

FUNC_SCOPE Absorb_row_operations(const FUNC_SCOPE& func) {
  constexpr size_t MAX_FOLDS = 6;
  const auto users = Users_of(func);
  const auto is_constant = Constant_nodes(func);
  ID_MAP<NODE_ID, bool> is_absorbed;
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    NODES taken = node.Operands();
    std::erase_if(taken, [&](NODE_PTR operand) { return !is_absorbed[operand.Id()] || !match.May_absorb(operand); });
    std::optional<NODE_PTR> image;
    if (!taken.empty()) {
      for (const NODE_PTR operand : taken) opt::Note_lazy(match, build, operand);
      ROW_SPLICER splicer;
      image = opt::Rebuild(match, build, taken, [&](BODY_BUILDER& body, NODE_PTR rows, const EXPRS& at, const EXPRS&) {
        return splicer.Element(body, rows, at);
      });
    }
    if (is_constant[node.Id()] || !Is_row_operation(node)) return image;
    // Two users may each compute a few rows again, but not rows that already hold such a copy.
    const NODES& own = users[node.Id()];
    const BODY body(image.value_or(node).Func());
    const bool may_repeat =
        own.size() == 2 && taken.empty() && Volume(body, Split_by_folds(body).first).Range().max <= MAX_GEMV_ROWS;
    is_absorbed[node.Id()] = (own.size() == 1 || may_repeat) && body.Folds().size() <= MAX_FOLDS &&
                             body.Func().Size() <= MAX_MERGED_NODES / MAX_GEMV_DOTS &&
                             std::ranges::all_of(own, [&](NODE_PTR user) { return Stages_rows_of(user, node); });
    return image;
  });
}

}  // namespace

// Products first, so that the norm before them has one user left.
FUNC_SCOPE Merge_launches(const FUNC_SCOPE& func) {
  // A join moves work to an earlier place, which might run more or less often.
  if (Has_control(func)) return Compact(func);
  const auto fits = [](const NODES& group, NODE_PTR /*next*/) { return group.size() < MAX_GEMV_DOTS; };
  return Absorb_row_operations(Absorb_products(Join_siblings(func, Rows_of, fits)));
}

}  // namespace air::codegen::gpu
