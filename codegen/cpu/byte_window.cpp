// Depthwise convolutions of bytes on a core without vectors of floats. A ring in the scratch has the padded rows that
// the window covers, so that the sums need no guards, and the result can take the input's place.
//
// parallel for each image and block of channels:
//   for each row of the result:
//     stage the input's rows that are new to the window
//     for each channel, or vector of them:      its weights stay in registers
//       for each position in the row: store epilogue(the sum over the taps)
#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/expr_facts.h"
#include "codegen/cpu/byte_runs.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

// An axis of the result and one of the window, which the input sees only as position * stride + tap. Either may be
// missing, if it has one element.
struct SLIDE {
  static std::optional<SLIDE> Of(const BODY& body, NODE_PTR source, const LOAD& load, NODE_PTR tap) {
    const auto used = std::ranges::find_if(load.index, [&](EXPR at) { return at.Uses(tap.Id()); });
    if (used == load.index.end()) return std::nullopt;
    const EXPR index = Dividend_of(*used) ? Dividend_of(*used) : *used;  // The input may be a ring itself.
    SLIDE slide{Axes_in(body, body.Axes(), body.Free(index)), {tap}, 1, tap.Type().Bound().Constant().value_or(0)};
    if (slide.position.size() > 1 || slide.size == 0) return std::nullopt;
    if (slide.position.empty()) return slide;
    const NODE_PTR axis = slide.position[0];
    slide.stride = index.Stride(axis.Id()).value_or(index).Constant().value_or(0);
    const auto slides = [&](EXPR expr) {
      return expr == expr.Substitute([&](NODE_ID var) {
        return var == axis.Id() ? expr.Lift(0) : var == tap.Id() ? axis.Var() * slide.stride + tap.Var() : EXPR();
      });
    };
    const auto all_slide = [&](NODE_PTR node) {
      return node.Is(OPCODE::AXIS) || std::ranges::all_of(node.All_exprs(), slides);
    };
    if (slide.stride < 1 || slide.stride > slide.size || !std::ranges::all_of(Subtree(source), all_slide))
      return std::nullopt;
    return slide;
  }

  LOWERING At_source(const LOWERING& at, EXPR padded) const { return at.At(position, padded.Lift(0)).At(taps, padded); }

  NODES position = {}, taps = {};
  int64_t stride = 1, size = 1;
};

struct WINDOW_PLAN {
  static std::optional<WINDOW_PLAN> Of(const BODY& body, const TARGET& target) {
    const NODES folds = body.Folds();
    if (target.lanes > 1 || folds.size() != 1 || !folds[0].Is(OPCODE::DOT) || folds[0].Dtype() != DTYPE::I32 ||
        !folds[0].Operand(0).Is(OPCODE::CAST) || Data_moves_place(body, ~AXIS_SET{0}))
      return std::nullopt;
    WINDOW_PLAN plan{folds[0], folds[0].Operand(0).Operand(0)};
    const NODES loads = Filtered(Subtree(plan.source), [](NODE_PTR node) { return node.Is(OPCODE::LOAD); });
    const NODES taps = Outermost_first(plan.source, Axes_in(body, plan.dot.As<FOLD>().axes));
    plan.channel = Axes_in(body, body.Axes(), body.Free(plan.dot.Operand(1)));
    if (!Is_byte(plan.source.Dtype()) || loads.size() != 1 || taps.empty() || taps.size() > 2 ||
        plan.channel.size() != 1 || !body.Depends(plan.source, plan.channel[0]))
      return std::nullopt;
    const auto rows = SLIDE::Of(body, plan.source, loads[0].As<LOAD>(), taps[0]);
    const auto columns = taps.size() == 1 ? SLIDE() : SLIDE::Of(body, plan.source, loads[0].As<LOAD>(), taps[1]);
    if (!rows || !columns) return std::nullopt;
    std::tie(plan.rows, plan.columns) = std::pair(*rows, *columns);
    const NODES own = Joined(Joined(rows->position, columns->position), plan.channel);
    plan.outer = Axes_in(body, body.Axes(), ~body.Free(own));
    plan.width = Volume(body, columns->position).Constant().value_or(0);
    const int64_t channels = Volume(body, plan.channel).Constant().value_or(0);
    if (plan.width == 0 || channels == 0 || Axes_in(body, body.Axes()).size() != own.size() + plan.outer.size())
      return std::nullopt;
    // Whole vectors, if the channels allow, in as little scratch as a product takes.
    const int64_t unit = channels % 4 == 0 ? 4 : 1;
    const int64_t most = std::max<int64_t>(2560 / (rows->size * plan.Padded_width()), 4);
    for (int64_t block = unit; block <= std::min(most, channels); block += unit) {
      if (channels % block == 0) plan.block = block;
    }
    return plan;
  }

  int64_t Padded_width() const { return (width - 1) * columns.stride + columns.size; }
  int64_t Row_bytes() const { return Padded_width() * block; }

  // A row is staged before it is written if the window covers it.
  int64_t Staged_input(const BODY& body) const {
    const NODE_PTR access = Sole_load(body, source);
    if (!access || access.Operand(0).Shape() != Extents(body.Axes())) return 0;
    const LOAD load = access.As<LOAD>();
    for (size_t i = 0; i < load.index.size(); ++i) {
      const EXPR distance = load.index[i] - body.Axes()[i].Var();
      const auto is_tap = [&](const SLIDE& slide) {
        const int64_t before =
            slide.position == NODES{body.Axes()[i]} ? (slide.taps[0].Var() - distance).Constant().value_or(-1) : -1;
        return before >= 0 && before < slide.size;
      };
      if (distance != 0 && !is_tap(rows) && !is_tap(columns)) return 0;
    }
    return static_cast<int64_t>(body.Position(load.tensor)) + 1;
  }

  NODE_PTR dot, source;
  SLIDE rows = {}, columns = {};
  NODES channel = {}, outer = {};
  int64_t width = 0, block = 1;
};

class WINDOW_KERNEL {
 public:
  WINDOW_KERNEL(LOOP_BUILDER& loop, const BODY& body, const WINDOW_PLAN& plan)
      : _loop(loop), _body(body), _plan(plan), _ring(loop.Advance_as(plan.source.Dtype(), loop.Scratch(), Int(0))) {}

  void Build() const {
    const SLIDE& rows = _plan.rows;
    const EXPR height = Volume(_body, rows.position);
    const EXPRS grid = {Volume(_body, _plan.outer), Volume(_body, _plan.channel) / _plan.block};
    _loop.Parallel(grid[0] * grid[1], [&](EXPR task) {
      const EXPRS at = Delinearize(_loop.Bounded(task, grid[0] * grid[1]), grid);
      const LOWERING image = LOWERING(_loop, _body).At(_plan.outer, _loop.Let(at[0], grid[0]));
      const SPAN channels{_loop.Let(at[1], grid[1]) * _plan.block, Int(_plan.block)};
      _loop.Serial(height, [&](EXPR y) {
        const EXPR top = y * rows.stride;
        _loop.Range(top + Min(y, 1) * (rows.size - rows.stride), top + rows.size, height * rows.stride + rows.size,
                    [&](EXPR row) { Stage_row(rows.At_source(image, row), row, channels); });
        Compute_row(image.At(rows.position, y), top, channels);
      });
    });
  }

 private:
  EXPR Int(int64_t value) const { return _loop.Glob().Int(value); }
  NODE_PTR Ring_row(EXPR row) const { return _loop.Advance(_ring, row % _plan.rows.size * _plan.Row_bytes()); }

  void Stage_row(const LOWERING& at, EXPR row, SPAN channels) const {
    const NODE_PTR to = Ring_row(row);
    _loop.Serial(Int(_plan.Padded_width()), [&](EXPR x) {
      Stage_run(_loop, _body, _plan.columns.At_source(at, x), _plan.source, _plan.channel[0], channels, to,
                x * _plan.block);
    });
  }

  // Small windows are written out.
  void Each_tap(const SLIDE& slide, int64_t most, const LOOP_BUILDER::BLOCK& block) const {
    if (slide.size > most) return _loop.Serial(Int(slide.size), block);
    for (int64_t tap = 0; tap < slide.size; ++tap) block(Int(tap));
  }

  void Compute_row(const LOWERING& row, EXPR top, SPAN channels) const {
    constexpr int64_t MAX_ROWS = 3;
    constexpr int64_t MAX_COLUMNS = 7;
    NODES lines;
    if (_plan.rows.size <= MAX_ROWS)
      Each_tap(_plan.rows, MAX_ROWS, [&](EXPR tap) { lines.push_back(Ring_row(top + tap)); });
    const NODE_PTR weight = _plan.dot.Operand(1);
    const auto compute = [&](EXPR channel) {
      LOWERING own = row.At(_plan.channel, channels.from + channel);
      if (!own.Can_compute(_plan.dot)) own.Hoist(_body.Value());
      _loop.Serial(Int(_plan.width), [&](EXPR x) {
        const VARIABLE sum(Splat(Literal(_loop, DTYPE::I32, 0), channel.Uses(LOOP_BUILDER::LANE) ? _loop.Lanes() : 1));
        Each_tap(_plan.rows, MAX_ROWS, [&](EXPR ky) {
          const NODE_PTR line = lines.empty() ? Ring_row(top + ky) : lines[static_cast<size_t>(ky.Range().max)];
          Each_tap(_plan.columns, MAX_COLUMNS, [&](EXPR kx) {
            const SCALAR level = _loop.Read(line, (x * _plan.columns.stride + kx) * _plan.block + channel);
            const SCALAR factor = own.At(_plan.rows.taps, ky).At(_plan.columns.taps, kx).Value(weight);
            sum.Set(sum.Get() + Cast(level, DTYPE::I32) * factor);
          });
        });
        own.At(_plan.columns.position, x).With(_plan.dot, sum.Get()).Store();
      });
    };
    Run_along(_loop, _body, {_body.Value(), weight}, _plan.channel[0], channels.size, compute);
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  const WINDOW_PLAN& _plan;
  NODE_PTR _ring;  // [row of the window, padded position, channel in block]
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto plan = WINDOW_PLAN::Of(body, target);
  if (!plan) return std::nullopt;
  const EXPR tasks = Volume(body, plan->outer) * Volume(body, plan->channel) / plan->block;
  return SCHEDULE{.family = {},
                  .tile = {plan->block},
                  .scratch = tasks.Lift(plan->rows.size * plan->Row_bytes()),
                  .tasks = tasks,
                  .staged_input = plan->Staged_input(body)};
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  WINDOW_KERNEL(loop, body, WINDOW_PLAN::Of(body, loop.Target()).value()).Build();
}

}  // namespace

FAMILY Byte_window_family() {
  return {.name = "byte_window", .plan = Plan, .build = Build, .uses_vectors = false, .uses_helium = true};
}

}  // namespace air::codegen::cpu
