"""The k-nearest-neighbour classifier and regressor."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from classicml.neighbours.base import KNN
from classicml.neighbours.neighbourhood import EPSILON, Neighbourhood
from classicml.neighbours.points import Points


def _tally(values: np.ndarray, labels: np.ndarray | int = 0, classes: int = 1) -> np.ndarray:
    """Sum each row's values by label. The sums run left to right, so padding cannot alter them."""
    cells = np.broadcast_to(classes * np.arange(len(values))[:, np.newaxis] + labels, values.shape)
    return np.bincount(cells.ravel(), values.ravel(), len(values) * classes).reshape(-1, classes)


def _row_maxima(values: np.ndarray) -> np.ndarray:
    """Give ``values.max(axis=1, keepdims=True)``, in a way that is faster for short rows."""
    return np.ascontiguousarray(values.T).max(axis=0)[:, np.newaxis]


class KNNClassifier(ClassifierMixin, KNN):
    """Classify by a vote of the k nearest training rows: p(y = c | x) = (1/k) Σₙ I(yₙ = c).

    Rows tied at the k-th distance share the remaining votes equally. A tied vote goes to the
    class whose voters are nearer on average, and only then to the first in ``classes_``.

    Parameters
    ----------
    k : int, default 5
        The number of neighbours, from 1 to the number of training rows.
    metric : {"auto", "euclidean", "manhattan", "hamming", "gower"} or callable, default "auto"
        "auto" is Euclidean for numeric tables, Hamming for categorical ones and Gower for mixed
        ones. A callable takes a query and a training row, and gives their distance.
    weights : {"uniform", "distance"}, default "uniform"
        "distance" divides each vote by its distance. Exact matches then take all the votes.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    metric_ : str or callable
        The metric in use.

    Examples
    --------
    >>> model = KNNClassifier(k=3).fit([[0], [1], [2], [9]], ["a", "b", "b", "a"])
    >>> model.predict([[0.5]]).tolist()
    ['b']
    >>> model.predict_proba([[0.5]]).round(3)
    array([[0.333, 0.667]])
    """

    def _learn_targets(self, matrix: np.ndarray, y: np.ndarray) -> Points:
        if y.dtype.kind == "f":
            check_classification_targets(y)
        if y.dtype == object and types.infer_dtype(y) != "string":
            raise ValueError("Unknown label type: y must hold only strings or only whole numbers.")
        labels, classes = pd.factorize(y)
        order = np.argsort(classes)
        self.classes_, labels = classes[order].astype(y.dtype), np.argsort(order)[labels]
        points = Points(matrix, labels)
        self._labels = labels[points.example_row]
        return points

    def _by_class(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        return _tally(values, self._labels[points[:, : values.shape[1]]], len(self.classes_))

    def _count(self, near: Neighbourhood, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Give each class's votes, and mark the leading classes whose voters are nearest."""
        votes = near.votes(k, self._by_distance())
        totals = self._by_class(votes, near.points)
        # Sums of k terms, each as uncertain as a distance, are tied within this relative gap.
        rounding = near.tolerance + (k + 2) * EPSILON
        most = _row_maxima(totals)
        leading = totals >= most * (1 - rounding)

        tied = np.flatnonzero(np.einsum("ij->i", leading, dtype=np.intp) > 1)
        if len(tied):
            votes = votes[tied] / most[tied]
            distances = np.where(votes > 0, near.distances[tied, : votes.shape[1]], 0)
            means = self._by_class(votes * distances, near.points[tied])
            means[~leading[tied]] = np.inf
            leading[tied] = means <= -_row_maxima(-means) * (1 + rounding)
        return totals, leading

    def _probabilities(self, near: Neighbourhood) -> np.ndarray:
        totals, leading = self._count(near, self.k)
        shares = totals / _tally(totals)
        highest = _row_maxima(shares)
        return np.where(leading, highest, np.minimum(shares, np.nextafter(highest, 0)))

    def _winners(self, near: Neighbourhood, k: int) -> np.ndarray:
        return self._count(near, k)[1].argmax(axis=1)

    def _decide(self, near: Neighbourhood, k: int, left_out: bool = False) -> np.ndarray:
        return self.classes_[self._winners(near, k)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's share of the votes.

        A class that loses a tied vote by distance gets the next float below the winner's share,
        so that the largest probability is always that of the predicted class.

        Parameters
        ----------
        X : array or DataFrame of shape (queries, columns)

        Returns
        -------
        ndarray of shape (queries, classes)
            In the order of ``classes_``.
        """
        check_is_fitted(self)
        return self._collect(X, self._probabilities, float, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """Give the class with the most votes.

        Parameters
        ----------
        X : array or DataFrame of shape (queries, columns)

        Returns
        -------
        ndarray of shape (queries,)
        """
        winners = self._collect(X, lambda near: self._winners(near, self.k), np.intp)
        return self.classes_[winners]


class KNNRegressor(RegressorMixin, KNN):
    """Predict the mean target of the k nearest training rows: f(x) = (1/k) Σₙ yₙ.

    Rows tied at the k-th distance share the remaining weight equally.

    Parameters
    ----------
    k, metric, weights
        As for :class:`KNNClassifier`.

    Attributes
    ----------
    metric_ : str or callable
        The metric in use.

    Examples
    --------
    >>> KNNRegressor(k=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    def _learn_targets(self, matrix: np.ndarray, y: np.ndarray) -> Points:
        if y.dtype.kind not in "biuf":
            raise ValueError("KNNRegressor needs numbers in y. For classes, use KNNClassifier.")
        targets = y.astype(np.float64)
        points = Points(matrix, labels=np.zeros(len(y), dtype=np.int8))
        self._means = np.bincount(points.of_row, targets) / points.counts
        return points

    def _decide(self, near: Neighbourhood, k: int, left_out: bool = False) -> np.ndarray:
        votes = near.votes(k, self._by_distance())
        points = near.points[:, : votes.shape[1]]
        targets = self._means[points]
        if left_out:
            # Take the query's own target out of the mean at its point.
            own = points == self._search.points.of_row[near.queries, np.newaxis]
            others = np.maximum(near.counts[:, : votes.shape[1]], 1)
            targets += own * (targets - self._y[near.queries, np.newaxis].astype(float)) / others
        return _tally(votes / _tally(votes) * targets)[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """Give the mean target of the neighbours, weighted by their votes.

        Parameters
        ----------
        X : array or DataFrame of shape (queries, columns)

        Returns
        -------
        ndarray of shape (queries,)
        """
        return self._collect(X, lambda near: self._decide(near, self.k), float)
