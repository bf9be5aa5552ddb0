// Products of bytes on a core without vectors of floats. The weights are read once for each tile, and stay in flash.
//
// parallel for each tile of four rows, or one:
//   for each block of columns:
//     for each chunk of the depth:
//       stage the rows' chunk, through any window and padding       only once if it is the whole depth
//       for each column that has weights: add its dots to the sums   a micro-kernel, from the table
//     for each row and column: store epilogue(sum)
#include "air/base/lists.h"
#include "codegen/cpu/byte_layout.h"
#include "codegen/cpu/byte_runs.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

struct BYTE_PLAN {
  // The layout is the one that the packer gave the weights.
  static std::optional<BYTE_PLAN> Of(const BODY& body, const TARGET& target) {
    const auto product = PRODUCT::Of_any_bytes(body);
    if (!product || !product->right.Is(OPCODE::LOAD) || Data_moves_place(body, ~AXIS_SET{0})) return std::nullopt;
    const bool has_few_rows = Volume(body, product->rows).Range().max <= 2;
    for (const int64_t rows : {has_few_rows ? 1 : 4, has_few_rows ? 4 : 1}) {
      const auto layout = BYTE_LAYOUT::Of(body, *product, target, rows);
      if (layout && Has_layout(body, *product, *layout)) return BYTE_PLAN{*product, *layout};
    }
    return std::nullopt;
  }

  static bool Has_layout(const BODY& body, const PRODUCT& product, const BYTE_LAYOUT& layout) {
    const LOAD load = product.right.As<LOAD>();
    if (load.index.size() < 3 || !load.tensor.Type().Is_plain() || load.tensor.Shape().back() != layout.steps)
      return false;
    const auto is_steady = [&](EXPR part) { return (body.Free(part) & body.Free(product.depth)) == 0; };
    return EXPRS(load.index.end() - 2, load.index.end()) == layout.Position(Vars(product.depth)) &&
           std::all_of(load.index.begin(), load.index.end() - 2, is_steady) &&
           std::ranges::all_of(load.guard, is_steady);
  }

  int64_t Rows() const { return layout.mma->m; }
  int64_t Columns() const { return product.column.Type().Bound().Range().max; }
  int64_t Block() const { return std::min<int64_t>(Columns(), 64); }
  int64_t Sum_words() const { return (Rows() * Block() + 3) / 4 * 4; }

  // Each row of the result takes the place of the row that it is made of.
  int64_t Staged_input(const BODY& body) const {
    const NODE_PTR load = Sole_load(body, product.left);
    if (!load || !product.batch.empty() || product.depth.size() != 1 || layout.length != Columns() ||
        (layout.chunks > 1 && Block() < Columns()) || NODES{product.column} != body.Innermost_axis())
      return 0;
    const EXPR own = body.Result_type().Offset(Vars(body.Axes())) - product.column.Var() + product.depth[0].Var();
    return load.As<LOAD>().Offset() == own ? static_cast<int64_t>(body.Position(load.Operand(0))) + 1 : 0;
  }

  PRODUCT product;
  BYTE_LAYOUT layout;
};

class BYTE_KERNEL {
 public:
  BYTE_KERNEL(LOOP_BUILDER& loop, const BODY& body, const BYTE_PLAN& plan)
      : _loop(loop),
        _body(body),
        _plan(plan),
        _product(plan.product),
        _layout(plan.layout),
        _rows(Volume(body, _product.rows)),
        _sums(loop.Advance_as(DTYPE::I32, loop.Scratch(), Int(0))),
        _staged(loop.Advance_as(_layout.mma->left, loop.Scratch(), Int(plan.Sum_words()))) {}

  void Build() const {
    // The zeros among the weights would cancel whatever is there, but a checker of memory does not know that.
    if (_layout.chunks * _layout.steps != Volume(_body, _product.depth))
      _loop.Serial(Int(_plan.Rows() * _layout.steps),
                   [&](EXPR i) { _loop.Write(_staged, i, Literal(_loop, _staged.Dtype(), 0)); });
    const EXPRS grid = {Volume(_body, _product.batch), Ceil_div(_rows, _plan.Rows())};
    _loop.Parallel(grid[0] * grid[1], [&](EXPR task) {
      const EXPRS at = Delinearize(_loop.Bounded(task, grid[0] * grid[1]), grid);
      const LOWERING matrix = LOWERING(_loop, _body).At(_product.batch, _loop.Let(at[0], grid[0]));
      const EXPR first_row = _loop.Let(at[1], grid[1]) * _plan.Rows();
      if (_layout.chunks == 1) Stage(matrix, first_row, Int(0));
      const int64_t whole = _plan.Columns() / _plan.Block();
      _loop.Serial(Int(whole), [&](EXPR block) {
        Run_block(matrix, first_row, {block * _plan.Block(), Int(_plan.Block())});
      });
      if (const int64_t rest = _plan.Columns() % _plan.Block(); rest != 0)
        Run_block(matrix, first_row, {Int(whole * _plan.Block()), Int(rest)});
    });
  }

 private:
  EXPR Int(int64_t value) const { return _loop.Glob().Int(value); }

  // Rows past the last repeat it.
  void Stage(const LOWERING& matrix, EXPR first_row, EXPR chunk) const {
    const NODES segments(_product.depth.begin(), _product.depth.end() - 1);
    const EXPR start = _layout.Start(chunk);
    const SPAN span{start, Min(-start + _layout.length, _layout.piece)};
    _loop.Serial(Int(_plan.Rows()), [&](EXPR row) {
      LOWERING own = matrix.At(_product.rows, _loop.Let(Min(first_row + row, _rows - 1), _rows));
      own.Hoist(_product.left);
      // Whole rows of a window get a loop of their own, which saves dividing.
      const int64_t taps = segments.empty() ? 1 : segments.back().Type().Bound().Range().max;
      const int64_t inner = _layout.group % taps == 0 ? taps : 1;
      _loop.Serial(Int(_layout.group / inner), [&](EXPR outer) {
        _loop.Serial(Int(inner), [&](EXPR tap) {
          const EXPR segment = outer * inner + tap;
          Stage_run(_loop, _body, own.At(segments, _layout.Segment(chunk, segment)), _product.left,
                    _product.depth.back(), span, _staged, row * _layout.steps + segment * _layout.piece);
        });
      });
    });
  }

  void Multiply(LOWERING at, EXPR column, EXPR chunk) const {
    const EXPRS guard = Mapped(_product.right.As<LOAD>().guard, [&](EXPR part) { return at.Index(part); });
    const EXPR offset = at.Offset(_product.right) + chunk * _layout.steps;
    const SCALAR has_weights = Within_guard(_loop, guard);
    _loop.If(has_weights, [&] {
      const NODES pointers = {_loop.Advance(_sums, column), _staged, _loop.Advance(at.Pointer(_product.right), offset)};
      _loop.Multiply_rows(*_layout.mma, pointers, _layout.steps, _plan.Block(), chunk);
    });
    _loop.If(Not(has_weights), [&] {
      for (int64_t row = 0; row < _plan.Rows(); ++row)
        _loop.Write(_sums, column + row * _plan.Block(), Literal(_loop, DTYPE::I32, 0));
    });
  }

  void Run_block(const LOWERING& matrix, EXPR first_row, SPAN columns) const {
    _loop.Serial(Int(_layout.chunks), [&](EXPR chunk) {
      if (_layout.chunks > 1) Stage(matrix, first_row, chunk);
      _loop.Serial(columns.size, [&](EXPR column) {
        Multiply(matrix.At({_product.column}, columns.from + column).At(_product.depth, Int(0)), column, chunk);
      });
    });
    // The rows share what the epilogue reads for a column.
    Run_along(_loop, _body, {_body.Value()}, _product.column, columns.size, [&](EXPR column) {
      LOWERING own = matrix.At({_product.column}, columns.from + column);
      if (!own.Can_compute(_product.dot)) own.Hoist(_body.Value());
      for (int64_t row = 0; row < _plan.Rows(); ++row) {
        _loop.If(first_row + row < _rows, [&] {
          own.At(_product.rows, _loop.Bounded(first_row + row, _rows))
              .With(_product.dot, _loop.Read(_sums, column + row * _plan.Block()))
              .Store();
        });
      }
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  const BYTE_PLAN& _plan;
  const PRODUCT& _product;
  const BYTE_LAYOUT& _layout;
  EXPR _rows;
  NODE_PTR _sums, _staged;  // [row, column in block] and [row, step], in the scratch.
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto plan = BYTE_PLAN::Of(body, target);
  if (!plan) return std::nullopt;
  const EXPR tasks = Volume(body, plan->product.batch) * Ceil_div(Volume(body, plan->product.rows), plan->Rows());
  const int64_t staged_bytes = plan->Rows() * plan->layout.steps * Size_of(plan->layout.mma->left);
  return SCHEDULE{.family = {},
                  .tile = {plan->Rows(), plan->Block(), plan->layout.steps},
                  .scratch = tasks.Lift(4 * plan->Sum_words() + staged_bytes),
                  .tasks = tasks,
                  .staged_input = plan->Staged_input(body)};
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  BYTE_KERNEL(loop, body, BYTE_PLAN::Of(body, loop.Target()).value()).Build();
}

}  // namespace

FAMILY Byte_product_family() {
  return {.name = "byte_product", .plan = Plan, .build = Build, .uses_vectors = false, .uses_helium = true};
}

}  // namespace air::codegen::cpu
