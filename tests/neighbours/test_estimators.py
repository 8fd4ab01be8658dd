import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from classicml import KNNClassifier, KNNRegressor, distances, select_k

FRAME = pd.DataFrame({"a": [0, 1, 2], "b": [5, 3, 4]}, index=[*"xyz"])


@parametrize_with_checks([KNNClassifier(), KNNRegressor(), KNNRegressor(metric="precomputed")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_agrees_with_scikit_learn_where_nothing_ties(weights):
    X, y = load_wine(return_X_y=True)
    ours, theirs = KNNClassifier(7, weights=weights), KNeighborsClassifier(7, weights=weights)
    shares = [model.fit(X[::2], y[::2]).predict_proba(X[1::2]) for model in (ours, theirs)]
    np.testing.assert_allclose(*shares)
    X, y = load_diabetes(return_X_y=True)
    ours, theirs = KNNRegressor(7, weights=weights), KNeighborsRegressor(7, weights=weights)
    np.testing.assert_allclose(*(m.fit(X[::2], y[::2]).predict(X[1::2]) for m in (ours, theirs)))


def test_a_callable_metric_sees_the_values_as_given():
    model = KNNClassifier(1, lambda a, b: abs(len(a[0]) - len(b[0])))
    assert model.fit([["a"], ["four"]], [0, 1]).predict([["five"], ["be"]]).tolist() == [1, 0]
    assert KNNClassifier(1, distances.hamming).fit(FRAME, [0, 1, 2]).metric_ == "hamming"
    with pytest.raises(ValueError, match="The metric gave nan"):
        KNNClassifier(1, lambda a, b: np.nan).fit(FRAME, [0, 1, 2]).predict(FRAME)


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "uint8", "float16", object])
def test_column_types(dtype):
    model = KNNRegressor(2).fit(FRAME.astype(dtype), [10, 20, 40])
    assert model.predict(FRAME.astype(dtype)).tolist() == [20, 30, 30]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.assign(b=[5, np.nan, 4]), "row 1 .index 'y'., column 'b'.*NaN"),
        (FRAME.assign(b=[5, 3, np.inf]), "inf in row 2 .index 'z'., column 'b'"),
        (FRAME.assign(b=[5, 3, 1e301]), "at most 1e.300"),
        (FRAME.assign(b=[5, "?", 4]), "'b' holds '\\?' in row 1 .index 'y'"),
        (FRAME.assign(b=pd.Timestamp("2020")), "'b' holds Timestamp.* row 0"),
        (FRAME[:2], "X has 2 rows, but y has 3"),
        (FRAME[:0], "no rows"),
    ],
)
def test_bad_tables_are_refused_by_place(X, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier(1).fit(X, [0, 1, 0])


@pytest.mark.parametrize("X", [FRAME, FRAME.set_axis([0, 1], axis=1)])
def test_query_columns_must_match(X):
    model = KNNClassifier(1).fit(X, [0, 1, 0])
    for queries in (X.iloc[:, ::-1], X.iloc[:, :1]):
        with pytest.raises(ValueError, match=r"feature|columns"):
            model.predict(queries)


@pytest.mark.parametrize("dtype", ["Int64", "category", object])
def test_integer_labels_stay_integers(dtype):
    predicted = KNNClassifier(1).fit(FRAME, pd.Series([7, 8, 7], dtype=dtype)).predict(FRAME)
    assert (predicted.dtype.kind, predicted.tolist()) == ("i", [7, 8, 7])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (KNNClassifier(1), ["a", None, "b"], "missing value.*row 1"),
        (KNNClassifier(1), ["1", 1, "b"], "only strings"),
        (KNNRegressor(1), [1, np.inf, 2], "infinite in row 1"),
        (KNNRegressor(1), ["a", "b", "c"], "needs numbers"),
        (KNNRegressor(1, metric="chebyshev"), [1, 2, 3], "metric must be"),
        (KNNRegressor(1, weights="equal"), [1, 2, 3], "weights must be"),
    ],
)
def test_bad_targets_and_options_are_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(FRAME, y)


def test_a_fitted_model_owns_its_data_and_pickles():
    X, y = np.arange(40.0)[:, None], np.arange(40.0)
    queries = X.copy()
    queries.flags.writeable = False
    model = KNNRegressor(1).fit(X, y)
    X[:], y[:] = 0, 0
    assert model.predict(queries).tolist() == list(range(40))
    assert pickle.loads(pickle.dumps(model)).predict(queries).tolist() == list(range(40))


def test_explain_lists_every_tied_voter():
    X = pd.DataFrame({"vote": [20, 30, 30, 60], "job": [*"xyyx"]}, index=[*"pqrs"])
    model = KNNClassifier(2).fit(X, [*"abcd"])
    table = model.explain({"vote": 25, "job": "z"})
    assert table.index.tolist() == [*"pqr"]
    assert table["label"].tolist() == [*"abc"]
    np.testing.assert_allclose(table.iloc[:, 1:], [[9 / 16, 1 / 3, 1 / 9, 8 / 9]] * 3)
    pd.testing.assert_frame_equal(model.explain(X.iloc[0]), model.explain([20, "x"]))


@pytest.mark.parametrize("cv", [3, LeaveOneOut()])
@pytest.mark.parametrize(
    "model",
    [
        KNNClassifier(),
        KNNClassifier(metric="gower"),
        KNNRegressor(metric="manhattan"),
        KNNRegressor(metric="gower", weights="distance"),
    ],
)
def test_select_k_equals_a_fit_for_each_k(model, cv):
    random = np.random.default_rng(0)
    X, y, ks = random.integers(4, size=(24, 2)), np.arange(24) % 3, [1, 2, 6]
    X[0] = 9, 1
    scoring = "accuracy" if isinstance(model, KNNClassifier) else "neg_mean_squared_error"
    grid = GridSearchCV(model, {"k": ks}, cv=cv, scoring=scoring).fit(X, y)
    scores, best_k = select_k(X, y, ks, cv=cv, estimator=model)
    np.testing.assert_allclose(scores["score"], grid.cv_results_["mean_test_score"])
    assert scores["score"][best_k] == pytest.approx(grid.best_score_)


def test_select_k_on_a_validation_set():
    X, y = load_wine(return_X_y=True, as_frame=True)
    scores, _ = select_k(X[::2], y[::2], validation=(X[1::2], y[1::2]))
    assert scores.index.tolist() == list(range(1, 51))
    model = KNNClassifier(12).fit(X[::2], y[::2])
    assert scores["score"][12] == pytest.approx(model.score(X[1::2], y[1::2]))


def test_imports_are_lazy():
    code = """
import sys, classicml
assert "numpy" not in sys.modules
classicml.select_k([[0], [1], [2]], [0, 1, 1], cv="loo")
assert "cvxpy" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
