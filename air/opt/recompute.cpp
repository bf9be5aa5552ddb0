#include "air/opt/recompute.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "air/base/lists.h"
#include "air/ir/rewrite.h"
#include "air/ir/section.h"
#include "air/ir/verify.h"
#include "air/tensor/body.h"

namespace air::opt {
namespace {

double Most(EXPR size) { return static_cast<double>(size.Upper_bound().Range().max); }
bool Has_no_buffer(NODE_PTR node) { return node.Type().Tensor_attrs().is_lazy; }

class RECOMPUTATION {
 public:
  explicit RECOMPUTATION(const FUNC_SCOPE& func)
      : _func(func), _sections(Sections(func)), _is_constant(Constant_nodes(func)), _repeats(func) {
    for (const NODE_PTR node : func.Nodes()) {
      const bool has_buffer =
          node.Meta().category == OPR_CAT::EXPR && !node.Is(OPCODE::SCATTER) && !Has_no_buffer(node);
      if (has_buffer && !_is_constant[node.Id()]) _bytes[node.Id()] = Most(node.Type().Bytes());
      if (node.Is(OPCODE::RESULT)) _bytes[node.Operand(0).Id()] = 0;
      if (node.Is(OPCODE::SCATTER))
        _overwritten_at[Scatter_base(node.Func(), node.Operands()).Id()] = Outermost(node).Id();
      for (NODE_PTR operand : Looks_back(node) ? node.Operands() : NODES()) {
        while (Has_no_buffer(operand) && Can_repeat(operand)) operand = operand.Operand(0);
        if (Can_repeat(operand) && !std::exchange(_is_kept[operand.Id()], true)) _candidates.push_back(operand);
      }
    }
    std::ranges::stable_sort(_candidates, {}, [&](NODE_PTR node) {
      return Most(BODY(node.Func()).Work()) / std::max(_bytes[node.Id()], 1.0);
    });
  }

  // The target sinks step by step, so that one which is out of reach still gives a low peak.
  void Choose(double excess) {
    constexpr double STEP = 0.85;
    double peak = std::ranges::max(Live_bytes());
    for (const double goal = peak - excess; peak > goal;) {
      const double target = std::max(goal, STEP * peak);
      const auto before = _is_kept;
      Approach(target);
      const double reached = std::ranges::max(Live_bytes());
      if (reached >= std::exchange(peak, reached)) {
        _is_kept = before;
        return;
      }
    }
  }

  FUNC_SCOPE Apply() const {
    const ID_MAP<NODE_ID, NODES> plan = Plan();
    ID_MAP<NODE_ID, NODE_PTR> copies;
    return Rewrite_with(_func, [&](const MATCH& match, BUILDER& build) -> std::optional<NODE_PTR> {
      const NODE_PTR node = match.Node();
      if (node.Is(OPCODE::BEGIN_SECTION)) copies = {};
      const auto copy = [&](NODE_PTR old) {
        build.Bind(old);
        const auto value = [&](NODE_PTR operand) {
          return copies[operand.Id()] ? copies[operand.Id()] : match.Image(operand);
        };
        return build.Copy(old, Mapped(old.Operands(), value), {});
      };
      for (const NODE_PTR value : plan[node.Id()]) {
        const NODE_PTR again = copy(value);
        copies[value.Id()] = again;
      }
      return copy(node);
    });
  }

 private:
  bool Looks_back(NODE_PTR node) const {
    return _sections[node.Id()] != SECTION::LOSS && _sections[node.Id()] != SECTION::RUN;
  }
  bool Can_repeat(NODE_PTR node) const {
    return _sections[node.Id()] == SECTION::RUN && node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::SCATTER) &&
           !_is_constant[node.Id()] && !_repeats.Around(node);
  }
  // The node, or the outermost repeat that holds it.
  NODE_PTR Outermost(NODE_PTR node) const {
    while (_repeats.Around(node)) node = _repeats.Around(node);
    return node;
  }

  // The values to compute again before each node, in order.
  ID_MAP<NODE_ID, NODES> Plan() const {
    ID_MAP<NODE_ID, NODES> plan;
    ID_MAP<NODE_ID, SECTION> done_in;
    for (const NODE_PTR node : _func.Nodes()) {
      NODES& values = plan[Outermost(node).Id()];
      for (NODES pending = Looks_back(node) ? node.Operands() : NODES(); !pending.empty();) {
        const NODE_PTR value = pending.back();
        pending.pop_back();
        const SECTION section = _sections[node.Id()];
        if (!Can_repeat(value) || _is_kept[value.Id()] || std::exchange(done_in[value.Id()], section) == section)
          continue;
        values.push_back(value);
        pending = Joined(std::move(pending), value.Operands());
      }
      std::ranges::sort(values, {}, &NODE_PTR::Id);
    }
    return plan;
  }

  // At each node. They are infinite if a value would be computed from one that has been overwritten by then.
  std::vector<double> Live_bytes() const {
    struct LIFE {
      size_t first, last;
      double bytes;
      SECTION section;
    };
    const ID_MAP<NODE_ID, NODES> plan = Plan();
    std::vector<LIFE> lives;
    ID_MAP<NODE_ID, size_t> originals;
    ID_MAP<NODE_ID, size_t> latest;
    const auto define = [&](NODE_PTR value, NODE_PTR at) {
      const NODE_PTR outer = Outermost(at);
      const size_t time = (outer.Is(OPCODE::REPEAT) ? _repeats.End(outer) : at).Id().Value();
      const SECTION section = _sections[at.Id()];
      for (const NODE_PTR operand : value.Operands()) {
        LIFE& life = lives[latest[operand.Id()]];
        life.last =
            section == SECTION::BACKWARD && life.section != section ? _func.Size() - 1 : std::max(life.last, time);
      }
      const NODE_PTR base = value.Is(OPCODE::SCATTER) ? Scatter_base(value.Func(), value.Operands())
                            : Has_no_buffer(value) && value.Operand_count() == 1 ? value.Operand(0)
                                                                                 : NODE_PTR();
      const size_t life = base ? latest[base.Id()] : lives.size();
      latest[value.Id()] = life;
      if (!base) lives.push_back({outer.Id().Value(), time, _bytes[value.Id()], section});
    };
    for (const NODE_PTR node : _func.Nodes()) {
      if (node.Is(OPCODE::BEGIN_SECTION)) latest = originals;
      for (const NODE_PTR value : plan[node.Id()]) {
        const auto is_gone = [&](NODE_PTR operand) { return _overwritten_at[operand.Id()] < node.Id(); };
        if (std::ranges::any_of(value.Operands(), is_gone)) return {HUGE_VAL};
        define(value, node);
      }
      define(node, node);
      originals[node.Id()] = latest[node.Id()];
    }
    std::vector<double> live(_func.Size() + 1);
    for (const LIFE& life : lives) live[life.first] += life.bytes, live[life.last + 1] -= life.bytes;
    std::partial_sum(live.begin(), live.end(), live.begin());
    return live;
  }

  // Drops each value whose loss brings the live bytes nearer to the target.
  void Approach(double target) {
    const auto overshoot = [&] {
      double sum = 0;
      for (const double bytes : Live_bytes()) sum += std::pow(std::max(bytes - target, 0.0), 2);
      return sum;
    };
    double best = overshoot();
    for (const NODE_PTR value : _candidates) {
      if (best == 0 || !std::exchange(_is_kept[value.Id()], false)) continue;
      const double tried = overshoot();
      _is_kept[value.Id()] = tried >= best;
      best = std::min(best, tried);
    }
  }

  const FUNC_SCOPE& _func;
  ID_MAP<NODE_ID, SECTION> _sections;
  ID_MAP<NODE_ID, bool> _is_constant;
  REPEATS _repeats;
  ID_MAP<NODE_ID, double> _bytes;
  ID_MAP<NODE_ID, NODE_ID> _overwritten_at;
  ID_MAP<NODE_ID, bool> _is_kept;
  NODES _candidates;
};

}  // namespace

FUNC_SCOPE Recompute(const FUNC_SCOPE& func, int64_t excess) {
  RECOMPUTATION recomputation(func);
  recomputation.Choose(static_cast<double>(excess));
  return recomputation.Apply();
}

}  // namespace air::opt
