"""Score every k from one neighbour search for each split."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.model_selection import BaseCrossValidator, LeaveOneOut, check_cv

from classicml.neighbours.base import KNN, check_k
from classicml.neighbours.estimators import KNNClassifier, KNNRegressor
from classicml.neighbours.metrics import Gower
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.targets import Targets, side_by_side
from formulations.core.inputs import Array, dense
from formulations.core.reader import InputTable, TableLike

# A number of folds, "loo", a scikit-learn splitter, or pairs of training and test positions.
Splits: TypeAlias = int | str | BaseCrossValidator | Iterable[tuple[Array, Array]]

LARGEST_DEFAULT_K = 50
DEFAULT_FOLDS = 5
# Mean scores within this relative gap differ only by the rounding of their sums.
SCORE_ROUNDING = 1e-12


class Selection(NamedTuple):
    """The score of each k, and the best k."""

    scores: pd.DataFrame
    best_k: int


def select_k(
    X: TableLike,
    y: TableLike,
    ks: Iterable[int] | None = None,
    *,
    cv: Splits | None = None,
    validation: tuple[TableLike, TableLike] | None = None,
    estimator: KNN | None = None,
) -> Selection:
    """Score each k on held-out rows, and choose the best.

    The neighbours for the largest k include those for every smaller k, so each split needs one
    search. The scores equal those from a new fit for each k.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
    y : vector of shape (rows,), or table of shape (rows, targets)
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
        if there is one split or one row to a split. With several targets, a row is right if all
        of them are, and its squared errors are averaged.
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
    n, targets = table.shape[0], Targets.read(y, table.shape[0])
    if estimator is None:
        has_fractions = any(x.dtype.kind == "f" and (x % 1).any() for x in targets.columns)
        estimator = KNNRegressor() if has_fractions else KNNClassifier()
    if not isinstance(estimator, KNN):
        raise TypeError(f"estimator must be a KNNClassifier or a KNNRegressor, not {estimator!r}.")
    model = clone(estimator).set_params(k=1)

    if validation is not None:
        if cv is not None:
            raise ValueError("Give cv or validation, not both.")
        candidates = _check_ks(ks, n)
        samples = _row_scores(model.fit(table.data, y), *validation, candidates)
    elif isinstance(cv, LeaveOneOut) or (isinstance(cv, str) and cv == "loo"):
        candidates = _check_ks(ks, n - 1)
        samples = _leave_one_out(model, table, side_by_side(targets.columns), candidates)
    else:
        y, folds = side_by_side(targets.columns), DEFAULT_FOLDS if cv is None else cv
        single = y if y.ndim == 1 else None  # Only one target can be stratified.
        splits = list(check_cv(folds, single, classifier=is_classifier(model)).split(table.data, y))
        candidates = _check_ks(ks, min(len(y[train]) for train, _ in splits))
        by_split = [
            _split_scores(model, table, y, train, test, candidates) for train, test in splits
        ]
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


def _row_scores(model: KNN, X: TableLike | None, y: TableLike, ks: list[int]) -> Array:
    """Give the score of each row (down) at each k (across). None stands for the training rows."""
    queries, table = model._read(X)
    truths = Targets.read(y, queries.shape[0]).like(model._targets)
    if not queries.shape[0]:
        raise ValueError("There are no held-out rows to score on.")
    classifies = is_classifier(model)
    scores = np.empty((queries.shape[0], len(ks)))

    def score(near: Neighbourhood) -> None:
        by_target = zip(*(model._decide(near, k) for k in ks), strict=True)
        pairs = [
            (np.column_stack(predicted), truth[near.queries, np.newaxis])
            for predicted, truth in zip(by_target, truths, strict=True)
        ]
        if classifies:
            scores[near.queries] = np.all([a == b for a, b in pairs], axis=0)
        else:
            scores[near.queries] = -np.mean([(a - b) ** 2 for a, b in pairs], axis=0)

    model._visit(queries, table, ks[-1], score)
    return scores


def _split_scores(
    model: KNN, table: InputTable, y: Array, train: Array, test: Array, ks: list[int]
) -> Array:
    # The columns of a matrix of distances stand for the training rows too.
    columns = train if model.metric == "precomputed" else None
    parts = table.part(train, columns), table.part(test, columns)
    return _row_scores(model.fit(parts[0], y[train]), parts[1], y[test], ks)


def _leave_one_out(model: KNN, table: InputTable, y: Array, ks: list[int]) -> Array:
    """Search once among all rows, and discount each query's own row."""
    scores = _row_scores(model.fit(table.data, y), None, y, ks)
    metric = model._search.metric
    if isinstance(metric, Gower):
        # A row that alone holds a column's extreme takes the range with it, so it needs a refit.
        matrix, alone = model._search.training_rows(), set()
        for position in np.flatnonzero(metric.ranges > 0):
            column = dense(matrix[:, [position]])[:, 0]
            holders = (np.flatnonzero(column == end(column)) for end in (np.nanmin, np.nanmax))
            alone |= {rows[0] for rows in holders if len(rows) == 1}
        for row in alone:
            others = np.delete(np.arange(len(y)), row)
            scores[row] = _split_scores(model, table, y, others, np.array([row]), ks)[0]
    return scores
