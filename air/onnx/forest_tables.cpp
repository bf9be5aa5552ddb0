// Trees become constant tables that are walked without branches. All trees of a row go down a few levels together, so
// that the processor overlaps their loads:
//
//   for each few levels:
//     for each row and tree: position = the child that the tests at that position lead to
//   for each row and target: fold the weights at the positions
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "air/onnx/forest.h"
#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

constexpr size_t NO_TREE = SIZE_MAX;
constexpr int64_t MAX_ENTRIES = int64_t{1} << 27;

DTYPE Index_dtype(int64_t count) { return count <= 256 ? DTYPE::U8 : count <= 65536 ? DTYPE::U16 : DTYPE::I32; }

template <typename T>
NODE_PTR Matrix_of(TENSOR_BUILDER& build, DTYPE dtype, const std::vector<T>& entries, int64_t columns) {
  HOST_TENSOR tensor = From_list(dtype, entries);
  tensor.shape = {std::ssize(entries) / columns, columns};
  return build.Constant(tensor);
}

// [rows, columns]
NODE_PTR Tested_columns(TENSOR_BUILDER& build, const FOREST& forest, NODE_PTR x) {
  using enum FOREST::COLUMN::KIND;
  std::vector<FOREST::COLUMN> columns = forest.Columns();
  if (columns.empty()) return Filled(build, {x.Shape()[0], x.Shape()[0].Lift(1)}, forest.Real(), 0);
  const INTS sources = Mapped(columns, &FOREST::COLUMN::feature);
  if (std::ranges::min(sources) < 0) Fail("a tree tests feature {}", std::ranges::min(sources));
  build.Glob().Require(
      x.Shape()[1] - std::ranges::max(sources) - 1,
      fmt::format("a tree tests feature {}, which {} lacks", std::ranges::max(sources), Shape_text(x.Shape())));
  const NODE_PTR features = build.Constant(From_list(DTYPE::I32, sources));
  const auto table = [&](const auto& entry) {
    return build.Constant(From_list(forest.Real(), Mapped(columns, entry)));
  };
  const NODE_PTR signs = table([](const FOREST::COLUMN& column) {
    return column.kind == PLAIN ? 1.0 : column.kind == NEGATED ? -1.0 : 0.0;
  });
  const NODE_PTR values = table(&FOREST::COLUMN::value);
  const NODE_PTR for_nan = table([](const FOREST::COLUMN& column) { return column.kind == DIFFERS ? 1.0 : 0.0; });
  const bool has_equalities =
      std::ranges::any_of(columns, [](const FOREST::COLUMN& column) { return column.kind >= DIFFERS; });
  return build.Compute({x.Shape()[0], features.Shape()[0]}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR feature = body.Load(x, {at[0], Data_index(body, features, {at[1]}, x.Shape()[1])});
    const SCALAR sign = body.Load(signs, {at[1]});
    if (!has_equalities) return feature * sign;
    const SCALAR differs = Select(Is_nan(feature), body.Load(for_nan, {at[1]}),
                                  Select(Equal(feature, body.Load(values, {at[1]})), sign.Like(0), sign.Like(1)));
    return Select(Equal(sign, 0), differs, feature * sign);
  });
}

// The rows of columns, end to end. A large forest has room after them for any column that a byte can name, so that the
// C compiler drops the checks, which would take a quarter of its time.
class TESTED_COLUMNS {
 public:
  TESTED_COLUMNS(TENSOR_BUILDER& build, const FOREST& forest, NODE_PTR features) {
    constexpr size_t MIN_TREES = 64;
    const NODE_PTR columns = Tested_columns(build, forest, features);
    _rows = columns.Shape()[0];
    _count = columns.Shape()[1].Range().max;
    _room = forest.roots.size() >= MIN_TREES ? std::max<int64_t>(_count, 256) : _count;
    const EXPR zero = _rows.Lift(0);
    const NODE_PTR padded = Mutable(build, build.Pad(columns, {zero, zero}, {zero + (_room - 1) / _count, zero}));
    _flat = build.Reshape(padded, {padded.Type().Elements()});
  }

  EXPR Rows() const { return _rows; }
  int64_t Count() const { return _count; }
  SCALAR At(BODY_BUILDER& body, EXPR row, SCALAR column) const {
    return body.Load(_flat, {row * _count + body.Checked(Cast(column, DTYPE::I64), row.Lift(_room))});
  }

 private:
  NODE_PTR _flat;
  EXPR _rows;
  int64_t _count, _room;
};

// Trees of about one depth. A complete tree's children follow from its position, as in a heap, and its tables have a
// row for each tree. Other trees share one row, and have a table of children, in which a leaf leads to itself.
class TREE_GROUP {
 public:
  TREE_GROUP(TENSOR_BUILDER& build, const FOREST& forest, std::vector<size_t> roots, int64_t depth)
      : _build(build), _forest(forest), _roots(std::move(roots)), _depth(depth) {
    constexpr int64_t MAX_COMPLETE_DEPTH = 12;
    constexpr int64_t MAX_PADDING = 4;
    Link();
    _is_complete = depth <= MAX_COMPLETE_DEPTH && (std::ssize(_roots) << depth) <= MAX_PADDING * std::ssize(_tests);
    if (_is_complete) Complete();
  }

  // The node at each place that a walk can end in, where a row of `Width` serves each tree, or all.
  const std::vector<size_t>& Leaves() const { return _is_complete ? _leaves : _tests; }
  int64_t Width() const { return _is_complete ? int64_t{1} << _depth : std::ssize(_tests); }

  // [rows, trees]
  NODE_PTR Walk(const TESTED_COLUMNS& columns, const std::string& name) const {
    constexpr int64_t LEVELS = 2;
    constexpr int64_t MAX_STAGES = 16;
    const DTYPE dtype = Index_dtype(Width());
    const auto entries = [&](const auto& entry) {
      return Mapped(_tests, [&](size_t node) { return entry(node == NO_TREE ? FOREST::NODE() : _forest.nodes[node]); });
    };
    const TABLES tables{
        columns,
        Matrix_of(_build, Index_dtype(columns.Count()),
                  entries([](const FOREST::NODE& node) { return std::max<int64_t>(node.column, 0); }), Width()),
        Matrix_of(_build, _forest.Real(), entries([](const FOREST::NODE& node) { return node.threshold; }), Width()),
        _is_complete ? NODE_PTR() : Matrix_of(_build, dtype, _children, 2)};
    const EXPRS shape = {columns.Rows(), _build.Glob().Int(std::ssize(_roots))};
    const NODE_PTR starts = _is_complete ? _build.Constant(dtype, 0) : _build.Constant(From_list(dtype, _starts));
    NODE_PTR positions = _build.Broadcast(starts, shape);
    if (_depth > LEVELS * MAX_STAGES) {
      REPEAT_BUILDER repeat(_build, name, {Ceil_div(shape[1].Lift(_depth), LEVELS)}, {positions});
      return repeat.Finish({Descend(tables, repeat.Carried(0), 0, LEVELS)}).carried[0];
    }
    // A mutable keeps fusion from joining the stages.
    for (int64_t level = 0; level < _depth; level += LEVELS)
      positions = Mutable(_build, Descend(tables, positions, level, std::min(level + LEVELS, _depth)));
    return positions;
  }

  // The row of a table that serves a tree.
  EXPR Row_of(EXPR tree) const { return _is_complete ? tree : tree.Lift(0); }

 private:
  struct TABLES {
    TESTED_COLUMNS columns;
    NODE_PTR tested, thresholds, children;
  };

  void Link() {
    std::unordered_map<size_t, int64_t> places;
    const auto place = [&](size_t node) {
      if (places.emplace(node, std::ssize(_tests)).second) _tests.push_back(node);
      return places.at(node);
    };
    for (const size_t root : _roots) {
      _starts.push_back(place(root));
      while (_children.size() < 2 * _tests.size()) {
        const size_t node = _tests[_children.size() / 2];
        _children.push_back(place(Child(node, _children.size() % 2)));
      }
    }
  }

  void Complete() {
    _tests.clear();
    for (const size_t root : _roots) {
      const auto width = static_cast<size_t>(Width());
      std::vector<size_t> heap(2 * width, root);
      for (size_t i = 2; i < heap.size(); ++i) heap[i] = Child(heap[i / 2], i % 2);
      _tests.insert(_tests.end(), heap.begin(), heap.begin() + Width());
      _leaves.insert(_leaves.end(), heap.begin() + Width(), heap.end());
    }
  }

  size_t Child(size_t node, size_t side) const {
    return node == NO_TREE || _forest.nodes[node].Is_leaf() ? node : _forest.nodes[node].children[side];
  }

  // In a complete tree, a position counts from the start of its level.
  NODE_PTR Descend(const TABLES& tables, NODE_PTR positions, int64_t from, int64_t to) const {
    return _build.Compute(positions.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto index = [&](SCALAR value, int64_t count) {
        return body.Checked(Cast(value, DTYPE::I64), at[0].Lift(count));
      };
      const bool is_at_root = _is_complete && from == 0;
      EXPR position =
          is_at_root ? at[0].Lift(0) : index(body.Load(positions, at), _is_complete ? int64_t{1} << from : Width());
      for (int64_t level = from; level < to; ++level) {
        const EXPRS test = {Row_of(at[1]), position + (_is_complete ? int64_t{1} << level : 0)};
        const SCALAR value = tables.columns.At(body, at[0], body.Load(tables.tested, test));
        const EXPR side = index(Not(value <= body.Load(tables.thresholds, test)), 2);
        if (_is_complete) {
          position = position * 2 + side;
        } else if (level + 1 < to) {
          position = index(body.Load(tables.children, {position, side}), Width());
        } else {
          return body.Load(tables.children, {position, side});
        }
      }
      return Number(body, position, positions.Dtype());
    });
  }

  TENSOR_BUILDER& _build;
  const FOREST& _forest;
  std::vector<size_t> _roots;
  int64_t _depth;
  bool _is_complete = false;
  std::vector<size_t> _tests, _leaves;
  INTS _starts, _children;
};

class FOREST_SCORER {
 public:
  FOREST_SCORER(TENSOR_BUILDER& build, const FOREST& forest, int64_t targets, OPCODE fold)
      : _build(build), _forest(forest), _targets(targets), _fold(fold), _depths(forest.Depths()) {
    // Each node learns the one target of the leaves below it, from the leaves up.
    std::vector<size_t> order(forest.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t node) { return _depths[node]; });
    _sole_targets.assign(order.size(), NONE);
    for (const size_t index : order) {
      int64_t& own = _sole_targets[index];
      const auto add = [&](int64_t target) {
        own = own == NONE || own == target ? target : target == NONE ? own : SEVERAL;
      };
      for (const auto& weight : forest.nodes[index].weights) add(weight.first);
      for (const size_t child : forest.nodes[index].children)
        add(forest.nodes[index].Is_leaf() ? NONE : _sole_targets[child]);
    }
  }

  NODE_PTR Scores(const TESTED_COLUMNS& columns, const std::string& name) const {
    constexpr ptrdiff_t MIN_TREES = 16;
    std::vector<size_t> roots = _forest.roots;
    std::ranges::stable_sort(roots, std::greater(), [&](size_t root) { return _depths[root]; });
    NODE_PTR total;
    for (auto first = roots.begin(); first != roots.end();) {
      const int64_t depth = _depths[*first];
      auto end = std::find_if(first, roots.end(), [&](size_t root) { return 4 * _depths[root] < 3 * depth; });
      if ((roots.end() - end) * (depth - _depths[roots.back()]) < MIN_TREES * depth) end = roots.end();
      const NODE_PTR scores = Group_scores({std::exchange(first, end), end}, depth, columns, name);
      total = total ? _build.Map({total, scores},
                                 [&](SCALAR a, SCALAR b) {
                                   return Apply(Fold_combiner(_fold), {a, b});
                                 })
                    : scores;
    }
    return total;
  }

 private:
  static constexpr int64_t NONE = -1;
  static constexpr int64_t SEVERAL = -2;

  // Where each tree serves one target, as in boosting: as many for each, in order. Otherwise nothing.
  std::vector<size_t> By_target(const std::vector<size_t>& roots) const {
    std::map<int64_t, std::vector<size_t>> lists;
    size_t most = 0;
    for (const size_t root : roots) {
      std::vector<size_t>& list = lists[_sole_targets[root] == NONE ? 0 : _sole_targets[root]];
      list.push_back(root);
      most = std::max(most, list.size());
    }
    if (lists.contains(SEVERAL) || most * static_cast<size_t>(_targets) > 4 * roots.size()) return {};
    std::vector<size_t> ordered(most * static_cast<size_t>(_targets), NO_TREE);
    for (const auto& [target, list] : lists)
      std::ranges::copy(list, ordered.begin() + target * static_cast<int64_t>(most));
    return ordered;
  }

  // [places, `width`]. With a width of 1, it has a leaf's weight whatever its target.
  NODE_PTR Leaf_weights(const TREE_GROUP& group, int64_t width) const {
    const std::vector<size_t>& leaves = group.Leaves();
    if (std::ssize(leaves) > MAX_ENTRIES / width) Fail("its leaves times its targets are past the limit of 2^27");
    std::vector<double> weights(leaves.size() * static_cast<size_t>(width), Fold_identity(_fold, DTYPE::F64).real);
    for (size_t place = 0; place < leaves.size(); ++place) {
      if (leaves[place] == NO_TREE) continue;
      for (const auto& [target, weight] : _forest.nodes[leaves[place]].weights) {
        double& own = weights[place * static_cast<size_t>(width) + static_cast<size_t>(target % width)];
        own = _fold == OPCODE::SUM     ? own + weight
              : _fold == OPCODE::LEAST ? std::min(own, weight)
                                       : std::max(own, weight);
      }
    }
    return Matrix_of(_build, _forest.Real(), weights, width);
  }

  NODE_PTR Group_scores(const std::vector<size_t>& roots, int64_t depth, const TESTED_COLUMNS& columns,
                        const std::string& name) const {
    const std::vector<size_t> ordered = By_target(roots);
    const TREE_GROUP group(_build, _forest, ordered.empty() ? roots : ordered, depth);
    const NODE_PTR positions = group.Walk(columns, name);
    const NODE_PTR weights = Leaf_weights(group, ordered.empty() ? _targets : 1);
    const EXPR trees = positions.Shape()[1] / (ordered.empty() ? 1 : _targets);
    return _build.Compute({columns.Rows(), trees.Lift(_targets)}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Fold(_fold, EXPRS{trees}, [&](const EXPRS& own) {
        const EXPR tree = ordered.empty() ? own[0] : at[1] * trees + own[0];
        const EXPR position =
            body.Checked(Cast(body.Load(positions, {at[0], tree}), DTYPE::I64), trees.Lift(group.Width()));
        return body.Load(weights,
                         {group.Row_of(tree) * group.Width() + position, ordered.empty() ? at[1] : trees.Lift(0)});
      });
    });
  }

  TENSOR_BUILDER& _build;
  const FOREST& _forest;
  int64_t _targets;
  OPCODE _fold;
  std::vector<int64_t> _depths;
  INTS _sole_targets;
};

}  // namespace

NODE_PTR Forest_scores(TENSOR_BUILDER& build, const FOREST& forest, NODE_PTR features, int64_t targets, OPCODE fold,
                       const std::string& name) {
  if (forest.roots.empty()) Fail("it has no trees");
  const NODE_PTR scores =
      FOREST_SCORER(build, forest, targets, fold).Scores(TESTED_COLUMNS(build, forest, features), name);
  if (fold == OPCODE::SUM) return scores;
  // A target that no leaf had a weight for.
  return build.Map({scores}, [&](SCALAR score) {
    return Select(Equal(score, Fold_identity(fold, DTYPE::F64).real), score.Like(0), score);
  });
}

}  // namespace air::onnx
