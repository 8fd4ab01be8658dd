"""Nearest neighbours beside scikit-learn and faiss: fit plus predict, all cores for each.

With a folder the cases are the real sets in it, and otherwise generated data.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_images
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from benchmarks import real_data
from benchmarks.campaign_neighbours import votes_by_brute_force
from benchmarks.harness import Case, Contender
from classicml import KNNClassifier, KNNRegressor, select_k
from formulations.core.inputs import dense

KS = range(1, 51)
# Queries whose neighbours' distances are checked against a float64 brute-force search.
CHECKED_QUERIES = 20
# The number of neighbours on the real sets.
REAL_K = 5
# Up to this many columns scikit-learn uses a tree, which may be faster without its threads.
MOST_TREE_COLUMNS = 15
# SciPy's distances, by which the real sets are checked, are tied within this gap.
ROUNDING = 1e-12

Maker = Callable[[np.random.Generator, int, int], np.ndarray]


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray


def gaussian(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    return random.standard_normal((n, p))


def clustered(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Fifty clusters, ten times as far apart as they are wide."""
    return 10 * gaussian(random, 50, p)[random.integers(50, size=n)] + gaussian(random, n, p)


def heavy_tailed(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Student's t with 2 degrees of freedom, whose variance is infinite."""
    return random.standard_t(2, (n, p))


def patches(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    """The first p values of square colour patches of scikit-learn's two photographs."""
    side = int(np.ceil(np.sqrt(p / 3)))
    images = np.array(load_sample_images().images)
    windows = np.lib.stride_tricks.sliding_window_view(images, (side, side), axis=(1, 2))
    chosen = random.choice(np.prod(windows.shape[:3]), n, replace=False)
    return windows[np.unravel_index(chosen, windows.shape[:3])].reshape(n, -1)[:, :p].astype(float)


def categories(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Columns of 2 to 10 categories, coded as floats, on which scikit-learn is fastest."""
    return random.integers(random.integers(2, 11, p), size=(n, p)).astype(float)


def patch_levels(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Patches with each value reduced to one of 16 levels."""
    return patches(random, n, p) // 16


def _make_data(maker: Maker, n: int, p: int, queries: int, random: np.random.Generator) -> Data:
    rows = maker(random, n + queries, p)
    signal = rows[:n, 0] > np.median(rows[:n, 0])
    return Data(rows[:n], (signal ^ (random.random(n) < 0.2)).astype(int), rows[n:])


def _faiss_rows(data: Data, k: int, metric: str) -> np.ndarray:
    import faiss

    X, queries = (np.ascontiguousarray(rows, np.float32) for rows in (data.X, data.queries))
    kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
    if metric == "cosine":
        faiss.normalize_L2(X)
        faiss.normalize_L2(queries)
    index = faiss.IndexFlat(X.shape[1], kinds.get(metric, faiss.METRIC_INNER_PRODUCT))
    index.add(X)
    return index.search(queries, k)[1]


def _faiss(data: Data, k: int, metric: str) -> np.ndarray:
    return data.y[_faiss_rows(data, k, metric)].mean(axis=1)


def _fit_predict(model: Any, data: Data) -> np.ndarray:
    return model.fit(data.X, data.y).predict_proba(data.queries)[:, 1]


def _brute_force(data: Data, k: int, metric: str) -> np.ndarray:
    """Give P(y = 1) for the first queries, with the votes shared among tied rows."""
    shares = []
    for query in data.queries[:CHECKED_QUERIES]:
        power = {"euclidean": 2, "manhattan": 1, "hamming": 0}[metric]
        distances = np.linalg.norm(data.X - query, power, axis=1)
        kth = np.partition(distances, k - 1)[k - 1]
        nearer, tied = data.y[distances < kth], data.y[distances == kth]
        shares.append((nearer.sum() + (k - len(nearer)) * tied.mean()) / k)
    return np.array(shares)


def _search_case(
    metric: str, maker: Maker, n: int, p: int, queries: int, k: int = 10, fitted: bool = False
) -> Case:
    def judge(data: Data, answer: np.ndarray, ours: np.ndarray) -> str:
        if answer is not ours:
            return f"{np.isclose(answer, ours).mean():.2%} as ours"
        exact = np.isclose(answer[:CHECKED_QUERIES], _brute_force(data, k, metric))
        return f"{exact.sum()} of {len(exact)} as brute force"

    def contender(name: str, model: Any) -> Contender:
        if not fitted:
            return Contender(name, partial(_fit_predict, model))
        return Contender(
            name,
            lambda queries: np.array([model.predict_proba([row])[0, 1] for row in queries]),
            prepare=lambda data: model.fit(data.X, data.y) and data.queries,
        )

    contenders = [
        contender("classicml", KNNClassifier(k, metric)),
        contender("scikit-learn", KNeighborsClassifier(k, metric=metric, n_jobs=-1)),
    ]
    if metric != "hamming" and p > 8 and not fitted:
        contenders.append(Contender("faiss", partial(_faiss, k=k, metric=metric), "faiss"))
    name = f"{metric.title()}, {maker.__name__.replace('_', ' ')}, {n:,} × {p}, q = {queries:,}"
    name += (f", k = {k}" if k != 10 else "") + (" one by one, after fit" if fitted else "")
    return Case(name, partial(_make_data, maker, n, p, queries), contenders, judge)


def _selection_case(n: int, p: int) -> Case:
    def grid_search(data: Data) -> np.ndarray:
        search = GridSearchCV(KNeighborsClassifier(n_jobs=-1), {"n_neighbors": KS}, refit=False)
        return search.fit(data.X, data.y).cv_results_["mean_test_score"]

    def judge(data: Data, answer: np.ndarray, ours: np.ndarray) -> str:
        # At an even k the two tools break tied votes differently.
        gap = np.abs(answer - ours)[::2].max()
        return f"best k {KS[answer.argmax()]}" + (
            "" if answer is ours else f"; odd k within {gap:.1g}"
        )

    contenders = [
        Contender("classicml", lambda data: select_k(data.X, data.y, KS).scores["score"].values),
        Contender("GridSearchCV", grid_search),
    ]
    name = f"select_k, 5 folds, gaussian, {n:,} × {p}"
    return Case(name, partial(_make_data, gaussian, n, p, 0), contenders, judge, time_limit=120)


def _real_data(folder: Path, name: str, metric: str, random: np.random.Generator) -> Data:
    """Take a quarter of the rows as queries. Rows of zeros have no cosine, and are left out."""
    X, y = real_data.load(folder, name, random)
    if metric == "cosine":
        kept = np.flatnonzero(abs(X).sum(axis=1))
        X, y = X[kept], y[kept]
    return Data(X[len(y) // 4 :], y[len(y) // 4 :], X[: len(y) // 4])


def _as_frames(data: Data) -> Data:
    names = [f"x{j}" for j in range(data.X.shape[1])]
    X, queries = (pd.DataFrame(rows, columns=names) for rows in (data.X, data.queries))
    return Data(X, pd.Series(data.y), queries)


def _agrees_with_brute_force(data: Data, answer: np.ndarray, metric: str, averages: bool) -> str:
    """Check the first predictions: the mean of the voters, or a class with the most votes."""
    right = 0
    # SciPy measures here, since a process that has run scikit-learn's OpenMP cannot safely fork.
    queries, name = dense(data.queries[:CHECKED_QUERIES]), metric.replace("manhattan", "cityblock")
    parts = np.array_split(np.arange(len(data.y)), 20)
    every = np.hstack([cdist(queries, dense(data.X[rows]), name) for rows in parts])
    for distances, predicted in zip(every, answer, strict=False):
        votes = votes_by_brute_force(distances, REAL_K, "uniform", ROUNDING)
        if averages:
            right += np.isclose(predicted, votes @ data.y)
        else:
            totals = pd.Series(votes).groupby(data.y).sum()
            right += np.isclose(totals[predicted], totals.max())
    return f"{right} of {len(every)} as brute force"


def _real_case(folder: Path, name: str, metric: str, form: str, columns: int) -> Case:
    averages = real_data.SETS[name].task == "regression"
    ours = KNNRegressor if averages else KNNClassifier
    theirs = partial(KNeighborsRegressor if averages else KNeighborsClassifier, metric=metric)

    def contender(title: str, model: Any) -> Contender:
        return Contender(
            title,
            lambda data: model.fit(data.X, data.y).predict(data.queries),
            prepare=_as_frames if form == "frame" else lambda data: data,
        )

    def by_faiss(data: Data) -> np.ndarray:
        labels = data.y[_faiss_rows(data, REAL_K, metric)]
        if averages:
            return labels.mean(axis=1)
        labels.sort(axis=1)
        votes = (labels[:, :, np.newaxis] == labels[:, np.newaxis]).sum(axis=2)
        return labels[np.arange(len(labels)), votes.argmax(axis=1)]

    def judge(data: Data, answer: np.ndarray, our_answer: np.ndarray) -> str:
        if answer is our_answer:
            return _agrees_with_brute_force(data, answer, metric, averages)
        return f"{np.isclose(answer, our_answer).mean():.2%} as ours"

    contenders = [
        contender("classicml", ours(REAL_K, metric)),
        contender("scikit-learn", theirs(REAL_K, n_jobs=-1)),
    ]
    if columns <= MOST_TREE_COLUMNS and metric != "cosine":
        contenders.append(contender("scikit-learn, one job", theirs(REAL_K)))
    if form == "array":
        contenders.append(Contender("faiss", by_faiss, "faiss"))
    make_data = partial(_real_data, folder, name, metric)
    return Case(f"{metric.title()}, {form}, {name}", make_data, contenders, judge)


def _real_cases(folder: Path, full: bool) -> Iterator[Case]:
    """Give each set under each metric. The full grid has the dense ones as pandas frames too."""
    for name in real_data.SETS:
        X = real_data.load(folder, name, np.random.default_rng(0), rows=1)[0]
        forms = ["sparse"] if sp.issparse(X) else ["array", "frame"] if full else ["array"]
        for metric, form in product(("euclidean", "cosine", "manhattan"), forms):
            yield _real_case(folder, name, metric, form, X.shape[1])


def cases(full: bool, folder: Path | None) -> Iterator[Case]:
    """Give a case for each kind of work, or the grid over kinds of data and sizes."""
    if folder is not None:
        yield from _real_cases(folder, full)
        return
    makers = (gaussian, clustered, heavy_tailed, patches) if full else (gaussian,)
    sizes = [
        ("euclidean", 100_000, 32, 5_000),
        ("euclidean", 50_000, 128, 3_000),
        ("euclidean", 20_000, 784, 2_000),
        ("euclidean", 200_000, 3, 20_000),
        ("euclidean", 100_000, 8, 5_000),
        ("manhattan", 50_000, 32, 3_000),
    ]
    for metric, n, p, queries in sizes:
        for maker in makers:
            yield _search_case(metric, maker, n, p, queries)
    yield _search_case("hamming", categories, 50_000, 32, 3_000)
    yield _search_case("euclidean", gaussian, 100_000, 32, 1)
    yield _search_case("euclidean", gaussian, 200, 32, 2_000)
    yield _search_case("euclidean", gaussian, 50_000, 32, 2_000, k=200)
    if full:
        yield _search_case("euclidean", gaussian, 100_000, 32, 100, fitted=True)
        yield _search_case("euclidean", gaussian, 200, 4, 2_000)
        yield _search_case("euclidean", gaussian, 20_000, 784, 10_000)
        yield _search_case("manhattan", gaussian, 200_000, 16, 2_000)
        yield _search_case("manhattan", gaussian, 20_000, 128, 2_000)
        yield _search_case("hamming", patch_levels, 50_000, 32, 3_000)
        yield _search_case("euclidean", gaussian, 1_000_000, 32, 10_000)
        yield _selection_case(20_000, 32)
        yield _selection_case(20_000, 4)
