"""Small inputs on which other tools go wrong, each with its answer worked by hand."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from classicml import KNNClassifier, KNNRegressor
from classicml.neighbours import plan


@pytest.fixture(autouse=True, params=["plain", "prepared"])
def path(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # Each thread holds a block in memory.
    if request.param == "prepared":
        monkeypatch.setattr(plan, "QUERIES_WORTH_PREPARING", 0)
        monkeypatch.setattr(plan, "POINTS_WORTH_A_LOOKUP", 0)


@contextmanager
def memory_below(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("more_columns", [0, 63])
def test_cancellation(more_columns):
    rows = np.pad([[0], [3], [10], [2]], ((0, 0), (0, more_columns))) + 1.7e9
    distances, indices = KNNClassifier(3).fit(rows[:3], [0, 1, 2]).kneighbors(rows[3:])
    assert (distances.tolist(), indices.tolist()) == ([[1, 2, 8]], [[1, 0, 2]])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("outlier", [1e12, 1e200])
@pytest.mark.parametrize("p", [1, 12])
def test_far_outlier(metric, outlier, p):
    X = np.pad(np.append(np.arange(6000.0), outlier)[:, None], ((0, 0), (0, p - 1)))
    with memory_below(100):
        model = KNNRegressor(2, metric).fit(X, X[:, 0])
        distances, indices = model.kneighbors(X[-301:] + 0.25 * np.eye(p)[0])
    assert indices[:-2].tolist() == [[i, i + 1] for i in range(5700, 5999)]
    assert indices[-1, 0] == 6000
    assert distances[-1, 1] == outlier + 0.25 - 5999


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
def test_row_order(order):
    model = KNNClassifier(1).fit(np.array([[-1], [1], [1]])[order], np.array([*"abb"])[order])
    assert model.predict_proba([[0]]).tolist() == [[1 / 3, 2 / 3]]
    assert model.kneighbors([[0]], k=2)[1].tolist() == [[0, 1]]


@pytest.mark.parametrize("labels", ["za", "az"])
def test_label_names(labels):
    model = KNNClassifier(2).fit([[1], [9]], [*labels])
    assert model.predict([[0]]) == model.classes_[model.predict_proba([[0]]).argmax()] == labels[0]


@pytest.mark.parametrize("step", [1, -1])
def test_column_order(step):
    model = KNNClassifier(1, "manhattan").fit([[0.1, 0.2, 0.3], [0.3, 0.2, 0.1]][::step], [0, 1])
    assert model.predict_proba([[0, 0, 0]]).tolist() == [[0.5, 0.5]]
    assert model.kneighbors([[0, 0, 0]])[1] == 0


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_categories(dtype):
    X = pd.DataFrame({"code": ["01", "1", "2"], "town": ["u", "u", "v"]}, dtype=dtype)
    queries = pd.DataFrame({"code": ["1", "new"], "town": ["u", "new"]}, dtype=dtype)
    distances, indices = KNNClassifier(3).fit(X, [0, 1, 2]).kneighbors(queries)
    assert distances.tolist() == [[0, 1, 2], [2, 2, 2]]
    assert indices.tolist() == [[1, 0, 2], [0, 1, 2]]


def test_mixed_table():
    X = pd.DataFrame({"age": [20, 30, 60], "job": ["x", "y", "x"]})
    distances, indices = KNNClassifier(3).fit(X, [0, 1, 2]).kneighbors(X[:1])
    assert (distances.tolist(), indices.tolist()) == ([[0, 0.5, 0.625]], [[0, 2, 1]])


def test_missing_values():
    X = pd.DataFrame({"age": [20, 30, None], "job": [None, None, "x"], "pay": np.nan})
    queries = pd.DataFrame({"age": [29, None], "job": None, "pay": 5}, index=["ann", "bob"])
    model = KNNClassifier(1, "gower").fit(X, [0, 1, 2])
    assert model.predict(queries[:1]) == 1
    with pytest.raises(ValueError, match=r"Query row 1 \(index 'bob'"):
        model.predict(queries)


def test_exact_match():
    X = np.random.default_rng(0).normal(size=(50, 20)) + 1e4
    model = KNNRegressor(weights="distance").fit(X, X[:, 0])
    assert model.kneighbors(X[:3])[0][:, 0].tolist() == [0, 0, 0]
    np.testing.assert_array_equal(model.predict(X[:3]), X[:3, 0])


def test_massive_ties():
    with memory_below(50):
        model = KNNClassifier().fit(np.ones((100_000, 4)), np.arange(100_000) % 4 == 0)
        assert (model.predict_proba(np.zeros((10_000, 4))) == [0.75, 0.25]).all()
        assert (model.kneighbors(np.zeros((10_000, 4)))[1] == np.arange(5)).all()


def test_massive_ties_among_distinct_rows():
    X = np.arange(12_000)[:, None]
    with memory_below(300):
        model = KNNClassifier(metric="hamming").fit(X, X[:, 0] % 4 == 0)
        assert (model.predict_proba(np.full((256, 1), -1)) == [0.75, 0.25]).all()


@pytest.mark.parametrize("k", [0, -1, 2.5, 4, True, "2"])
def test_bad_k(k):
    with pytest.raises(ValueError, match="from 1 to 3"):
        KNNClassifier(k).fit([[0], [1], [2]], [0, 1, 0])


def test_a_long_run_of_near_ties_keeps_its_order():
    """Each distance ties with the next, but the ends of the run are far from tied."""
    X = (1 + np.finfo(float).eps * np.arange(50))[::-1, None]
    distances, rows = KNNClassifier(50).fit(X, np.arange(50) % 2).kneighbors([[0.0]])
    assert np.abs(X[rows[0], 0] - distances[0]).max() <= np.finfo(float).eps
