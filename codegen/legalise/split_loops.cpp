// The interior of a loop is where every guard of its reads holds, for all iterations of the short loops inside it, such
// as those over a window's taps. If no guard moves with the loop, that is all of it or nothing:
//
//   if guards: for i in [from, to): unguarded
//   else:      for i in [from, to): guarded
//
// Otherwise the iterations keep their order, and both edges share one copy:
//
//   for side in 0, 1:
//     for i in side == 0 ? [from, first) : [end, to): guarded
//     for i in side == 0 ? [first, end) : nothing:    unguarded
//
// One loop of a nest is split, so a kernel at most doubles.
#include <algorithm>

#include "air/tensor/scalar.h"
#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/optimise.h"
#include "codegen/loop/access.h"

namespace air::codegen {
namespace {

// A second copy of a loop takes time to build, so it must not be long, nor do much else for each guarded read.
constexpr int64_t MAX_NODES = 500;
constexpr int64_t NODES_PER_READ = 6;

struct INTERIOR {
  EXPRS removed;  // The guards that hold in it, once for each read.
  EXPRS limits;   // It is where all of these are at least 0.
};

class SPLITTER {
 public:
  SPLITTER(const FUNC_SCOPE& kernel, KERNEL_COPY& copy) : _nodes(kernel.Nodes()), _copy(copy) {
    NODES open;
    for (const NODE_PTR node : _nodes) {
      if (node.Is(OPCODE::FOR) || node.Is(OPCODE::IF)) open.push_back(node);
      if (!node.Is(OPCODE::END)) continue;
      _end[open.back().Id()] = node.Id().Value();
      open.pop_back();
    }
  }

  bool Rebuild() {
    const auto is_guarded = [](NODE_PTR node) { return node.Is(OPCODE::READ) && !node.Exprs(1).empty(); };
    if (std::ranges::none_of(_nodes, is_guarded)) return false;
    for (size_t i = 0; i < _nodes.size(); ++i) {
      const NODE_PTR node = _nodes[i];
      const INTERIOR interior = Interior_of(node);
      const auto gains_more = [&](NODE_PTR inner) {
        return Interior_of(inner).removed.size() > interior.removed.size();
      };
      if (interior.removed.empty() || std::ranges::any_of(Inside(node), gains_more)) {
        _copy.Copy_node(node);
      } else {
        Split(node, interior);
        i = _end[node.Id()];
      }
    }
    return true;
  }

 private:
  // With its `end`.
  std::span<const NODE_PTR> Inside(NODE_PTR block) const {
    return std::span(_nodes).subspan(block.Id().Value() + 1, _end[block.Id()] - block.Id().Value());
  }

  // Its edges would be most of it.
  static bool Is_short(NODE_PTR node) {
    constexpr int64_t MAX_ITERATIONS = 7;
    return node.Is(OPCODE::FOR) && node.Var().Range().max < MAX_ITERATIONS;
  }

  // The least value of a guard over the short loops inside `loop`. Unset if the interior cannot be told from that.
  static EXPR Limit_of(EXPR guard, NODE_PTR loop) {
    EXPR limit = guard;
    for (const NODE_ID var : guard.Vars()) {
      const NODE_PTR node = loop.Sibling(var);
      if (var < loop.Id() && !Is_short(node)) continue;
      const auto stride = guard.Stride(var).value_or(node.Var()).Constant();
      if (!stride || var < loop.Id() || (node == loop ? Is_short(loop) || loop.Expr(2) != 1 : !Is_short(node)))
        return {};
      if (node != loop) limit = limit - node.Var() * *stride + std::min<int64_t>(*stride * node.Var().Range().max, 0);
    }
    return (-limit - 1).Is_nonnegative() ? EXPR() : limit;
  }

  INTERIOR Interior_of(NODE_PTR loop) const {
    if (!loop.Is(OPCODE::FOR)) return {};
    INTERIOR interior;
    std::vector<int64_t> repeats = {1};  // How often each open block runs in one iteration, as far as short loops tell.
    int64_t freed_reads = 0;
    for (const NODE_PTR node : Inside(loop)) {
      if (node.Is(OPCODE::FOR) || node.Is(OPCODE::IF))
        repeats.push_back(std::min(repeats.back() * (Is_short(node) ? node.Var().Range().max + 1 : 1), MAX_NODES));
      if (node.Is(OPCODE::END)) repeats.pop_back();
      const size_t before = interior.removed.size();
      for (const EXPR guard : node.Is(OPCODE::READ) ? node.Exprs(1) : EXPRS()) {
        const EXPR limit = Limit_of(guard, loop);
        if (!limit) continue;
        // The pieces of a concatenation exclude each other.
        if (std::ranges::any_of(interior.limits, [&](EXPR other) { return (-limit - other - 1).Is_nonnegative(); }))
          return {};
        interior.removed.push_back(guard);
        Add_guard(interior.limits, limit);
      }
      if (interior.removed.size() > before) freed_reads += repeats.back();
    }
    return std::ssize(Inside(loop)) <= std::min(freed_reads * NODES_PER_READ, MAX_NODES) ? interior : INTERIOR();
  }

  void Split(NODE_PTR loop, const INTERIOR& interior) {
    const EXPR from = _copy.Image(loop.Expr(0));
    const EXPR to = _copy.Image(loop.Expr(1));
    EXPR first = from;
    EXPR end = to;
    CONDITION invariant{{from.Lift(0)}};
    for (const EXPR limit : interior.limits) {
      const int64_t stride = limit.Stride(loop.Id()).value().Range().min;
      const EXPR start = _copy.Image(limit - loop.Var() * stride);
      if (stride == 0) invariant = invariant && start >= 0;
      if (stride > 0) first = Max(first, Min(-(start / stride), to));
      if (stride < 0) end = Min(end, start / -stride + 1);
    }
    GLOB_SCOPE& glob = _copy.Glob();
    if (first == from && end == to) {
      const SCALAR is_inside = Within_guard(_copy, invariant);
      for (const SCALAR condition : {is_inside, Not(is_inside)}) {
        _copy.Make(OPCODE::IF, glob.None_type(), {condition.Node()});
        Copy_loop(loop, from, to, condition.Node() == is_inside.Node() ? interior.removed : EXPRS());
        _copy.Make(OPCODE::END, glob.None_type());
      }
      return;
    }
    const auto let = [&](EXPR value) {
      if (value.Constant()) return value;
      return _copy.Make(OPCODE::INDEX, glob.Index_type(), {}, _copy.Fields().Expr(value)).Var();
    };
    first = let(first);
    end = let(Select(invariant, Max(end, first), first));
    const FIELDS sides = _copy.Fields().Expr(glob.Int(0)).Expr(glob.Int(2)).Expr(glob.Int(1));
    const EXPR side = _copy.Make(OPCODE::FOR, glob.Index_type(glob.Int(2)), {}, sides).Var();
    Copy_loop(loop, Select(side < 1, from, end), let(Select(side < 1, first, to)), {});
    Copy_loop(loop, Select(side < 1, first, end), end, interior.removed);
    _copy.Make(OPCODE::END, glob.None_type());
  }

  void Copy_loop(NODE_PTR loop, EXPR from, EXPR to, const EXPRS& removed) {
    _copy.Replace(loop, _copy.Make(OPCODE::FOR, loop.Type(), {},
                                   _copy.Fields().Expr(from).Expr(to).Expr(_copy.Image(loop.Expr(2)))));
    const auto remaining = [&](EXPRS guard) {
      std::erase_if(guard, [&](EXPR part) { return std::ranges::find(removed, part) != removed.end(); });
      return _copy.Images(guard);
    };
    for (const NODE_PTR node : Inside(loop)) {
      const NODES in = _copy.Operands_of(node);
      if (node.Is(OPCODE::READ)) {
        _copy.Copy_read(node, _copy.Image(node.Expr()), remaining(node.Exprs(1)));
      } else if (node.Is(OPCODE::WITHIN)) {
        _copy.Replace(node, Within_guard(_copy, remaining(node.Exprs())).Node());
      } else if (node.Is(OPCODE::SELECT)) {
        _copy.Replace(node, Select({_copy, in[0]}, {_copy, in[1]}, {_copy, in[2]}).Node());
      } else {
        _copy.Copy_node(node);
      }
    }
  }

  NODES _nodes;
  KERNEL_COPY& _copy;
  ID_MAP<NODE_ID, size_t> _end;
};

}  // namespace

FUNC_SCOPE Split_loops(const FUNC_SCOPE& entry, const TARGET& target) {
  return Edit_kernels(entry, [&](const FUNC_SCOPE& kernel, KERNEL_COPY& copy) {
    return !target.is_cuda && SPLITTER(kernel, copy).Rebuild();
  });
}

}  // namespace air::codegen
