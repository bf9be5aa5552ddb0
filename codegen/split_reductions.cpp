// A long reduction with few results has too few tasks for the threads. One down the columns of a matrix also fetches
// each line of the cache for every vector of columns. So it becomes two:
//
//   parallel for each block: partial[block] = reduce(block)
//   result = reduce(partial), and what whole blocks leave
//
// The blocks do not depend on the number of threads, and so neither does the result.
#include "codegen/split_reductions.h"

#include <algorithm>

#include "air/ir/rewrite.h"
#include "air/tensor/likely_sizes.h"
#include "codegen/loop/access.h"
#include "codegen/loop/family.h"
#include "codegen/product/product.h"

namespace air::codegen {
namespace {

// The axes of a reduction, in an order in which every load takes them as one. Empty if there is none.
NODES Flat_axes(const BODY& body, NODE_PTR fold) {
  const NODES axes = Outermost_first(fold, Axes_in(body, fold.As<FOLD>().axes));
  const bool is_inner = (body.Free(fold) & ~body.Free(body.Axes())) != 0;
  return !is_inner && Is_flat(body, fold, axes) ? axes : NODES();
}

// The length of a block, or 0 if the node is better left whole.
int64_t Block_length(const BODY& body, const LIKELY_SIZES& likely, bool is_for_gpu) {
  const int64_t few_rows = is_for_gpu ? 64 : 4;
  const int64_t row_block = is_for_gpu ? 4096 : 16384;
  constexpr int64_t COLUMN_BLOCK = 128;
  constexpr int64_t MIN_BLOCKS = 6;
  const NODES folds = body.Folds();
  const auto can_split = [&](NODE_PTR fold) {
    return (is_for_gpu || fold.Dtype() == DTYPE::F32 || fold.Dtype() == DTYPE::I32) && !Flat_axes(body, fold).empty();
  };
  if (!std::ranges::all_of(folds, can_split)) return 0;
  const NODES rows = Split_by_folds(body).first;
  const bool has_columns = !rows.empty() && NODES{rows.back()} == body.Innermost_axis() &&
                           Is_contiguous(body, folds[0], body.Innermost_axis());
  const NODES outer(rows.begin(), rows.end() - (has_columns ? 1 : 0));
  const int64_t block = has_columns ? COLUMN_BLOCK : row_block;
  // A vector of any length is taken for a long one.
  const EXPR length = Volume(body, Flat_axes(body, folds[0]));
  const bool is_long = likely(length) >= block * MIN_BLOCKS || (rows.empty() && length.Range().max >= DIM_DATA::LIMIT);
  return is_long && likely(Volume(body, outer)) <= few_rows ? block : 0;
}

class REDUCTION_SPLITTER {
 public:
  REDUCTION_SPLITTER(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, int64_t block)
      : _match(match), _build(build), _body(body), _block(block), _rows(Split_by_folds(body).first) {}

  NODE_PTR Replace() {
    for (const NODE_PTR fold : _body.Folds()) _totals.emplace_back(fold, Total(fold));
    _build.Declare(_match.Node().Type().Tensor_attrs());
    return _build.Compute(_match.Node().Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      return Splice(into, _body.Axes(), index).Value(_body.Value());
    });
  }

 private:
  // It loads the reductions that are done.
  SPLICE Splice(BODY_BUILDER& into, const NODES& axes, const EXPRS& index) const {
    SPLICE splice = Splice_of(_match, into, axes, index);
    for (const auto& [fold, total] : _totals) splice.Replace(fold, into.Load(total, splice.Indices(Vars(_rows))));
    return splice;
  }

  SCALAR Reduced(BODY_BUILDER& into, NODE_PTR fold, const EXPRS& row, EXPR first, EXPR length) const {
    const NODES axes = Flat_axes(_body, fold);
    return into.Fold(fold.Opcode(), EXPRS{length}, [&](const EXPRS& within) {
      const EXPRS index = Joined(row, Delinearize(first + within[0], Extents(axes)));
      return Splice(into, Joined(_rows, axes), index).Value(fold.Operand(0));
    });
  }

  NODE_PTR Total(NODE_PTR fold) const {
    const EXPR length = Volume(_body, Flat_axes(_body, fold));
    const EXPR blocks = length / _block;
    const NODE_PTR partial = _build.Compute(Joined({blocks}, Extents(_rows)), [&](BODY_BUILDER& into, const EXPRS& at) {
      return Reduced(into, fold, {at.begin() + 1, at.end()}, at[0] * _block, length.Lift(_block));
    });
    return _build.Compute(Extents(_rows), [&](BODY_BUILDER& into, const EXPRS& row) {
      const SCALAR whole = into.Fold(fold.Opcode(), EXPRS{blocks},
                                     [&](const EXPRS& block) { return into.Load(partial, Joined(block, row)); });
      if (length % _block == 0) return whole;
      return Apply(Fold_combiner(fold.Opcode()), {whole, Reduced(into, fold, row, blocks * _block, length % _block)});
    });
  }

  const MATCH& _match;
  TENSOR_BUILDER& _build;
  const BODY& _body;
  int64_t _block;
  NODES _rows;
  std::vector<std::pair<NODE_PTR, NODE_PTR>> _totals;
};

}  // namespace

FUNC_SCOPE Split_reductions(const FUNC_SCOPE& func, bool is_for_gpu) {
  const auto is_constant = Constant_nodes(func);
  const LIKELY_SIZES likely(func);
  const bool has_phases = !Phases(func).empty();
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::REDUCE) || is_constant[node.Id()] || has_phases || node.Type().Elements() == 0)
      return std::nullopt;
    const BODY body(node.Func());
    const int64_t block = Block_length(body, likely, is_for_gpu);
    return block == 0 ? std::nullopt : std::optional(REDUCTION_SPLITTER(match, build, body, block).Replace());
  });
}

}  // namespace air::codegen
