#include "test/support/warp_accesses.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <set>

#include "air/ir/expr_tab.h"
#include "air/ir/loop_views.h"
#include "air/tensor/arithmetic.h"
#include "air/tensor/scalar.h"

namespace air::test {
namespace {

constexpr size_t WARP = 32;
constexpr int64_t BANKS = 32;
constexpr int64_t WORD_BYTES = 4;
constexpr int64_t SECTOR_BYTES = 32;
// Later iterations of a loop are taken to be like these.
constexpr int64_t MAX_ITERATIONS = 12;

using LANES = std::array<int64_t, WARP>;
using MASK = std::bitset<WARP>;

template <typename VALUE>
LANES Each(const VALUE& value) {
  LANES lanes;
  for (size_t i = 0; i < WARP; ++i) lanes[i] = value(i);
  return lanes;
}

LANES All(int64_t value) {
  return Each([value](size_t) { return value; });
}

// Runs the integer arithmetic of one warp, with its lanes in step. A pointer's value is its offset in bytes.
class WARP_RUN {
 public:
  WARP_RUN(const LAUNCH& launch, std::span<const int64_t> dims, int64_t data, WARP_ACCESSES& accesses)
      : _nodes(launch.kernel->Nodes()), _dims(dims), _data(data), _accesses(accesses), _values(_nodes.size()) {
    std::vector<size_t> open;
    size_t pointers = 0;
    for (const NODE_PTR node : _nodes) {
      if (node.Is(OPCODE::FOR) || node.Is(OPCODE::IF)) open.push_back(node.Id().Value());
      if (node.Is(OPCODE::END)) {
        _end[NODE_ID(open.back())] = node.Id().Value();
        open.pop_back();
      }
      if (node.Is(OPCODE::CAPTURE) && !launch.offsets.empty())
        Value(node) = All(launch.offsets[pointers++].Evaluate(dims) * Size_of(node.Dtype()));
    }
  }

  void Run(int64_t block, int64_t first_thread) {
    _block = block;
    _first_thread = first_thread;
    Run_block(0, _nodes.size(), MASK().set(), 1, false);
  }

 private:
  // Where a statement runs, and how many executions it stands for.
  struct PLACE {
    MASK active;
    double weight;
    bool is_in_loop;
  };

  LANES& Value(NODE_PTR node) { return _values[node.Id().Value()]; }

  LANES Evaluate(EXPR expr) {
    EXPR_TAB& tab = expr.Tab();
    LANES sum = All(0);
    for (const TERM& term : tab.Terms(expr)) {
      LANES product = All(term.coefficient);
      for (const ATOM_ID id : tab.Factors(term)) {
        const LANES factor = Evaluate(tab, tab.Atom(id));
        for (size_t i = 0; i < WARP; ++i) product[i] *= factor[i];
      }
      for (size_t i = 0; i < WARP; ++i) sum[i] += product[i];
    }
    return sum;
  }

  LANES Evaluate(EXPR_TAB& tab, const ATOM& atom) {
    if (atom.kind == ATOM_KIND::VAR) return _values[atom.leaf];
    if (atom.kind == ATOM_KIND::DIM) return All(_dims[atom.leaf]);
    const LANES left = Evaluate(tab.Left(atom));
    const LANES right = Evaluate(tab.Right(atom));
    return Each([&](size_t i) { return Apply_atom(atom.kind, left[i], right[i]); });
  }

  MASK Holds(const EXPRS& guard) {
    MASK holds = MASK().set();
    for (const EXPR part : guard) {
      const LANES values = Evaluate(part);
      for (size_t i = 0; i < WARP; ++i) holds[i] = holds[i] && values[i] >= 0;
    }
    return holds;
  }

  void Run_block(size_t first, size_t end, MASK active, double weight, bool is_in_loop) {
    for (size_t at = first; at < end && active.any(); ++at) {
      const NODE_PTR node = _nodes[at];
      if (node.Is(OPCODE::FOR)) {
        Run_loop(node, active, weight);
      } else if (node.Is(OPCODE::IF)) {
        MASK taken = active;
        for (size_t i = 0; i < WARP; ++i) taken[i] = taken[i] && Value(node.Operand(0))[i] != 0;
        Run_block(at + 1, _end[node.Id()], taken, weight, is_in_loop);
      } else {
        Step(node, {active, weight, is_in_loop});
        continue;
      }
      at = _end[node.Id()];
    }
  }

  void Run_loop(NODE_PTR node, MASK active, double weight) {
    const COUNTED_LOOP loop = node.As<COUNTED_LOOP>();
    const LANES from = Evaluate(loop.from);
    const LANES to = Evaluate(loop.to);
    const LANES step = Evaluate(loop.step);
    const int64_t count =
        std::ranges::max(Each([&](size_t i) { return active[i] ? (to[i] - from[i] + step[i] - 1) / step[i] : 0; }));
    const int64_t taken = std::min(count, MAX_ITERATIONS);
    for (int64_t iteration = 0; iteration < taken; ++iteration) {
      Value(node) = Each([&](size_t i) { return from[i] + iteration * step[i]; });
      for (size_t i = 0; i < WARP; ++i) active[i] = active[i] && Value(node)[i] < to[i];
      Run_block(node.Id().Value() + 1, _end[node.Id()], active,
                weight * static_cast<double>(count) / static_cast<double>(taken), true);
    }
  }

  void Step(NODE_PTR node, const PLACE& place) {
    const NODES in = node.Operands();
    const auto bytes_of = [](NODE_PTR value) { return value.Type().Lanes() * Size_of(value.Dtype()); };
    switch (node.Opcode()) {
      case OPCODE::READ: {
        const GUARDED_READ read = node.As<GUARDED_READ>();
        Access(read.pointer, read.at, bytes_of(node), place, Holds(read.guard));
        // Other warps are taken to have left in shared memory what this one has.
        Value(node) = All(Is_shared(read.pointer) ? _last_written[read.pointer.Id()] : _data);
        return;
      }
      case OPCODE::WRITE:
        for (size_t i = 0; i < WARP; ++i) {
          if (place.active[i]) _last_written[in[0].Id()] = Value(in[1])[i];
        }
        return Access(in[0], node.Expr(), bytes_of(in[1]), place);
      case OPCODE::LOAD_MATRICES: return Access(in[0], node.Expr(), bytes_of(node), place);
      case OPCODE::COPY_ASYNC: {
        const ASYNC_COPY copy = node.As<ASYNC_COPY>();
        Access(copy.to, copy.to_at, copy.count * Size_of(copy.to.Dtype()), place);
        return Access(copy.from, copy.from_at, copy.count * Size_of(copy.to.Dtype()), place, Holds(copy.guard));
      }
      case OPCODE::SET: Value(in[0]) = Each([&](size_t i) { return Value(in[place.active[i] ? 1 : 0])[i]; }); return;
      case OPCODE::ADVANCE: Value(node) = Addresses(in[0], node.Expr()); return;
      case OPCODE::SHARED: Value(node) = All(node.As<SHARED_ARRAY>().offset); return;
      default:
        if (node.Type().Is(TYPE_KIND::INDEX) || (node.Type().Is(TYPE_KIND::SCALAR) && !Is_float(node.Dtype())))
          Value(node) = Integer(node);
    }
  }

  LANES Integer(NODE_PTR node) {
    const auto in = [&](size_t operand, size_t lane) { return Value(node.Operand(operand))[lane]; };
    switch (node.Opcode()) {
      case OPCODE::THREAD: return Each([&](size_t i) { return _first_thread + static_cast<int64_t>(i); });
      case OPCODE::BLOCK: return All(_block);
      case OPCODE::INTEGER: return All(node.Int());
      case OPCODE::ARRIVE: return All(1);
      case OPCODE::INDEX: return Evaluate(node.Expr());
      case OPCODE::WITHIN: return Each([holds = Holds(node.Exprs())](size_t i) { return holds[i] ? 1 : 0; });
      case OPCODE::CHECK: {
        const int64_t last = std::max<int64_t>(node.Type().Bound().Evaluate(_dims) - 1, 0);
        return Each([&](size_t i) { return std::clamp<int64_t>(in(0, i), 0, last); });
      }
      case OPCODE::SHUFFLE: return Each([&](size_t i) { return in(0, i ^ static_cast<size_t>(node.Int())); });
      case OPCODE::SELECT: return Each([&](size_t i) { return in(in(0, i) != 0 ? 1 : 2, i); });
      default: break;
    }
    if (!node.Meta().Is_arithmetic() || Is_float(node.Operand(0).Dtype())) return Value(node.Operand(0));
    return Each([&](size_t i) {
      return Compute_arithmetic(node.Opcode(), node.Operand(0).Dtype(), {.integer = in(0, i)},
                                {.integer = in(node.Operand_count() - 1, i)})
          .integer;
    });
  }

  static bool Is_shared(NODE_PTR pointer) {
    return pointer.Is(OPCODE::ADVANCE) ? Is_shared(pointer.Operand(0)) : pointer.Is(OPCODE::SHARED);
  }

  LANES Addresses(NODE_PTR pointer, EXPR at) {
    const LANES elements = Evaluate(at);
    return Each([&](size_t i) { return Value(pointer)[i] + elements[i] * Size_of(pointer.Dtype()); });
  }

  void Access(NODE_PTR pointer, EXPR at, int64_t bytes, const PLACE& place, MASK guard = MASK().set()) {
    const LANES addresses = Addresses(pointer, at);
    if (!Is_shared(pointer)) return Count_sectors(addresses, bytes, place.active & guard, place.weight);
    if (place.is_in_loop) Count_conflicts(addresses, bytes, place.active & guard);
  }

  // Accesses are aligned to their size, so none spans two sectors.
  void Count_sectors(const LANES& addresses, int64_t bytes, MASK active, double weight) {
    std::set<int64_t> distinct;
    std::set<int64_t> sectors;
    for (size_t i = 0; i < WARP; ++i) {
      if (!active[i]) continue;
      distinct.insert(addresses[i]);
      sectors.insert(addresses[i] / SECTOR_BYTES);
    }
    _accesses.used_bytes += weight * static_cast<double>(std::ssize(distinct) * bytes);
    _accesses.fetched_bytes += weight * static_cast<double>(std::ssize(sectors) * SECTOR_BYTES);
  }

  // Accesses of 8 and 16 bytes are served for a half and a quarter of the warp at a time.
  void Count_conflicts(const LANES& addresses, int64_t bytes, MASK active) {
    const int64_t words = std::max<int64_t>(bytes / WORD_BYTES, 1);
    const size_t group = WARP / static_cast<size_t>(words);
    for (size_t first = 0; first < WARP; first += group) {
      std::set<int64_t> distinct;
      for (size_t i = first; i < first + group; ++i) {
        for (int64_t word = 0; active[i] && word < words; ++word) distinct.insert(addresses[i] / WORD_BYTES + word);
      }
      std::array<int64_t, BANKS> of_bank = {};
      for (const int64_t word : distinct)
        _accesses.worst_conflict = std::max(_accesses.worst_conflict, ++of_bank[static_cast<size_t>(word % BANKS)]);
    }
  }

  NODES _nodes;
  std::span<const int64_t> _dims;
  int64_t _data;
  WARP_ACCESSES& _accesses;
  std::vector<LANES> _values;
  ID_MAP<NODE_ID, size_t> _end;
  ID_MAP<NODE_ID, int64_t> _last_written;
  int64_t _block = 0, _first_thread = 0;
};

}  // namespace

WARP_ACCESSES WARP_ACCESSES::Of(const LAUNCH& launch, std::span<const int64_t> dims, int64_t data) {
  WARP_ACCESSES accesses;
  WARP_RUN run(launch, dims, data, accesses);
  const int64_t blocks = launch.schedule.tasks.Evaluate(dims);
  for (const int64_t block : blocks == 0 ? std::set<int64_t>() : std::set<int64_t>{0, blocks / 3, blocks - 1}) {
    for (int64_t first = 0; first < launch.schedule.tile.front(); first += WARP) run.Run(block, first);
  }
  return accesses;
}

}  // namespace air::test
