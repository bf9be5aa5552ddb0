"""Seeded decision trees, as the attributes of ai.onnx.ml's tree ensembles."""

from collections import defaultdict

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def forest(draw, depths, features, targets, prefix="target", modes=MODES, fullness=0.8, is_boosted=False):
    """`draw` is a random.Random. Thresholds are multiples of a half, so that inputs can meet them."""
    lists = defaultdict(list)

    def grow(tree, depth, first, is_spine):
        at = len(lists["nodes_modes"])
        is_leaf = depth == 0 or not (is_spine or draw.random() < fullness)
        node = {"treeids": tree, "nodeids": at - first, "featureids": draw.randrange(features)}
        node |= {"modes": "LEAF" if is_leaf else draw.choice(modes), "values": draw.randint(-3, 3) / 2}
        node |= {"missing_value_tracks_true": draw.randrange(2), "truenodeids": 0, "falsenodeids": 0}
        for name, value in node.items():
            lists[f"nodes_{name}"].append(value)
        if is_leaf:
            for target in [tree % targets] if is_boosted else range(targets):
                leaf = {"treeids": tree, "nodeids": at - first, "ids": target, "weights": draw.uniform(-1, 1)}
                for name, value in leaf.items():
                    lists[f"{prefix}_{name}"].append(value)
        else:
            lists["nodes_truenodeids"][at] = grow(tree, depth - 1, first, False)
            lists["nodes_falsenodeids"][at] = grow(tree, depth - 1, first, is_spine)
        return at - first

    for tree, depth in enumerate(depths):
        grow(tree, depth, len(lists["nodes_modes"]), True)
    return dict(lists)
