"""Seeded neighbour searches on awkward data, judged by a brute force that shares no code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from classicml import KNNClassifier, KNNRegressor

METRICS = ("euclidean", "manhattan", "cosine", "hamming", "gower")
OUTCOMES = ("right", "wrong", "refused")
# Queries of each search that the brute force checks.
CHECKED_QUERIES = 5
# Sums of a few thousand float64 terms, added in different orders, agree to this.
AGREEMENT = 1e-11
EPSILON = np.finfo(float).eps


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    k: int
    metric: str
    weights: str
    is_sparse: bool = False  # Whether the model is given sparse copies of the rows.


def distances_by_brute_force(X: np.ndarray, query: np.ndarray, metric: str) -> np.ndarray:
    """Measure one query against numeric rows, in extended precision where the platform has it."""
    if metric == "cosine":
        rows = np.vstack([query, X]).astype(np.longdouble)
        rows /= np.hypot.reduce(np.abs(rows), axis=1, keepdims=True)
        chords = np.hypot.reduce(np.abs(rows[1:] - rows[0]), axis=1)
        return np.where(chords > (2 * X.shape[1] + 10) * EPSILON, chords**2 / 2, 0)  # Tied with 0.
    gaps = np.abs(X.astype(float) - query).astype(np.longdouble)
    if metric == "euclidean":
        return np.hypot.reduce(gaps, axis=1)
    if metric == "gower":
        ranges = np.nanmax(X, axis=0).astype(float) - np.nanmin(X, axis=0)
        return np.nanmean(np.where(ranges > 0, gaps / (ranges + (ranges == 0)), np.sign(gaps)), 1)
    return (gaps if metric == "manhattan" else gaps > 0).sum(axis=1).astype(float)


def votes_by_brute_force(distances: np.ndarray, k: int, weights: str, gap: float) -> np.ndarray:
    """Give each row's share of the vote, with distances within the gap of the k-th tied."""
    kth = np.sort(distances)[k - 1]
    tied = np.abs(distances - kth) <= gap
    nearer = (distances < kth) & ~tied
    votes = nearer + tied * (k - nearer.sum()) / tied.sum()
    if weights == "distance":
        votes = votes * (distances == 0) if distances.min() == 0 else votes / distances
    return (votes / votes.sum()).astype(float)


def _rows(random: np.random.Generator, n: int, p: int) -> np.ndarray:
    def normal(rows: int = n, columns: int = p) -> np.ndarray:
        return random.standard_normal((rows, columns))

    kinds: list[Callable[[], np.ndarray]] = [
        normal,
        lambda: random.standard_cauchy((n, p)),
        lambda: random.integers(random.integers(1, 6), size=(n, p)).astype(float),  # Ties.
        lambda: normal(n // 5 + 1)[random.integers(n // 5 + 1, size=n)],  # Duplicates.
        lambda: normal(n, 1) * normal(1, p),  # Collinear.
        lambda: normal(n, 3) @ normal(3, p) + 0.05 * normal(),  # Near a subspace.
        lambda: normal(4)[random.integers(4, size=n)] + 1e-6 * normal(),  # Tight clusters.
        lambda: np.sort(normal(), axis=0),
        lambda: normal() * (random.random((n, p)) < 0.1),  # Mostly zeros.
        lambda: np.where(random.random((n, p)) < 1 / (n * p), 1e12, normal()),  # An outlier.
    ]
    return kinds[random.integers(len(kinds))]()


def generate(random: np.random.Generator) -> Problem:
    """Draw a problem, of a size that may reach the tree, the cells, any screen or none."""
    metric = str(random.choice(METRICS))
    n = int(random.choice([3, 40, 300, 1500, 9000], p=[0.1, 0.2, 0.25, 0.35, 0.1]))
    p = int(random.choice([1, 2, 3, 6, 15, 40, 150] if n < 2000 else [2, 5, 12, 70]))
    large_batch = 60 if metric in ("hamming", "gower") else 800  # Cells need one, and a norm.
    rows = _rows(random, n + int(random.choice([1, 17, 60, large_batch])), p)
    scales = 10.0 ** random.uniform(-8, 8, size=p if random.random() < 0.3 else 1)
    rows = (rows + random.choice([0, 0, 1e4, 1.7e9])) * scales
    is_sparse = bool(random.random() < 0.25)
    if metric == "cosine":
        rows[~rows.any(axis=1), 0] = 1
    if metric == "gower" and not is_sparse and random.random() < 0.5:
        rows[1:, 1:][random.random((len(rows) - 1, p - 1)) < 0.2] = np.nan
    if random.random() < 0.15:
        rows = rows.astype(np.float32)
    y = (random.random(n) < random.choice([0.5, 0.01])).astype(int)
    k = min(n, int(random.choice([1, 2, 5, 10, 40, 300])))
    weights = str(random.choice(["uniform", "distance"]))
    return Problem(
        rows[:n], y, rows[n : n + 60] if is_sparse else rows[n:], k, metric, weights, is_sparse
    )


def rounding(distances: np.ndarray, metric: str, columns: int) -> np.ndarray:
    """Bound how far two distances may lie apart and yet be taken for tied.

    That is the tolerance for ties, and as much again for the rounding of each distance.
    """
    if metric == "cosine":
        gap = 4 * (columns + 5) * EPSILON
        return gap * (np.sqrt(2 * distances) + gap)
    return 2 * (columns + 1) * EPSILON * distances


def is_right(problem: Problem) -> bool:
    """Check the neighbours, their distances, the probabilities and the regression."""
    X, y, queries, k, metric, weights, is_sparse = problem
    training, new = (sp.csr_array(rows) if is_sparse else rows for rows in (X, queries))
    classifier = KNNClassifier(k, metric, weights).fit(training, y)
    distances, rows = classifier.kneighbors(new)
    means = [
        classifier.predict_proba(new) @ classifier.classes_,
        KNNRegressor(k, metric, weights).fit(training, y).predict(new),
    ]
    for i, query in enumerate(queries[:CHECKED_QUERIES]):
        true = distances_by_brute_force(X, query, metric)
        least = np.sort(true)[:k]
        doubt = rounding(least, metric, X.shape[1])
        # Rows within rounding of the k-th, but not on it, may split their votes in any way.
        votes = votes_by_brute_force(true, k, weights, doubt[-1])
        in_doubt = votes != votes_by_brute_force(true, k, weights, 0)
        near_kth = np.abs(true - least[-1]) <= doubt[-1]
        allowed = AGREEMENT + (votes[near_kth].sum() if in_doubt.any() else 0)
        if metric == "cosine" and weights == "distance":
            # A vote of 1/d is as uncertain as d, which for nearly parallel rows is very much.
            uncertain = least[least > 0][:1]
            allowed += 2 * (rounding(uncertain, metric, X.shape[1]) / uncertain).sum()
        if not (
            len(set(rows[i])) == k
            and (np.abs([distances[i] - least, true[rows[i]] - least]) <= 2 * doubt).all()
            and all(abs(mean[i] - votes @ y) <= allowed for mean in means)
        ):
            return False
    return True


def run(count: int = 5000, seed: int = 0) -> pd.DataFrame:
    """Count the outcomes for each metric. Problem i is drawn from the seed ``[seed, i]``."""
    counts = pd.DataFrame(0, index=pd.Index(METRICS, name="metric"), columns=OUTCOMES)
    for number in range(count):
        problem = generate(np.random.default_rng([seed, number]))
        try:
            outcome = "right" if is_right(problem) else "wrong"
        except ValueError:
            outcome = "refused"
        counts.loc[problem.metric, outcome] += 1
    return counts
