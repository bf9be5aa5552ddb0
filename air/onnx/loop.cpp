#include "air/onnx/loop.h"

#include <algorithm>

#include "air/ir/expr_facts.h"
#include "air/onnx/bounds.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

// What is known of one axis of a carried tensor.
struct CARRIED_AXIS {
  enum class STATE : uint8_t {
    FIXED,      // As far as has been seen.
    SHRINKING,  // It varies, and is tried within its first size.
    PROBED,     // It varies, and is tried without a bound, to see by how much.
    BOUNDED,
    KEPT,  // It has no bound, so the run fails if it does vary.
  };

  STATE state = STATE::FIXED;
  EXPR capacity = {};
  // In the latest attempt: before the loop, at the start of a round, and at its end.
  EXPR first = {}, current = {}, next = {};
};

class LOOP_IMPORTER {
  using enum CARRIED_AXIS::STATE;

 public:
  LOOP_IMPORTER(GRAPH_IMPORTER& context, const REPEAT_BUILDER::LIMITS& limits, const VALUES& initial, const STEP& step)
      : _context(context),
        _build(context.Builder()),
        _limits(limits),
        _initial(initial),
        _step(step),
        _forms(Forms_of(initial)) {}

  LOOP_RESULTS Run() {
    constexpr int MAX_ATTEMPTS = 32;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; ++attempt) {
      const GRAPH_IMPORTER::MARK mark = _context.Mark();
      try {
        if (auto results = Attempt(mark)) return *results;
      } catch (const DIAGNOSTIC&) {
        // The body may need what only a known round gives, such as the length of a slice.
        _context.Roll_back(mark);
        if (auto results = std::exchange(_has_tried_unrolling, true) ? std::nullopt : Unrolled()) return *results;
        throw;
      }
      _context.Roll_back(mark);
      // A list of a known length needs no buffer, and nothing else helps where a rank changes or no bound is found.
      if (std::exchange(_wants_unrolling, false) && !std::exchange(_has_tried_unrolling, true)) {
        if (auto results = Unrolled()) return *results;
        _context.Roll_back(mark);
      }
    }
    Fail("the shapes of its carried values do not settle");
  }

 private:
  std::optional<LOOP_RESULTS> Attempt(const GRAPH_IMPORTER::MARK& mark) {
    const NODES first = Tensors_of(_build, _forms, _initial);
    _axes.resize(first.size());
    for (size_t i = 0; i < first.size(); ++i) _axes[i].resize(first[i].Rank());
    const auto capacities = Mapped(_axes, [&](const std::vector<CARRIED_AXIS>& axes) {
      return Mapped(axes,
                    [&](const CARRIED_AXIS& axis) { return axis.state == PROBED ? Unknown_size() : axis.capacity; });
    });
    REPEAT_BUILDER repeat(_build, _context.Size_name(), _limits, first, capacities);
    NODES current;
    while (current.size() < first.size()) current.push_back(repeat.Carried(current.size()));
    const ROUND round = _step(repeat.Counter(), Values_of(_forms, current));
    _stacks_rows = !round.rows.empty();
    if (Widen_forms(Forms_of(round.next), mark.dims)) return std::nullopt;
    const NODES next = Tensors_of(_build, _forms, round.next);
    const EXPRS facts = _limits.condition ? Facts_of(round.goes_on) : EXPRS();
    if (Bound_rounds(repeat.Counter(), facts) || Note_sizes(first, current, next) || Bound_sizes(facts))
      return std::nullopt;
    if (!round.rows.empty() && !Most_rounds()) throw UNBOUNDED(_context.Size_name(), "the number of its rounds");
    const auto results = repeat.Finish(next, round.rows, round.goes_on);
    return LOOP_RESULTS{Values_of(_forms, results.carried), results.stacked};
  }

  EXPR Unknown_size() const {
    const NODE_PTR blank = _build.Make(OPCODE::MUTABLE, _build.Glob().Tensor_type(DTYPE::I64, {}));
    return Measure(_build, blank, _build.Glob().Int(DIM_DATA::LIMIT), _context.Size_name());
  }

  // Unset if nothing limits them.
  EXPR Most_rounds() const {
    const EXPR most = _limits.bound ? Min(_limits.bound, _limits.rounds) : _limits.rounds;
    return most == DIM_DATA::LIMIT ? EXPR() : most;
  }

  bool Widen_forms(const std::vector<FORM>& next, DIM_ID inner) {
    bool has_changed = false;
    for (size_t i = 0; i < _forms.size(); ++i) {
      has_changed |= _forms[i].Differs_in_rank(next[i]) ? !_has_tried_unrolling : _forms[i].Widen(next[i], inner);
    }
    if (has_changed) _axes.clear();
    _wants_unrolling = has_changed;
    return has_changed;
  }

  // What holds of the sizes whenever the loop goes on.
  EXPRS Facts_of(NODE_PTR condition, int depth = 0) const {
    constexpr int MAX_DEPTH = 6;
    if (const auto known = _context.Known_sizes(condition))
      return known->size() == 1 ? Conjuncts(known->at(0)) : EXPRS();
    if (!condition.Is(OPCODE::MAP) || depth == MAX_DEPTH || condition.Dtype() != DTYPE::BOOL) return {};
    const NODE_PTR value = condition.Func().Last().Operand(0);
    if (!value.Is(OPCODE::LOAD) &&
        !(value.Is(OPCODE::AND) && value.Operand(0).Is(OPCODE::LOAD) && value.Operand(1).Is(OPCODE::LOAD)))
      return {};
    EXPRS facts;
    for (const NODE_PTR operand : condition.Operands()) facts = Chained({facts, Facts_of(operand, depth + 1)});
    return facts;
  }

  static EXPR Limit_by(const EXPRS& facts, EXPR dim) {
    for (const EXPR fact : facts) {
      const EXPR limit = Limit_from(fact, dim.As_dim());
      if (limit && !Is_unbounded(limit)) return limit.Upper_bound();
    }
    return {};
  }

  bool Bound_rounds(EXPR counter, const EXPRS& facts) {
    const EXPR last_to_go_on = Most_rounds() ? EXPR() : Limit_by(facts, counter);
    if (last_to_go_on) _limits.bound = Max(last_to_go_on + 2, 1);
    return last_to_go_on && Most_rounds();
  }

  // Says whether an axis varies more than was thought.
  bool Note_sizes(const NODES& first, const NODES& current, const NODES& next) {
    bool has_changed = false;
    for (size_t i = 0; i < first.size(); ++i) {
      for (size_t position = 0; position < std::min(first[i].Rank(), next[i].Rank()); ++position) {
        CARRIED_AXIS& axis = _axes[i][position];
        axis.first = first[i].Shape()[position];
        axis.current = current[i].Shape()[position];
        axis.next = next[i].Shape()[position];
        has_changed |= Note_size(axis);
      }
    }
    for (std::vector<CARRIED_AXIS>& axes : _axes) {
      for (CARRIED_AXIS& axis : axes) {
        if (has_changed && axis.state == BOUNDED) axis.state = PROBED;
      }
    }
    return has_changed;
  }

  bool Note_size(CARRIED_AXIS& axis) const {
    const EXPR growth = axis.next - axis.current;
    if (growth == 0) return false;
    if (axis.state == SHRINKING && !(axis.capacity - axis.next.Upper_bound()).Is_nonnegative()) {
      axis.state = PROBED;
      return true;
    }
    const bool may_be_equal = growth.Range().min <= 0 && growth.Range().max >= 0;
    if (axis.state != FIXED || (may_be_equal && !_context.May_relax())) return false;
    axis.state = growth.Is_nonnegative() || Is_unbounded(axis.first) ? PROBED : SHRINKING;
    if (axis.state == SHRINKING) axis.capacity = axis.first.Upper_bound();
    return true;
  }

  // Unset if there is none yet.
  EXPR Capacity_of(const CARRIED_AXIS& axis, const EXPRS& facts) const {
    const EXPR growth = axis.next - axis.current;
    if ((-growth).Is_nonnegative() || _limits.rounds == 0) return axis.first;
    if (!Is_unbounded(axis.next)) return Max(axis.first, axis.next.Upper_bound());
    if (Is_unbounded(growth)) return {};
    const EXPR step = Max(growth.Upper_bound(), 0);
    if (const EXPR last_to_go_on = Limit_by(facts, axis.current)) return Max(axis.first, last_to_go_on + step) + step;
    return Most_rounds() ? axis.first + step * Most_rounds() : EXPR();
  }

  // Says whether any was probed.
  bool Bound_sizes(const EXPRS& facts) {
    std::vector<CARRIED_AXIS*> open;
    for (std::vector<CARRIED_AXIS>& axes : _axes) {
      for (CARRIED_AXIS& axis : axes) {
        if (axis.state == PROBED) open.push_back(&axis);
      }
    }
    if (open.empty()) return false;
    // After a few rounds that are written out, the sizes are known and need not be measured.
    constexpr int64_t FEW_ROUNDS = 4;
    if (!_has_tried_unrolling && _limits.rounds.Range().max <= FEW_ROUNDS) return _wants_unrolling = true;
    const auto settles = [&](CARRIED_AXIS* axis) {
      axis->capacity = Capacity_of(*axis, facts);
      if (!axis->capacity) return false;
      axis->state = BOUNDED;
      if (!Is_unbounded(axis->capacity)) Tighten_bound(axis->current, axis->capacity);
      return true;
    };
    // One axis may grow by the size of another.
    do {
      Infer_bounds(_build.Glob());
    } while (std::erase_if(open, settles) > 0);
    if (!open.empty() && !_has_tried_unrolling) return _wants_unrolling = true;
    for (CARRIED_AXIS* axis : open) Settle_without_bound(*axis);
    return true;
  }

  void Settle_without_bound(CARRIED_AXIS& axis) const {
    if (_context.Size_bound() != DIM_DATA::LIMIT) {
      axis = {BOUNDED, Max(axis.first, _context.Size_bound())};
    } else if ((axis.next - axis.current).Is_nonnegative()) {
      throw UNBOUNDED(_context.Size_name(), "the size of a value that grows from round to round");
    } else {
      axis = {KEPT};
    }
  }

  // Nothing if the rounds are many, or if it is not known how many.
  std::optional<LOOP_RESULTS> Unrolled() {
    constexpr int64_t MAX_ROUNDS = 64;
    constexpr int64_t MAX_NODES = 4096;
    const int64_t rounds = _limits.rounds.Constant().value_or(0);
    const int64_t budget = _context.Imported_nodes() + MAX_NODES;
    ROUND round{_initial, {}, _limits.condition};
    std::vector<NODES> rows;
    int64_t done = 0;
    for (; done < rounds; ++done) {
      const std::optional<bool> goes_on = _limits.condition ? _context.Known_truth(round.goes_on) : true;
      if (goes_on == false) break;
      if (!goes_on || done == MAX_ROUNDS || _context.Imported_nodes() > budget) return std::nullopt;
      round = _step(_limits.rounds.Lift(done), round.next);
      rows.resize(round.rows.size());
      for (size_t i = 0; i < rows.size(); ++i)
        rows[i].push_back(_build.Reshape(round.rows[i], Chained({{_limits.rounds.Lift(1)}, round.rows[i].Shape()})));
    }
    if (done == 0 && (_stacks_rows || _limits.rounds != 0)) return std::nullopt;
    return LOOP_RESULTS{round.next, Mapped(rows, [&](const NODES& own) { return _build.Concat(own, 0); })};
  }

  GRAPH_IMPORTER& _context;
  TENSOR_BUILDER& _build;
  REPEAT_BUILDER::LIMITS _limits;
  const VALUES& _initial;
  const STEP& _step;
  std::vector<FORM> _forms;
  std::vector<std::vector<CARRIED_AXIS>> _axes;  // Of each tensor that the forms give.
  bool _stacks_rows = false;
  bool _wants_unrolling = false;
  bool _has_tried_unrolling = false;
};

}  // namespace

LOOP_RESULTS Run_loop(GRAPH_IMPORTER& context, REPEAT_BUILDER::LIMITS limits, const VALUES& initial, const STEP& step) {
  return LOOP_IMPORTER(context, limits, initial, step).Run();
}

}  // namespace air::onnx
