"""The operators of ai.onnx.ml, against ONNX Runtime."""

import random

import numpy as np
import pytest

import airc
from driver import error_of, manifest, run_program
from forests import forest
from graph import Graph, floats
from oracle import assert_close, session
from programs import assert_program_matches, built, cases, parsed

ML = {"domain": "ai.onnx.ml"}
FEATURES = 6
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]


def numbers(*shape, seed=0):
    return floats(*shape, seed=seed).ravel().tolist()


def rows(count, has_nan=True):
    x = np.round(floats(count, FEATURES) * 2) / 2
    return np.where(has_nan & (floats(count, FEATURES, seed=1) > 1.3), np.nan, x).astype("f4")


def graph_of(nodes):
    """Each node is an operator with its attributes, and reads the one input."""
    graph = Graph()
    x = graph.input("x", ["n", FEATURES])
    for index, (operator, attributes) in enumerate(nodes):
        outputs = [f"label{index}", f"scores{index}"][0 if operator.endswith("Classifier") else 1 :]
        graph.node(operator, x, outputs=outputs, **ML, **attributes)
        graph.outputs(*outputs)
    return graph


def regressor(depths, targets=1, function="SUM", **options):
    attributes = forest(random.Random(len(depths)), depths, FEATURES, targets, **options)
    more = {"n_targets": targets, "aggregate_function": function, "base_values": numbers(targets)}
    return "TreeEnsembleRegressor", attributes | more


def classifier(classes, scored, transform, is_probability=False, **options):
    attributes = forest(random.Random(classes), [3] * 6, FEATURES, scored, "class", **options)
    if is_probability:
        attributes["class_weights"] = [abs(weight) / 6 for weight in attributes["class_weights"]]
    labels = [0, 1] if classes == 2 else [7, 3, 5]
    return "TreeEnsembleClassifier", attributes | {"classlabels_int64s": labels, "post_transform": transform}


FORESTS = {
    "each way to aggregate": [regressor([2, 3, 3], 2, function) for function in ("SUM", "AVERAGE", "MIN", "MAX")],
    "many shallow trees and a few deep ones": [regressor([4] * 40 + [0, 1] * 9 + [13] * 2, fullness=0.55)],
    "a chain": [regressor([90], fullness=0)],
    "a tree for each target in turn": [regressor([5] * 10, 3, is_boosted=True)],
    "three classes": [classifier(3, 3, transform, is_boosted=transform == "SOFTMAX") for transform in TRANSFORMS],
    "two classes": [
        *(classifier(2, 1, transform) for transform in ("NONE", "LOGISTIC")),
        classifier(2, 1, "NONE", is_probability=True),
    ],
}


@cases(FORESTS)
def test_trees_match_onnx_runtime(case, tmp_path):
    assert_program_matches(graph_of(case).save(tmp_path / "model.onnx"), [[rows(1)], [rows(300)]])


def linear(classes, columns, transform):
    weights = {"coefficients": numbers(columns, FEATURES), "intercepts": numbers(columns, seed=1)}
    return "LinearClassifier", weights | {"classlabels_ints": list(range(3, 3 + classes)), "post_transform": transform}


def svm(kernel, count):
    parameters = {"kernel_type": kernel, "kernel_params": [0.2, 0.5, 3.0]}
    return parameters | {"support_vectors": numbers(count, FEATURES, seed=2)}


def svc(kernel, counts, has_probabilities=False):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    attributes = svm(kernel, sum(counts)) | {"vectors_per_class": counts, "classlabels_ints": list(range(classes))}
    attributes |= {"coefficients": numbers(classes - 1, sum(counts)), "rho": numbers(pairs, seed=3)}
    if has_probabilities:
        attributes |= {"prob_a": [-1.5] * pairs, "prob_b": numbers(pairs, seed=4)}
    return "SVMClassifier", attributes


MODELS = {
    "linear models": [
        *(linear(3, 3, transform) for transform in TRANSFORMS),
        linear(2, 2, "LOGISTIC"),
        linear(2, 1, "NONE"),
        ("LinearRegressor", {"coefficients": numbers(2, FEATURES), "intercepts": [1.0, 2.0], "targets": 2}),
    ],
    "support vector machines": [
        *(svc(kernel, [2, 3, 1, 2]) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")),
        svc("RBF", [3, 2]),
        *(
            (
                "SVMRegressor",
                svm("RBF", 5) | {"n_supports": 5, "coefficients": numbers(5), "rho": [0.1], "one_class": one},
            )
            for one in (0, 1)
        ),
    ],
    "probabilities of classes": [svc("RBF", counts, has_probabilities=True) for counts in ([3, 2], [2, 3, 1, 2])],
    "scaling": [
        ("Scaler", {"offset": numbers(FEATURES), "scale": numbers(FEATURES, seed=1)}),
        ("Binarizer", {"threshold": 0.5}),
        *(("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ],
}


@cases(MODELS)
def test_a_model_matches_onnx_runtime(case, tmp_path):
    assert_program_matches(graph_of(case).save(tmp_path / "model.onnx"), [[rows(n, False)] for n in (1, 50)])


def test_features_are_imputed_picked_and_encoded(tmp_path):
    text = """(float[n,6] x, int64[n,1] k) => (a, b, c, d, e, f) {
    a = ai.onnx.ml.Imputer<imputed_value_floats=[9.0], replaced_value_float=nan>(x)
    b = ai.onnx.ml.ArrayFeatureExtractor(a, picks)
    c = ai.onnx.ml.OneHotEncoder<cats_int64s=[4, 1, 9]>(k)
    d = ai.onnx.ml.LabelEncoder<keys_int64s=[9, 1, 2], values_floats=[0.5, 1.5, 2.5], default_float=-1.0>(k)
    e = ai.onnx.ml.LabelEncoder<keys_floats=[0.0, -0.5, 9.0], values_int64s=[1, 2, 3]>(a)
    f = ai.onnx.ml.FeatureVectorizer<inputdimensions=[6, 3]>(a, b) }"""
    model = parsed(tmp_path, text, picks=[5, 0, 5])
    assert_program_matches(model, [[rows(12), np.arange(12).reshape(12, 1)]])


def test_a_final_zip_map_is_a_tensor_for_the_program_and_dicts_for_a_session(tmp_path):
    text = """(float[n,3] x) => (seq(map(int64, float)) y) {
    p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_int64s=[7, 3, 5]>(p) }"""
    model, inputs = parsed(tmp_path, text), {"x": floats(4, 3)}
    ours, theirs = airc.InferenceSession(model), session(model)
    [expected], [actual] = theirs.run(None, inputs), ours.run(None, inputs)
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type
    assert actual == [pytest.approx(row, abs=1e-6) for row in expected]
    folder = built(model)
    assert manifest(folder)["outputs"][0]["attributes"]["labels"] == [7, 3, 5]
    assert_close(run_program(folder, inputs), [np.array([[row[key] for key in (7, 3, 5)] for row in expected], "f4")])


def changed(node, **changes):
    """A change is a new value, or a position and its new entry."""
    attributes = dict(node[1])
    for name, change in changes.items():
        is_entry = isinstance(change, tuple)
        attributes[name] = (
            [*attributes[name][: change[0]], change[1], *attributes[name][change[0] + 1 :]] if is_entry else change
        )
    return node[0], attributes


TREE = regressor([2], fullness=1)
MALFORMED = {
    "cycle": changed(TREE, nodes_truenodeids=(1, 0)),
    "no node 99": changed(TREE, nodes_falsenodeids=(0, 99)),
    "two nodes 0": changed(TREE, nodes_nodeids=(1, 0)),
    "feature 6": changed(TREE, nodes_featureids=(0, 6)),
    "feature -1": changed(TREE, nodes_featureids=(0, -1)),
    "target 1": changed(TREE, target_ids=(0, 1)),
    "nodes_values has 1 entries": changed(TREE, nodes_values=[1.0]),
    "'BRANCH'": changed(TREE, nodes_modes=(0, "BRANCH")),
    "base_values": changed(TREE, base_values=[1.0, 2.0]),
    "strings": changed(classifier(3, 3, "NONE"), classlabels_strings=["a", "b", "c"]),
    "coefficients": changed(linear(3, 3, "NONE"), coefficients=[1.0] * 7),
    "labels": changed(linear(3, 3, "NONE"), classlabels_ints=[1, 2]),
    "post_transform": changed(linear(3, 3, "NONE"), post_transform="CUBE"),
    "rho": changed(svc("RBF", [2, 3, 1]), rho=[1.0]),
    "vectors": changed(svc("RBF", [2, 3, 1]), vectors_per_class=(0, 5)),
    "kernel_params": changed(svc("RBF", [2, 3, 1]), kernel_params=[1.0]),
    "scale": ("Scaler", {"offset": [0.0], "scale": [1.0, 2.0]}),
    "2 keys and 1 values": ("LabelEncoder", {"keys_floats": [1.0, 2.0], "values_floats": [1.0]}),
}


@pytest.mark.parametrize("words", MALFORMED)
def test_a_malformed_node_is_refused(words, tmp_path):
    assert words in error_of("info", graph_of([MALFORMED[words]]).save(tmp_path / "model.onnx"))
