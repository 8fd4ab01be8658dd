"""Sparse rows, cosine and given distances, leaving one out, and several targets."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_linnerud, load_wine
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from classicml import KNNClassifier, KNNRegressor, distances, select_k

METRICS = ["euclidean", "manhattan", "cosine", "hamming", "gower"]
WINE, CULTIVAR = load_wine(return_X_y=True)
randoms = st.integers(0, 2**32).map(np.random.default_rng)


def counts(random, n, p=5):
    """Small whole numbers, half of them zero, with many ties and copies but no row of zeros."""
    X = random.integers(1, 3, size=(n, p)) * (random.random((n, p)) < 0.5)
    X[~X.any(axis=1), 0] = 1
    return X


# Sparse rows


@pytest.mark.parametrize("metric", [*METRICS, lambda a, b: np.abs(a - b).max()])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_sparse_rows_give_what_dense_ones_do(metric, form):
    random = np.random.default_rng(0)
    X, y, queries = counts(random, 60), random.integers(3, size=60), counts(random, 20)
    expected = KNNClassifier(4, metric).fit(X, y)
    for training, new in [(form(X), form(queries)), (form(X), queries), (X, form(queries))]:
        model = KNNClassifier(4, metric).fit(training, y)
        np.testing.assert_array_equal(model.predict_proba(new), expected.predict_proba(queries))
        np.testing.assert_array_equal(model.kneighbors(new)[1], expected.kneighbors(queries)[1])


def test_pipelines_that_give_sparse_rows():
    towns = pd.DataFrame({"town": [*"aabbc"], "job": [*"xyxyz"]})
    model = make_pipeline(OneHotEncoder(), KNNRegressor(2)).fit(towns, [1, 2, 4, 8, 16])
    # The row itself has one vote. The two rows that share one value with it split the other.
    assert model.predict(towns[:1]).tolist() == [(1 + (2 + 4) / 2) / 2]
    texts = ["win a prize now", "lunch at noon", "a prize for you", "see you at lunch"]
    model = make_pipeline(TfidfVectorizer(), KNNClassifier(1, "cosine")).fit(texts, [1, 0, 1, 0])
    assert model.predict(["claim prize", "late lunch"]).tolist() == [1, 0]


@pytest.mark.parametrize("metric", METRICS[:4])
def test_a_billion_columns_stay_sparse(metric):
    n, p = 2000, 10**9
    # Row i shares a column with each of the rows i - 1 and i + 1.
    columns = (np.arange(n)[:, None] + [0, 1]).ravel() * (p // (n + 1))
    X = sp.csr_array((np.ones(2 * n), columns, np.arange(0, 2 * n + 1, 2)), (n, p))
    tracemalloc.start()
    rows = KNNRegressor(2, metric).fit(X, np.arange(n)).kneighbors(X[1:-1], 3)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.tolist() == [[i, i - 1, i + 1] for i in range(1, n - 1)]
    assert peak < 150e6


def test_sparse_rows_of_zeros_repeated_entries_and_offsets():
    X = sp.coo_array(([1, 2, 0, 1.7e9, 1.7e9 + 3], ([0, 0, 1, 3, 4], [0, 0, 1, 1, 1])), (5, 2))
    model = KNNRegressor(2).fit(X, np.arange(5))
    X.data[:] = 7
    found = pickle.loads(pickle.dumps(model)).kneighbors([[0, 0], [0, 1.7e9 + 2]])
    assert [part.tolist() for part in found] == [[[0, 0], [1, 2]], [[1, 2], [4, 3]]]
    assert KNNRegressor(1).fit(sp.csr_array((3, 2)), [1, 2, 6]).predict([[1, 1]]).tolist() == [3]


def test_explain_shows_only_the_columns_that_sparse_rows_use():
    X = sp.csr_array([[3, 0, 0, 0], [0, 0, 0, 9]])
    table = KNNClassifier(1).fit(X, [*"ab"]).explain(sp.csr_array([[0, 0, 4, 0]]))
    expected = {"label": "a", "distance": 5, "vote": 1, "share: 0": 0.36, "share: 2": 0.64}
    assert table.iloc[0].to_dict() == pytest.approx(expected)


def test_sparse_rows_may_not_miss_values():
    X = sp.csr_array([[1, np.nan], [0, 2]])
    with pytest.raises(ValueError, match="row 0, column 1: a missing value"):
        KNNClassifier(1).fit(X, [0, 1])
    with pytest.raises(ValueError, match="only if the training rows are dense"):
        KNNClassifier(1, "gower").fit(X, [0, 1])


# Cosine


def test_cosine_agrees_with_scikit_learn():
    ours, theirs = KNNClassifier(7, "cosine"), KNeighborsClassifier(7, metric="cosine")
    found = [m.fit(WINE[::2], CULTIVAR[::2]).kneighbors(WINE[1::2]) for m in (ours, theirs)]
    np.testing.assert_allclose(found[0][0], found[1][0], atol=1e-15)
    np.testing.assert_array_equal(found[0][1], found[1][1])


def test_parallel_rows_are_exact_matches():
    model = KNNRegressor(3, "cosine", "distance").fit([[1, 3], [0.1, 0.3], [3, 1]], [1, 2, 9])
    assert model.predict([[0.7, 2.1]]).tolist() == [1.5]


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_row_of_zeros_has_no_cosine(form):
    X, model = form([[1, 2], [0, 0]]), KNNClassifier(1, "cosine")
    with pytest.raises(ValueError, match="only zeros in row 1"):
        model.fit(X, [0, 1])
    with pytest.raises(ValueError, match="only zeros in row 1"):
        model.fit(X[:1], [0]).predict(X)


# Given distances


@given(random=randoms, k=st.integers(1, 9), weights=st.sampled_from(["uniform", "distance"]))
def test_given_distances_give_what_their_metric_does(random, k, weights):
    X, y, queries = counts(random, 40), random.integers(3, size=40), counts(random, 10)
    direct = KNNClassifier(k, "manhattan", weights).fit(X, y)
    given = KNNClassifier(k, "precomputed", weights).fit(distances.manhattan(X, X), y)
    for new, D in [(queries, distances.manhattan(queries, X)), (None, None)]:
        np.testing.assert_allclose(given.predict_proba(D), direct.predict_proba(new))
        np.testing.assert_array_equal(given.predict(D), direct.predict(new))
        np.testing.assert_array_equal(given.kneighbors(D), direct.kneighbors(new))


@pytest.mark.parametrize("cv", [3, "loo"])
def test_given_distances_are_sliced_both_ways(cv):
    D, model = distances.euclidean(WINE, WINE), KNNClassifier(metric="precomputed")
    expected = select_k(WINE, CULTIVAR, [1, 5], cv=cv).scores
    pd.testing.assert_frame_equal(
        select_k(D, CULTIVAR, [1, 5], cv=cv, estimator=model)[0], expected
    )
    predicted = cross_val_predict(KNNClassifier(), WINE, CULTIVAR, cv=3)
    np.testing.assert_array_equal(cross_val_predict(model, D, CULTIVAR, cv=3), predicted)


def test_a_graph_of_neighbours_holds_the_only_candidates():
    model = make_pipeline(KNeighborsTransformer(n_neighbors=6), KNNClassifier(5, "precomputed"))
    expected = KNNClassifier().fit(WINE[::2], CULTIVAR[::2]).predict(WINE)
    np.testing.assert_array_equal(model.fit(WINE[::2], CULTIVAR[::2]).predict(WINE), expected)
    with pytest.raises(ValueError, match="a stored distance to 7 training rows"):
        model.set_params(knnclassifier__k=8).predict(WINE)


def test_given_distances_are_copied_explained_and_checked():
    D, model = np.array([[5.0, 1], [2, 0]]), KNNRegressor(1, "precomputed")
    model = pickle.loads(pickle.dumps(model.fit(D, [10, 20])))
    assert model.kneighbors()[0].tolist() == [[1], [2]]
    assert model.explain([3, 2]).to_dict("index") == {1: {"label": 20, "distance": 2, "vote": 1}}
    with pytest.raises(ValueError, match=r"-1\.0 in row 0, column 1"):
        model.predict([[1, -1]])
    with pytest.raises(ValueError, match="square"):
        model.fit(D[:1], [10])


# Leaving one out


@pytest.mark.parametrize("metric", METRICS[:4])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("form", "k"), [(np.array, 1), (np.array, 4), (sp.csr_array, 3)])
def test_leaving_one_out_equals_a_fit_without_that_row(metric, weights, form, k):
    random = np.random.default_rng(k)
    X, y = form(counts(random, 16, 2)), random.integers(2, size=16)
    classifier, regressor = (kind(k, metric, weights) for kind in (KNNClassifier, KNNRegressor))
    least, rows = classifier.fit(X, y).kneighbors()
    shares, means = classifier.predict_proba(None), regressor.fit(X, y).predict(None)
    for others, (i,) in LeaveOneOut().split(X):
        found = classifier.fit(X[others], y[others]).kneighbors(X[[i]])
        np.testing.assert_array_equal([least[i], rows[i]], [found[0][0], others[found[1][0]]])
        expected = classifier.predict_proba(X[[i]])[0]
        np.testing.assert_allclose([*shares[i], means[i]], [*expected, expected[1]], atol=1e-15)


def test_a_row_leaves_itself_out_but_not_its_copies():
    model = KNNRegressor(1).fit([[0], [0], [5]], [1e20, 1, 7])
    assert model.kneighbors(return_distance=False).tolist() == [[1], [0], [0]]
    assert model.predict(None).tolist() == [1, 1e20, 5e19]
    with pytest.raises(ValueError, match="from 1 to 2"):
        model.kneighbors(k=3)


# Several targets


def test_several_amounts_agree_with_scikit_learn():
    X, Y = load_linnerud(return_X_y=True)
    ours, theirs = KNNRegressor(3).fit(X, Y), KNeighborsRegressor(3).fit(X, Y)
    for queries in (X + 0.3, None):
        np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_each_target_is_voted_on_as_if_alone(frame):
    random = np.random.default_rng(0)
    X, queries = counts(random, 80, 3), counts(random, 30, 3)
    Y = {"kind": random.choice([*"abc"], 80), "size": random.integers(5, 7, size=80)}
    model = KNNClassifier(4).fit(X, frame(Y))
    for j, y in enumerate(Y.values()):
        alone = KNNClassifier(4).fit(X, y)
        assert model.classes_[j].tolist() == alone.classes_.tolist()
        assert model.predict(queries)[:, j].tolist() == alone.predict(queries).tolist()
        np.testing.assert_array_equal(model.predict_proba(None)[j], alone.predict_proba(None))
    assert list(model.explain(X[0]))[:3] == ["label: kind", "label: size", "distance"]


def test_a_row_is_right_only_if_all_its_targets_are():
    X, Y = [[0], [1], [2]], pd.DataFrame({"a": [0, 1, 2], "b": [*"xyz"]})
    model = KNNClassifier(1).fit(X, Y)
    assert model.score(X, Y.assign(b=[*"xyy"]), sample_weight=[1, 1, 2]) == 0.5
    with pytest.raises(ValueError, match="y has the targets"):
        model.score(X, Y[["b", "a"]])
    with pytest.raises(ValueError, match=r"target 'b' of y has a missing value \(NaN\) in row 1"):
        model.fit(X, Y.assign(b=["x", None, "z"]))


@pytest.mark.parametrize(
    ("model", "scoring"), [(KNNClassifier(), None), (KNNRegressor(), "neg_mean_squared_error")]
)
def test_select_k_on_sparse_rows_with_several_targets(model, scoring):
    random = np.random.default_rng(0)
    X, Y = sp.csr_array(counts(random, 45)), random.integers(3, size=(45, 2))
    grid = GridSearchCV(model, {"k": [1, 4]}, cv=3, scoring=scoring).fit(X, Y)
    scores = select_k(X, Y, [1, 4], cv=3, estimator=model).scores
    np.testing.assert_allclose(scores["score"], grid.cv_results_["mean_test_score"])
