// repeat for each strip of the last node's result:
//   for each earlier node: compute the region that the later ones read, into a small buffer
//   compute the strip, into its position in the whole result
//
// A buffer has one shape in all rounds, so that kernels get their usual schedules. At an edge its region is shifted
// inwards rather than cut short. What two rounds both need is computed twice.
#include "air/opt/strip_mine.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/field_views.h"
#include "air/ir/verify.h"
#include "air/opt/line_buffers.h"
#include "air/tensor/control.h"

namespace air::opt {
namespace {

// A span of one size within the axis, that holds `span` for each value of the counter. The counter may be unset.
SPAN With_fixed_size(SPAN span, EXPR extent, DIM_ID counter, GLOB_SCOPE& glob) {
  // Offsets double in length wherever branches meet.
  constexpr int64_t MAX_COMPLEXITY = 64;
  const auto is_known = [&](EXPR end) { return std::ranges::count(end.Dims(), counter) == std::ssize(end.Dims()); };
  if (!extent.Constant() || !is_known(span.from) || !is_known(span.size) || span.from.Complexity() > MAX_COMPLEXITY)
    return {extent.Lift(0), extent};
  int64_t size = std::max<int64_t>(span.size.Constant().value_or(1), 1);
  std::vector<int64_t> dims(glob.Dims().size());
  for (int64_t round = 0; !span.size.Constant() && round <= glob.Dims()[counter.Value()].max; ++round) {
    dims[counter.Value()] = round;
    size = std::max(size, span.size.Evaluate(dims));
  }
  return {Min(span.from, extent - size), extent.Lift(size)};
}

EXPR Strip_count(const CHAIN& chain) { return Ceil_div(chain.nodes.back().Shape()[chain.axis], chain.rows); }

// Estimates the workspace at each node, without the writes in place and the gaps that the memory plan will have.
class CHAIN_FINDER {
 public:
  CHAIN_FINDER(const FUNC_SCOPE& func, bool keeps_lines) : _repeats(func), _keeps_lines(keeps_lines) {
    constexpr int64_t USUAL_SIZE = 32;
    for (const DIM_DATA& dim : func.Glob().Given_dims())
      _dims.push_back(dim.max < DIM_DATA::LIMIT ? dim.max : std::max(dim.min, USUAL_SIZE));
    _dims = func.Glob().With_bounds(_dims);
    const auto is_constant = Constant_nodes(func);
    const auto is_live = func.Live_nodes();
    std::ranges::copy_if(func.Nodes(), std::back_inserter(_nodes),
                         [&](NODE_PTR node) { return is_live[node.Id()] && !is_constant[node.Id()]; });
    Find_live_bytes(func);
  }

  std::optional<CHAIN> Best() {
    const auto peak = static_cast<size_t>(
        std::ranges::max_element(_nodes, {}, [&](NODE_PTR node) { return _live[node.Id()]; }) - _nodes.begin());
    if (peak == _nodes.size()) return std::nullopt;
    _least = _live[_nodes[peak].Id()];
    for (size_t last = peak; last < std::min(peak + MAX_NODES, _nodes.size()) && Can_join(_nodes[last]); ++last) {
      NODES nodes = {_nodes[last]};
      for (size_t first = last; first-- > 0 && nodes.size() < MAX_NODES;) {
        if (!Can_join(_nodes[first]) || _nodes[last].Id() < _last_use[_nodes[first].Id()]) break;
        nodes.insert(nodes.begin(), _nodes[first]);
        if (first <= peak) Try_strips(nodes);
      }
    }
    return _best;
  }

  // A ring's index takes a remainder, which the kernels for floats cannot step through.
  bool Keeps_lines(const CHAIN& chain) const {
    const auto suits = [](NODE_PTR node) {
      return Is_static(node.Func()) && node.Rank() > 0 &&
             !Is_float(node.Is(OPCODE::CONTRACT) ? node.Func().Nodes(OPCODE::DOT)[0].Dtype() : DTYPE::I32);
    };
    return _keeps_lines && std::ranges::all_of(chain.nodes, suits);
  }

 private:
  static constexpr size_t MAX_NODES = 12;
  static constexpr double MAX_WORK_RATIO = 1.5;

  double Value(EXPR size) const { return static_cast<double>(size.Evaluate(_dims)); }
  double Bytes(NODE_PTR node) const { return Value(node.Type().Bytes()); }

  bool Can_join(NODE_PTR node) const { return Can_run_in_strips(node) && !_repeats.Around(node); }

  void Find_live_bytes(const FUNC_SCOPE& func) {
    const auto end_of = [&](NODE_PTR node) {
      return _repeats.Around(node) ? _repeats.End(_repeats.Around(node)) : node;
    };
    ID_MAP<NODE_ID, NODE_PTR> storage;  // Unset for what is not in the workspace.
    for (const NODE_PTR node : _nodes) {
      const NODE_PTR base = node.Is(OPCODE::SCATTER) ? Scatter_base(node.Func(), node.Operands()) : NODE_PTR();
      const NODE_PTR own = base ? storage[base.Id()] : node.Meta().category == OPR_CAT::EXPR ? node : NODE_PTR();
      storage[node.Id()] = own;
      for (const NODE_PTR operand : node.Operands()) {
        const NODE_PTR read = storage[operand.Id()];
        if (!read) continue;
        const NODE_PTR until = node.Is(OPCODE::KEEP) ? func.Last() : end_of(read) == end_of(node) ? node : end_of(node);
        _last_use[read.Id()] = _last_use[read.Id()] ? std::max(_last_use[read.Id()], until.Id()) : until.Id();
        if (node.Is(OPCODE::RESULT) && read == operand) _is_output[read.Id()] = true;
      }
    }
    ID_MAP<NODE_ID, double> freed;
    double live = 0;
    for (const NODE_PTR node : _nodes) {
      _live_before[node.Id()] = live;
      if (storage[node.Id()] == node && _last_use[node.Id()] && !_is_output[node.Id()]) {
        live += Bytes(node);
        freed[_last_use[node.Id()]] += Bytes(node);
      }
      _live[node.Id()] = live;
      live -= freed[node.Id()];
    }
  }

  // Schedules vectorise the innermost axis, so that stays whole.
  void Try_strips(const NODES& nodes) {
    const EXPRS shape = nodes.back().Shape();
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      for (int64_t rows = shape[axis].Constant().value_or(1); rows > 1;) {
        rows = (rows + 1) / 2;
        const CHAIN chain{nodes, axis, rows};
        if (!(Keeps_lines(chain) ? Try_lines(chain) : Try(chain))) break;
      }
    }
  }

  // Judges by the middle strip. False if too much would be computed twice.
  bool Try(const CHAIN& chain) {
    GLOB_SCOPE& glob = chain.nodes[0].Glob();
    const STRIP_REGIONS regions = Strip_regions(chain, Strip_count(chain) / 2);
    double work = 0;
    double strip_work = 0;
    double buffers = 0;
    double most_buffers = 0;
    std::map<NODE_ID, double> freed;
    for (const NODE_PTR node : chain.nodes) {
      const BODY body(node.Func());
      const double share = Value(glob.Product(Shape_of(regions.at(node.Id())))) / std::max(Value(body.Points()), 1.0);
      work += Value(body.Work() + body.Points());
      strip_work += Value(body.Work() + body.Points()) * share;
      if (node != chain.nodes.back()) {
        buffers += Bytes(node) * share;
        freed[_last_use[node.Id()]] += Bytes(node) * share;
      }
      most_buffers = std::max(most_buffers, buffers);
      buffers -= freed[node.Id()];
    }
    if (strip_work * Value(Strip_count(chain)) > work * MAX_WORK_RATIO) return false;
    Offer(chain, most_buffers + Bytes(chain.nodes.back()));
    return true;
  }

  // False if more rounds would take long to plan.
  bool Try_lines(const CHAIN& chain) {
    constexpr int64_t MAX_ROUNDS = 128;
    const LINE_BUFFERS plan = _planner.Plan(chain);
    double bytes = 0;
    for (const NODE_PTR node : chain.nodes) {
      const LINE_BUFFERS::LINES& own = plan.lines.at(node.Id());
      bytes += Bytes(node) * static_cast<double>(own.ring) / static_cast<double>(own.size);
    }
    Offer(chain, bytes);
    return plan.end_round < MAX_ROUNDS;
  }

  void Offer(const CHAIN& chain, double own_bytes) {
    const double bytes = _live_before[chain.nodes[0].Id()] + own_bytes;
    if (bytes < _least) std::tie(_least, _best) = std::pair(bytes, chain);
  }

  REPEATS _repeats;
  bool _keeps_lines;
  LINE_PLANNER _planner;
  std::vector<int64_t> _dims;
  NODES _nodes;  // All but the constants.
  ID_MAP<NODE_ID, NODE_ID> _last_use;
  ID_MAP<NODE_ID, bool> _is_output;
  ID_MAP<NODE_ID, double> _live, _live_before;  // Bytes, with and without the node's own.
  double _least = 0;
  std::optional<CHAIN> _best;
};

}  // namespace

bool Can_run_in_strips(NODE_PTR node) {
  return node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::SCATTER) && !node.Is(OPCODE::SORT) && node.Type().Is_plain() &&
         !node.Type().Tensor_attrs().is_lazy && node.Type().Elements() != 0;
}

STRIP_REGIONS Strip_regions(const CHAIN& chain, EXPR strip) {
  STRIP_REGIONS regions;
  REGION& last = regions[chain.nodes.back().Id()] = Whole(chain.nodes.back().Shape());
  const EXPR length = last[chain.axis].size;
  const EXPR from = strip * chain.rows;
  last[chain.axis] = {from, length.Constant() ? strip.Lift(chain.rows) : Max(Min(length - from, chain.rows), 0)};
  for (auto node = chain.nodes.rbegin(); node != chain.nodes.rend(); ++node) {
    REGION& region = regions.at(node->Id());
    for (size_t axis = 0; axis < region.size(); ++axis) {
      if (length.Constant() || region[axis].from != from)
        region[axis] = With_fixed_size(region[axis], node->Shape()[axis], strip.As_dim(), node->Glob());
    }
    const std::vector<REGION> reads = Read_regions(BODY(node->Func()), {region});
    for (size_t i = 0; i < reads.size(); ++i) {
      REGION& read = regions.try_emplace(node->Operand(i).Id(), reads[i]).first->second;
      read = Hull(read, reads[i]);
    }
  }
  return regions;
}

FUNC_SCOPE Run_in_strips(const FUNC_SCOPE& func, std::span<const CHAIN> chains) {
  std::optional<REPEAT_BUILDER> repeat;
  STRIP_REGIONS regions;
  ID_MAP<NODE_ID, const CHAIN*> chain_of;
  for (const CHAIN& chain : chains) {
    for (const NODE_PTR node : chain.nodes) chain_of[node.Id()] = &chain;
  }
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (chain_of[node.Id()] == nullptr) return std::nullopt;
    const CHAIN& chain = *chain_of[node.Id()];
    const auto is_member = [&](NODE_PTR operand) { return chain_of[operand.Id()] == &chain; };
    if (node == chain.nodes.front()) {
      repeat.emplace(build, "strips", REPEAT_BUILDER::LIMITS{Strip_count(chain)}, NODES());
      regions = Strip_regions(chain, repeat->Counter());
    }
    const auto held = [&](NODE_PTR operand) {
      return HELD_REGION{match.Image(operand), is_member(operand) ? regions.at(operand.Id()) : Whole(operand.Shape())};
    };
    const NODE_PTR whole = node == chain.nodes.back() ? build.Make(OPCODE::MUTABLE, node.Type()) : NODE_PTR();
    build.Declare(node.Type().Tensor_attrs());
    const NODE_PTR strip = Compute_region(build, node, {regions.at(node.Id())}, held, whole);
    if (whole) repeat->Finish({});
    return strip;
  });
}

FUNC_SCOPE Strip_mine(const FUNC_SCOPE& func, bool keeps_lines) {
  CHAIN_FINDER finder(func, keeps_lines);
  if (const auto chain = Phases(func).empty() ? finder.Best() : std::nullopt)
    return finder.Keeps_lines(*chain) ? Run_with_line_buffers(func, *chain) : Run_in_strips(func, {&*chain, 1});
  return Rewrite(func, [](const MATCH&, TENSOR_BUILDER&) { return std::optional<NODE_PTR>(); });
}

RUN_COST RUN_COST::Of(const FUNC_SCOPE& func) {
  constexpr int64_t MAX_SAMPLES = 1024;
  GLOB_SCOPE& glob = func.Glob();
  const auto bounds = glob.With_bounds(Mapped(glob.Given_dims(), &DIM_DATA::max));
  const auto is_constant = Constant_nodes(func);
  const REPEATS repeats(func);
  RUN_COST cost;
  for (const NODE_PTR node : func.Nodes()) {
    if (!node.Meta().Has(PROP_BODY) || is_constant[node.Id()] || node.Type().Tensor_attrs().is_lazy) continue;
    const BODY body(node.Func());
    const EXPR work = body.Work();
    std::vector<int64_t> dims = bounds;
    int64_t none = 0;
    const NODE_PTR repeat = repeats.Around(node);
    int64_t& round = repeat ? dims[repeat.As<CONTROL>().dim.As_dim().Value()] : none;
    for (round = std::min(round, MAX_SAMPLES); round >= 0; --round) {
      if (body.Points().Evaluate(dims) == 0) continue;
      cost.arithmetic += static_cast<double>(work.Evaluate(dims));
      ++cost.launches;
    }
  }
  return cost;
}

}  // namespace air::opt
