"""Every fast path equals brute force, and no answer depends on what it should not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import campaign_neighbours as campaign
from classicml import KNNClassifier, KNNRegressor, distances
from classicml.neighbours import scan, search
from classicml.neighbours.lookup import LookupScreen
from classicml.neighbours.screens import ProductScreen, Screen
from formulations.core.reader import InputTable

randoms = st.integers(0, 2**32).map(np.random.default_rng)
problems = randoms.map(campaign.generate)
every_metric = pytest.mark.parametrize("metric", campaign.METRICS)


def test_campaign_finds_no_fault():
    assert campaign.run(100, seed=1).sum().to_dict() == {"right": 100, "wrong": 0, "refused": 0}


@given(problem=problems, tile=st.sampled_from([1, 3000]))
def test_tiny_tiles_and_blocks_equal_brute_force(problem, tile):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "TILE_SCORES", tile)
        patch.setattr(scan, "FIRST_TILE_SCORES", tile)
        patch.setattr(scan, "MOST_PAIRS", 1000)
        patch.setattr(search, "QUERIES_WORTH_PREPARING", 0)
        patch.setattr(search, "POINTS_WORTH_A_LOOKUP", 0)
        X, y, queries = problem.X[:400], problem.y[:400], problem.queries[:17]
        assert campaign.is_right(problem._replace(X=X, y=y, queries=queries))


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1, 1e160, 1e270])
@given(problem=problems)
def test_no_screen_rules_out_a_point_on_the_radius(problem, unit):
    rows = np.vstack([problem.queries[:5], problem.X[:200]]).astype(float) * unit
    metric, _, rows = distances.fit_metric(problem.metric, InputTable(rows))
    queries, points = rows[:3], rows[3:]
    with np.errstate(over="ignore"):
        screens = [Screen(points, metric), LookupScreen(points, metric)]
        if problem.metric == "euclidean":
            screens[1:] = [ProductScreen(points, metric, kind) for kind in (np.float32, np.float64)]
        for screen in screens:
            scorer = screen.scorer(queries)
            ceilings = scorer.ceiling(metric.pairwise(points, queries))
            assert (scorer.scores(slice(None)) <= ceilings).all()


@given(problem=problems)
def test_no_excluded_row_is_nearer_than_a_neighbour(problem):
    X, y, queries, k, metric, _ = problem
    found, rows = KNNClassifier(k, metric).fit(X, y).kneighbors(queries)
    extra = {"reference": X} if metric == "gower" else {}
    D = getattr(distances, metric)(queries, X, **extra).astype(float)
    np.testing.assert_array_equal(found, np.sort(D)[:, :k])
    np.put_along_axis(D, rows, np.inf, axis=1)
    assert (D.min(axis=1) >= found[:, -1] * (1 - X.shape[1] * campaign.EPSILON)).all()


@given(random=randoms, k=st.integers(1, 30))
def test_probabilities_are_multiples_of_one_kth_without_ties(random, k):
    model = KNNClassifier(k).fit(random.normal(size=(60, 3)), random.integers(4, size=60))
    shares = model.predict_proba(random.normal(size=(20, 3)))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_max_ulp(shares, np.round(shares * k) / k, maxulp=1)


@every_metric
@given(random=randoms, k=st.integers(1, 12), p=st.integers(1, 6))
def test_order_names_and_offset_change_nothing(metric, random, k, p):
    X, queries = random.integers(6, size=(200, p)) / 4, random.integers(6, size=(20, p)) / 4
    y, rows, columns = random.integers(3, size=200), random.permutation(200), random.permutation(p)
    expected = KNNClassifier(k, metric).fit(X, y).predict_proba(queries)
    moved = KNNClassifier(k, metric).fit(X[rows][:, columns] + 1.7e9, np.array([*"zyx"])[y[rows]])
    shares = moved.predict_proba(queries[:, columns] + 1.7e9)
    np.testing.assert_array_equal(shares[:, ::-1], expected)


@every_metric
@pytest.mark.parametrize("p", [2, 20])
def test_batch_size_and_thread_count_change_nothing(metric, p, monkeypatch):
    random = np.random.default_rng(p)
    X, queries = random.normal(size=(1500, p)).round(1), random.normal(size=(5000, p)).round(1)
    y = random.normal(size=1500)
    model = KNNRegressor(7, metric, "distance")
    together = model.fit(X, y).predict(queries)
    alone = [model.fit(X, y).predict(queries[[i]])[0] for i in range(5)]
    np.testing.assert_array_equal(alone, together[:5])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(model.predict(queries[:700]), together[:700])


def test_tight_distant_clusters_fall_back_to_a_finer_screen():
    random = np.random.default_rng(0)
    rows = random.normal(size=(12_300, 10)) + 1e9 * random.integers(3, size=(12_300, 1))
    y = random.integers(2, size=12_000)
    assert campaign.is_right(campaign.Problem(rows[300:], y, rows[:300], 5, "euclidean", "uniform"))
