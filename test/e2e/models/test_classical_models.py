"""What skl2onnx and onnxmltools write for scikit-learn, XGBoost and LightGBM, against ONNX Runtime."""

import importlib

import numpy as np
import pytest

import airc
from oracle import assert_close, session

pytestmark = pytest.mark.full
FEATURES = 8

# A module, a class, and its arguments.
CLASSIFIERS = [
    ("sklearn.ensemble", "RandomForestClassifier", {"n_estimators": 20}),
    ("sklearn.ensemble", "GradientBoostingClassifier", {"n_estimators": 20}),
    ("sklearn.ensemble", "AdaBoostClassifier", {"n_estimators": 5}),
    ("sklearn.ensemble", "BaggingClassifier", {"n_estimators": 3}),
    ("sklearn.tree", "DecisionTreeClassifier", {}),
    ("sklearn.linear_model", "LogisticRegression", {}),
    ("sklearn.linear_model", "RidgeClassifier", {}),
    ("sklearn.linear_model", "SGDClassifier", {"loss": "log_loss"}),
    ("sklearn.svm", "LinearSVC", {}),
    ("sklearn.svm", "SVC", {}),
    ("sklearn.svm", "NuSVC", {"kernel": "poly", "probability": True}),
    ("sklearn.naive_bayes", "GaussianNB", {}),
    ("sklearn.neighbors", "KNeighborsClassifier", {}),
    ("sklearn.neural_network", "MLPClassifier", {"max_iter": 20}),
    ("xgboost", "XGBClassifier", {"n_estimators": 20}),
    ("lightgbm", "LGBMClassifier", {"n_estimators": 20}),
]
OTHERS = [
    ("sklearn.ensemble", "ExtraTreesRegressor", {"n_estimators": 10}),
    ("sklearn.ensemble", "GradientBoostingRegressor", {"n_estimators": 20}),
    ("sklearn.ensemble", "IsolationForest", {"n_estimators": 3}),
    ("sklearn.linear_model", "Ridge", {}),
    ("sklearn.svm", "SVR", {}),
    ("sklearn.svm", "OneClassSVM", {}),
    ("sklearn.cluster", "KMeans", {}),
    ("sklearn.decomposition", "PCA", {"n_components": 3}),
    ("sklearn.preprocessing", "StandardScaler", {}),
    ("sklearn.preprocessing", "Normalizer", {"norm": "max"}),
    ("sklearn.preprocessing", "KBinsDiscretizer", {"encode": "onehot-dense"}),
    ("sklearn.preprocessing", "OneHotEncoder", {"sparse_output": False, "handle_unknown": "ignore"}),
    ("sklearn.preprocessing", "OrdinalEncoder", {}),
    ("sklearn.impute", "SimpleImputer", {}),
    ("xgboost", "XGBRegressor", {"n_estimators": 20, "objective": "count:poisson"}),
    ("lightgbm", "LGBMRegressor", {"n_estimators": 20}),
]


def converted(library, estimator, x):
    if library.startswith("sklearn"):
        return importlib.import_module("skl2onnx").to_onnx(estimator, x[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    tensor = importlib.import_module("onnxmltools.convert.common.data_types").FloatTensorType([None, FEATURES])
    convert = getattr(importlib.import_module("onnxmltools"), f"convert_{library}")
    return convert(estimator, initial_types=[("X", tensor)])


def as_array(output):
    """A ZipMap's rows become their keys and their values."""
    if not isinstance(output, list):
        return [output]
    return [np.array([list(row) for row in output]), np.array([list(row.values()) for row in output])]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("library", "name", "arguments", "classes"),
    [(*case, classes) for case in CLASSIFIERS for classes in (2, 3)] + [(*case, 4) for case in OTHERS],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_a_converted_model_matches(library, name, arguments, classes):
    random = np.random.default_rng(0)
    x = random.standard_normal((400, FEATURES), dtype=np.float32)
    y = np.argmax(x[:, :classes] + x[:, -classes:] ** 2, axis=1)
    if name.endswith("Encoder"):
        x = (x > 0).astype(np.int64) * 3 + (x > 1)
    elif library in ("xgboost", "lightgbm") or name == "SimpleImputer":
        x[random.random(x.shape) < 0.1] = np.nan
    np.random.seed(0)
    estimator = getattr(importlib.import_module(library), name)(**arguments).fit(x[:300], y[:300])
    model = converted(library, estimator, x).SerializeToString()
    ours, theirs = airc.InferenceSession(model), session(model)
    for rows in (x[300:], x[:1]):
        actual, expected = (
            [array for output in side.run(None, {"X": rows}) for array in as_array(output)] for side in (ours, theirs)
        )
        assert_close(actual, expected)
