"""Every fast path equals brute force, and no answer depends on what it should not."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import campaign_neighbours as campaign
from classicml import KNNClassifier, KNNRegressor, distances
from classicml.neighbours import cells, encoding, plan, scan, tiles
from classicml.neighbours.lookup import LookupScreen
from classicml.neighbours.neighbourhood import Pairs
from classicml.neighbours.projection import ProjectedScreen
from classicml.neighbours.screens import ProductScreen, Screen
from classicml.neighbours.sparse import SparseScreen
from formulations.core.reader import InputTable

randoms = st.integers(0, 2**32).map(np.random.default_rng)
problems = randoms.map(campaign.generate)
every_metric = pytest.mark.parametrize("metric", campaign.METRICS)


@given(random=randoms, k=st.integers(1, 20), p=st.sampled_from([2, 10, 70]))
def test_the_manuals_five_lines_give_the_probabilities(random, k, p):
    page = (Path(__file__).parents[2] / "docs" / "neighbours.md").read_text(encoding="utf-8")
    names = {}
    exec(page.split("```python\n")[1].split("```")[0], names)
    X, queries = (random.integers(3, size=(n, p)) for n in (500, 30))
    y = np.arange(500) % 3
    expected = [names["probabilities"](X, y, query, k) for query in queries]
    for form in (np.asarray, sp.csr_array):
        shares = KNNClassifier(k).fit(form(X), y).predict_proba(form(queries))
        np.testing.assert_allclose(shares, expected, rtol=1e-13)


def test_campaign_finds_no_fault():
    assert campaign.run(60, seed=1).sum().to_dict() == {"right": 60, "wrong": 0, "refused": 0}


@given(problem=problems, tile=st.sampled_from([1, 3000]))
def test_tiny_tiles_and_blocks_equal_brute_force(problem, tile):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "TILE_SCORES", tile)
        patch.setattr(tiles, "FIRST_TILE_SCORES", tile)
        patch.setattr(scan, "FEWEST_FOLDED_SCORES", 0)
        patch.setattr(scan, "MOST_PAIRS", 1000)
        patch.setattr(scan, "PAIRS_AT_ONCE", 300)
        patch.setattr(plan, "QUERIES_WORTH_PREPARING", 0)
        patch.setattr(plan, "POINTS_WORTH_A_LOOKUP", 0)
        X, y, queries = problem.X[:400], problem.y[:400], problem.queries[:17]
        assert campaign.is_right(problem._replace(X=X, y=y, queries=queries))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@given(problem=problems, largest=st.sampled_from([20, 1024]))
def test_cells_equal_brute_force_however_little_they_save(metric, problem, largest):
    X, queries = np.nan_to_num(problem.X[:400], nan=1), np.nan_to_num(problem.queries[:17], nan=1)
    for rows in (X, queries):
        rows[~rows.any(axis=1), 0] = 1
    with pytest.MonkeyPatch.context() as patch:
        for name in ("QUERIES_WORTH_PREPARING", "LARGE_BATCH"):
            patch.setattr(plan, name, 0)
        patch.setattr(plan, "POINTS_WORTH_CELLS", 40)
        patch.setattr(plan, "POINTS_WORTH_A_LOOKUP", 200)
        patch.setattr(plan, "VISITS_WORTH_A_LOOKUP", 0)
        patch.setattr(plan, "PAIRS_WORTH_CELLS", {1: 0, 2: 0})
        patch.setattr(plan, "LARGEST_SHARE_VISITED", 2)
        patch.setattr(plan.Tree, "suits", lambda *_: False)
        patch.setattr(cells, "CELLS_PER_ROOT", 1)
        patch.setattr(cells, "LARGEST_TILE", largest)
        changes = {"X": X, "y": problem.y[:400], "queries": queries, "is_sparse": False}
        assert campaign.is_right(problem._replace(metric=metric, **changes))


@given(random=randoms, n=st.integers(1, 700), dtype=st.sampled_from([np.uint8, np.float32]))
def test_folded_scores_pass_the_same_pairs_as_plain_ones(random, n, dtype):
    matrix = random.integers(random.integers(1, 257), size=(n, 7)).astype(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "FEWEST_FOLDED_SCORES", 0)
        scores, k = scan._Scores(matrix), int(random.integers(1, n + 1))
    low, high = scores.reached_by(k), random.integers(256, size=7).astype(dtype)
    assert ((matrix <= low).sum(axis=0) >= k).all()
    np.testing.assert_array_equal(np.sort(scores.at_most(low)), np.flatnonzero(matrix <= low))
    between = np.flatnonzero((low < matrix) & (matrix <= high))
    np.testing.assert_array_equal(np.sort(scores.at_most(high, above=low)), between)


@given(random=randoms, queries=st.sampled_from([1, 40, 70_000]), width=st.integers(1, 9))
def test_each_pair_is_laid_out_once_in_the_row_of_its_query(random, queries, width):
    query = (queries * random.random(500) ** 8).astype(int)  # A few queries have most pairs.
    pairs, seen, found = Pairs(query, np.arange(500), random.random(500)), [], []
    for who, points, lengths in pairs.by_query(queries, width):
        assert points.shape[1] >= width
        row, column = np.nonzero(lengths < np.inf)
        np.testing.assert_array_equal(query[points[row, column]], who[row])
        np.testing.assert_array_equal(pairs.distance[points[row, column]], lengths[row, column])
        seen.append(who)
        found.append(points[row, column])
    np.testing.assert_array_equal(np.sort(np.concatenate(seen)), np.arange(queries))
    np.testing.assert_array_equal(np.sort(np.concatenate(found)), pairs.point)


def encoded(problem, unit, form=np.asarray):
    """A problem's metric, with three queries and some points as that metric measures them."""
    rows = np.vstack([problem.queries[:5], problem.X[:200]]).astype(float) * unit
    table = InputTable(form(rows))
    columns = encoding.describe(table, problem.metric)
    rows = encoding.encode(table, columns, problem.metric)
    return encoding.make_metric(problem.metric, columns, rows), rows[:3], rows[3:]


every_unit = pytest.mark.parametrize("unit", [1e-300, 1e-160, 1, 1e160, 1e270])


def keeps_points_on_the_radius(screen, queries):
    scorer, everything = screen.scorer(queries), slice(None)
    ceilings = scorer.ceiling(screen.metric.pairwise(screen.points, queries))
    return (scorer.scores(everything, everything) <= ceilings).all()


@every_unit
@given(problem=problems)
def test_no_screen_rules_out_a_point_on_the_radius(problem, unit):
    metric, queries, points = encoded(problem, unit)
    with np.errstate(over="ignore"):
        screens = [Screen(points, metric)]
        if metric.norm == 2:
            screens += [
                ProductScreen(points, metric, t).prepared() for t in (np.float32, np.float64)
            ]
            if metric.columns > 2:
                screens += [ProjectedScreen(points, metric).prepared()]
        else:
            screens += [LookupScreen(points, metric)]
        assert all(keeps_points_on_the_radius(screen, queries) for screen in screens)


@every_unit
@given(problem=problems, dtype=st.sampled_from([np.float32, np.float64]))
def test_the_sparse_screen_rules_out_no_point_on_the_radius(problem, unit, dtype):
    metric, queries, points = encoded(problem, unit, lambda X: sp.csr_array(np.nan_to_num(X)))
    with np.errstate(over="ignore"):
        assert keeps_points_on_the_radius(SparseScreen(points, metric, dtype), queries)


@every_unit
@given(problem=problems, name=st.sampled_from(["euclidean", "manhattan"]))
def test_no_cell_is_ruled_out_that_holds_a_point_on_the_radius(problem, unit, name):
    metric, queries, points = encoded(problem._replace(metric=name), unit, np.nan_to_num)
    with np.errstate(all="ignore"):
        centres = cells.Centres(points, metric)
        cell, rows = centres.scores(points).argmin(axis=1), np.arange(len(points))
        for query in queries:
            repeated = np.tile(query, (len(points), 1))
            radius, scores = metric(points, repeated), centres.scores(repeated)
            least = centres.least_lengths(repeated, scores, scores.argmin(axis=1), radius)
            assert not (least[rows, cell] > radius).any()


@pytest.mark.parametrize(
    ("p", "metric", "screen"),
    [(14, "euclidean", ProductScreen), (80, "cosine", ProjectedScreen), (14, "manhattan", Screen)],
)
def test_data_of_few_effective_dimensions_needs_few_pairs(p, metric, screen):
    random = np.random.default_rng(0)
    rows = random.normal(size=(7500, 3)) @ random.normal(size=(3, p))
    rows += 0.02 * random.normal(size=rows.shape)
    X, y, queries = rows[1500:], random.integers(2, size=6000), rows[:1500]
    model = KNNClassifier(metric=metric).fit(X, y)
    found = model.kneighbors(queries)[0]
    chosen, visited = model._search._planner.for_batch(len(queries))
    assert isinstance(chosen, screen) and visited.points_visited < len(X) / 2
    every = getattr(distances, metric)(queries[:100], X)
    np.testing.assert_array_equal(found[:100], np.sort(every)[:, :5])


@given(problem=problems)
def test_no_excluded_row_is_nearer_than_a_neighbour(problem):
    X, y, queries, k, metric = *problem[:2], problem.queries[:17], *problem[3:5]
    found, rows = KNNClassifier(k, metric).fit(X, y).kneighbors(queries)
    extra = {"reference": X} if metric == "gower" else {}
    D = getattr(distances, metric)(queries, X, **extra).astype(float)
    np.testing.assert_array_equal(found, np.sort(D)[:, :k])
    np.put_along_axis(D, rows, np.inf, axis=1)
    kth = found[:, -1]
    assert (D.min(axis=1) >= kth - campaign.rounding(kth, metric, X.shape[1]) / 2).all()


@given(random=randoms, k=st.integers(1, 30))
def test_probabilities_are_multiples_of_one_kth_without_ties(random, k):
    model = KNNClassifier(k).fit(random.normal(size=(60, 3)), random.integers(4, size=60))
    shares = model.predict_proba(random.normal(size=(20, 3)))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_max_ulp(shares, np.round(shares * k) / k, maxulp=1)


@pytest.mark.parametrize("metric", [name for name in campaign.METRICS if name != "cosine"])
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
    X, queries, y = X + 0.05, queries + 0.05, random.normal(size=1500)  # No row of zeros.
    model = KNNRegressor(7, metric, "distance")
    together = model.fit(X, y).predict(queries)
    alone = [model.fit(X, y).predict(queries[[i]])[0] for i in range(5)]
    np.testing.assert_array_equal(alone, together[:5])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(model.predict(queries[:700]), together[:700])


@given(random=randoms, k=st.integers(1, 12), p=st.integers(1, 6), is_sparse=st.booleans())
def test_order_and_length_change_no_cosine_vote(random, k, p, is_sparse):
    X, queries = (random.choice([-2, -1, 1, 3, 50], size=(n, p)) for n in (200, 20))
    y, rows, columns = random.integers(3, size=200), random.permutation(200), random.permutation(p)
    expected = KNNClassifier(k, "cosine").fit(X, y).predict_proba(queries)
    moved = X[rows][:, columns] * 10 ** random.uniform(-200, 200, size=(200, 1))
    model = KNNClassifier(k, "cosine").fit(sp.csr_array(moved) if is_sparse else moved, y[rows])
    np.testing.assert_array_equal(model.predict_proba(queries[:, columns] * 0.3), expected)


def test_tight_distant_clusters_fall_back_to_a_finer_screen():
    random = np.random.default_rng(0)
    rows = random.normal(size=(12_300, 10)) + 1e9 * random.integers(3, size=(12_300, 1))
    y = random.integers(2, size=12_000)
    assert campaign.is_right(campaign.Problem(rows[300:], y, rows[:300], 5, "euclidean", "uniform"))
