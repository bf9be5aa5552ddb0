#pragma once

#include <map>

#include "air/tensor/builder.h"

namespace air::onnx {

// Decision trees in which every test is `column <= threshold`. A column is a feature, its negative, or whether it
// differs from a value. Trees may share nodes.
class FOREST {
 public:
  enum class TEST : uint8_t { LEQ, LT, GTE, GT, EQ, NEQ };  // In the order of TreeEnsemble's modes.

  struct COLUMN {
    enum class KIND : uint8_t { PLAIN, NEGATED, DIFFERS, DIFFERS_UNLESS_NAN };
    auto operator<=>(const COLUMN&) const = default;

    int64_t feature;
    KIND kind;
    double value;
  };

  struct NODE {
    bool Is_leaf() const { return column < 0; }

    int64_t column = -1;
    double threshold = 0;
    std::array<size_t, 2> children = {};                   // If the test holds, and if not.
    std::vector<std::pair<int64_t, double>> weights = {};  // Of a leaf, for each target that it has one for.
  };

  // `real` is the type in which features are compared. All nodes start as leaves.
  FOREST(DTYPE real, size_t count) : nodes(count), _real(real) {}

  // A NaN fails every test but NEQ, unless `takes_nan`.
  void Set_test(size_t node, int64_t feature, TEST test, double value, bool takes_nan, std::array<size_t, 2> children);
  const std::vector<COLUMN>& Columns() const { return _columns; }
  DTYPE Real() const { return _real; }
  // The most tests below each node that a root leads to. Fails on a cycle.
  std::vector<int64_t> Depths() const;

  std::vector<NODE> nodes;
  std::vector<size_t> roots;

 private:
  DTYPE _real;
  std::vector<COLUMN> _columns;
  std::map<COLUMN, int64_t> _column_numbers;
};

// [rows, targets]: the weights of the leaves that each row reaches, under `sum`, `least` or `greatest`. `name` is for
// the loop that very deep trees need.
NODE_PTR Forest_scores(TENSOR_BUILDER& build, const FOREST& forest, NODE_PTR features, int64_t targets, OPCODE fold,
                       const std::string& name);

}  // namespace air::onnx
