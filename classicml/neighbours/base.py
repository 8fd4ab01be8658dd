"""What the classifier and the regressor share: fitting, searching and explaining."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from classicml import distances
from classicml.neighbours import encoding
from classicml.neighbours.encoding import METRIC_NAMES, MetricLike
from classicml.neighbours.explanation import voters
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.points import Points
from classicml.neighbours.precomputed import Precomputed
from classicml.neighbours.search import Search, Visitor
from classicml.neighbours.targets import Targets
from formulations.core.columns import Columns
from formulations.core.inputs import Array, Matrix
from formulations.core.reader import InputTable, TableLike, as_one_row


def check_k(k: object, rows: int) -> int:
    """Refuse a k that is not a whole number from 1 to the number of training rows."""
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= rows:
        raise ValueError(
            f"k must be an integer from 1 to {rows}, the number of training rows that can be "
            f"neighbours (n_samples={rows}), but it is {k!r}."
        )
    return int(k)


class KNN(BaseEstimator):
    """A k-nearest-neighbour estimator, but for its way to turn votes into a prediction."""

    def __init__(self, k: int = 5, metric: MetricLike = "auto", weights: str = "uniform") -> None:
        self.k = k
        self.metric = metric
        self.weights = weights

    def _learn_targets(self, matrix: Matrix, targets: list[Array]) -> Points:
        """Merge the rows into points, and store what each point votes for."""
        raise NotImplementedError

    def _decide(self, near: Neighbourhood, k: int) -> list[Array]:
        """Predict each target for a block of queries."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = callable(self.metric) or self.metric == "gower"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_search")

    def fit(self, X: TableLike, y: TableLike) -> Self:
        """Store a copy of the training rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            With ``metric="precomputed"``, the square matrix of distances between the rows.
        y : vector of shape (rows,), or table of shape (rows, targets)

        Returns
        -------
        self
        """
        if self.__sklearn_is_fitted__():
            del self._search  # If this fit fails, no half of the old model may answer.
        table = InputTable(X)
        validate_data(self, table.data, skip_check_array=True)
        targets = Targets.read(y, table.shape[0])
        self._by_distance()
        self.metric_ = self._resolve_metric(table)
        columns = encoding.describe(table, self.metric_)
        return self._store(
            columns, encoding.encode(table, columns, self.metric_), targets, table.index
        )

    def _store(self, columns: Columns, matrix: Matrix, targets: Targets, index: pd.Index) -> Self:
        """Build the model from encoded rows. With ``metric_``, these are all that it holds."""
        n = matrix.shape[0]
        is_precomputed = self.metric_ == "precomputed"
        if is_precomputed and matrix.shape[1] != n:
            raise ValueError(
                f"With metric='precomputed', fit takes the square matrix of distances between the "
                f"training rows, but X has shape {matrix.shape}."
            )
        metric = encoding.make_metric(self.metric_, columns, matrix)
        # Rows of distances are never merged, so their positions stand in for them.
        rows = np.arange(n, dtype=np.float64)[:, np.newaxis] if is_precomputed else matrix
        points = self._learn_targets(rows, targets.columns)
        check_k(self.k, n)
        self._columns, self._targets, self._index = columns, targets, index
        self._search: Search = (
            Precomputed(points, metric, matrix.copy()) if is_precomputed else Search(points, metric)
        )
        return self

    def _resolve_metric(self, table: InputTable) -> MetricLike:
        if callable(self.metric):
            own = (name for name in distances.__all__ if getattr(distances, name) is self.metric)
            return next(own, self.metric)
        if self.metric == "auto":
            return encoding.choose_metric(table)
        if self.metric not in METRIC_NAMES:
            raise ValueError(
                f"metric must be 'auto', one of {METRIC_NAMES} or a function of two rows, but it "
                f"is {self.metric!r}."
            )
        return self.metric

    def _by_distance(self) -> bool:
        if self.weights not in ("uniform", "distance"):
            raise ValueError(f"weights must be 'uniform' or 'distance', not {self.weights!r}.")
        return self.weights == "distance"

    def _read(self, X: TableLike | None) -> tuple[Matrix, InputTable | None]:
        """Give the queries as a matrix, with their table. None stands for the training rows."""
        check_is_fitted(self)
        if X is None:
            return self._search.training_rows(), None
        table = InputTable(X, allow_empty=True)
        if self.metric_ == "precomputed" and table.shape[1] != self._columns.width:
            # scikit-learn expects a bad value to be named before a bad width.
            encoding.encode(table, Columns.of(table), self.metric_)
        validate_data(self, table.data, skip_check_array=True, reset=False)
        return encoding.encode(table, self._columns, self.metric_), table

    def _visit(self, queries: Matrix, table: InputTable | None, k: int, visitor: Visitor) -> None:
        """Search. With no table, query i is training row i, and is not its own neighbour."""
        left_out = table is None
        check_k(k, len(self._index) - left_out)

        def checked(near: Neighbourhood) -> None:
            near = near.leaving_out_own_rows() if left_out else near
            comparable = near.counts.sum(axis=1)
            if comparable[short := comparable.argmin()] < k:
                position = near.queries[short]
                row = f"row {position}" if table is None else table.row(position)
                link = (
                    "a stored distance to"
                    if self.metric_ == "precomputed"
                    else "an observed column in common with"
                )
                raise ValueError(
                    f"Query {row} has {link} {comparable[short]} training rows, so it has no "
                    f"{k} nearest neighbours."
                )
            visitor(near)

        self._search.visit(queries, k + left_out, checked)

    def _collect(
        self,
        X: TableLike | None,
        k: int,
        summarise: Callable[[Neighbourhood], list[Array]],
        layouts: list[np.dtype],
    ) -> list[Array]:
        """Gather summaries of each query's neighbourhood, each of a given type and shape."""
        queries, table = self._read(X)
        results = [np.empty(queries.shape[0], dtype=layout) for layout in layouts]

        def store(near: Neighbourhood) -> None:
            for result, summary in zip(results, summarise(near), strict=True):
                result[near.queries] = summary

        self._visit(queries, table, k, store)
        return results

    def kneighbors(
        self, X: TableLike | None = None, k: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the k nearest training rows of each query.

        Parameters
        ----------
        X : table of shape (queries, columns), optional
            By default the training rows, each of which leaves itself out but not its copies.
        k : int, optional
            The default is the estimator's own.
        return_distance : bool, default True
            With False, only the indices are given.

        Returns
        -------
        distances, indices : ndarray of shape (queries, k)
            Nearest first, and the earlier row first among tied ones. Indices are positions.

        Examples
        --------
        >>> from classicml import KNNRegressor
        >>> model = KNNRegressor(k=2).fit([[0], [3], [10]], [1, 2, 3])
        >>> model.kneighbors([[2]])
        (array([[1., 2.]]), array([[1, 0]]))
        >>> model.kneighbors(k=1, return_distance=False).tolist()
        [[1], [0], [1]]
        """
        check_is_fitted(self)
        count = check_k(self.k if k is None else k, len(self._index) - (X is None))
        layouts = [np.dtype((kind, (count,))) for kind in (np.float64, np.intp)]
        least, rows = self._collect(X, count, lambda near: [*near.nearest_rows(count)], layouts)
        return (least, rows) if return_distance else rows

    def explain(self, row: TableLike | Mapping[Hashable, object]) -> pd.DataFrame:
        """Show the training rows that vote on one query.

        Parameters
        ----------
        row : vector, Series, dict or table of one row

        Returns
        -------
        DataFrame
            A line for each voter, under its training index, with its ``label``, ``distance`` and
            ``vote``. Votes sum to 1, and ties can make more than k voters. ``share: <column>``
            is a column's fraction of the distance, or of its square for the Euclidean one. Of
            sparse rows, only the columns in which the query or a voter has a value are shown.
            Several targets give a ``label: <target>`` each.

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
        names = self._columns.names or range(self._columns.width)
        if isinstance(row, Mapping) and set(row) == set(names):
            row = {name: row[name] for name in names}
        table = InputTable(as_one_row(row))
        if table.shape[0] != 1:
            raise ValueError(f"explain takes one row, but got {table.shape[0]}.")
        query = encoding.encode(table, self._columns, self.metric_)
        visited: list[Neighbourhood] = []
        self._visit(query, table, self.k, visited.append)
        votes = visited[0].votes(self.k, self._by_distance())[0]
        measured = None if self.metric_ == "precomputed" else query
        frame = voters(visited[0], votes, self._targets, measured, names)
        return frame.set_axis(self._index[frame.index])
