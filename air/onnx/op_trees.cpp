// Tree ensembles: reading their lists of nodes, and what follows the sum.
#include <algorithm>
#include <cmath>

#include "air/base/text.h"
#include "air/onnx/forest.h"
#include "air/onnx/scores.h"

namespace air::onnx {
namespace {

constexpr auto TREE_MODES =
    std::to_array<std::string_view>({"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});

DTYPE Compared_dtype(ONNX_CALL& call) { return call.Input(0).Dtype() == DTYPE::F64 ? DTYPE::F64 : DTYPE::F32; }

template <typename T>
std::vector<T> Of_length(std::vector<T> list, std::string_view name, size_t length) {
  if (list.size() != length) Fail("its {} has {} entries, not {}", name, list.size(), length);
  return list;
}

INTS Tree_list(ONNX_CALL& call, const std::string& name, size_t length) {
  return Of_length(call.Ints(name, {}), name, length);
}

INTS Nan_flags(ONNX_CALL& call, size_t length) {
  constexpr std::string_view NAME = "nodes_missing_value_tracks_true";
  const INTS flags = call.Ints(NAME, {});
  return flags.empty() ? INTS(length) : Of_length(flags, NAME, length);
}

int64_t Checked_target(int64_t target, int64_t targets) {
  if (target < 0 || target >= targets) Fail("a leaf has a weight for target {}, but there are {}", target, targets);
  return target;
}

// The older operators name a node by its tree and its id. `prefix` starts the names of the leaves' lists.
FOREST Forest_by_ids(ONNX_CALL& call, const std::string& prefix, int64_t targets, bool has_one_score = false) {
  const std::vector<std::string_view> modes = call.Strings("nodes_modes");
  const auto list = [&](const std::string& name) { return Tree_list(call, "nodes_" + name, modes.size()); };
  const INTS trees = list("treeids");
  const INTS ids = list("nodeids");
  const INTS features = list("featureids");
  const std::array children = {list("truenodeids"), list("falsenodeids")};
  const INTS takes_nan = Nan_flags(call, modes.size());
  const REALS values = Of_length(Reals_of(call, "nodes_values"), "nodes_values", modes.size());
  FOREST forest(Compared_dtype(call), modes.size());
  std::map<std::pair<int64_t, int64_t>, size_t> places;
  std::set<int64_t> started;
  for (size_t i = 0; i < modes.size(); ++i) {
    if (!places.emplace(std::pair(trees[i], ids[i]), i).second) Fail("tree {} has two nodes {}", trees[i], ids[i]);
    if (started.insert(trees[i]).second) forest.roots.push_back(i);
  }
  const auto place = [&](int64_t tree, int64_t id) {
    if (!places.contains({tree, id})) Fail("tree {} has no node {}", tree, id);
    return places.at({tree, id});
  };
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode = std::ranges::find(TREE_MODES, modes[i]);
    if (mode == TREE_MODES.end()) Fail("its mode {} is none of LEAF, {}", Quote(modes[i]), Join(TREE_MODES));
    forest.Set_test(i, features[i], static_cast<FOREST::TEST>(mode - TREE_MODES.begin()), values[i], takes_nan[i] != 0,
                    {place(trees[i], children[0][i]), place(trees[i], children[1][i])});
  }
  const REALS weights = Reals_of(call, prefix + "_weights");
  const INTS leaf_trees = Tree_list(call, prefix + "_treeids", weights.size());
  const INTS leaf_ids = Tree_list(call, prefix + "_nodeids", weights.size());
  const INTS leaf_targets = Tree_list(call, prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    FOREST::NODE& node = forest.nodes[place(leaf_trees[i], leaf_ids[i])];
    const int64_t target = Checked_target(leaf_targets[i], targets);
    // Old converters also give weights to nodes that are no leaves.
    if (node.Is_leaf()) node.weights.emplace_back(has_one_score ? 0 : target, weights[i]);
  }
  return forest;
}

// A test for membership becomes a chain of tests for equality. NaN ends each set of values.
void Set_membership(FOREST& forest, size_t node, int64_t feature, std::span<const double>& values, bool takes_nan,
                    std::array<size_t, 2> children) {
  const auto count = static_cast<size_t>(std::ranges::find_if(values, [](double value) { return std::isnan(value); }) -
                                         values.begin());
  if (count == 0) Fail("its membership_values have no set for node {}", node);
  for (size_t i = 0; i < count; ++i) {
    const size_t next = i + 1 < count ? forest.nodes.size() : children[1];
    if (i + 1 < count) forest.nodes.emplace_back();
    forest.Set_test(std::exchange(node, next), feature, FOREST::TEST::EQ, values[i], takes_nan, {children[0], next});
  }
  values = values.subspan(std::min(count + 1, values.size()));
}

// The newer one has the leaves in lists of their own.
FOREST Forest_by_positions(ONNX_CALL& call, int64_t targets) {
  const REALS modes = Reals_of(call, "nodes_modes");
  const auto list = [&](const std::string& name) { return Tree_list(call, "nodes_" + name, modes.size()); };
  const INTS features = list("featureids");
  const std::array children = {list("truenodeids"), list("falsenodeids")};
  const std::array are_leaves = {list("trueleafs"), list("falseleafs")};
  const INTS takes_nan = Nan_flags(call, modes.size());
  const REALS values = Of_length(Reals_of(call, "nodes_splits"), "nodes_splits", modes.size());
  const REALS weights = Reals_of(call, "leaf_weights");
  const INTS leaf_targets = Tree_list(call, "leaf_targetids", weights.size());
  const REALS all_members = Reals_of(call, "membership_values");
  std::span<const double> members = all_members;
  FOREST forest(Compared_dtype(call), modes.size() + weights.size());
  const auto place = [&](int64_t id, bool is_leaf) {
    if (id < 0 || id >= std::ssize(is_leaf ? weights : modes)) Fail("it has no {} {}", is_leaf ? "leaf" : "node", id);
    return static_cast<size_t>(id) + (is_leaf ? modes.size() : 0);
  };
  for (size_t i = 0; i < modes.size(); ++i) {
    const std::array own = {place(children[0][i], are_leaves[0][i] != 0), place(children[1][i], are_leaves[1][i] != 0)};
    const bool is_known = modes[i] >= 0 && modes[i] <= TREE_MODES.size();  // NaN is not.
    if (!is_known) Fail("its mode {} is not from 0 to {}", modes[i], TREE_MODES.size());
    if (modes[i] == TREE_MODES.size()) {
      Set_membership(forest, i, features[i], members, takes_nan[i] != 0, own);
    } else {
      forest.Set_test(i, features[i], static_cast<FOREST::TEST>(static_cast<int>(modes[i])), values[i],
                      takes_nan[i] != 0, own);
    }
  }
  for (size_t i = 0; i < weights.size(); ++i)
    forest.nodes[modes.size() + i].weights = {{Checked_target(leaf_targets[i], targets), weights[i]}};
  forest.roots = Mapped(call.Ints("tree_roots", {}), [&](int64_t root) { return place(root, false); });
  return forest;
}

NODE_PTR Aggregated(ONNX_CALL& call, const FOREST& forest, int64_t targets, std::string_view function,
                    const REALS& base) {
  TENSOR_BUILDER& build = call.Builder();
  const OPCODE fold = function == "MIN" ? OPCODE::LEAST : function == "MAX" ? OPCODE::GREATEST : OPCODE::SUM;
  NODE_PTR scores =
      Forest_scores(build, forest, Feature_rows(call, forest.Real()), targets, fold, call.Context().Size_name());
  if (function == "AVERAGE")
    scores = build.Map({scores}, [&](SCALAR sum) { return sum / static_cast<double>(forest.roots.size()); });
  return base.empty() ? scores
                      : Plus(build, scores, Table_of(call, "base_values", base, {scores.Shape()[1]}, forest.Real()));
}

template <size_t COUNT>
std::string_view Numbered(ONNX_CALL& call, std::string_view name, int64_t absent,
                          const std::array<std::string_view, COUNT>& choices) {
  const int64_t number = call.Int(name, absent);
  if (number < 0 || number >= std::ssize(choices)) Fail("its {} must be from 0 to {}, not {}", name, COUNT - 1, number);
  return choices[static_cast<size_t>(number)];
}

}  // namespace

NODE_PTR Import_tree_ensemble(ONNX_CALL& call) {
  const int64_t targets = call.Count("n_targets");
  const std::string_view function = Numbered<4>(call, "aggregate_function", 1, {"AVERAGE", "SUM", "MIN", "MAX"});
  const std::string_view transform =
      Numbered<5>(call, "post_transform", 0, {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  const NODE_PTR scores = Aggregated(call, Forest_by_positions(call, targets), targets, function, {});
  return Converted(call.Builder(), Transformed_scores(call.Builder(), scores, transform), call.Input(0).Dtype());
}

NODE_PTR Import_tree_ensemble_regressor(ONNX_CALL& call) {
  const int64_t targets = call.Count("n_targets");
  const std::string_view function = call.Choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const NODE_PTR scores =
      Aggregated(call, Forest_by_ids(call, "target", targets), targets, function, Reals_of(call, "base_values"));
  return Converted(call.Builder(), Transformed_scores(call.Builder(), scores, Post_transform(call)), DTYPE::F32);
}

NODE_PTR Import_tree_ensemble_classifier(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const INTS labels = Class_labels(call, "classlabels_int64s");
  const int64_t classes = std::ssize(labels);
  const INTS scored = call.Ints("class_ids", {});
  REALS base = Reals_of(call, "base_values");
  const bool has_one_score =
      classes == 2 && !scored.empty() && std::ranges::count(scored, scored[0]) == std::ssize(scored);
  if (has_one_score && base.size() == 2) base.erase(base.begin());
  const NODE_PTR scores =
      Aggregated(call, Forest_by_ids(call, "class", classes, has_one_score), has_one_score ? 1 : classes, "SUM", base);
  // The one score is a margin, or a probability if no weight is negative.
  const bool is_probability =
      Post_transform(call) != "LOGISTIC" &&
      std::ranges::none_of(Reals_of(call, "class_weights"), [](double weight) { return weight < 0; });
  const NODE_PTR all = has_one_score ? Both_classes(build, scores, is_probability, Post_transform(call))
                                     : Transformed_scores(build, scores, Post_transform(call));
  call.Set_output(1, Converted(build, all, DTYPE::F32));
  return has_one_score ? Binary_labels(build, scores, is_probability ? 0.5 : 0, labels)
                       : Best_labels(call, scores, labels);
}

}  // namespace air::onnx
