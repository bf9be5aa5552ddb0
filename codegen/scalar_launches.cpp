// Time is estimated as the number of operations that run, at the likely sizes, with each loop at its middle iteration.
#include "codegen/scalar_launches.h"

#include <algorithm>
#include <map>

#include "air/base/text.h"
#include "air/ir/loop_views.h"
#include "air/ir/views.h"
#include "air/tensor/likely_sizes.h"

namespace air::codegen {
namespace {

struct ESTIMATE {
  double Scalar() const {
    double sum = 0;
    for (const auto& [reason, operations] : scalar) sum += operations;
    return sum;
  }

  double vector = 0;
  std::map<std::string, double> scalar;  // By what keeps it from vectors.
};

class ESTIMATOR {
 public:
  ESTIMATOR(const LAUNCH& launch, const LIKELY_SIZES& likely) : _launch(launch), _likely(likely) {}

  ESTIMATE Run() {
    std::vector<double> runs = {1};
    for (const NODE_PTR node : _launch.kernel->Nodes()) {
      if (node.Is(OPCODE::SPLAT)) _serves_vector[node.Operand(0).Id()] = true;
      // A lookup in a table of all bytes stands for more vector code than it costs.
      if (node.Is(OPCODE::READ) && node.Expr().Range().max == UINT8_MAX && node.Expr().As_var() &&
          node.Sibling(node.Expr().As_var()).Is(OPCODE::CHECK))
        _serves_vector[node.Id()] = true;
    }
    for (const NODE_PTR node : _launch.kernel->Nodes()) {
      if (node.Is(OPCODE::FOR)) runs.push_back(runs.back() * Enter(node));
      if (node.Is(OPCODE::IF)) runs.push_back(Holds(node.Operand(0)) ? runs.back() : 0);
      if (node.Is(OPCODE::END)) runs.pop_back();
      if (node.Is(OPCODE::INDEX)) _values[node.Id()] = Value(node.Expr());
      if (node.Is(OPCODE::THREADS)) _values[node.Id()] = 1;
      Count(node, runs.back());
    }
    return _estimate;
  }

 private:
  int64_t Value(EXPR expr) const {
    return _likely(_likely.Bind(expr).Substitute([&](NODE_ID var) { return expr.Lift(_values[var]); }));
  }

  double Enter(NODE_PTR node) {
    const COUNTED_LOOP loop = node.As<COUNTED_LOOP>();
    const int64_t step = std::max<int64_t>(Value(loop.step), 1);
    const int64_t count = std::max<int64_t>((Value(loop.to) - Value(loop.from) + step - 1) / step, 0);
    _values[node.Id()] = Value(loop.from) + std::max<int64_t>(count - 1, 0) / 2 * step;
    return static_cast<double>(count);
  }

  bool Holds(NODE_PTR condition) const {
    return !condition.Is(OPCODE::WITHIN) ||
           std::ranges::all_of(condition.Exprs(), [&](EXPR part) { return Value(part) >= 0; });
  }

  void Count(NODE_PTR node, double runs) {
    constexpr double WHOLE_BLOCK = 64;
    constexpr double LIBRARY_CALL = 16;
    constexpr double FOR_EACH_KEY = 4;
    if (node.Is(OPCODE::MULTIPLY_BLOCK) || node.Is(OPCODE::MULTIPLY_TILES)) _estimate.vector += runs * WHOLE_BLOCK;
    if (node.Is(OPCODE::SORT_ROW))
      _estimate.scalar["it sorts"] += runs * FOR_EACH_KEY * static_cast<double>(Value(node.As<ROW_SORT>().sizes[1]));
    const bool is_access = node.Is(OPCODE::READ) || node.Is(OPCODE::WRITE);
    if (!is_access && !node.Meta().Is_arithmetic() && !node.Is(OPCODE::MULTIPLY_ADD)) return;
    const TYPE_PTR type = (node.Is(OPCODE::WRITE) ? node.Operand(1) : is_access ? node : node.Operand(0)).Type();
    if (type.Lanes() > 1 || _serves_vector[node.Id()]) {
      _estimate.vector += runs;
      return;
    }
    using enum OPCODE;
    constexpr std::array WITHOUT_VECTORS = {REM, TAN, ASIN, ACOS, ATAN, SINH, COSH, ASINH, ACOSH, ATANH};
    if (std::ranges::count(WITHOUT_VECTORS, node.Opcode()) != 0) {
      _estimate.scalar[fmt::format("`{}` has no vector form", node.Meta().name)] += runs * LIBRARY_CALL;
    } else {
      _estimate.scalar[Reason(type.Dtype())] += runs;
    }
  }

  std::string Reason(DTYPE dtype) const {
    const auto is_wide = [](DTYPE own) { return Size_of(own) > Size_of(DTYPE::F32) || own == DTYPE::U32; };
    if (!_launch.kernel->Nodes(OPCODE::CHECK).empty()) return "data decides which elements it accesses";
    if (is_wide(dtype)) return fmt::format("there are no vectors of {}", Name_of(dtype));
    if (_launch.schedule.family == "naive") return "its elements are computed one after another";
    return "the elements that it needs together do not lie together in memory";
  }

  const LAUNCH& _launch;
  const LIKELY_SIZES& _likely;
  ID_MAP<NODE_ID, int64_t> _values;
  ID_MAP<NODE_ID, bool> _serves_vector;
  ESTIMATE _estimate;
};

struct KERNEL_USE {
  NODES launches;
  double runs = 0;
  ESTIMATE each;
};

}  // namespace

std::vector<std::string> Scalar_launches(const FUNC_SCOPE& entry) {
  constexpr double MIN_SHARE = 0.2;
  constexpr double MIN_OPERATIONS = 1e6;
  const LIKELY_SIZES likely(entry);
  std::map<FUNC_ID, KERNEL_USE> kernels;
  std::vector<double> rounds = {1};
  double total = 0;
  for (const NODE_PTR node : entry.Nodes()) {
    // A repeat that data ends is taken to end soon.
    if (node.Is(OPCODE::REPEAT))
      rounds.push_back(rounds.back() * (node.Operand_count() == 0 ? static_cast<double>(likely(node.Expr(1))) : 1));
    if (node.Is(OPCODE::END_REPEAT)) rounds.pop_back();
    if (!node.Is(OPCODE::LAUNCH)) continue;
    const LAUNCH launch = node.As<LAUNCH>();
    KERNEL_USE& use = kernels[launch.kernel->Id()];
    if (use.launches.empty()) use.each = ESTIMATOR(launch, likely).Run();
    use.launches.push_back(node);
    use.runs += rounds.back();
    total += rounds.back() * (use.each.vector + use.each.Scalar());
  }
  std::vector<std::string> warnings;
  for (const auto& [id, use] : kernels) {
    const double scalar = use.each.Scalar() * use.runs;
    if (scalar < std::max(MIN_SHARE * total, MIN_OPERATIONS) || use.each.Scalar() < 2 * use.each.vector) continue;
    // A kernel that has absorbed a shared value names all who use that.
    constexpr size_t MAX_MODULES = 4;
    std::vector<std::string> tags = use.launches[0].Tags();
    if (tags.size() > MAX_MODULES) {
      tags.resize(MAX_MODULES);
      tags.back() = "...";
    }
    warnings.push_back(fmt::format(
        "{} in {}{} runs as scalar code, for an estimated {:.0f}% of the time, because {}",
        use.launches[0].As<LAUNCH>().kind, Printable(tags.empty() ? "/" : Join(tags)),
        use.launches.size() > 1 ? fmt::format(", with {} more like it,", use.launches.size() - 1) : "",
        100 * scalar / total,
        std::ranges::max_element(use.each.scalar, {}, &std::pair<const std::string, double>::second)->first));
  }
  return warnings;
}

}  // namespace air::codegen
