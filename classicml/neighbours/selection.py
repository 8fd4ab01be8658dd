"""Score every k from one neighbour search for each split."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils.multiclass import type_of_target

from classicml.distances import Gower
from classicml.neighbours.base import KNN, check_k, check_targets
from classicml.neighbours.estimators import KNNClassifier, KNNRegressor
from classicml.neighbours.neighbourhood import Neighbourhood
from formulations.core.reader import InputTable

LARGEST_DEFAULT_K = 50
DEFAULT_FOLDS = 5
# Mean scores within this relative gap differ only by the rounding of their sums.
SCORE_ROUNDING = 1e-12


class Selection(NamedTuple):
    """The score of each k, and the best k."""

    scores: pd.DataFrame
    best_k: int


def select_k(
    X: Any,
    y: Any,
    ks: Iterable[int] | None = None,
    *,
    cv: Any = None,
    validation: tuple[Any, Any] | None = None,
    estimator: KNN | None = None,
) -> Selection:
    """Score each k on held-out rows, and choose the best.

    The neighbours for the largest k include those for every smaller k, so each split needs one
    search. The scores equal those from a new fit for each k.

    Parameters
    ----------
    X : array or DataFrame of shape (rows, columns)
    y : vector of shape (rows,)
    ks : iterable of int, optional
        The default is 1 to 50, or to the size of the smallest training set.
    cv : int, "loo", scikit-learn splitter or iterable of splits, default 5
        A number means unshuffled folds, stratified for a classifier. "loo" is leave-one-out.
    validation : (X, y), optional
        Rows to score on, in place of ``cv``.
    estimator : KNNClassifier or KNNRegressor, optional
        Gives the task, the metric and the weights. The default is a regressor if y has
        fractional values, and otherwise a classifier.

    Returns
    -------
    scores : DataFrame
        Indexed by ``k``. ``score`` is the accuracy, or minus the mean squared error, averaged
        over the splits. ``std_error`` is its standard error: over the splits, or over the rows
        if there is one split or one row to a split.
    best_k : int
        The least k with the highest score.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("aaabbb")
    >>> scores, best_k = select_k(X, y, [1, 3, 5], cv="loo")
    >>> scores["score"].tolist(), best_k
    ([1.0, 1.0, 0.0], 1)
    """
    table = InputTable(X)
    X, y = table.data, check_targets(y, table.index)
    if estimator is None:
        estimator = KNNRegressor() if type_of_target(y) == "continuous" else KNNClassifier()
    if not isinstance(estimator, KNN):
        raise TypeError(f"estimator must be a KNNClassifier or a KNNRegressor, not {estimator!r}.")
    model = clone(estimator).set_params(k=1)

    if validation is not None:
        if cv is not None:
            raise ValueError("Give cv or validation, not both.")
        candidates = _check_ks(ks, len(y))
        samples = _row_scores(model.fit(X, y), *validation, candidates)
    elif isinstance(cv, LeaveOneOut) or (isinstance(cv, str) and cv == "loo"):
        candidates = _check_ks(ks, len(y) - 1)
        samples = _leave_one_out(model, X, y, candidates)
    else:
        splitter = check_cv(DEFAULT_FOLDS if cv is None else cv, y, classifier=is_classifier(model))
        splits = list(splitter.split(X, y))
        candidates = _check_ks(ks, min(len(y[train]) for train, _ in splits))
        by_split = [_split_scores(model, X, y, train, test, candidates) for train, test in splits]
        samples = np.array([s.mean(axis=0) for s in by_split]) if len(splits) > 1 else by_split[0]

    scores = pd.DataFrame(samples, columns=pd.Index(candidates, name="k"))
    table_of_scores = pd.DataFrame({"score": scores.mean(), "std_error": scores.sem()})
    means = table_of_scores["score"]
    best = np.isclose(means, means.max(), rtol=SCORE_ROUNDING, atol=0)
    return Selection(table_of_scores, candidates[best.argmax()])


def _check_ks(ks: Iterable[int] | None, rows: int) -> list[int]:
    if ks is None:
        ks = range(1, min(LARGEST_DEFAULT_K, max(rows, 1)) + 1)
    candidates = sorted({check_k(k, rows) for k in ks}) if isinstance(ks, Iterable) else []
    if not candidates:
        raise ValueError(f"ks must list the values to try, such as range(1, 21), not {ks!r}.")
    return candidates


def _row_scores(model: KNN, X: Any, y: Any, ks: list[int], left_out: bool = False) -> np.ndarray:
    """Give the score of each row (down) at each k (across)."""
    queries, index = model._encode(X)
    y = check_targets(y, index)
    if not len(y):
        raise ValueError("There are no held-out rows to score on.")
    classifies = is_classifier(model)
    scores = np.empty((len(y), len(ks)))

    def score(near: Neighbourhood) -> None:
        predicted = np.column_stack([model._decide(near, k, left_out) for k in ks])
        truth = y[near.queries, np.newaxis]
        scores[near.queries] = predicted == truth if classifies else -((predicted - truth) ** 2)

    model._visit(queries, index, ks[-1], score, left_out)
    return scores


def _split_scores(
    model: KNN, X: Any, y: np.ndarray, train: np.ndarray, test: np.ndarray, ks: list[int]
) -> np.ndarray:
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    return _row_scores(model.fit(rows[train], y[train]), rows[test], y[test], ks)


def _leave_one_out(model: KNN, X: Any, y: np.ndarray, ks: list[int]) -> np.ndarray:
    """Search once among all rows, and discount each query's own row."""
    scores = _row_scores(model.fit(X, y), X, y, ks, left_out=True)
    metric = model._search.metric
    if isinstance(metric, Gower):
        # A row that alone holds a column's extreme takes the range with it, so it needs a refit.
        numeric = model._encode(X)[0][:, metric.ranges > 0]
        extremes = np.hstack([numeric == end.reduce(numeric) for end in (np.fmin, np.fmax)])
        for row in np.flatnonzero(extremes[:, extremes.sum(axis=0) == 1].any(axis=1)):
            others = np.delete(np.arange(len(y)), row)
            scores[row] = _split_scores(model, X, y, others, np.array([row]), ks)[0]
    return scores
