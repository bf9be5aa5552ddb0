// Runs chains of kernels in strips, at two scales:
//   - for memory, those that pass through huge tensors, such as the layers on a large image;
//   - for the cache, also within those strips, those that pass through tensors larger than their result, as Winograd's
//     transforms and the expansions of mobile networks do.
#include <algorithm>
#include <cmath>

#include "air/opt/inline.h"
#include "air/opt/strip_mine.h"
#include "air/tensor/likely_sizes.h"
#include "codegen/cpu/families.h"

namespace air::codegen::cpu {
namespace {

struct SCALE {
  int64_t strip_bytes;  // Of all buffers, unless halos or weights call for more.
  double least_bytes;   // Of each tensor inside a chain. If 0, those need only be larger than its result.
  size_t max_nodes;
};

class CHAIN_TILER {
 public:
  CHAIN_TILER(const FUNC_SCOPE& func, const TARGET& target, SCALE scale)
      : _likely(func), _is_constant(Constant_nodes(func)), _target(target), _scale(scale) {
    const auto is_live = func.Live_nodes();
    for (const NODE_PTR node : func.Nodes()) {
      if (!is_live[node.Id()] || _is_constant[node.Id()]) continue;
      _nodes.push_back(node);
      for (const NODE_PTR operand : node.Operands()) ++_uses[operand.Id()];
    }
  }

  std::vector<opt::CHAIN> Chains() const {
    std::vector<opt::CHAIN> chains;
    for (size_t end = _nodes.size(); end > 0;) {
      const auto chain = In_strips(Ending_at(end - 1));
      end -= chain ? chain->nodes.size() : 1;
      if (chain) chains.push_back(*chain);
    }
    return chains;
  }

 private:
  double Likely(EXPR size) const { return static_cast<double>(_likely(size)); }
  double Bytes(NODE_PTR node) const { return Likely(node.Type().Bytes()); }
  static bool Can_join(NODE_PTR node) { return opt::Can_run_in_strips(node) && !node.Is(OPCODE::ATTENTION); }

  // The last node writes into a larger tensor, which the schedules for matrix units cannot.
  bool Can_end(NODE_PTR node) const {
    const auto product = node.Is(OPCODE::CONTRACT) ? PRODUCT::Of(BODY(node.Func())) : std::nullopt;
    const bool is_staged =
        product && (product->bits != 0 || product->Has_bytes()) && MATRIX_FORM::Of(_target, *product, product->bits);
    return Can_join(node) && !is_staged;
  }

  // Of a product. It stands for its weights, which every strip reads whole, also if they are packed at run time.
  static NODE_PTR Right_operand(NODE_PTR node) {
    if (!node.Is(OPCODE::CONTRACT)) return {};
    const BODY body(node.Func());
    const auto product = PRODUCT::Of_plain(body);
    return product && product->right.Is(OPCODE::LOAD) ? node.Operand(body.Position(product->right.Operand(0)))
                                                      : NODE_PTR();
  }

  NODES Ending_at(size_t last) const {
    constexpr double MIN_EXPANSION = 1.5;
    NODES nodes = {_nodes[last]};
    for (size_t first = Can_end(nodes.back()) ? last : 0; first-- > 0 && nodes.size() < _scale.max_nodes;) {
      const NODE_PTR node = _nodes[first];
      const double least =
          _scale.least_bytes > 0 ? _scale.least_bytes : Bytes(nodes.back()) * (nodes.size() == 1 ? MIN_EXPANSION : 1);
      if (!Can_join(node) || _uses[node.Id()] != 1 || std::ranges::count(nodes[0].Operands(), node) == 0 ||
          Bytes(node) <= least || node == Right_operand(nodes[0]))
        break;
      nodes.insert(nodes.begin(), node);
    }
    return nodes;
  }

  // The work of all strips over that of the whole, going by the middle one.
  double Work_ratio(const opt::CHAIN& chain) const {
    const EXPR strips = Ceil_div(chain.nodes.back().Shape()[chain.axis], chain.rows);
    const opt::STRIP_REGIONS regions = opt::Strip_regions(chain, strips / 2);
    double whole = 0;
    double strip = 0;
    for (const NODE_PTR node : chain.nodes) {
      const BODY body(node.Func());
      const double work = Likely(body.Work() + body.Points());
      whole += work;
      strip +=
          work * Likely(node.Glob().Product(Shape_of(regions.at(node.Id())))) / std::max(Likely(body.Points()), 1.0);
    }
    return strip * Likely(strips) / whole;
  }

  // Whether each node reads the one before it at its own position along that axis.
  static bool Has_no_halo(const NODES& nodes, size_t axis) {
    for (size_t user = nodes.size(); user-- > 1;) {
      const BODY body(nodes[user].Func());
      const NODE_PTR along = body.Axes()[axis];
      const NODES loads = opt::Loads_of(nodes[user], body, nodes[user - 1]);
      const EXPRS first = loads[0].As<LOAD>().index;
      axis = static_cast<size_t>(std::ranges::find(first, along.Var()) - first.begin());
      const auto is_aligned = [&](NODE_PTR load) {
        return load.As<LOAD>().guard.empty() && load.As<LOAD>().index[axis] == along.Var();
      };
      if (axis + 1 >= first.size() || nodes[user - 1].Shape()[axis] != along.Type().Bound() ||
          !std::ranges::all_of(loads, is_aligned))
        return false;
    }
    return true;
  }

  // Every strip reads all the weights again, and ends in barriers, so it must not be too small.
  int64_t Strip_bytes(const NODES& nodes) const {
    constexpr int64_t OVER_WEIGHTS = 3;
    int64_t weights = 0;
    for (const NODE_PTR node : nodes) {
      for (const NODE_PTR operand : node.Operands())
        weights += _is_constant[operand.Id()] || operand == Right_operand(node) ? _likely(operand.Type().Bytes()) : 0;
    }
    return std::max(_scale.strip_bytes, OVER_WEIGHTS * weights);
  }

  std::optional<opt::CHAIN> In_strips(const NODES& nodes) const {
    constexpr double MAX_WORK_RATIO = 1.1;
    const EXPRS shape = nodes.size() > 1 ? nodes.back().Shape() : EXPRS();
    double bytes = 0;
    for (size_t i = 0; i + 1 < nodes.size(); ++i) bytes += Bytes(nodes[i]);
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      const double length = Likely(shape[axis]);
      if (length < 2) continue;
      const double strips = bytes / static_cast<double>(Strip_bytes(nodes));
      const auto rows = [&](double count) { return static_cast<int64_t>(std::ceil(length / count)); };
      if (shape[axis].Constant()) {
        if (strips < 2) break;
        // Taller strips compute less of their halos twice.
        for (auto count = static_cast<int64_t>(std::ceil(std::min(strips, length))); count > 1; count = count * 2 / 3) {
          opt::CHAIN chain{nodes, axis, rows(static_cast<double>(count))};
          if (Work_ratio(chain) <= MAX_WORK_RATIO) return chain;
        }
      } else if (shape.size() > 3 && shape[axis].Range().max > rows(strips) && Has_no_halo(nodes, axis)) {
        // An image of any size may be large, and a small one is a single strip.
        return opt::CHAIN{nodes, axis, rows(strips)};
      }
    }
    return std::nullopt;
  }

  LIKELY_SIZES _likely;
  ID_MAP<NODE_ID, bool> _is_constant;
  const TARGET& _target;
  SCALE _scale;
  NODES _nodes;  // All but the constants.
  ID_MAP<NODE_ID, int> _uses;
};

}  // namespace

FUNC_SCOPE Tile_chains(const FUNC_SCOPE& func, const TARGET& target) {
  constexpr int64_t MIB = 1 << 20;
  constexpr SCALE MEMORY = {64 * MIB, 100 * MIB, 12};
  const SCALE cache = {4 * target.cache_bytes, 0, 5};
  const auto chains = [&](const FUNC_SCOPE& in, SCALE scale) {
    return Phases(in).empty() ? CHAIN_TILER(in, target, scale).Chains() : std::vector<opt::CHAIN>();
  };
  const std::vector<opt::CHAIN> huge = chains(func, MEMORY);
  if (huge.empty()) return opt::Run_in_strips(func, chains(func, cache));
  const FUNC_SCOPE bounded = opt::Run_in_strips(func, huge);
  return opt::Run_in_strips(bounded, chains(bounded, cache));
}

}  // namespace air::codegen::cpu
