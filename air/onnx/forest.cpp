#include "air/onnx/forest.h"

#include <cmath>

#include "air/base/diagnostic.h"

namespace air::onnx {

// NaN fails `<=`. A test that it must pass is therefore the negation of the opposite one, with the children swapped.
void FOREST::Set_test(size_t node, int64_t feature, TEST test, double value, bool takes_nan,
                      std::array<size_t, 2> children) {
  using enum COLUMN::KIND;
  if (std::isnan(value)) Fail("one of its thresholds is NaN");
  value = Narrow(_real, {.real = value}).real;
  COLUMN column{feature, PLAIN, 0};
  double threshold = 0;
  bool swaps = takes_nan;
  if (test == TEST::EQ || test == TEST::NEQ) {
    swaps = test == TEST::NEQ;
    column = {feature, takes_nan && !swaps ? DIFFERS_UNLESS_NAN : DIFFERS, value};
  } else {
    const bool is_negated = (test == TEST::GT || test == TEST::GTE) != takes_nan;
    const bool is_strict = (test == TEST::GT || test == TEST::LT) != takes_nan;
    column.kind = is_negated ? NEGATED : PLAIN;
    threshold = is_negated ? -value : value;
    const double below = _real == DTYPE::F64 ? std::nextafter(threshold, -HUGE_VAL)
                                             : std::nextafter(static_cast<float>(threshold), -HUGE_VALF);
    if (is_strict) threshold = below == threshold ? NAN : below;
  }
  const auto [number, is_new] = _column_numbers.emplace(column, std::ssize(_columns));
  if (is_new) _columns.push_back(column);
  nodes.at(node) = {number->second, threshold, {children[swaps ? 1 : 0], children[swaps ? 0 : 1]}};
}

std::vector<int64_t> FOREST::Depths() const {
  constexpr int64_t UNSEEN = -1;
  constexpr int64_t OPEN = -2;
  std::vector<int64_t> depths(nodes.size(), UNSEEN);
  for (std::vector<size_t> pending = roots; !pending.empty();) {
    const NODE& node = nodes[pending.back()];
    int64_t& depth = depths[pending.back()];
    if (depth == UNSEEN && !node.Is_leaf()) {
      depth = OPEN;
      for (const size_t child : node.children) {
        if (depths[child] == OPEN) Fail("one of its trees has a cycle");
        pending.push_back(child);
      }
    } else {
      depth = node.Is_leaf() ? 0 : 1 + std::max(depths[node.children[0]], depths[node.children[1]]);
      pending.pop_back();
    }
  }
  return depths;
}

}  // namespace air::onnx
