"""What the classifier and the regressor share: fitting, searching and explaining."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from classicml.distances import METRIC_NAMES, choose_metric, encode, fit_metric
from classicml.neighbours.custom import Custom, unencoded
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.points import Points
from classicml.neighbours.search import Search, Visitor
from formulations.core.columns import Columns
from formulations.core.reader import InputTable, as_array, as_one_row


def check_k(k: Any, rows: int) -> int:
    """Refuse a k that is not a whole number from 1 to the number of training rows."""
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= rows:
        raise ValueError(
            f"k must be an integer from 1 to {rows}, the number of training rows "
            f"(n_samples={rows}), but it is {k!r}."
        )
    return int(k)


def check_targets(y: Any, index: pd.Index) -> np.ndarray:
    """Give y as a vector with a value for each row of the index."""
    if y is None:
        raise ValueError("KNN requires y to be passed, but the target y is None.")
    y = as_array(y)
    y = column_or_1d(y, warn=True)
    if y.dtype == object:
        y = pd.Series(y).infer_objects().to_numpy()
    missing = np.flatnonzero(pd.isna(y))
    if len(y) != len(index):
        raise ValueError(f"X has {len(index)} rows, but y has {len(y)}.")
    if len(missing):
        raise ValueError(f"y has a missing value (NaN) in row {index[missing[0]]}.")
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise ValueError(f"y is infinite in row {index[np.argmax(np.isinf(y))]}.")
    return y


class KNN(BaseEstimator):
    """A k-nearest-neighbour estimator, but for its way to turn votes into a prediction."""

    def __init__(
        self, k: int = 5, metric: str | Callable[..., float] = "auto", weights: str = "uniform"
    ) -> None:
        self.k = k
        self.metric = metric
        self.weights = weights

    def _learn_targets(self, matrix: np.ndarray, y: np.ndarray) -> Points:
        """Merge the rows into points, and store what each point votes for."""
        raise NotImplementedError

    def _decide(self, near: Neighbourhood, k: int, left_out: bool = False) -> np.ndarray:
        """Predict for a block of queries, which are training rows if ``left_out``."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = callable(self.metric) or self.metric == "gower"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_search")

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the training rows.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, columns)
        y : vector of shape (rows,)

        Returns
        -------
        self
        """
        if self.__sklearn_is_fitted__():
            del self._search  # If this fit fails, no half of the old model may answer.
        table = InputTable(X)
        validate_data(self, table.data, skip_check_array=True)
        y = check_targets(y, table.index)
        self._by_distance()
        self.metric_ = self._resolve_metric(table)
        if callable(self.metric_):
            metric: Any = Custom(self.metric_)
            self._columns = Columns.of(table)
            matrix = unencoded(self._columns, table)
        else:
            metric, self._columns, matrix = fit_metric(self.metric_, table)
        points = self._learn_targets(matrix, y)
        check_k(self.k, len(y))
        self._index, self._labelled = table.index, table.names is not None
        self._names = list(range(table.shape[1]) if table.names is None else table.names)
        self._y = y.copy()
        self._search: Search = Search(points, metric)
        return self

    def _resolve_metric(self, table: InputTable) -> str | Callable[..., float]:
        if callable(self.metric):
            own = (name for function, name in METRIC_NAMES.items() if function is self.metric)
            return next(own, self.metric)
        if self.metric == "auto":
            return choose_metric(table)
        if self.metric not in METRIC_NAMES.values():
            raise ValueError(
                f"metric must be 'auto', one of {list(METRIC_NAMES.values())} or a function of "
                f"two rows, but it is {self.metric!r}."
            )
        return self.metric

    def _by_distance(self) -> bool:
        if self.weights not in ("uniform", "distance"):
            raise ValueError(f"weights must be 'uniform' or 'distance', not {self.weights!r}.")
        return self.weights == "distance"

    def _encode(self, X: Any) -> tuple[np.ndarray, pd.Index]:
        """Give queries as a matrix, and their row labels."""
        check_is_fitted(self)
        table = InputTable(X, allow_empty=True)
        validate_data(self, table.data, skip_check_array=True, reset=False)
        if callable(self.metric_):
            return unencoded(self._columns, table), table.index
        return encode(self._columns, table, self.metric_ == "gower"), table.index

    def _visit(
        self, queries: np.ndarray, index: pd.Index, k: int, visitor: Visitor, left_out: bool = False
    ) -> None:
        """Search. If ``left_out``, query i is training row i, and is not its own neighbour."""
        check_k(k, len(self._y) - left_out)

        def checked(near: Neighbourhood) -> None:
            if left_out:
                own = near.points == self._search.points.of_row[near.queries, np.newaxis]
                near = replace(near, counts=near.counts - (own & (near.counts > 0)))
            comparable = near.counts.sum(axis=1)
            short = comparable.argmin()
            if comparable[short] < k:
                raise ValueError(
                    f"Query row {index[near.queries[short]]} shares an observed column with "
                    f"{comparable[short]} training rows, so it has no {k} nearest neighbours."
                )
            visitor(near)

        self._search.visit(queries, k + left_out, checked)

    def _collect(
        self, X: Any, summarise: Callable[[Neighbourhood], np.ndarray], dtype: type, *shape: int
    ) -> np.ndarray:
        """Gather a summary of each query's neighbourhood into one array."""
        queries, index = self._encode(X)
        result: np.ndarray = np.empty((len(queries), *shape), dtype=dtype)

        def store(near: Neighbourhood) -> None:
            result[near.queries] = summarise(near)

        self._visit(queries, index, self.k, store)
        return result

    def kneighbors(self, X: Any, k: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Find the k nearest training rows of each query.

        Parameters
        ----------
        X : array or DataFrame of shape (queries, columns)
        k : int, optional
            The default is the estimator's own.

        Returns
        -------
        distances, indices : ndarray of shape (queries, k)
            Nearest first, and the earlier row first among tied ones. Indices are positions.

        Examples
        --------
        >>> from classicml import KNNRegressor
        >>> KNNRegressor(k=2).fit([[0], [3], [10]], [1, 2, 3]).kneighbors([[2]])
        (array([[1., 2.]]), array([[1, 0]]))
        """
        queries, index = self._encode(X)
        count = check_k(self.k if k is None else k, len(self._y))
        distances = np.empty((len(queries), count))
        rows = np.empty((len(queries), count), dtype=np.intp)

        def store(near: Neighbourhood) -> None:
            found = near.nearest_rows(count, self._search.points)
            distances[near.queries], rows[near.queries] = found

        self._visit(queries, index, count, store)
        return distances, rows

    def explain(self, row: Any) -> pd.DataFrame:
        """Show the training rows that vote on one query.

        Parameters
        ----------
        row : vector, Series, dict or table of one row

        Returns
        -------
        DataFrame
            A line for each voter, under its training index, with its ``label``, ``distance`` and
            ``vote``. Votes sum to 1, and ties can make more than k voters. ``share: <column>``
            is a column's fraction of the distance, or of its square for the Euclidean one.

        Examples
        --------
        >>> from classicml import KNNClassifier
        >>> model = KNNClassifier(k=2).fit([[3, 4], [0, 1], [9, 9]], ["a", "b", "b"])
        >>> model.explain([0, 0])
          label  distance  vote  share: 0  share: 1
        1     b       1.0   0.5      0.00      1.00
        0     a       5.0   0.5      0.36      0.64
        """
        check_is_fitted(self)
        if isinstance(row, dict) and set(row) == set(self._names):
            row = {name: row[name] for name in self._names}
        table = as_one_row(row)
        if self._labelled and isinstance(table, list | np.ndarray):
            self._columns.check(InputTable(table))
            table = pd.DataFrame(table, columns=self._names)
        query, index = self._encode(table)
        if len(query) != 1:
            raise ValueError(f"explain takes one row, but got {len(query)}.")
        visited: list[Neighbourhood] = []
        self._visit(query, index, self.k, visited.append)

        near, training = visited[0], self._search.points
        votes = near.votes(self.k, self._by_distance())[0]
        voters = np.flatnonzero(votes)
        counts = near.counts[0, voters]
        rows = training.first_rows(near.points[0, voters], counts)
        shares = self._search.metric.shares(training.values[training.of_row[rows]], query)
        columns = {
            "label": self._y[rows],
            "distance": np.repeat(near.distances[0, voters], counts),
            "vote": np.repeat(votes[voters] / votes.sum() / counts, counts),
        }
        titles = [f"share: {name}" for name in self._names]
        frame = pd.concat([pd.DataFrame(columns), pd.DataFrame(shares, columns=titles)], axis=1)
        return frame.set_axis(self._index[rows]).iloc[np.lexsort((rows, columns["distance"]))]
